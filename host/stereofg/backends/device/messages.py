"""From a request to its packets, and from the packets that come back to a reply."""

from math import prod
from typing import cast

import numpy as np
from zlib_ng.zlib_ng import crc32

from stereofg.backends.device import protocol
from stereofg.backends.device.packets import DataPackets, IncomingStream, PacketReader, Trailer, data_packets
from stereofg.backends.device.protocol import CONTROL_BYTES, DISPARITY_GROUP, Status, Tag, round_up, wire_bytes
from stereofg.backends.device.transport import LinkFault
from stereofg.backends.interface import Reply, Request
from stereofg.parameters import SimilarityParameters


def encode_query(sequence: int) -> bytes:
    """A request with both pipelines off, whose whole reply is a trailer."""
    return _header(sequence)


def _header(sequence: int, **fields: int) -> bytes:
    fixed = {"tag": Tag.HEADER, "sequence": sequence, "version": protocol.VERSION}
    return protocol.control_packet(protocol.HEADER, dict.fromkeys(protocol.HEADER, 0) | fixed | fields)


def disparity_bytes(rows: int, cols: int, disparity_bits: int) -> int:
    return round_up(rows * cols, DISPARITY_GROUP) * disparity_bits // 8


def descriptor_bytes(rows: int, cols: int, similarity: SimilarityParameters) -> int:
    return prod(similarity.shape(rows, cols)) * similarity.bits // 8


class Exchange:
    """One request on the wire. `upload` is what to send, `take` gathers what comes back, and `reply` unpacks it.

    `disparity_bits` is the capability of that name.
    """

    def __init__(self, request: Request, sequence: int, disparity_bits: int) -> None:
        self.request = request
        self.sequence = sequence
        self.upload = self._encode()
        self._upload_crc = crc32(self.upload)
        self._disparity_bits = disparity_bits
        rows, cols = request.left.shape
        self.streams: dict[int, IncomingStream] = {}
        if request.stereo:
            self.streams[Tag.DISPARITIES] = IncomingStream(disparity_bytes(rows, cols, disparity_bits))
        if request.similarity:
            self.streams[Tag.DESCRIPTORS] = IncomingStream(descriptor_bytes(rows, cols, request.similarity))
        self.reply_bytes = sum(wire_bytes(stream.size) for stream in self.streams.values())

    @property
    def missing(self) -> int:
        """The number of packets that have not come."""
        return sum(stream.missing for stream in self.streams.values())

    def take(self, packets: DataPackets | Trailer) -> None:
        if isinstance(packets, Trailer) and packets.fields["status"] == Status.REFUSED:
            raise LinkFault("the device refused a request")
        if packets.stream not in self.streams:
            raise LinkFault("a request or its reply was damaged on its way")
        self.streams[packets.stream].take(packets)

    def new_try(self) -> None:
        """Keep the data that has come. If anything is missing, the whole request is to be answered again."""
        repeated = self.missing > 0
        for stream in self.streams.values():
            stream.reach = 0
            if repeated:
                stream.trailer = None

    def reply(self) -> Reply:
        """The answer, once nothing is missing. A damaged stream is discarded, and raises `LinkFault`."""
        for stream in self.streams.values():
            if damage := self._damage(stream):
                stream.discard()
                raise LinkFault(damage)
        return Reply(self._disparity(), self._descriptors())

    def decode(self, message: bytes) -> Reply:
        """The answer in `message`, which holds the whole reply and nothing else."""
        for packets in PacketReader().feed(message):
            if packets.sequence == self.sequence:
                self.take(packets)
        if self.missing:
            raise LinkFault("a part of a reply was lost")
        return self.reply()

    def _encode(self) -> bytes:
        request = self.request
        rows, cols = request.left.shape
        if not request.stereo and not request.similarity:
            return encode_query(self.sequence)
        views = [request.left] if request.stereo is None or request.right is None else [request.left, request.right]
        upload = data_packets(Tag.PIXELS, self.sequence, views, lead=CONTROL_BYTES)
        upload[:CONTROL_BYTES] = _header(
            self.sequence,
            stereo=request.stereo is not None,
            similarity=request.similarity is not None,
            width=cols,
            height=rows,
            stereo_settings=protocol.pack_settings(request.stereo),
            similarity_settings=protocol.pack_settings(request.similarity),
        )
        return cast(bytes, upload)  # as good as bytes to a transport, which only reads it

    def _damage(self, stream: IncomingStream) -> str | None:
        assert stream.trailer is not None
        if not stream.crc_matches():
            return "a reply failed its CRC"
        if stream.trailer.fields["received_crc"] != self._upload_crc:
            return "a request was damaged on its way"
        if stream.trailer.fields["disparity_bits"] != self._disparity_bits:
            return "the board has been flashed with another build"
        return None

    def _disparity(self) -> np.ndarray | None:
        from stereofg.backends.device.kernels import unpack_disparities

        if not self.request.stereo:
            return None
        left, packed = self.request.left, self.streams[Tag.DISPARITIES].buffer
        return unpack_disparities(packed, self._disparity_bits, left.size).reshape(left.shape)

    def _descriptors(self) -> np.ndarray | None:
        from stereofg.backends.device.kernels import unpack_bins

        if not (similarity := self.request.similarity):
            return None
        shape = similarity.shape(*self.request.left.shape)
        return unpack_bins(self.streams[Tag.DESCRIPTORS].buffer, similarity.bits, prod(shape)).reshape(shape)
