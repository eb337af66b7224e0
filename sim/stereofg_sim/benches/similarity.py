"""The whole correlator, against the golden model."""

import math
import random
from functools import partial
from typing import Any

import cocotb
import numpy as np
from cocotb.triggers import ClockCycles

from stereofg.backends.golden.similarity import describe
from stereofg.parameters import SimilarityParameters
from stereofg.parameters.similarity import MARGIN
from stereofg_hdl.similarity import SimilarityCore
from stereofg_hdl.similarity.scan import SCAN_CLOCKS
from stereofg_hdl.similarity.tiling import LINE_BITS
from stereofg_sim.runner import Bench, design
from stereofg_sim.streams import TRAFFIC, FrameStreams, check_items, image_items, numpy_random, reset

Frame = tuple[np.ndarray, SimilarityParameters]


def _bench(name: str, lanes: int, max_width: int, tests: str, *, full: bool = True, **build: int) -> Bench:
    core = partial(SimilarityCore, SimilarityParameters(), max_width=max_width, lanes=lanes, **build)
    return Bench(f"similarity-{name}", __name__, core, tests=tests, full=full)


_SMALL_FRAMES = "^(?!.*(video|widest))"
BENCHES = [
    # A whole slice and a half one, squarers of both kinds in each column, and two tiles in each stored segment.
    _bench("12-lanes", 12, 100, _SMALL_FRAMES, full=False, multipliers=44),
    _bench("4-lanes", 4, 40, "^(?!.*video)"),
    _bench("28-lanes", 28, 1000, "^(?!.*video)"),
    _bench("40-lanes", 40, 640, "^(?!.*video)"),
    _bench("64-lanes", 64, 130, "^(?!.*video)"),  # its output is slower than its scan
    _bench("128-lanes", 128, 300, "widest|a_frame_takes|low_contrast", beat_bins=16),
    _bench("80-lanes-video", 80, 640, "video|widest", beat_bins=8, multipliers=10),
]


def textured_frame(rows: int, cols: int, stride: int = 1, bits: int = 8) -> Frame:
    """Waves under noise, at a random contrast: the bins of such a picture spread over the whole byte."""
    rng = numpy_random()
    y, x = np.mgrid[:rows, :cols]
    waves = np.sin(x * rng.uniform(0.1, 0.6) + y * rng.uniform(-0.5, 0.5)) + rng.normal(0, 0.4, (rows, cols))
    image = (128 + rng.uniform(20, 90) * waves).clip(0, 255).astype(np.uint8)
    return image, SimilarityParameters(stride=stride, bits=bits)


def faint_frame(rows: int, cols: int, stride: int = 1) -> Frame:
    """Noise of a few gray levels. Its SSDs lie close together and under the noise floor, so their lowest bits show."""
    image = random.randrange(248) + numpy_random().integers(0, random.randint(4, 8), (rows, cols))
    return image.astype(np.uint8), SimilarityParameters(stride=stride)


