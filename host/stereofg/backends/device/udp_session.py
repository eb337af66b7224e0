"""The host's end of a session with a board over UDP: what to send, and when. It never waits, and has no clock."""

import secrets
import struct
from collections import deque, namedtuple
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from stereofg._jit.compiling import inlined, kernel
from stereofg.backends.device.datagrams import MOST_SENT_AT_ONCE
from stereofg.backends.device.packets import read_only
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
_BURST_FACTOR = 1.25  # of what may be on its way up over down: a packed disparity is smaller than its two pixels
_TAKEN_BYTES = 1 << 20  # of a long reply, which the driver can sort while more comes
# Pauses let datagrams gather, and are too short for the board's buffer to run dry.
_LEAST_PAUSE_SECONDS = 200e-6
_PACED_PAUSE_SECONDS = 400e-6  # while the correlator sets the pace, which is at most half of the link's
_FIRST_POLL_SECONDS = 2e-3  # of silence; each further poll waits twice as long
_LAST_POLL_SECONDS = IDLE_SECONDS / 4  # which keeps the board from offering itself to another host
_OFFSET_RANGE, _COUNT_RANGE = 2 ** UPLOAD_HEADER["offset"], 2 ** UPLOAD_HEADER["grant"]


def _header_struct(record: Mapping[str, int]) -> struct.Struct:
    return struct.Struct("<" + "".join({16: "H", 32: "I"}[bits] for bits in record.values()))


UPLOAD_STRUCT, DOWNLOAD_STRUCT = _header_struct(UPLOAD_HEADER), _header_struct(DOWNLOAD_HEADER)
_Status = namedtuple("_Status", DOWNLOAD_HEADER)  # type: ignore[misc]
_OFFSET_WORD = list(UPLOAD_HEADER).index("offset")


def advanced(count: int, wrapped: int, modulus: int) -> int:
    """`count` brought up to `wrapped`, its newer value modulo `modulus`. An older value leaves it as it is."""
    step = (wrapped - count) % modulus
    return count + step if step < modulus // 2 else count


class Channel(Protocol):
    """What a session needs of a `DatagramSocket`."""

    capacity: int

    def send(self, batch: memoryview) -> int: ...

    def receive(self) -> tuple[Bytes, NDArray[np.uint32]]: ...


@kernel
def _cut_datagrams(header: NDArray[np.uint32], data: Bytes, batch: Bytes) -> int:
    """Fill `batch` with `data`, each piece after `header` with its own offset. Returns the bytes that they take."""
    end = 0
    for start in range(0, len(data), PAYLOAD_BYTES):
        words = batch[end : end + HEADER_BYTES].view(np.uint32)
        _copy(header, words)
        words[_OFFSET_WORD] += start
        end += HEADER_BYTES + _copy(data[start : start + PAYLOAD_BYTES], batch[end + HEADER_BYTES :])
    return end


@kernel
def _join_payloads(rows: Bytes, lengths: NDArray[np.uint32], session: int, out: Bytes, end: int) -> tuple[int, int]:
    """Add the payloads of this session's datagrams to `out[:end]`. Returns the new end, and the last such row or -1."""
    latest = -1
    for row in range(len(lengths)):
        if lengths[row] >= HEADER_BYTES and rows[row, :HEADER_BYTES].view(np.uint32)[0] == session:
            end += _copy(rows[row, HEADER_BYTES : lengths[row]], out[end:])
            latest = row
    return end, latest


