"""The rectifier against its golden model."""

from functools import partial
from typing import Any

import cocotb
import numpy as np

from stereofg.backends.golden.rectifier import rectify
from stereofg.parameters.rectifier import POSITION_BITS, VIEWS, RectifierParameters, knot_count
from stereofg_hdl.video.framing import LINE_PIXEL
from stereofg_hdl.video.rectifier import Rectifier
from stereofg_sim.runner import Bench, design
from stereofg_sim.streams import TRAFFIC, Sink, Source, check_items, numpy_random, reset, start


def random_rig(width: int, height: int, output_height: int, *, step: int, reach: float) -> RectifierParameters:
    """A mesh that moves pixels by up to `reach` each way: at the borders, out of the frame."""
    shape = len(VIEWS), knot_count(output_height, step), knot_count(width, step), 2
    mesh = (np.random.default_rng(width).uniform(-reach, reach, shape) * 2**POSITION_BITS).astype(np.int16)
    return RectifierParameters(width=width, height=height, output_height=output_height, step=step, mesh=mesh)


def _bench(name: str, rig: RectifierParameters, **options: Any) -> Bench:
    return Bench(f"rectifier-{name}", __name__, partial(Rectifier, rig), simulator="icarus", **options)


BENCHES = [
    _bench("taller", random_rig(13, 11, 13, step=4, reach=3)),
    _bench("shorter", random_rig(22, 19, 9, step=8, reach=2), full=True),
    _bench("far", random_rig(70, 5, 6, step=64, reach=500), full=True),
    _bench("1x1", RectifierParameters.identity(1, 1), full=True),
]


class _Streams:
    def __init__(self, dut: Any, idle: float, stall: float) -> None:
        self.rig = rig = design().parameters
        self.sources = [Source(dut, f"i__{n}", idle) for n in range(len(VIEWS))]
        self.settings, self.sink = Sink(dut, "settings", stall), Sink(dut, "o", stall)
        dut.width.value, dut.height.value, dut.output_height.value = rig.width, rig.height, rig.output_height
        if design().lines > 1:
            dut.lead.value = design().first_lead
        dut.knots__0.value = dut.knots__1.value = 0

    def send_frame(self) -> list[int]:
        """Send noise, which shows any error in a position. Returns the rectified pairs."""
        raw = numpy_random().integers(0, 256, (len(VIEWS), self.rig.height, self.rig.width), np.uint8)
        for source, image in zip(self.sources, raw.astype(int), strict=True):
            image[:, -1] |= 1 << LINE_PIXEL["eol"].offset
            source.send(image.flat)
        left, right = (rectify(image, self.rig, view).astype(int) for view, image in zip(VIEWS, raw, strict=True))
        return (right << 8 | left).ravel().tolist()

    async def expect(self, frame: list[int]) -> None:
        check_items(await self.sink.receive(len(frame)), frame, self.rig.width)


@cocotb.test
@cocotb.parametrize((("idle", "stall"), TRAFFIC))
async def frames_are_rectified(dut: Any, idle: float, stall: float) -> None:
    streams = _Streams(dut, idle, stall)
    await start(dut)
    frames = [streams.send_frame() for _ in range(3)]
    for frame in frames:
        await streams.expect(frame)
    await streams.sink.expect_silence(100 + 2 * streams.rig.width * streams.rig.height)  # raw lines may be left to drop
    assert len(streams.settings.items) == len(frames)
    assert not dut.busy.value


@cocotb.test
async def a_reset_with_every_buffer_full_leaves_nothing_behind(dut: Any) -> None:
    streams = _Streams(dut, 0.0, 0.0)
    streams.sink.stall = 1.0
    await start(dut)
    for _ in range(3):
        streams.send_frame()
    await reset(dut, after=400)
    streams.sink.stall = 0.0
    await streams.expect(streams.send_frame())
    await streams.sink.expect_silence(100)