class _Harness(FrameStreams):
    def send(self, *frames: Frame) -> None:
        for image, parameters in frames:
            self.settings.send([{"height": image.shape[0], "width": image.shape[1], **vars(parameters)}])
            self.source.send(image.flat)

    async def expect(self, *frames: Frame) -> None:
        bins = design().beat_bins
        for frame in frames:
            descriptors = describe(*frame)
            beats = [int.from_bytes(beat, "little") for beat in descriptors.reshape(-1, bins)]
            line = len(beats) // len(descriptors)
            got = await self.sink.receive(len(beats), patience=10 * SCAN_CLOCKS + 40 * frame[0].shape[1])
            check_items(got, image_items(beats, line, 8 * bins), line)

    async def check(self, *frames: Frame) -> None:
        self.send(*frames)
        await self.expect(*frames)
        await self.sink.expect_silence(2 * SCAN_CLOCKS)

    async def clocks_a_frame(self, rows: int, cols: int, stride: int) -> int:
        """From the end of one frame to the end of the next, while a third keeps the lanes busy.

        The first need only last until the second's first lines are in.
        """
        frames = textured_frame(min(rows, 2 * MARGIN), cols, stride), textured_frame(rows, cols, stride)
        await self.check(*frames, textured_frame(1, 1))
        beats = [math.prod(parameters.shape(*image.shape)) // design().beat_bins for image, parameters in frames]
        return self.sink.clocks[sum(beats) - 1] - self.sink.clocks[beats[0] - 1]


@cocotb.test
@cocotb.parametrize((("idle", "stall"), TRAFFIC))
async def size_stride_and_bits_change_between_frames(dut: Any, idle: float, stall: float) -> None:
    harness, lanes = await _Harness.started(dut, idle, stall), design().lanes
    shapes = [(1, 1, 1, 8), (1, lanes + 1, 1, 4), (3, 6, 2, 8), (4, lanes, 4, 8), (1, 2, 4, 4), (5, 3, 4, 8)]
    await harness.check(*(textured_frame(*shape) for shape in shapes))


@cocotb.test
async def a_frame_taller_than_the_line_store(dut: Any) -> None:
    harness = await _Harness.started(dut, 0.1, 0.1)
    await harness.check(textured_frame(2**LINE_BITS + 39, design().lanes, stride=4))


@cocotb.test
async def a_line_of_many_tiles_from_a_slow_source(dut: Any) -> None:
    harness = await _Harness.started(dut, idle=0.9)
    await harness.check(textured_frame(3, min(4 * design().lanes + 2, design().max_width), stride=2))


@cocotb.test
async def the_widest_frame(dut: Any) -> None:
    harness = await _Harness.started(dut)
    await harness.check(textured_frame(2, design().max_width, stride=2))


@cocotb.test
async def flat_and_saturated_frames(dut: Any) -> None:
    harness = await _Harness.started(dut)
    y, x = np.mgrid[:5, :9]
    images = [np.full((1, 3), 0), np.full((1, 3), 255), (x + y) % 2 * 255, (x > 3) * 255, y % 2 * 255]
    await harness.check(*((image.astype(np.uint8), SimilarityParameters(stride=4)) for image in images))


@cocotb.test
async def low_contrast_frames(dut: Any) -> None:
    harness = await _Harness.started(dut)
    await harness.check(faint_frame(3, 11), faint_frame(9, 12, stride=4))


@cocotb.test
async def a_stopped_sink_stops_the_source_and_loses_nothing(dut: Any) -> None:
    harness = await _Harness.started(dut, stall=1.0)
    frames = textured_frame(4, design().lanes), textured_frame(1, 2, bits=4), textured_frame(1, 3), faint_frame(1, 3)
    harness.send(*frames)
    await ClockCycles(dut.clk, 6 * SCAN_CLOCKS)
    assert harness.source.queue
    harness.sink.stall = 0.3
    await harness.expect(*frames)


@cocotb.test
async def a_reset_drops_the_frame(dut: Any) -> None:
    harness = await _Harness.started(dut, 0.2, 0.2)
    # While a line comes in, a tile is scanned, one is read out, and one is given.
    for clocks in (30, SCAN_CLOCKS // 2, 3 * SCAN_CLOCKS // 2, 9 * SCAN_CLOCKS // 4):
        harness.send(textured_frame(4, 12))
        await reset(dut, after=clocks)
        harness.send(frame := textured_frame(2, 3, stride=2))
        await harness.expect(frame)


@cocotb.test
@cocotb.parametrize(stride=[1, 4])
async def a_frame_takes_the_stated_clocks(dut: Any, stride: int) -> None:
    harness, size = await _Harness.started(dut), (stride + 1, 2 * design().lanes - 1)
    assert await harness.clocks_a_frame(*size, stride) == design().frame_clocks(*size, stride)


@cocotb.test
@cocotb.parametrize(stride=[1, 4])
async def video_frames_take_the_stated_clocks(dut: Any, stride: int) -> None:
    harness = await _Harness.started(dut)
    clocks = await harness.clocks_a_frame(240, 320, stride)
    cocotb.log.info("320x240 at stride %d: %d clocks a frame", stride, clocks)
    assert clocks == design().frame_clocks(240, 320, stride)
