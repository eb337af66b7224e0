"""A device in software, written from docs/protocol.md, for the host's tests that need no gateware."""

import zlib
from dataclasses import asdict, replace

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


def _cells(tag, payload):
    return [tag.to_bytes(4, "little") + payload[at : at + 252].ljust(252, b"\0") for at in range(0, len(payload), 252)]


class ModelDevice(Transport):
    name = "usb"

    def __init__(self):
        fingerprints = fingerprint(StereoParameters()), fingerprint(SimilarityParameters())
        self.capabilities = Capabilities(
            *fingerprints, max_width=96, disparities=64, aggregation=0, word_bits=8, lanes=4
        )
        self.version, self.filler, self.output = protocol.VERSION, b"", b""
        self.replies_left = float("inf")  # until it is unplugged
        self.most_unread = 0
        self.tamper = lambda reply: reply
        self.closed = False

    def write(self, data):
        self._check_plugged()
        self.output += self.answer(data.removeprefix(protocol.RESET))
        self.most_unread = max(self.most_unread, self.output.count(b"SFGt"))

    def read(self):
        self._check_plugged()
        chunk, self.output = self.output[:1000], self.output[1000:]
        return chunk

    def restart(self):
        self._check_plugged()
        self.output = b""

    def close(self):
        self.closed = True

    def answer(self, upload):
        self.replies_left -= 1
        header = protocol.unpack(protocol.HEADER, int.from_bytes(upload[:256], "little"))
        cells = self._compute(header, np.frombuffer(upload, np.uint8).reshape(-1, 256)[1:, 4:].ravel())
        trailer = {"tag": Tag.TRAILER, "sequence": header["sequence"], "version": self.version, "status": 0}
        trailer |= {"received_crc": zlib.crc32(upload), **asdict(self.capabilities)}
        body = protocol.pack(protocol.TRAILER, trailer).to_bytes(252, "little")
        cells.append(body + zlib.crc32(b"".join(cells) + body).to_bytes(4, "little"))
        return b"".join(self.filler + cell for cell in cells)

    def _compute(self, header, pixels):
        stereo, similarity = (
            replace(kind(), **protocol.unpack(kind.RUN_TIME_BITS, header[f"{name}_settings"])) if header[name] else None
            for name, kind in (("stereo", StereoParameters), ("similarity", SimilarityParameters))
        )
        shape = header["height"], header["width"], 1 + header["stereo"]
        views = pixels[: np.prod(shape)].reshape(shape)
        reply = self.tamper(SoftwareBackend("golden").run(Request(views[..., 0], views[..., -1], stereo, similarity)))
        cells = _cells(Tag.DISPARITIES, reply.disparity.astype("<u2").tobytes()) if stereo else []
        if similarity:
            bins = reply.descriptors.ravel()
            bins = bins[::2] | bins[1::2] >> 4 if similarity.bits == 4 else bins
            for place, cell in enumerate(_cells(Tag.DESCRIPTORS, bins.tobytes())):
                cells.insert(2 * place, cell)
        return cells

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
