"""The whole correlator, against the golden model."""

import random
from functools import partial
from typing import Any

import cocotb
import numpy as np
from cocotb.triggers import ClockCycles

from stereofg.backends.golden.similarity import describe
from stereofg.parameters import SimilarityParameters
from stereofg_hdl.similarity import SimilarityCore
from stereofg_hdl.similarity.output import BEAT_BITS, BEATS, QUEUE_BEATS
from stereofg_sim.runner import Bench, design
from stereofg_sim.streams import TRAFFIC, Sink, Source, check_items, image_items, numpy_random, reset, start

Frame = tuple[np.ndarray, SimilarityParameters]


def _bench(lanes: int, tests: str, *, name: str = "", max_width: int = 40, full: bool = False) -> Bench:
    core = partial(SimilarityCore, SimilarityParameters(), max_width=max_width, lanes=lanes)
    return Bench(f"similarity-{lanes}-lanes{name}", __name__, core, tests=tests, full=full)


_SMALL_FRAMES = "^(?!.*video)"
BENCHES = [
    _bench(28, _SMALL_FRAMES),
    _bench(4, "saturated"),
    _bench(4, _SMALL_FRAMES, name="-all", full=True),
    _bench(12, _SMALL_FRAMES, full=True),
    _bench(32, _SMALL_FRAMES, full=True),
    _bench(28, "video", name="-video", max_width=640, full=True),
]


def textured_frame(rows: int, cols: int, stride: int = 1, bits: int = 8) -> Frame:
    """Waves under noise, at a random contrast: the bins of such a picture spread over the whole byte."""
    rng = np.random.default_rng(random.getrandbits(32))
    y, x = np.mgrid[:rows, :cols]
    waves = np.sin(x * rng.uniform(0.1, 0.6) + y * rng.uniform(-0.5, 0.5)) + rng.normal(0, 0.4, (rows, cols))
    image = (128 + rng.uniform(20, 90) * waves).clip(0, 255).astype(np.uint8)
    return image, SimilarityParameters(stride=stride, bits=bits)


def faint_frame(rows: int, cols: int, stride: int = 1) -> Frame:
    """Noise of a few grey levels. Its SSDs lie close together and under the noise floor, so their lowest bits show."""
    image = random.randrange(248) + numpy_random().integers(0, random.randint(4, 8), (rows, cols))
    return image.astype(np.uint8), SimilarityParameters(stride=stride)


class _Harness:
    def __init__(self, dut: Any, idle: float = 0.0, stall: float = 0.0) -> None:
        self.settings, self.source = Source(dut, "settings", idle), Source(dut, "i", idle)
        self.sink = Sink(dut, "o", stall)

    def send(self, *frames: Frame) -> None:
        for image, parameters in frames:
            self.settings.send([{"height": image.shape[0], "width": image.shape[1], **vars(parameters)}])
            self.source.send(image.flat)

    async def expect(self, *frames: Frame) -> None:
        for frame in frames:
            beats = describe(*frame).view("<u4")
            expected = image_items(beats.flat, beats[0].size, BEAT_BITS)
            check_items(await self.sink.receive(len(expected), patience=20_000), expected, beats[0].size)
        await self.sink.expect_silence(4 * design().period)

    async def check(self, *frames: Frame) -> None:
        self.send(*frames)
        await self.expect(*frames)


@cocotb.test
@cocotb.parametrize((("idle", "stall"), TRAFFIC))
async def size_stride_and_bits_change_between_frames(dut: Any, idle: float, stall: float) -> None:
    harness = _Harness(dut, idle, stall)
    await start(dut)
    shapes = [(1, 1, 1, 8), (2, 7, 1, 4), (3, 6, 2, 8), (8, 1, 4, 8), (1, 2, 4, 4), (5, 9, 4, 8), (2, 3, 2, 4)]
    await harness.check(*(textured_frame(*shape) for shape in shapes))


@cocotb.test
async def a_frame_larger_than_the_window(dut: Any) -> None:
    harness = _Harness(dut, 0.1, 0.1)
    await start(dut)
    await harness.check(textured_frame(39, design().max_width, stride=4))


@cocotb.test
async def flat_and_saturated_frames(dut: Any) -> None:
    harness = _Harness(dut)
    await start(dut)
    y, x = np.mgrid[:5, :9]
    images = [np.full((1, 3), 0), np.full((1, 3), 255), (x + y) % 2 * 255, (x > 3) * 255, y % 2 * 255]
    await harness.check(*((image.astype(np.uint8), SimilarityParameters(stride=4)) for image in images))


@cocotb.test
async def low_contrast_frames(dut: Any) -> None:
    harness = _Harness(dut)
    await start(dut)
    await harness.check(faint_frame(3, 11), faint_frame(9, 17, stride=4))


@cocotb.test
async def a_stopped_sink_stops_the_source_and_loses_nothing(dut: Any) -> None:
    harness = _Harness(dut, stall=1.0)
    await start(dut)
    frames = textured_frame(1, QUEUE_BEATS // BEATS + 12), textured_frame(1, 2, bits=4)
    harness.send(*frames)
    await ClockCycles(dut.clk, design().frame_clocks(1, frames[0][0].size, 1) + 10 * design().period)
    assert harness.source.queue
    harness.sink.stall = 0.3
    await harness.expect(*frames)


@cocotb.test
async def a_reset_drops_the_frame(dut: Any) -> None:
    harness = _Harness(dut, 0.2, 0.2)
    await start(dut)
    period, first_descriptor = design().period, design().frame_clocks(1, 1, 1) + 18 * 5
    for clocks in (7, 300, first_descriptor - 2 * period, first_descriptor + period + 70):
        harness.send(textured_frame(4, 6))
        await ClockCycles(dut.clk, clocks)
        await reset(dut)
        await harness.check(textured_frame(2, 3, stride=2))


@cocotb.test
@cocotb.parametrize(stride=[1, 4])
async def a_frame_takes_the_stated_clocks(dut: Any, stride: int) -> None:
    harness = _Harness(dut)
    await start(dut)
    await harness.check(textured_frame(2 * stride, 10, stride), textured_frame(2 * stride, 10, stride))
    given, stated = harness.sink.clocks, design().frame_clocks(2 * stride, 10, stride)
    assert 0.85 * stated <= given[len(given) // 2] - given[0] <= stated


@cocotb.test
@cocotb.parametrize((("stride", "least_fps"), [(1, 40), (4, 120)]))
async def video_rate_at_100_mhz(dut: Any, stride: int, least_fps: int) -> None:
    harness = _Harness(dut)
    await start(dut)
    await harness.check(textured_frame(240, 320, stride))
    clocks = harness.sink.clocks[-1] - harness.settings.clocks[0]
    cocotb.log.info("320x240 at stride %d: %d clocks", stride, clocks)
    assert clocks <= design().frame_clocks(240, 320, stride) + 200
    assert 100e6 / clocks >= least_fps
