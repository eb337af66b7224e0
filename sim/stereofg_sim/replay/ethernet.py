"""The Ethernet board's timing, datagram by datagram, around a `ReplayDevice`."""

import math
from collections import deque

from stereofg.backends.device.udp_format import (
    BUFFER_BYTES,
    DOWNLOAD_HEADER,
    HEADER_BYTES,
    WIRE_BYTES_PER_SECOND,
    WIRE_OVERHEAD_BYTES,
    Kind,
)
from stereofg.backends.device.udp_session import DOWNLOAD_STRUCT, UPLOAD_STRUCT, advanced
from stereofg_sim.replay.device import ReplayDevice

_OFFSET_RANGE, _COUNT_RANGE = 2 ** DOWNLOAD_HEADER["received"], 2 ** DOWNLOAD_HEADER["sent"]
# The default Ethernet build's correlator at stride 4, in bytes of a stereo upload: what it takes in a second, and what
# its queue holds. With them, this model gives the frame rate of the simulated gateware at 640x480.
CORRELATOR_RATE = 23.6e6
_QUEUED_BYTES = 2 * 192 * 640
_STATUS_SECONDS = 40e-6
_BUFFERED_PACKETS = 6  # that the device and the link hold before the cores must wait


def _wire_seconds(datagram: bytes) -> float:
    return (len(datagram) + WIRE_OVERHEAD_BYTES) / WIRE_BYTES_PER_SECOND


class EthernetBoard:
    """A gigabit wire each way, the board's buffer, and a device that takes pixels at a pace. It trusts its one host.

    While it correlates, the device takes its upload at CORRELATOR_RATE once its queue is full. Stereo alone is as fast
    as the wire. Time is whatever the caller says, so this runs in real and in simulated time alike.
    """

    def __init__(self, device: ReplayDevice) -> None:
        self._device = device
        self._on_wire: deque[tuple[float, bytes]] = deque()  # with the time at which each arrives
        self._buffer: deque[bytes] = deque()
        self._packets: deque[bytes] = deque()
        self._now = self._wire_free = self._device_free = self._correlator_free = self._sender_free = 0.0
        self._status_due = math.inf
        self._session = self._received = self._taken = self._sent = self._grant = self._refused = 0

    def receive(self, datagram: bytes, now: float) -> None:
        self._wire_free = max(self._wire_free, now) + _wire_seconds(datagram)
        self._on_wire.append((self._wire_free, datagram))

    def next_event(self) -> float:
        return min(self._event_times())

    def advance(self, now: float) -> list[bytes]:
        """The datagrams that the board has sent by `now`."""
        sent: list[bytes] = []
        while True:
            arrival, taking, sending = self._event_times()
            if (soonest := min(arrival, taking, sending)) > now:
                return sent
            self._now = soonest
            if soonest == sending:
                sent.append(self._send())
            elif soonest == taking:
                self._take()
            else:
                self._accept(self._on_wire.popleft()[1])

    def _event_times(self) -> tuple[float, float, float]:
        arrival = self._on_wire[0][0] if self._on_wire else math.inf
        can_take = self._buffer and len(self._packets) < _BUFFERED_PACKETS
        can_send = self._packets and self._sent < self._grant
        taking = max(self._device_free, self._now) if can_take else math.inf
        return arrival, taking, max(self._sender_free, self._now if can_send else self._status_due)

    def _accept(self, datagram: bytes) -> None:
        kind, session, offset, grant, epoch = UPLOAD_STRUCT.unpack_from(datagram)
        if kind == Kind.OPEN and session != self._session:
            self._session, self._grant, self._refused, self._taken = session, self._sent, 0, self._received
            self._buffer.clear()
            self._packets.clear()
            self._device.reset()
        if session != self._session:
            return
        self._status_due = min(self._status_due, self._now + _STATUS_SECONDS)
        payload = datagram[HEADER_BYTES:] if kind == Kind.DATA else b""
        early = (offset - self._received) % _OFFSET_RANGE
        if kind in (Kind.DATA, Kind.POLL) and early < _OFFSET_RANGE // 2:
            self._grant = advanced(self._sent, grant, _COUNT_RANGE)
            if early or self._received + len(payload) > self._taken + BUFFER_BYTES:
                self._refused = epoch
            elif payload:
                self._buffer.append(payload)
                self._received += len(payload)

    def _take(self) -> None:
        payload = self._buffer.popleft()
        self._taken += len(payload)
        self._packets.extend(self._device.feed(payload))
        if self._device.correlating:
            self._correlator_free = max(self._correlator_free, self._now) + len(payload) / CORRELATOR_RATE
            self._device_free = self._correlator_free - _QUEUED_BYTES / CORRELATOR_RATE
        self._status_due = min(self._status_due, self._now + _STATUS_SECONDS)

    def _send(self) -> bytes:
        packet = b""
        if self._packets and self._sent < self._grant:
            packet = self._packets.popleft()
            self._sent += 1
        offsets = self._received % _OFFSET_RANGE, (self._taken + BUFFER_BYTES) % _OFFSET_RANGE
        datagram = DOWNLOAD_STRUCT.pack(self._session, *offsets, self._sent % _COUNT_RANGE, self._refused) + packet
        self._sender_free, self._status_due = self._now + _wire_seconds(datagram), math.inf
        return datagram
