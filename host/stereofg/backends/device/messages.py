"""From a request to its cells, and from the cells that come back to a reply."""

import zlib
from math import prod

import numpy as np
from numpy.typing import NDArray

from stereofg.backends.device import protocol
from stereofg.backends.device.protocol import CELL_BYTES, PAYLOAD_BYTES, TAG_BYTES, Status, Tag, cell_count
from stereofg.backends.interface import Reply, Request
from stereofg.errors import DeviceError

_CELL_WORDS = CELL_BYTES // TAG_BYTES


class LinkFault(DeviceError):
    """Bytes were lost, damaged or late. Starting afresh may mend it."""


def encode_query(sequence: int) -> bytes:
    """A request with both pipelines off, whose whole reply is a trailer."""
    return _header(sequence)


def _header(sequence: int, **fields: int) -> bytes:
    fixed = {"tag": Tag.HEADER, "sequence": sequence, "version": protocol.VERSION}
    return protocol.seal(protocol.HEADER, dict.fromkeys(protocol.HEADER, 0) | fixed | fields)


def read_trailer(message: bytes | bytearray) -> dict[str, int]:
    return protocol.unpack(protocol.TRAILER, int.from_bytes(message[-CELL_BYTES:], "little"))


class Exchange:
    """One request on the wire: `upload` is what to send, and `decode` checks and unpacks what comes back."""

    def __init__(self, request: Request, sequence: int) -> None:
        self.request = request
        self.sequence = sequence
        self.upload = self._encode()
        self._upload_crc = zlib.crc32(self.upload)
        rows, cols = request.left.shape
        self._sizes = {Tag.DISPARITIES: 2 * rows * cols if request.stereo else 0, Tag.DESCRIPTORS: 0}
        if similarity := request.similarity:
            self._descriptor_shape = similarity.shape(rows, cols)
            self._sizes[Tag.DESCRIPTORS] = prod(self._descriptor_shape) * similarity.bits // 8
        self.reply_bytes = CELL_BYTES * (sum(map(cell_count, self._sizes.values())) + 1)

    def _encode(self) -> bytes:
        request = self.request
        rows, cols = request.left.shape
        header = _header(
            self.sequence,
            stereo=request.stereo is not None,
            similarity=request.similarity is not None,
            width=cols,
            height=rows,
            stereo_settings=protocol.pack_settings(request.stereo),
            similarity_settings=protocol.pack_settings(request.similarity),
        )
        views = [request.left, request.right] if request.stereo else [request.left] if request.similarity else []
        size = rows * cols * len(views)
        pixels = np.zeros((cell_count(size), PAYLOAD_BYTES), np.uint8)
        for index, view in enumerate(views):
            pixels.reshape(-1)[index : size : len(views)] = np.asarray(view).ravel()
        cells = np.empty((len(pixels), _CELL_WORDS), "<u4")
        cells[:, 0] = Tag.PIXELS
        cells[:, 1:] = pixels.view("<u4")
        return header + cells.data

    def decode(self, message: bytes | bytearray) -> Reply:
        """The reply in `message`, which runs from its first cell to its trailer, without filler."""
        self._check(message)
        cells = np.frombuffer(message, "<u4").reshape(-1, _CELL_WORDS)
        disparity = descriptors = None
        if self.request.stereo:
            disparity = self._gather(cells, Tag.DISPARITIES).view("<u2").reshape(self.request.left.shape)
        if similarity := self.request.similarity:
            bins = self._gather(cells, Tag.DESCRIPTORS)
            descriptors = (_spread_nibbles(bins) if similarity.bits == 4 else bins).reshape(self._descriptor_shape)
        return Reply(disparity, descriptors)

    def _check(self, message: bytes | bytearray) -> None:
        trailer = read_trailer(message)
        if not protocol.is_sealed(message):
            raise LinkFault("a reply failed its CRC")
        if trailer["status"] == Status.REFUSED:
            raise LinkFault("the device refused a request")
        if trailer["status"] != Status.DONE or trailer["received_crc"] != self._upload_crc:
            raise LinkFault("a request was damaged on its way")
        if trailer["sequence"] != self.sequence or len(message) != self.reply_bytes:
            raise LinkFault("a reply is not the one that was due")

    def _gather(self, cells: NDArray[np.uint32], tag: Tag) -> NDArray[np.uint8]:
        return cells[cells[:, 0] == int(tag), 1:].reshape(-1).view(np.uint8)[: self._sizes[tag]]


def _spread_nibbles(packed: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Bytes 0xAB to pairs 0xA0, 0xB0."""
    pairs = packed.astype("<u2")
    pairs *= 0x1001
    pairs &= 0xF0F0
    return pairs.view(np.uint8)


class ReplyReader:
    """Cuts the device's output into messages, each up to a trailer, and drops the filler between cells."""

    def __init__(self) -> None:
        self._buffer = bytearray()
        self.data_bytes = 0  # of the whole data cells that start the buffer

    def feed(self, chunk: bytes) -> None:
        self._buffer += chunk

    def next_message(self) -> bytearray | None:
        """The oldest whole message, or None if more must be fed."""
        while True:
            start = self.data_bytes = self.data_bytes + CELL_BYTES * self._count_data_cells()
            if self._buffer[start : start + 1] == b"\0":
                self._buffer[start:] = self._buffer[start:].lstrip(b"\0")
            elif len(self._buffer) < start + CELL_BYTES:
                return None
            elif int.from_bytes(self._buffer[start : start + TAG_BYTES], "little") == Tag.TRAILER:
                message, self._buffer, self.data_bytes = self._buffer, self._buffer[start + CELL_BYTES :], 0
                del message[start + CELL_BYTES :]
                return message
            else:
                raise LinkFault("a reply has a cell of no known kind")

    def _count_data_cells(self) -> int:
        whole = (len(self._buffer) - self.data_bytes) // CELL_BYTES
        tags = np.frombuffer(self._buffer, "<u4", whole * _CELL_WORDS, self.data_bytes)[::_CELL_WORDS]
        others = np.flatnonzero((tags != int(Tag.DISPARITIES)) & (tags != int(Tag.DESCRIPTORS)))
        return int(others[0]) if len(others) else whole
