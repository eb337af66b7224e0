"""The one driver, for the simulation and for every board."""

import logging
import secrets
import time
from collections import deque
from collections.abc import Callable
from typing import TypeVar

from stereofg.backends.device import protocol
from stereofg.backends.device.capabilities import Capabilities
from stereofg.backends.device.messages import Exchange, encode_query
from stereofg.backends.device.packets import PacketReader, Trailer
from stereofg.backends.device.protocol import CONTROL_BYTES, Tag
from stereofg.backends.device.transport import LinkFault, Transport
from stereofg.backends.interface import Backend, Reply, Request
from stereofg.errors import DeviceError

ATTEMPTS = 3  # in a row that bring a reply no nearer
_BABBLE_PATIENCES = 3  # how much longer than for silence the driver waits while useless bytes come
# A bitstream of version 1 must echo the first query's number, and knows no escapes on its way in over a serial link.
_PLAIN_BYTES = 0x7F7F7F7F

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
        # Random, so that a reply to an earlier process is never taken for ours.
        self._sequence = secrets.randbits(32) & _PLAIN_BYTES
        self._in_step = True  # a link that was just opened needs no restart
        self._closed = False
        try:
            remedy = "check the cable, and load the gateware with `stereofg flash`"
            self._identify(self._persist(lambda _: self._synchronize(), remedy))
        except BaseException:
            transport.close()
            raise

    @property
    def resends(self) -> int:
        """How often the link has mended a loss with no help from the driver."""
        return self._transport.resends

    def check(self, request: Request) -> None:
        """Raise `DeviceError` unless the device's build covers `request`."""
        if reason := self.capabilities.shortfall(request):
            raise DeviceError(f"{self.name}: {reason}")

    def submit(self, request: Request) -> None:
        if self._closed:
            raise DeviceError(f"{self.name}: the device has been closed: open it again")
        self.check(request)
        exchange = Exchange(request, self._next_sequence(), self.capabilities.disparity_bits)
        self._exchanges.append(exchange)
        if self._in_step:
            try:
                self._send(exchange)
            except DeviceError as fault:
                self._note(fault)  # `collect` mends it or reports it

    def collect(self) -> Reply:
        exchange = self._exchanges[0]
        try:
            reply = self._persist(self._exchange_oldest, "check the cable, then run `stereofg doctor`")
        finally:
            self._exchanges.popleft()
        for stream in exchange.streams.values():
            assert stream.trailer is not None
            self._identify(stream.trailer)  # the board may have been flashed since it was opened
            self.check(exchange.request)
        return reply

    def close(self) -> None:
        self._closed = True
        self._exchanges.clear()
        self._transport.close()

    def _persist(self, attempt: Callable[[bool], T], remedy: str) -> T:
        """Call `attempt(in_step)` until it gets through, restarting the link after each fault."""
        failures, fewest_missing = 0, self._missing()
        while failures < ATTEMPTS:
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
            failures = 0 if self._missing() < fewest_missing else failures + 1
            fewest_missing = min(fewest_missing, self._missing())
        raise DeviceError(f"{self.name}: {cause} ({ATTEMPTS} tries): {remedy}") from cause

    def _missing(self) -> int:
        return self._exchanges[0].missing if self._exchanges else 0

    def _identify(self, trailer: Trailer) -> None:
        if (version := trailer.fields["version"]) != protocol.VERSION:
            raise DeviceError(
                f"{self.name}: the board's bitstream speaks protocol version {version}, and this release of stereofg"
                f" version {protocol.VERSION}: flash it again with `stereofg flash`"
            )
        self.capabilities = Capabilities.of(trailer.fields)

    def _send(self, exchange: Exchange) -> None:
        # The stereo core keeps up with any link. The correlator takes its pixels in fits and starts.
        write = self._transport.write if exchange.request.similarity else self._transport.write_burst
        write(exchange.upload)

    def _exchange_oldest(self, in_step: bool) -> Reply:
        if not in_step:
            self._identify(self._synchronize())
            for exchange in self._exchanges:
                exchange.new_try()
                if exchange.missing:
                    self._send(exchange)
        self._receive()
        return self._exchanges[0].reply()

    def _receive(self) -> None:
        """Share what arrives among the requests in flight, until the oldest has all of its packets."""
        by_sequence = {exchange.sequence: exchange for exchange in self._exchanges}
        progress, since = -1, time.monotonic()
        while self._missing():
            if self._has_gap():
                raise LinkFault("a part of a reply was lost")
            reach = sum(stream.reach for exchange in self._exchanges for stream in exchange.streams.values())
            if reach > progress:
                progress, since = reach, time.monotonic()
            self._check_babble(since)
            for packets in self._reader.feed(self._read()):
                if packets.sequence in by_sequence:
                    by_sequence[packets.sequence].take(packets)

    def _has_gap(self) -> bool:
        """Whether a core has finished the oldest request, or a later one, without all of the oldest having come."""
        lacking = [tag for tag, stream in self._exchanges[0].streams.items() if stream.missing]
        streams = (exchange.streams.get(tag) for exchange in self._exchanges for tag in lacking)
        return any(stream and stream.ended for stream in streams)

    def _synchronize(self) -> Trailer:
        """Reset the device, and skip whatever it was still sending, up to the trailer that answers a query."""
        sequence = self._next_sequence()
        mark = int(Tag.TRAILER).to_bytes(4, "little") + sequence.to_bytes(4, "little")
        self._transport.write(protocol.RESET + encode_query(sequence))
        seen, since = b"", time.monotonic()
        while not 0 <= (start := seen.find(mark)) <= len(seen) - CONTROL_BYTES:
            self._check_babble(since)
            seen = seen[-CONTROL_BYTES:] + self._read()
        packet = seen[start : start + CONTROL_BYTES]
        if not protocol.crc_matches(packet):
            raise LinkFault("the device's answer failed its CRC")
        self._reader = PacketReader()
        return Trailer(packet)

    def _read(self) -> bytes:
        if chunk := self._transport.read():
            return chunk
        raise LinkFault("the device does not answer")

    def _check_babble(self, since: float) -> None:
        """Give up on bytes that have kept coming `since` that time, and have brought a reply no nearer."""
        if time.monotonic() - since > _BABBLE_PATIENCES * self._transport.patience:
            raise LinkFault("what the device sends is not this protocol")

    def _next_sequence(self) -> int:
        self._sequence = (self._sequence + 1) % 2**32
        return self._sequence

    def _note(self, fault: DeviceError) -> None:
        self._in_step = False
        self.faults += 1
        log.debug("%s: %s", self.name, fault)
