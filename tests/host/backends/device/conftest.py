"""A device in software, for the host's tests that need no gateware."""

import pytest

from stereofg.backends.device import protocol
from stereofg.backends.device.capabilities import Capabilities, fingerprint
from stereofg.backends.device.transport import Transport
from stereofg.backends.software import SoftwareBackend
from stereofg.errors import DeviceError
from stereofg.parameters import SimilarityParameters, StereoParameters
from stereofg_sim.replay.device import mixed_packets, pack_reply, read_header, read_request, trailers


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
        """The packets of a reply."""
        self.replies_left -= 1
        payloads = {}
        if len(upload) > protocol.CONTROL_BYTES:
            request = read_request(upload, self.capabilities)
            reply = self.tamper(SoftwareBackend("golden").run(request))
            payloads = pack_reply(reply, request, self.capabilities.disparity_bits)
        ends = trailers(payloads, upload, self.capabilities, version=self.version)
        return mixed_packets(payloads, read_header(upload)["sequence"]) + ends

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
