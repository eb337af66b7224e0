"""A board on Gigabit Ethernet as a transport. docs/ethernet.md describes the link.

No kernel queue holds a frame's datagrams, so a thread keeps them moving while the host does other work.
"""

import re
import selectors
import socket
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import ExitStack

from stereofg.backends.device.datagrams import DatagramSocket
from stereofg.backends.device.transport import NoDevice, Transport
from stereofg.backends.device.udp_format import DATAGRAM_BYTES, DEFAULT_ADDRESS, PORT
from stereofg.backends.device.udp_session import Session
from stereofg.errors import DeviceError, InputError
from stereofg.parameters.limits import check_integer

_LEAST_MTU = DATAGRAM_BYTES + 28  # with the headers of IP and UDP: the board cannot join fragments


def parse_address(text: str | None) -> tuple[str, int]:
    """The host and the port in `HOST` or `HOST:PORT`."""
    match = re.fullmatch(r"((?:[\w-]{1,63}\.)*[\w-]{1,63})(?::(\d{1,9}))?", text or "", re.ASCII)
    if not match:
        raise InputError(f"the udp back end needs the board's IPv4 address or name: write it as udp:{DEFAULT_ADDRESS}")
    return match[1], check_integer("the board's port", int(match[2] or PORT), 1, 65535)


class UdpTransport(Transport):
    patience = 0.2  # a board that has work is never silent for a hundredth of this
    open_seconds = 5.0  # in which a board that was just flashed or plugged in negotiates its link

    def __init__(self, address: str | None) -> None:
        self.name = f"udp:{address}"
        host, port = parse_address(address)
        try:
            self._address = socket.gethostbyname(host), port
        except OSError as error:
            raise NoDevice(f"{self.name}: the name is not known ({error.strerror}): give the IPv4 address") from error
        self._pump: _Pump | None = None
        self._rewinds = 0
        self.restart()

    @property
    def resends(self) -> int:
        return self._rewinds + (self._pump.session.rewinds if self._pump else 0)

    def write(self, data: bytes) -> None:
        self._running().queue(data, burst=False)

    def write_burst(self, data: bytes) -> None:
        self._running().queue(data, burst=True)

    def read(self) -> bytes:
        return self._running().take(self.patience)

    def restart(self) -> None:
        self._rewinds = self.resends
        if self._pump and self._pump.open_session(self.patience):
            return
        # Each try has a new socket, since a socket keeps the source address of the route that it first found.
        deadline, error = time.monotonic() + self.open_seconds, None
        while time.monotonic() < deadline:
            self.close()
            try:
                self._pump = _Pump(self._connect())
            except OSError as failure:
                error = failure
                time.sleep(self.patience)
                continue
            self._stop: Callable[[], object] = weakref.finalize(self, self._pump.stop)
            if self._pump.open_session(self.patience):
                return
            error = self._pump.channel.error
        self.close()
        raise NoDevice(
            f"{self.name}: no answer{f' ({error.strerror})' if error else ''}: the board must run the Ethernet"
            " bitstream, have a gigabit link, share a subnet with this host, and serve no other program"
        )

    def close(self) -> None:
        if self._pump:
            self._pump = None
            self._stop()

    def _connect(self) -> DatagramSocket:
        with ExitStack() as on_failure:
            connected = on_failure.enter_context(socket.socket(socket.AF_INET, socket.SOCK_DGRAM))
            connected.connect(self._address)
            channel = DatagramSocket(connected)
            if (mtu := channel.mtu) is not None and mtu < _LEAST_MTU:
                raise DeviceError(
                    f"{self.name}: the route's MTU is {mtu}, under {_LEAST_MTU}: connect the board directly"
                )
            on_failure.pop_all()
        return channel

    def _running(self) -> "_Pump":
        if self._pump is None:
            raise DeviceError("the link to the board is down")
        return self._pump


class _Pump:
    """A thread that steps a session. It sleeps while the link has work, so that each step deals with many datagrams."""

    def __init__(self, channel: DatagramSocket) -> None:
        self.channel = channel
        self.session = Session(channel, time.monotonic())
        self._changed = threading.Condition()
        self._idle = self._stopping = False
        self._bell, self._clapper = socket.socketpair()  # ends the thread's wait for a datagram
        self._thread = threading.Thread(target=self._run, name="stereofg-udp", daemon=True)
        self._thread.start()

    def open_session(self, seconds: float) -> bool:
        with self._changed:
            self.session = Session(self.channel, time.monotonic())
            self._wake()
            return self._changed.wait_for(lambda: self.session.opened, seconds)

    def queue(self, data: bytes, *, burst: bool) -> None:
        with self._changed:
            self.session.queue(data, burst=burst)
            self._wake()

    def take(self, patience: float) -> bytes:
        """Wait for the end of a reply, or until nothing has moved for `patience` seconds."""
        called = time.monotonic()
        with self._changed:
            while not self.session.worth_taking:
                remaining = max(called, self.session.moved_at) + patience - time.monotonic()
                if remaining <= 0:
                    self.session.step(time.monotonic())  # in case it was the thread that stood still
                    if self.session.moved_at < time.monotonic() - patience:
                        break
                self._changed.wait(remaining)
            return self.session.take()

    def stop(self) -> None:
        with self._changed:
            self._stopping = True
            self._wake()
        if self._thread is not threading.current_thread():  # the garbage collector may run in any thread
            self._thread.join()

    def _wake(self) -> None:
        if self._idle:
            self._idle = False
            self._clapper.send(b"\0")

    def _run(self) -> None:
        with selectors.DefaultSelector() as selector, self._bell, self._clapper:
            for source in (self.channel, self._bell):
                selector.register(source, selectors.EVENT_READ)
            while (pause := self._step()) is not None:
                if pause:
                    time.sleep(pause)
                elif any(key.fileobj is self._bell for key, _ in selector.select(self._until_poll())):
                    self._bell.recv(1)
        self.session.close()
        self.channel.close()

    def _step(self) -> float | None:
        """Returns the session's pause, or None once the pump is to stop."""
        with self._changed:
            if self._stopping:
                self._idle = False
                return None
            was_open = self.session.opened
            pause = self.session.step(time.monotonic())
            self._idle = not pause
            if self.session.worth_taking or self.session.opened != was_open:
                self._changed.notify()
            return pause

    def _until_poll(self) -> float:
        return max(self.session.poll_at - time.monotonic(), 0)
