"""Seeded faults on the link between the real driver and the real gateware."""

import random

import numpy as np
import pytest

from stereofg.backends.device.driver import DeviceBackend
from stereofg.backends.device.messages import Exchange
from stereofg.backends.device.protocol import PACKET_BYTES, RESET
from stereofg.backends.interface import Request
from stereofg.backends.software import SoftwareBackend
from stereofg.parameters import SimilarityParameters, StereoParameters
from stereofg_hdl.device import DeviceConfig
from stereofg_sim.transport import SimulatedTransport

STEREO = StereoParameters(disparities=4)
TINY = DeviceConfig(stereo=STEREO, similarity=SimilarityParameters(), max_width=24, lanes=4, word_bits=8)
MHZ = {"sync": 60, "stereo": 97, "similarity": 43}  # a core on each side of the link's clock
DAMAGE = [(kind, way) for kind in ("drop", "flip", "repeat") for way in ("up", "down")]
FAULTS = [*DAMAGE, ("stall", "up"), ("stall", "down"), ("reset", "down"), ("kill", "down")]


class HostKilled(BaseException):
    pass


class FaultyTransport(SimulatedTransport):
    """Commits one fault, once `position` more bytes have gone its way."""

    kind = way = None

    def __init__(self):
        super().__init__(TINY, MHZ)
        self.quiet_cycles = 15_000  # these frames are small, and many faults end in silence

    def arm(self, kind, way, position, chance):
        self.kind, self.way, self.position, self.chance = kind, way, position, chance

    def write(self, data):
        super().write(self._pass("up", data))

    def read(self):
        while (arrived := super().read()) and not (arrived := self._pass("down", arrived)) and self.kind != "stalled":
            pass
        return arrived

    def restart(self):
        if self.kind == "stalled":
            self.way = self.kind = None
        super().restart()

    def _pass(self, way, data):
        if way != self.way:
            return data
        if self.kind == "stalled":
            return b""
        at, self.position = self.position, self.position - len(data)
        if at >= len(data):
            return data
        kind, self.kind, self.way = self.kind, None, None
        count = self.chance.choice([1, 1, 2, 4, 17, 256, 512, PACKET_BYTES])
        match kind:
            case "drop":
                return data[:at] + data[at + count :]
            case "flip":
                return data[:at] + bytes([data[at] ^ self.chance.randrange(1, 256)]) + data[at + 1 :]
            case "repeat":
                return data[: at + count] + data[at:]
            case "stall":
                self.kind, self.way = "stalled", way
                return data[:at]
            case "reset":
                self.design.reset()
                return data[:at]
        raise HostKilled


@pytest.fixture(scope="module")
def cases():
    """Requests of each kind, with their golden replies. White pixels look like a reset."""
    rng = np.random.default_rng(0)
    video = SimilarityParameters(stride=4, bits=4)
    requests = []
    for shape, stereo, similarity in [((64, 24), STEREO, None), ((7, 9), STEREO, video), ((3, 8), None, video)] * 2:
        left = rng.choice(np.uint8([0, 255, *rng.integers(256, size=4)]), shape)
        requests.append(Request(left, np.roll(left, -1, axis=1) if stereo else None, stereo, similarity))
    return [(request, SoftwareBackend("golden").run(request)) for request in requests]


def stream(backend, cases):
    for request, _ in cases:
        backend.submit(request)
    for _, expected in cases:
        np.testing.assert_equal(vars(backend.collect()), vars(expected))


@pytest.mark.parametrize("count", [60, pytest.param(1200, marks=pytest.mark.full)])
def test_no_fault_gives_a_wrong_frame_or_loses_one(cases, count):
    link = FaultyTransport()
    backend, noticed = DeviceBackend(link), 0
    for seed in range(count):
        chance = random.Random(seed)
        kind, way = FAULTS[seed % len(FAULTS)]
        batch = chance.sample(cases, chance.randint(1, backend.capacity))
        exchanges = [Exchange(request, 0, TINY.disparity_bits) for request, _ in batch]
        size = sum(len(each.upload) if way == "up" else each.reply_bytes for each in exchanges)
        link.arm(kind, way, chance.randrange(size), chance)
        before = backend.faults
        try:
            stream(backend, batch)
        except HostKilled:
            link.close()
            backend, noticed = DeviceBackend(link), noticed + 1
        assert link.way is None, f"fault {seed} never struck"
        stream(backend, [chance.choice(cases)])
        noticed += backend.faults > before
    assert noticed > 0.9 * count  # the rest fell where they do no harm, such as after a request's last pixel


@pytest.mark.parametrize(("kind", "way"), FAULTS[:-1])
def test_a_fault_in_the_opening_handshake(cases, kind, way):
    link = FaultyTransport()
    for position in (3, 130, 255) if way == "down" else (3, len(RESET) - 4, len(RESET) + 6, len(RESET) + 255):
        link.arm(kind, way, position, random.Random(position))
        stream(DeviceBackend(link), cases[:2])
