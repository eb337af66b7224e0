"""The host's end of a session with a board over UDP: what to send, and when. It never waits, and has no clock."""

import secrets
import struct
from collections import deque, namedtuple
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from stereofg.backends.device.datagrams import MOST_SENT_AT_ONCE
from stereofg.backends.device.udp_format import (
    DATAGRAM_BYTES,
    DOWNLOAD_HEADER,
    HEADER_BYTES,
    IDLE_SECONDS,
    LEAST_DATAGRAM_BYTES,
    PAYLOAD_BYTES,
    UPLOAD_HEADER,
    WIRE_BYTES_PER_SECOND,
    Kind,
)
from stereofg.parameters.arrays import Bytes

_MOST_IN_FLIGHT = 180  # datagrams either way: 2 ms of the link, which is also what a loss on the way up costs
_MOST_WAITING_BATCHES = 32  # of a long reply: about a megabyte, which the driver can sort while more comes
_LEAST_PAUSE_SECONDS = 250e-6  # lets datagrams gather, and is too short for the board's buffer to run dry
_FIRST_POLL_SECONDS = 2e-3  # of silence; each further poll waits twice as long
_LAST_POLL_SECONDS = IDLE_SECONDS / 4  # which keeps the board from offering itself to another host
_OFFSET_RANGE, _COUNT_RANGE = 2 ** UPLOAD_HEADER["offset"], 2 ** UPLOAD_HEADER["grant"]


def _header_struct(record: Mapping[str, int]) -> struct.Struct:
    return struct.Struct("<" + "".join({16: "H", 32: "I"}[bits] for bits in record.values()))


