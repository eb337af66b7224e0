"""The one driver, for the simulation and for every board."""

import logging
import secrets
import time
from collections import deque
from collections.abc import Callable
from typing import TypeVar

from stereofg.backends.device import protocol
from stereofg.backends.device.capabilities import Capabilities
from stereofg.backends.device.messages import Exchange, LinkFault, ReplyReader, encode_query, read_trailer
from stereofg.backends.device.protocol import CELL_BYTES, Tag
from stereofg.backends.device.transport import Transport
from stereofg.backends.interface import Backend, Reply, Request
from stereofg.errors import DeviceError

ATTEMPTS = 3

T = TypeVar("T")

log = logging.getLogger(__name__)


class DeviceBackend(Backend):
    """Runs requests on the device at the far end of `transport`, which it owns.

    After a fault it resets the device and sends every unanswered request again. `faults` counts those times.
    """

    def __init__(self, transport: Transport) -> None:
        self.name = transport.name
        self.capacity = transport.capacity
        self.faults = 0
        self._transport = transport
        self._exchanges: deque[Exchange] = deque()
        self._sequence = secrets.randbits(32)  # so that a reply to an earlier process is never taken for ours
        self._in_step = True  # a link that was just opened needs no restart
        self._closed = False
        try:
            remedy = "check the cable, and load the gateware with `stereofg flash`"
            self._identify(self._persist(lambda _: self._synchronise(), remedy))
        except BaseException:
            transport.close()
            raise

    def check(self, request: Request) -> None:
        """Raise `DeviceError` unless the device's build covers `request`."""
        if reason := self.capabilities.shortfall(request):
            raise DeviceError(f"{self.name}: {reason}")

    def submit(self, request: Request) -> None:
        if self._closed:
            raise DeviceError(f"{self.name}: the device has been closed: open it again")
        self.check(request)
        exchange = Exchange(request, self._next_sequence())
        self._exchanges.append(exchange)
        if self._in_step:
            try:
                self._transport.write(exchange.upload)
            except DeviceError as fault:
                self._note(fault)  # `collect` mends it or reports it

    def collect(self) -> Reply:
        try:
            reply, trailer = self._persist(self._exchange_oldest, "check the cable, then run `stereofg doctor`")
        finally:
            request = self._exchanges.popleft().request
        self._identify(trailer)  # the board may have been flashed since it was opened
        self.check(request)
        return reply

    def close(self) -> None:
        self._closed = True
        self._exchanges.clear()
        self._transport.close()

    def _persist(self, attempt: Callable[[bool], T], remedy: str) -> T:
        """Call `attempt(in_step)` until it gets through, restarting the link after each fault."""
        for _ in range(ATTEMPTS):
            in_step, self._in_step = self._in_step, False  # stays so if anything is raised, Ctrl-C included
            if not in_step:
                self._transport.restart()
            try:
                result = attempt(in_step)
            except DeviceError as fault:
                self._note(fault)
                cause = fault
            else:
                self._in_step = True
                return result
        raise DeviceError(f"{self.name}: {cause} ({ATTEMPTS} tries): {remedy}") from cause

    def _identify(self, trailer: dict[str, int]) -> None:
        if trailer["version"] != protocol.VERSION:
            raise DeviceError(
                f"{self.name}: the board speaks protocol version {trailer['version']} and this host version"
                f" {protocol.VERSION}: run `stereofg flash` again"
            )
        self.capabilities = Capabilities.of(trailer)

    def _exchange_oldest(self, in_step: bool) -> tuple[Reply, dict[str, int]]:
        if not in_step:
            self._synchronise()
            for unanswered in self._exchanges:
                self._transport.write(unanswered.upload)
        message = self._receive(self._exchanges[0].reply_bytes)
        return self._exchanges[0].decode(message), read_trailer(message)

    def _receive(self, size: int) -> bytearray:
        progress, since = -1, time.monotonic()
        while (message := self._reader.next_message()) is None:
            if self._reader.data_bytes >= size:
                raise LinkFault("a reply is longer than its request calls for")
            if self._reader.data_bytes > progress:
                progress, since = self._reader.data_bytes, time.monotonic()
            elif time.monotonic() - since > self._babble_seconds:
                raise LinkFault("the device sends only filler")
            self._reader.feed(self._read())
        return message

    def _synchronise(self) -> dict[str, int]:
        """Reset the device, and skip whatever it was still sending, up to the trailer that answers a query."""
        sequence = self._next_sequence()
        mark = int(Tag.TRAILER).to_bytes(4, "little") + sequence.to_bytes(4, "little")
        self._transport.write(protocol.RESET + encode_query(sequence))
        seen, since = b"", time.monotonic()
        while not 0 <= (start := seen.find(mark)) <= len(seen) - CELL_BYTES:
            if time.monotonic() - since > self._babble_seconds:
                raise LinkFault("what the device sends is not this protocol")
            seen = seen[-CELL_BYTES:] + self._read()
        cell = seen[start : start + CELL_BYTES]
        if not protocol.is_sealed(cell):
            raise LinkFault("the device's answer failed its CRC")
        self._reader = ReplyReader()
        self._reader.feed(seen[start + CELL_BYTES :])
        return read_trailer(cell)

    def _read(self) -> bytes:
        if chunk := self._transport.read():
            return chunk
        raise LinkFault("the device does not answer")

    @property
    def _babble_seconds(self) -> float:
        """How long bytes may keep coming that bring a reply no nearer."""
        return 3 * self._transport.patience

    def _next_sequence(self) -> int:
        self._sequence = (self._sequence + 1) % 2**32
        return self._sequence

    def _note(self, fault: DeviceError) -> None:
        self._in_step = False
        self.faults += 1
        log.debug("%s: %s", self.name, fault)
