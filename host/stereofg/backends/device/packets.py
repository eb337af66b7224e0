"""Cutting a stream into data packets, and putting it together again from packets that come in any order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from zlib_ng.zlib_ng import crc32

from stereofg.backends.device import protocol
from stereofg.backends.device.protocol import (
    ALIGNMENT_BYTES,
    CONTROL_BYTES,
    PAYLOAD_BYTES,
    PREFIX_BYTES,
    Tag,
    packet_count,
    round_up,
)
from stereofg.backends.device.transport import LinkFault
from stereofg.parameters.arrays import Bytes

_PREFIX = np.dtype([(name, f"<u{bits // 8}") for name, bits in protocol.PREFIX.items()])
_TRAILER_RECORD_BYTES = sum(protocol.TRAILER.values()) // 8
_DATA_TAGS = (Tag.DISPARITIES, Tag.DESCRIPTORS)


def _prefixes(packets: Bytes) -> NDArray[np.void]:
    """The prefix of each row, as a view."""
    return packets[:, :PREFIX_BYTES].view(_PREFIX)[:, 0]


def data_packets(tag: Tag, sequence: int, planes: Sequence[Bytes], *, lead: int = 0) -> bytearray:
    """The packets of a stream that has a byte of each of one or two `planes` in turn, after `lead` bytes of zero."""
    from stereofg.backends.device.kernels import fill_packets

    first, second = read_only(planes[0]), read_only(planes[1] if len(planes) > 1 else b"")
    wire = bytearray(lead + protocol.wire_bytes(len(first) + len(second)) - CONTROL_BYTES)
    fill_packets(np.frombuffer(wire, np.uint8, offset=lead), int(tag), sequence, first, second)
    return wire


def read_only(data: Bytes | bytes) -> Bytes:
    """A flat view. Numba compiles a kernel anew for each mix of arrays that may and may not be written."""
    view = np.ravel(data).view() if isinstance(data, np.ndarray) else np.frombuffer(data, np.uint8)
    view.flags.writeable = False
    return view


@dataclass(frozen=True)
class DataPackets:
    """Packets of one stream and one length."""

    sequence: int
    stream: int  # their tag
    indices: NDArray[np.uint32]
    payloads: Bytes  # a row for each


class Trailer:
    def __init__(self, packet: bytes) -> None:
        self.packet = packet
        self.fields = protocol.unpack(protocol.TRAILER, int.from_bytes(packet[:_TRAILER_RECORD_BYTES], "little"))
        self.sequence, self.stream = self.fields["sequence"], self.fields["stream"]


class PacketReader:
    """Cuts the device's output into packets. It takes a run of data packets of one length in a single step."""

    def __init__(self) -> None:
        self._partial = b""

    def feed(self, chunk: bytes) -> Iterator[DataPackets | Trailer]:
        """The packets that `chunk` completes. Raises `LinkFault` where there is none of a known kind."""
        data = np.frombuffer(self._partial + chunk if self._partial else chunk, np.uint8)
        while len(data) >= PREFIX_BYTES and len(data) >= (size := _packet_bytes(data)):
            packets = data[: len(data) // size * size].reshape(-1, size)
            prefixes = _prefixes(packets)
            if prefixes["tag"][0] == Tag.TRAILER:
                count = 1
                yield Trailer(packets[0].tobytes())
            else:
                alike = prefixes["length"] == size - PREFIX_BYTES
                count = len(packets) if alike.all() else int(alike.argmin())
                yield from _by_stream(packets[:count])
            data = data[count * size :]
        self._partial = data.tobytes()


def _packet_bytes(data: Bytes) -> int:
    """The size of the packet that starts `data`."""
    prefix = protocol.unpack(protocol.PREFIX, int.from_bytes(data[:PREFIX_BYTES].tobytes(), "little"))
    if prefix["tag"] == Tag.TRAILER:
        return CONTROL_BYTES
    if prefix["tag"] in _DATA_TAGS and prefix["length"] <= PAYLOAD_BYTES:
        return PREFIX_BYTES + prefix["length"]
    raise LinkFault("a reply has a packet of no known kind")


def _by_stream(packets: Bytes) -> Iterator[DataPackets]:
    while len(packets):
        keys = packets[:, :8].view("<u8")[:, 0]  # the tag and the sequence number
        sequence, tag = divmod(int(keys[0]), 2**32)
        same = keys == keys[0]
        chosen, packets = (packets, packets[:0]) if same.all() else (packets[same], packets[~same])
        yield DataPackets(sequence, tag, _prefixes(chosen)["index"], chosen[:, PREFIX_BYTES:])


class IncomingStream:
    """One core's answer to one request.

    The device gives the same bytes each time that it is asked, so a second try need only fill the gaps of the first.
    """

    def __init__(self, size: int) -> None:
        self.size = size
        self.buffer = np.empty(packet_count(size) * PAYLOAD_BYTES + ALIGNMENT_BYTES, np.uint8)  # with room to overread
        self._payloads = self.buffer[:-ALIGNMENT_BYTES].reshape(-1, PAYLOAD_BYTES)
        self._arrived = np.zeros(packet_count(size), bool)
        self.trailer: Trailer | None = None
        self.reach = 0  # the packets up to the farthest that has come in this try

    @property
    def ended(self) -> bool:
        """Whether its trailer has come in this try."""
        return self.reach > len(self._arrived)

    @property
    def missing(self) -> int:
        """The packets that have not come, its trailer included."""
        return len(self._arrived) - int(np.count_nonzero(self._arrived)) + (self.trailer is None)

    def take(self, packets: DataPackets | Trailer) -> None:
        if isinstance(packets, Trailer):
            self.trailer, self.reach = packets, len(self._arrived) + 1
            return
        farthest, length = int(packets.indices.max()), packets.payloads.shape[1]
        if farthest >= len(self._arrived):
            raise LinkFault("a reply is longer than its request calls for")
        self._payloads[packets.indices, :length] = packets.payloads
        self._arrived[packets.indices] = True
        self.reach = max(self.reach, farthest + 1)

    def crc_matches(self) -> bool:
        assert self.trailer is not None
        payload = self.buffer[: round_up(self.size, ALIGNMENT_BYTES)]
        return protocol.crc_matches(self.trailer.packet, after=crc32(payload.data))

    def discard(self) -> None:
        self._arrived[:] = False
        self.trailer = None