UPLOAD_STRUCT, DOWNLOAD_STRUCT = _header_struct(UPLOAD_HEADER), _header_struct(DOWNLOAD_HEADER)
_Status = namedtuple("_Status", DOWNLOAD_HEADER)  # type: ignore[misc]
# What each header of a batch adds to the words of the first.
_HEADER_STEPS = np.zeros((MOST_SENT_AT_ONCE, HEADER_BYTES // 4), "<u4")
_HEADER_STEPS[:, list(UPLOAD_HEADER).index("offset")] = np.arange(MOST_SENT_AT_ONCE) * PAYLOAD_BYTES


def advanced(count: int, wrapped: int, modulus: int) -> int:
    """`count` brought up to `wrapped`, its newer value modulo `modulus`. An older value leaves it as it is."""
    step = (wrapped - count) % modulus
    return count + step if step < modulus // 2 else count


class Channel(Protocol):
    """What a session needs of a `DatagramSocket`."""

    capacity: int

    def send(self, batch: memoryview) -> int: ...

    def receive(self) -> Sequence[bytes | memoryview]: ...


@dataclass
class _Upload:
    data: Bytes
    burst: bool
    start: int = 0  # its offset, once its turn has come

    @property
    def end(self) -> int:
        return self.start + len(self.data)


class Session:
    """Delivers every uploaded byte once and in order, by going back to the first that the board has not taken.

    What the board sends is passed on as it comes. The board keeps no copy, so the driver mends a loss on that way.
    """

    def __init__(self, channel: Channel, now: float) -> None:
        self.opened = False  # whether the board has answered
        self.moved_at = now  # when a byte last got through, either way
        self.poll_at = now  # when to call `step` again, if nothing arrives before
        self.worth_taking = False  # whether the end of a reply has arrived, or much of one
        self.rewinds = 0
        self._channel = channel
        self._window = min(channel.capacity, _MOST_IN_FLIGHT)
        self._id = secrets.randbits(32)
        self._mark = self._id.to_bytes(4, "little")  # with which each of the board's datagrams starts
        self._waiting: deque[_Upload] = deque()
        self._unacknowledged: deque[_Upload] = deque()
        self._arrived: list[bytes] = []
        self._batch = np.zeros((MOST_SENT_AT_ONCE, DATAGRAM_BYTES), np.uint8)
        self._busy_at = now
        # Offsets in the upload.
        self._acknowledged = self._next = self._end = self._limit = self._cautious_until = 0
        # Counts of the board's datagrams.
        self._seen = self._granted = 0

    def queue(self, data: bytes, *, burst: bool = False) -> None:
        """A `burst` is sent ahead of the room in the board's buffer, since the device will take it as it comes."""
        self._waiting.append(_Upload(np.frombuffer(data, np.uint8), burst))

    def take(self) -> bytes:
        """All that has arrived."""
        arrived, self._arrived, self.worth_taking = self._arrived, [], False
        return b"".join(arrived)

    def step(self, now: float) -> float:
        """Receive and send what is due. Returns the seconds for which a pause now costs nothing, or 0 if idle."""
        acknowledged, seen, sent = self._acknowledged, self._seen, self._next
        self._receive()
        if self.opened:
            self._send_data()
        moved = (self._acknowledged, self._seen) != (acknowledged, seen)
        if moved:
            self.moved_at = now
        busy = moved or self._next != sent
        if busy:
            self._busy_at, self.poll_at = now, now + _FIRST_POLL_SECONDS
        # A poll grants the board more datagrams. Its offset also shows the board if the last ones were lost.
        if now >= self.poll_at or self._granted - self._seen <= self._window // 2:
            self._send_control(Kind.POLL if self.opened else Kind.OPEN)
            self.poll_at = now + min(max(now - self._busy_at, _FIRST_POLL_SECONDS), _LAST_POLL_SECONDS)
        half_in_flight = (self._next - self._acknowledged) / 2 / WIRE_BYTES_PER_SECOND
        return max(half_in_flight, _LEAST_PAUSE_SECONDS) if busy else 0

    def close(self) -> None:
        """Let the board serve another host at once."""
        self._send_control(Kind.CLOSE)

    def _receive(self) -> None:
        datagrams = [each for each in self._channel.receive() if each[:4] == self._mark and len(each) >= HEADER_BYTES]
        if not datagrams:
            return
        self._update(_Status(*DOWNLOAD_STRUCT.unpack_from(datagrams[-1])))
        if payload := b"".join([each[HEADER_BYTES:] for each in datagrams]):
            self._arrived.append(payload)
            # Only the end of a stream has packets that are not full.
            self.worth_taking |= len(payload) % PAYLOAD_BYTES != 0 or len(self._arrived) >= _MOST_WAITING_BATCHES

    def _update(self, status: Any) -> None:
        if not self.opened:
            self.opened = True
            self._acknowledged = self._next = self._end = self._limit = status.received
            self._seen = self._granted = status.sent
        self._acknowledged = advanced(self._acknowledged, status.received, _OFFSET_RANGE)
        self._limit = advanced(self._limit, status.limit, _OFFSET_RANGE)
        self._seen = advanced(self._seen, status.sent, _COUNT_RANGE)
        if status.refused == self._epoch:
            self.rewinds += 1
            self._next, self._cautious_until = self._acknowledged, max(self._cautious_until, self._next)
        self._next = max(self._next, self._acknowledged)
        while self._unacknowledged and self._unacknowledged[0].end <= self._acknowledged:
            self._unacknowledged.popleft()

    def _send_data(self) -> None:
        while self._waiting:
            upload = self._waiting.popleft()
            upload.start, self._end = self._end, self._end + len(upload.data)
            self._unacknowledged.append(upload)
        for upload in self._unacknowledged:
            while self._next < upload.end:
                if not self._send_batch(upload):
                    return

    def _send_batch(self, upload: _Upload) -> bool:
        """Send the next datagrams of `upload`, if the window and the socket have room for any."""
        allowed, window_bytes = self._limit, self._window * PAYLOAD_BYTES
        if not upload.burst:
            # Its reply will still share the link while the next upload begins.
            self._cautious_until = max(self._cautious_until, upload.end + window_bytes)
        elif self._acknowledged >= self._cautious_until:
            allowed = max(allowed, self._acknowledged + window_bytes)
        size = upload.end - self._next
        if size > (room := min(allowed - self._next, MOST_SENT_AT_ONCE * PAYLOAD_BYTES)):
            size = room - room % PAYLOAD_BYTES
        if size <= 0:
            return False
        batch = self._fill_batch(upload.data[self._next - upload.start :][:size])
        count = self._channel.send(batch)
        self._next += min(size, count * PAYLOAD_BYTES)
        return count > 0

    def _fill_batch(self, data: Bytes) -> memoryview:
        full, rest = divmod(len(data), PAYLOAD_BYTES)
        datagrams = self._batch[: full + bool(rest)]
        datagrams[:full, HEADER_BYTES:] = data[: full * PAYLOAD_BYTES].reshape(full, PAYLOAD_BYTES)
        if rest:
            datagrams[full, HEADER_BYTES : HEADER_BYTES + rest] = data[-rest:]
        headers = datagrams[:, :HEADER_BYTES].view("<u4")
        np.add(np.frombuffer(self._header(Kind.DATA), "<u4"), _HEADER_STEPS[: len(headers)], out=headers)
        return datagrams.reshape(-1).data[: len(datagrams) * HEADER_BYTES + len(data)]

    def _send_control(self, kind: Kind) -> None:
        self._channel.send(memoryview(self._header(kind).ljust(LEAST_DATAGRAM_BYTES, b"\0")))

    def _header(self, kind: Kind) -> bytes:
        self._granted = self._seen + self._window
        return UPLOAD_STRUCT.pack(kind, self._id, self._next % _OFFSET_RANGE, self._granted % _COUNT_RANGE, self._epoch)

    @property
    def _epoch(self) -> int:
        return self.rewinds % (2 ** UPLOAD_HEADER["epoch"] - 1) + 1
