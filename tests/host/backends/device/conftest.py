"""A device in software, written from docs/protocol.md, for the host's tests that need no gateware."""

import struct
import zlib
from dataclasses import asdict, replace
from itertools import zip_longest

import numpy as np
import pytest

from stereofg.backends.device import protocol
from stereofg.backends.device.capabilities import Capabilities, fingerprint
from stereofg.backends.device.protocol import Tag
from stereofg.backends.device.transport import Transport
from stereofg.backends.interface import Request
from stereofg.backends.software import SoftwareBackend
from stereofg.errors import DeviceError
from stereofg.parameters import SimilarityParameters, StereoParameters


def _pack_disparities(disparity, bits):
    values = np.pad(disparity.ravel(), (0, -disparity.size % 8))
    return np.packbits((values[:, None] >> np.arange(bits) & 1).astype(np.uint8), bitorder="little").tobytes()


def _pack_bins(descriptors, bits):
    bins = descriptors.ravel()
    return (bins[::2] | bins[1::2] >> 4 if bits == 4 else bins).tobytes()


class ModelDevice(Transport):
    name = "usb"
    chunk_bytes = 1000

    def __init__(self):
        fingerprints = fingerprint(StereoParameters()), fingerprint(SimilarityParameters())
        self.capabilities = Capabilities(
            *fingerprints, max_width=96, disparities=64, aggregation=0, word_bits=8, lanes=4, disparity_bits=10
        )
        self.version, self.output = protocol.VERSION, b""
        self.replies_left = float("inf")  # until it is unplugged
        self.most_unread = 0
        self.tamper = lambda reply: reply
        self.disturb = lambda packets: packets
        self.closed = False

    def write(self, data):
        self._check_plugged()
        self.output += b"".join(self.disturb(self.answer(data.removeprefix(protocol.RESET))))
        self.most_unread = max(self.most_unread, self.output.count(b"SFGt"))

    def read(self):
        self._check_plugged()
        chunk, self.output = self.output[: self.chunk_bytes], self.output[self.chunk_bytes :]
        return chunk

    def restart(self):
        self._check_plugged()
        self.output = b""

    def close(self):
        self.closed = True

    def answer(self, upload):
        """The packets of a reply, with those of the two cores in turn."""
        self.replies_left -= 1
        header = protocol.unpack(protocol.HEADER, int.from_bytes(upload[:256], "little"))
        pixels = b"".join(upload[at + 16 : at + 1456] for at in range(256, len(upload), 1456))
        trailer = {"tag": Tag.TRAILER, "sequence": header["sequence"], "version": self.version, "status": 0}
        trailer |= {"received_crc": zlib.crc32(upload), **asdict(self.capabilities)}
        payloads = self._compute(header, np.frombuffer(pixels, np.uint8)) or {0: b""}
        streams = [self._packets(tag, payload, trailer) for tag, payload in payloads.items()]
        return [packet for packets in zip_longest(*streams) for packet in packets if packet]

    def _packets(self, tag, payload, trailer):
        payload += bytes(-len(payload) % 16)
        parts = [payload[at : at + 1440] for at in range(0, len(payload), 1440)]
        packets = [struct.pack("<4I", tag, trailer["sequence"], n, len(part)) + part for n, part in enumerate(parts)]
        body = protocol.pack(protocol.TRAILER, trailer | {"stream": tag}).to_bytes(252, "little")
        return [*packets, body + zlib.crc32(payload + body).to_bytes(4, "little")]

    def _compute(self, header, pixels):
        stereo, similarity = (
            replace(kind(), **protocol.unpack(kind.RUN_TIME_BITS, header[f"{name}_settings"])) if header[name] else None
            for name, kind in (("stereo", StereoParameters), ("similarity", SimilarityParameters))
        )
        shape = header["height"], header["width"], 1 + header["stereo"]
        views = pixels[: np.prod(shape)].reshape(shape)
        reply = self.tamper(SoftwareBackend("golden").run(Request(views[..., 0], views[..., -1], stereo, similarity)))
        payloads = {}
        if stereo:
            payloads[Tag.DISPARITIES] = _pack_disparities(reply.disparity, self.capabilities.disparity_bits)
        if similarity:
            payloads[Tag.DESCRIPTORS] = _pack_bins(reply.descriptors, similarity.bits)
        return payloads

    def _check_plugged(self):
        if self.replies_left < 0:
            raise DeviceError("the board has left the USB bus")


@pytest.fixture(scope="session")
def model_device():
    return ModelDevice


@pytest.fixture
def board(monkeypatch):
    """The one board that the host finds."""
    device = ModelDevice()
    monkeypatch.setattr("stereofg.backends.device.usb_link.UsbTransport", lambda address: device)
    monkeypatch.setattr("stereofg.backends.selection.SEARCHED_LINKS", ("usb",))
    return device
