"""An `EthernetBoard` in a process of its own, on a loopback socket, in real time."""

import math
import multiprocessing
import select
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection

from stereofg.backends.device.capabilities import Capabilities
from stereofg.backends.device.datagrams import MOST_SENT_AT_ONCE, DatagramSocket
from stereofg.backends.device.udp_format import DATAGRAM_BYTES
from stereofg_sim.replay.device import ReplayDevice
from stereofg_sim.replay.ethernet import EthernetBoard
from stereofg_sim.udp import Disturbance

_TICK_SECONDS = 50e-6


@contextmanager
def loopback_board(capabilities: Capabilities, *, loss: float = 0) -> Iterator[Callable[[], str]]:
    """Gives a function that returns the name of a back end, which may be opened once.

    The board records what it is asked through the first name, and replays that through each later one.
    """
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(theirs, capabilities, loss), daemon=True)
    process.start()
    theirs.close()

    def backend_name() -> str:
        ours.send(None)
        return f"udp:127.0.0.1:{ours.recv()}"

    try:
        yield backend_name
    finally:
        process.terminate()
        process.join()
        ours.close()


def _serve(commands: Connection, capabilities: Capabilities, loss: float) -> None:
    device, up, down = ReplayDevice(capabilities), Disturbance(loss=loss, seed=1), Disturbance(loss=loss, seed=2)
    while True:
        commands.recv()
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as listener:
            listener.bind(("127.0.0.1", 0))
            commands.send(listener.getsockname()[1])
            listener.connect(listener.recvfrom(DATAGRAM_BYTES, socket.MSG_PEEK)[1])
            _run(EthernetBoard(device), DatagramSocket(listener), up, down, commands)
        device.rewind()


def _run(
    board: EthernetBoard, channel: DatagramSocket, up: Disturbance, down: Disturbance, commands: Connection
) -> None:
    """Until the next command."""
    while True:
        now = time.monotonic()
        for row, length in zip(*channel.receive(), strict=False):
            for arrived in up(row[:length].tobytes()):
                board.receive(arrived, now)
        _send(channel, [datagram for sent in board.advance(now) for datagram in down(sent)])
        if board.next_event() < math.inf:
            time.sleep(_TICK_SECONDS)
        elif commands.fileno() in select.select([channel.fileno(), commands.fileno()], [], [])[0]:
            return


def _send(channel: DatagramSocket, datagrams: list[bytes]) -> None:
    """In batches, in which only the last may be short."""
    batch: list[bytes] = []
    for count, datagram in enumerate(datagrams, 1):
        batch.append(datagram)
        if len(datagram) < DATAGRAM_BYTES or len(batch) == MOST_SENT_AT_ONCE or count == len(datagrams):
            channel.send(memoryview(b"".join(batch)))
            batch = []