@inlined
def _copy(source: NDArray[Any], target: NDArray[Any]) -> int:
    for at in range(len(source)):
        target[at] = source[at]
    return len(source)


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
        self._waiting: deque[_Upload] = deque()
        self._unacknowledged: deque[_Upload] = deque()
        self._arrived, self._arrived_bytes = np.zeros(0, np.uint8), 0
        self._batch = np.zeros(MOST_SENT_AT_ONCE * DATAGRAM_BYTES, np.uint8)
        self._busy_at = now
        # Offsets in the upload.
        self._acknowledged = self._next = self._end = self._limit = self._cautious_until = 0
        # Counts of the board's datagrams.
        self._seen = self._granted = 0
        # So that no step has to wait for the compiler.
        self._fill_batch(read_only(b""))
        _join_payloads(np.zeros((1, DATAGRAM_BYTES), np.uint8), np.zeros(1, np.uint32), 0, self._arrived, 0)

    def queue(self, data: bytes, *, burst: bool = False) -> None:
        """A `burst` is sent ahead of the room in the board's buffer, since the device will take it as it comes."""
        self._waiting.append(_Upload(read_only(data), burst))

    def take(self) -> bytes:
        """All that has arrived."""
        arrived = self._arrived[: self._arrived_bytes].tobytes()
        self._arrived_bytes, self.worth_taking = 0, False
        return arrived

    def step(self, now: float) -> float:
        """Receive and send what is due. Returns the seconds for which a pause now costs nothing, or 0 if idle."""
        acknowledged, arrived, sent = self._acknowledged, self._arrived_bytes, self._next
        self._receive()
        if self.opened:
            self._send_data()
        moved = (self._acknowledged, self._arrived_bytes) != (acknowledged, arrived)
        if moved:
            self.moved_at = now
        busy = moved or self._next != sent
        if busy:
            self._busy_at, self.poll_at = now, now + _FIRST_POLL_SECONDS
        # A poll grants the board more datagrams. Its offset also shows the board if the last ones were lost.
        if now >= self.poll_at or self._granted - self._seen <= self._window // 2:
            self._send_control(Kind.POLL if self.opened else Kind.OPEN)
            self.poll_at = now + min(max(now - self._busy_at, _FIRST_POLL_SECONDS), _LAST_POLL_SECONDS)
        return self._pause() if busy else 0

    def close(self) -> None:
        """Let the board serve another host at once."""
        self._send_control(Kind.CLOSE)

    def _pause(self) -> float:
        if self._next < self._end and not self._unacknowledged[0].burst:
            return _PACED_PAUSE_SECONDS
        return max((self._next - self._acknowledged) / 2 / WIRE_BYTES_PER_SECOND, _LEAST_PAUSE_SECONDS)

    def _receive(self) -> None:
        rows, lengths = self._channel.receive()
        before = self._arrived_bytes
        if (needed := before + len(lengths) * PAYLOAD_BYTES) > len(self._arrived):
            self._arrived = np.resize(self._arrived, 2 * needed)
        self._arrived_bytes, latest = _join_payloads(rows, lengths, self._id, self._arrived, before)
        if latest >= 0:
            self._update(_Status(*DOWNLOAD_STRUCT.unpack_from(rows[latest].data)))
        # Only the end of a stream has packets that are not full.
        self.worth_taking |= (self._arrived_bytes - before) % PAYLOAD_BYTES != 0 or self._arrived_bytes >= _TAKEN_BYTES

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
        allowed, window_bytes = self._limit, int(_BURST_FACTOR * self._window) * PAYLOAD_BYTES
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
        header = np.frombuffer(self._header(Kind.DATA), np.uint32)
        return self._batch.data[: _cut_datagrams(header, data, self._batch)]

    def _send_control(self, kind: Kind) -> None:
        self._channel.send(memoryview(self._header(kind).ljust(LEAST_DATAGRAM_BYTES, b"\0")))

    def _header(self, kind: Kind) -> bytes:
        self._granted = self._seen + self._window
        return UPLOAD_STRUCT.pack(kind, self._id, self._next % _OFFSET_RANGE, self._granted % _COUNT_RANGE, self._epoch)

    @property
    def _epoch(self) -> int:
        return self.rewinds % (2 ** UPLOAD_HEADER["epoch"] - 1) + 1
