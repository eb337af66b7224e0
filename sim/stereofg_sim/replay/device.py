"""The device's end of the protocol, with the answers from a software back end."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from itertools import chain

import numpy as np
from zlib_ng.zlib_ng import crc32

from stereofg.backends.device import protocol
from stereofg.backends.device.capabilities import Capabilities
from stereofg.backends.device.packets import data_packets
from stereofg.backends.device.protocol import (
    ALIGNMENT_BYTES,
    CONTROL_BYTES,
    DISPARITY_GROUP,
    PACKET_BYTES,
    PREFIX_BYTES,
    Status,
    Tag,
    wire_bytes,
)
from stereofg.backends.interface import Reply, Request
from stereofg.backends.software import SoftwareBackend
from stereofg.errors import DeviceError
from stereofg.parameters import SimilarityParameters, StereoParameters
from stereofg.parameters.stereo import AGGREGATIONS

Payloads = Mapping[Tag, bytes]


def read_header(upload: bytes | bytearray) -> dict[str, int]:
    return protocol.unpack(protocol.HEADER, int.from_bytes(upload[:CONTROL_BYTES], "little"))


def upload_bytes(header: Mapping[str, int]) -> int:
    return wire_bytes(header["width"] * header["height"] * (1 + header["stereo"]))


def read_request(upload: bytes | bytearray, capabilities: Capabilities) -> Request:
    header = read_header(upload)
    stereo = similarity = None
    if header["stereo"]:
        fields = protocol.unpack(StereoParameters.RUN_TIME_BITS, header["stereo_settings"])
        stereo = StereoParameters(aggregation=AGGREGATIONS[capabilities.aggregation], **fields)
    if header["similarity"]:
        fields = protocol.unpack(SimilarityParameters.RUN_TIME_BITS, header["similarity_settings"])
        similarity = SimilarityParameters(**fields)
    starts = range(CONTROL_BYTES, len(upload), PACKET_BYTES)
    pixels = b"".join(upload[start + PREFIX_BYTES : start + PACKET_BYTES] for start in starts)
    views = np.ndarray((header["height"], header["width"], 1 + header["stereo"]), np.uint8, pixels)
    return Request(views[..., 0].copy(), views[..., -1].copy(), stereo, similarity)


def pack_reply(reply: Reply, request: Request, disparity_bits: int) -> Payloads:
    payloads = {}
    if reply.disparity is not None:
        values = np.pad(reply.disparity.ravel(), (0, -reply.disparity.size % DISPARITY_GROUP)).astype("<u2")
        bits = np.unpackbits(values.view(np.uint8), bitorder="little").reshape(-1, 16)[:, :disparity_bits]
        payloads[Tag.DISPARITIES] = np.packbits(bits, bitorder="little").tobytes()
    if reply.descriptors is not None and request.similarity:
        bins = reply.descriptors.ravel()
        payloads[Tag.DESCRIPTORS] = (bins[::2] | bins[1::2] >> 4 if request.similarity.bits == 4 else bins).tobytes()
    return {tag: payload + bytes(-len(payload) % ALIGNMENT_BYTES) for tag, payload in payloads.items()}


def mixed_packets(payloads: Payloads, sequence: int) -> list[bytes]:
    """The packets of both streams, evenly mixed."""
    placed = []
    for tag, payload in payloads.items():
        stream = bytes(data_packets(tag, sequence, [np.frombuffer(payload, np.uint8)]))
        placed.append(
            [(at / len(stream), stream[at : at + PACKET_BYTES]) for at in range(0, len(stream), PACKET_BYTES)]
        )
    return [packet for _, packet in sorted(chain(*placed))]


def trailers(payloads: Payloads, upload: bytes | bytearray, capabilities: Capabilities, **changes: int) -> list[bytes]:
    fields = {"tag": Tag.TRAILER, "sequence": read_header(upload)["sequence"], "version": protocol.VERSION}
    fields |= {"status": Status.DONE, "received_crc": crc32(upload), **asdict(capabilities), **changes}
    streams = payloads.items() or [(0, b"")]
    return [
        protocol.control_packet(protocol.TRAILER, fields | {"stream": tag}, after=crc32(data)) for tag, data in streams
    ]


@dataclass(frozen=True)
class _Recorded:
    sample: bytes  # the end of the request, to notice a run that departs from its recording
    payloads: Payloads


class ReplayDevice:
    """Computes each new request once it has all of it, and records the reply.

    After `rewind` it expects the same requests in the same order, over and over. Like the real device, it then sends
    each reply while its request is still coming, and spends almost no time on it.
    """

    def __init__(self, capabilities: Capabilities) -> None:
        self.capabilities = capabilities
        self._recording: list[_Recorded] = []
        self._numbers: dict[int, int] = {}  # of requests in the order of their first coming, by sequence number
        self._replaying = False
        # Of the request that is coming: its size, its recorded reply, that reply's packets, and how many have left.
        self._size = self._given = 0
        self._known: _Recorded | None = None
        self._packets: list[bytes] = []
        self.reset()

    @property
    def correlating(self) -> bool:
        """Whether the request that is coming asks for descriptors."""
        return bool(self._header and self._header["similarity"])

    def rewind(self) -> None:
        self._replaying, self._numbers = True, {}

    def reset(self) -> None:
        self._upload = bytearray()
        self._header: dict[str, int] = {}

    def feed(self, data: bytes | memoryview) -> list[bytes]:
        """Take the next bytes, which must not span two requests. Returns the packets that they bring out."""
        self._upload += data
        if not self._header and not self._start():
            return []
        if len(self._upload) < self._size:
            due = len(self._packets) * len(self._upload) // self._size
            packets, self._given = self._packets[self._given : due], due
            return packets
        return self._finish()

    def _start(self) -> bool:
        self._upload = self._upload.lstrip(bytes([protocol.RESET_BYTE]))
        if len(self._upload) < CONTROL_BYTES:
            return False
        self._header = read_header(self._upload)
        self._size, self._given, self._known = upload_bytes(self._header), 0, None
        if self._size == CONTROL_BYTES:
            self._known = _Recorded(b"", {})
        else:
            number = self._numbers.setdefault(self._header["sequence"], len(self._numbers))
            if self._replaying or number < len(self._recording):
                self._known = self._recording[number % len(self._recording)]
        self._packets = mixed_packets(self._known.payloads, self._header["sequence"]) if self._known else []
        return True

    def _finish(self) -> list[bytes]:
        upload = self._upload
        if self._known is None:
            request = read_request(upload, self.capabilities)
            payloads = pack_reply(SoftwareBackend("cpu").run(request), request, self.capabilities.disparity_bits)
            self._recording.append(_Recorded(bytes(upload[-ALIGNMENT_BYTES:]), payloads))
            self._known, self._packets = self._recording[-1], mixed_packets(payloads, self._header["sequence"])
        elif not upload.endswith(self._known.sample):
            raise DeviceError("a request is not the one that was recorded: replay the same frames")
        self.reset()
        return self._packets[self._given :] + trailers(self._known.payloads, upload, self.capabilities)
