"""The whole stereo core against the golden model."""

import random
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import cocotb
import numpy as np
from cocotb.triggers import ClockCycles

from stereofg.backends.golden.stereo import match
from stereofg.parameters.limits import MAX_SIDE
from stereofg.parameters.stereo import CENSUS_RADIUS, UNKNOWN, StereoParameters
from stereofg_hdl.stereo import StereoCore
from stereofg_hdl.stereo.paths import semi_global_lanes
from stereofg_sim.runner import Bench, design
from stereofg_sim.streams import TRAFFIC, FrameStreams, check_items, image_items, numpy_random, reset


def _bench(aggregation: str, disparities: int, max_width: int, name: str = "", **options: Any) -> Bench:
    core = partial(StereoCore, StereoParameters(aggregation=aggregation, disparities=disparities), max_width=max_width)
    return Bench(f"stereo-{aggregation}-{name or disparities}", __name__, core, **options)


_ONE_FRAME = "defaults_find_the_scene"
BENCHES = [
    _bench("box", 19, 40),
    _bench("sgm", 6, 24),
    _bench("box", StereoParameters().disparities, 640, "defaults", tests=_ONE_FRAME),
    _bench("box", 1, 32, full=True),
    _bench("box", 128, 640, full=True),
    _bench("sgm", 19, 40, full=True),
    _bench("sgm", 64, 640, full=True),
]


class _Frame(NamedTuple):
    left: np.ndarray
    right: np.ndarray
    parameters: StereoParameters


def _scene(height: int, width: int, parameters: StereoParameters | None = None) -> _Frame:
    """A noisy pair whose texture fades out to one side, and whose disparity changes in steps."""
    parameters, generator = parameters or design().parameters, numpy_random()
    width = min(width, design().max_width)
    contrast = np.linspace(1, 0.02, width) ** 2
    right = 128 + generator.uniform(-127, 127, (height, width)) * contrast
    shifts = np.repeat(generator.integers(0, parameters.disparities, width // 12 + 1), 12)[:width]
    left = right[:, np.maximum(np.arange(width) - shifts, 0)] + generator.normal(0, 2, right.shape)
    return _Frame(left.clip(0, 255).astype(np.uint8), right.astype(np.uint8), parameters)


def _random_parameters() -> StereoParameters:
    built = design().parameters
    values = {name: random.getrandbits(bits) for name, bits in built.RUN_TIME_BITS.items()}
    # Over their whole ranges, these would reject nearly every pixel.
    values |= {"uniqueness": random.randrange(8), "max_cost": random.randrange(60, 256), "edge": random.randrange(64)}
    values |= {"texture": random.randrange(30), "disparities": random.randint(1, built.disparities)}
    return replace(built, **values)


class _Harness(FrameStreams):
    def send(self, frame: _Frame) -> None:
        height, width = frame.left.shape
        fields = {name: getattr(frame.parameters, name) for name in frame.parameters.RUN_TIME_BITS}
        self.settings.send([{"width": width, "height": height, **fields}])
        self.source.send((frame.right.astype(np.uint16) << 8 | frame.left).flat)

    async def check(self, frames: list[_Frame]) -> float:
        """Run the frames back to back. Return the share of their pixels that are known."""
        for frame in frames:
            self.send(frame)
        expected = [match(*frame) for frame in frames]
        for disparity in expected:
            got = await self.sink.receive(disparity.size, patience=30 * design().max_width + 5000)
            check_items(got, image_items(disparity.flat, disparity.shape[1], 16), disparity.shape[1])
        await self.sink.expect_silence()
        return float(np.mean(np.concatenate([disparity.ravel() != UNKNOWN for disparity in expected])))


def _wide() -> int:
    """Enough columns to use every lane."""
    return min(design().max_width, design().parameters.disparities + 41)


def _turns() -> int:
    """Lines that the matcher runs in turn."""
    parameters = design().parameters
    return semi_global_lanes(parameters.disparities).interleave if parameters.aggregation == "sgm" else 1


@cocotb.test
async def defaults_find_the_scene(dut: Any) -> None:
    harness = await _Harness.started(dut)
    assert await harness.check([_scene(13, _wide())]) > 0.1


@cocotb.test
@cocotb.parametrize((("idle", "stall"), TRAFFIC))
async def sizes_and_settings_change_between_frames(dut: Any, idle: float, stall: float) -> None:
    harness = await _Harness.started(dut, idle, stall)
    sizes = [(1, 1), (11, _wide()), (7, 1), (6, 2), (1, 23), (12, 3), (2, 4), (3, 5), (1, 1), (10, 17)]
    assert await harness.check([_scene(*size, _random_parameters()) for size in sizes]) > 0.05


@cocotb.test
async def flat_and_saturated_images_match(dut: Any) -> None:
    harness = await _Harness.started(dut)
    shape = 11, min(_wide(), 30)
    black, white = np.zeros(shape, np.uint8), np.full(shape, 255, np.uint8)
    speckle = numpy_random().choice(np.array([0, 255], np.uint8), shape)
    # Every code of this pair differs in nearly all bits, which drives the sums to their limits.
    bowl = np.add.outer(np.arange(shape[0]), np.arange(shape[1]) * 3).astype(np.uint8)
    pairs = [(black, black), (white, black), (speckle, speckle), (speckle, ~speckle), (bowl, ~bowl)]
    lenient = replace(design().parameters, uniqueness=0, max_cost=255, texture=0, tolerance=3)
    strict = replace(design().parameters, **{name: 63 for name in lenient.RUN_TIME_BITS if name.endswith("penalty")})
    await harness.check([_Frame(*pair, parameters) for pair in pairs for parameters in (lenient, strict)])


@cocotb.test
async def a_reset_drops_the_frame(dut: Any) -> None:
    harness = await _Harness.started(dut, 0.1, 0.3)
    for clocks in (3, 70, 190, 330):
        harness.send(_scene(12, 20))
        await reset(dut, after=clocks)
        await harness.check([_scene(4, 11, _random_parameters())])


@cocotb.test
async def a_stalled_sink_loses_nothing(dut: Any) -> None:
    harness, width = await _Harness.started(dut, stall=1.0), design().max_width
    queued = 2 * _turns() * (2 * width + _turns() * design().parameters.disparities + 100)  # at the most
    frames = [_scene(queued // width + 8, width)]
    checked = cocotb.start_soon(harness.check(frames))
    await ClockCycles(dut.clk, frames[0].left.size + 200)
    assert harness.source.queue, "the frame is too small to fill the core's queues"
    harness.sink.stall = 0.3
    await checked


@cocotb.test
@cocotb.parametrize((("height", "width"), [(1, 1), (40, 2), (6, 13), (14, MAX_SIDE)]))
async def a_frame_takes_the_stated_clocks(dut: Any, height: int, width: int) -> None:
    harness, width = await _Harness.started(dut), min(width, design().max_width)
    await harness.check([_scene(height, width) for _ in range(4)])
    ends = harness.sink.clocks[height * width - 1 :: height * width]
    clocks, stated = max(np.diff(ends)), design().frame_clocks(height, width)
    cocotb.log.info(f"{width}x{height}: {clocks} clocks a frame, of {stated} stated")
    assert clocks <= stated
    if width == design().max_width:
        first_lines = (design().timing["interleave"] - 1) * design().timing["spacing"]  # which only some builds lose
        assert clocks > stated - first_lines - 20
        latency = ends[0] - harness.source.clocks[height * width - 1]
        assert latency <= stated - width * (height - CENSUS_RADIUS - 1) + 20
