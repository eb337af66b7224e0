"""The host's UDP session as a transport in simulated time, over a network that may misbehave."""

import random
from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from stereofg.backends.device.transport import LinkFault, Transport
from stereofg.backends.device.udp_format import DATAGRAM_BYTES
from stereofg.backends.device.udp_link import UdpTransport
from stereofg.backends.device.udp_session import Session
from stereofg.parameters.arrays import Bytes

LINUX_DEFAULT_CAPACITY = 92  # the datagrams that a socket holds with net.core.rmem_max at 212,992
_OVERSLEEP_SECONDS = 100e-6  # of a thread: the kernel's timer slack, waking up, and the time of its own step
_IDLE_SECONDS = 50e-6  # how finely a wait for a datagram is simulated


def as_rows(datagrams: Sequence[bytes]) -> tuple[Bytes, NDArray[np.uint32]]:
    """`datagrams` as `DatagramSocket.receive` would return them."""
    rows = bytearray().join(datagram.ljust(DATAGRAM_BYTES) for datagram in datagrams)
    return np.frombuffer(rows, np.uint8).reshape(-1, DATAGRAM_BYTES), np.array(list(map(len, datagrams)), np.uint32)


class TimedBoard(Protocol):
    def receive(self, datagram: bytes, now: float) -> None: ...

    def advance(self, now: float) -> list[bytes]:
        """The datagrams that the board has sent by `now`."""


class Disturbance:
    """One way of a network, which loses, repeats and delays each datagram with these chances."""

    def __init__(self, *, loss: float = 0, repeat: float = 0, delay: float = 0, seed: int = 0) -> None:
        self._loss, self._repeat, self._delay = loss, repeat, delay
        self._random = random.Random(seed)
        self._delayed: list[bytes] = []
        self.count = 0  # of the datagrams that it has disturbed

    def __call__(self, datagram: bytes) -> list[bytes]:
        """What arrives in place of `datagram`. A delayed one comes after a few others."""
        chance = self._random.random
        overtaken = [self._delayed.pop(0)] if self._delayed and chance() < 0.2 else []
        draw = chance()
        if draw >= self._loss + self._repeat + self._delay:
            return [datagram, *overtaken]
        self.count += 1
        if draw < self._loss:
            return overtaken
        self._delayed.append(datagram)
        return [datagram, *overtaken] if draw < self._loss + self._repeat else overtaken


class SimulatedUdpTransport(Transport):
    """Steps a real `Session` as `UdpTransport`'s thread does. `now` passes only in `read` and `restart`."""

    name = "udp"

    def __init__(self, board: TimedBoard, up: Disturbance | None = None, down: Disturbance | None = None) -> None:
        self.now = 0.0
        self._socket = _Socket(self, board, up or Disturbance(), down or Disturbance())
        self.patience = float("inf")  # the driver's clock is real
        self._session, self._rewinds = Session(self._socket, self.now), 0
        self.restart()

    @property
    def resends(self) -> int:
        return self._rewinds + self._session.rewinds

    def write(self, data: bytes) -> None:
        self._session.queue(data)

    def write_burst(self, data: bytes) -> None:
        self._session.queue(data, burst=True)

    def read(self) -> bytes:
        called = self.now
        while not self._session.worth_taking and self.now < max(called, self._session.moved_at) + UdpTransport.patience:
            self._step()
        return self._session.take()

    def restart(self) -> None:
        self._rewinds = self.resends
        self._session, deadline = Session(self._socket, self.now), self.now + UdpTransport.open_seconds
        while not self._session.opened:
            if self.now > deadline:
                raise LinkFault("the board does not answer")
            self._step()

    def close(self) -> None:
        self._session.close()

    def _step(self) -> None:
        pause = self._session.step(self.now)
        self.now += pause + _OVERSLEEP_SECONDS if pause else _IDLE_SECONDS


class _Socket:
    capacity = LINUX_DEFAULT_CAPACITY

    def __init__(self, clock: SimulatedUdpTransport, board: TimedBoard, up: Disturbance, down: Disturbance) -> None:
        self._clock, self._board, self._up, self._down = clock, board, up, down

    def send(self, batch: memoryview) -> int:
        starts = range(0, len(batch), DATAGRAM_BYTES)
        for start in starts:
            for datagram in self._up(bytes(batch[start : start + DATAGRAM_BYTES])):
                self._board.receive(datagram, self._clock.now)
        return len(starts)

    def receive(self) -> tuple[Bytes, NDArray[np.uint32]]:
        return as_rows([datagram for sent in self._board.advance(self._clock.now) for datagram in self._down(sent)])
