"""Each block of the stereo core, against its step of the golden model."""

import random
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import cocotb
import numpy as np
from cocotb.clock import Clock
from numpy.testing import assert_array_equal

from stereofg.backends.golden import stereo as golden
from stereofg.parameters.stereo import CENSUS_BITS, SUBPIXEL_BITS, UNKNOWN, WORST_COST, StereoParameters
from stereofg_hdl.stereo.census import FEATURES, Census
from stereofg_hdl.stereo.decision import CrossCheck, Decision
from stereofg_hdl.stereo.hamming import HammingDistances
from stereofg_hdl.stereo.lanes import Lanes
from stereofg_hdl.stereo.paths import PENALTIES, PathSums
from stereofg_hdl.stereo.search import LeftSearch, RightSearch
from stereofg_hdl.stereo.sums import WindowSums
from stereofg_sim.lockstep import Lockstep, pack, unpack
from stereofg_sim.runner import Bench, design
from stereofg_sim.streams import PERIOD_NS, TRAFFIC, Sink, Source, check_items, image_items, numpy_random, start

_SKEWED, _INTERLEAVED = Lanes(count=35, skew=1), Lanes(count=5, interleave=4)
_BOX, _SGM = StereoParameters(aggregation="box"), StereoParameters(aggregation="sgm")
_WIDTH = 40


def _bench(name: str, block: Any, *arguments: Any, **options: Any) -> Bench:
    """It runs the tests whose names begin with the first word of `name`."""
    tests = rf"\.{name.partition('-')[0]}_"
    return Bench(name, __name__, partial(block, *arguments, **options), tests=tests, simulator="icarus")


def _sums(name: str, parameters: StereoParameters, interleave: int) -> Bench:
    window = {"window": parameters.window, "shift": parameters.column_shift}
    return _bench(name, WindowSums, 2, most=CENSUS_BITS, **window, max_width=_WIDTH, interleave=interleave)


BENCHES = [
    _bench("census", Census, max_width=12),
    _bench("hamming", HammingDistances, _SKEWED),
    _sums("sums", _BOX, 1),
    _sums("sums-interleaved", _SGM, 4),
    _bench("paths", PathSums, 5, most=50, top=0, max_width=11),
    # With so many lanes, a pixel's costs must wait until its neighbor has read those that they replace.
    replace(_bench("paths-65", PathSums, 65, most=50, top=0, max_width=11), simulator="verilator", full=True),
    _bench("left-search", LeftSearch, _SKEWED),
    _bench("right-search", RightSearch, _SKEWED),
    _bench("decision", Decision, 9),
    _bench("cross-check", CrossCheck, _INTERLEAVED),
]


def _free_running(dut: Any) -> np.random.Generator:
    Clock(dut.clk, PERIOD_NS, unit="ns").start(start_high=False)
    dut.rst.value = 0
    return numpy_random()


def _costs(generator: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """(rows, cols, disparities). The first row has many ties, and the second saturates."""
    costs = generator.integers(0, WORST_COST + 1, shape)
    costs[0] %= 4
    costs[1] |= WORST_COST - 1
    return costs


def _put_lanes(frame: Lockstep, port: str, values: np.ndarray, lanes: Lanes, late: int = 0) -> None:
    for d in range(lanes.count):
        frame.put(f"{port}__{d}", values[..., d], late + lanes.late(d))


def _minima(costs: np.ndarray, parity: int) -> dict[str, np.ndarray]:
    disparity = costs[..., parity::2].argmin(axis=-1) * 2 + parity
    below, cost, above = (
        np.take_along_axis(golden.shifted(costs, step, 2), disparity[..., None], 2)[..., 0] for step in (-1, 0, 1)
    )
    runner_up = np.sort(costs[..., parity::2])[..., 1]
    return {"disparity": disparity, "cost": cost, "runner_up": runner_up, "below": below, "above": above}


@cocotb.test
@cocotb.parametrize((("idle", "stall"), TRAFFIC))
async def census_matches(dut: Any, idle: float, stall: float) -> None:
    settings, source, sink = Source(dut, "settings", idle), Source(dut, "i", idle), Sink(dut, "o", stall)
    await start(dut)
    generator, layout = numpy_random(), design().o.payload.data.shape()
    for height, width, levels in (7, 12, 256), (1, 1, 256), (6, 7, 12), (3, 2, 256), (3, 5, 1):
        left, right = (255 - generator.integers(0, levels, (2, height, width))).astype(np.uint8)
        settings.send([{"width": width, "height": height}])
        source.send((right.astype(np.uint16) << 8 | left).flat)
        features = pack(FEATURES, left=golden.census(left), right=golden.census(right), gradient=golden.gradient(left))
        expected = image_items(pack(layout, features=features, gray=left).flat, width, layout.size)
        check_items(await sink.receive(left.size), expected, width)


@cocotb.test
async def hamming_distances_match(dut: Any) -> None:
    generator, block = _free_running(dut), design()
    left, right = generator.integers(0, 256, (2, 4, _WIDTH), np.uint8)
    frame = Lockstep(dut, left.shape, interleave=block.lanes.interleave)
    for port, values in {"first": frame.x == 0, "left": left, "right": right}.items():
        frame.put(port, values)
    got = await frame.run({f"distance__{d}": block.latency + block.lanes.late(d) for d in range(block.lanes.count)})
    assert_array_equal(got, golden.hamming_costs(left, right, block.lanes.count))


@cocotb.test
@cocotb.parametrize(width=[1, 2, 4, 5, 13])
async def sums_match(dut: Any, width: int) -> None:
    generator, block = _free_running(dut), design()
    values = generator.integers(0, block.most + 1, (12, width, 2), np.uint8)
    values[..., 1] = block.most
    entering = np.pad(values, ((0, block.reach), (0, 0), (0, 0)))
    leaving = np.pad(entering, ((block.window, 0), (0, 0), (0, 0)))[: len(entering)]
    frame = Lockstep(dut, entering.shape[:2], interleave=block.interleave, spacing=block.spacing)
    frame.put_positions("at", block.at.shape())
    _put_lanes(frame, "entering", entering, Lanes(count=2), block.lead)
    _put_lanes(frame, "leaving", leaving, Lanes(count=2), block.lead)
    got = await frame.run({f"total__{n}": block.latency for n in range(2)})
    columns = golden.clipped_sum(values, block.window, 0) >> block.shift
    assert_array_equal(got[block.reach :], golden.clipped_sum(columns, block.window, 1))


@cocotb.test
@cocotb.parametrize((("width", "disparities"), [(1, 5), (2, 1), (11, 5), (11, 3)]))
async def paths_match(dut: Any, width: int, disparities: int) -> None:
    generator, block = _free_running(dut), design()
    penalties: dict[str, Any] = {name: random.getrandbits(field.width) for name, field in PENALTIES}
    penalties.update(disparities=disparities, edge=60)
    parameters = replace(_SGM, **penalties)
    dut.penalties.value = int(pack(PENALTIES, **asdict(parameters)))
    gray = generator.integers(0, 256, (10, width), np.uint8)
    costs = generator.integers(0, block.most + 1, (*gray.shape, block.lanes.count), np.uint8)
    frame = Lockstep(dut, gray.shape, interleave=block.lanes.interleave, spacing=block.spacing)
    frame.put_positions("at", block.at.shape())
    frame.put("gray", gray)
    frame.put("gray_above", np.roll(gray, 1, axis=0))
    _put_lanes(frame, "cost", costs, block.lanes, block.lead)
    got = await frame.run({f"total__{d}": block.latency for d in range(disparities)})
    assert_array_equal(np.minimum(got, WORST_COST), golden.semi_global(costs[..., :disparities], gray, parameters))


@cocotb.test
async def left_search_matches(dut: Any) -> None:
    generator, block = _free_running(dut), design()
    costs = _costs(generator, (4, _WIDTH, block.lanes.count))
    frame = Lockstep(dut, costs.shape[:2], interleave=block.lanes.interleave)
    _put_lanes(frame, "cost", costs, block.lanes)
    got = await frame.run({"even": block.latency, "odd": block.latency})
    for parity in 0, 1:
        assert_array_equal(got[..., parity], pack(block.even.shape(), **_minima(costs, parity)))


@cocotb.test
async def right_search_matches(dut: Any) -> None:
    generator, block = _free_running(dut), design()
    frame = Lockstep(dut, (4, _WIDTH), interleave=block.lanes.interleave)
    costs = _costs(generator, (4, _WIDTH, block.lanes.count))
    costs[np.arange(block.lanes.count) > frame.x[..., None]] = WORST_COST
    eligible = generator.random(frame.x.shape) < 0.9
    _put_lanes(frame, "cost", costs, block.lanes)
    frame.put("eligible", eligible, between=0)
    got = await frame.run({"disparity": block.latency})
    costs[~eligible] = WORST_COST
    assert_array_equal(got[..., 0], [golden.right_winners(row) for row in costs])


@cocotb.test
@cocotb.parametrize((("uniqueness", "max_cost"), [(0, 255), (1, 30), (12, 254), (255, 255)]))
async def decision_matches(dut: Any, uniqueness: int, max_cost: int) -> None:
    generator, block = _free_running(dut), design()
    dut.uniqueness.value, dut.max_cost.value = uniqueness, max_cost
    frame, count = Lockstep(dut, (6, _WIDTH)), block.count
    costs, searched = _costs(generator, (6, _WIDTH, count)), np.minimum(frame.x + 1, count)
    costs[np.arange(count) >= searched[..., None]] = WORST_COST
    textured = generator.random(frame.x.shape) < 0.9
    for parity, port in enumerate(("even", "odd")):
        frame.put(port, pack(block.even.shape(), **_minima(costs, parity)))
    frame.put("searched", searched)
    frame.put("textured", textured)
    got = (await frame.run({"match": block.latency}))[..., 0]

    disparity, fraction, known = (unpack(block.match.shape(), got, name) for name in ("disparity", "fraction", "known"))
    value = (disparity << SUBPIXEL_BITS) + fraction - (fraction >> SUBPIXEL_BITS << SUBPIXEL_BITS + 1)
    parameters = replace(_BOX, uniqueness=uniqueness, max_cost=max_cost, texture=1)
    object.__setattr__(parameters, "tolerance", count)  # past its range, which turns the left-right check off
    expected = [golden.choose(*row, parameters) for row in zip(costs, textured, strict=True)]
    assert_array_equal(np.where(known, value, UNKNOWN), expected)


@cocotb.test
@cocotb.parametrize(tolerance=[0, 1, 3])
async def cross_check_matches(dut: Any, tolerance: int) -> None:
    generator, block = _free_running(dut), design()
    dut.tolerance.value = tolerance
    frame = Lockstep(dut, (6, 20), interleave=block.lanes.interleave)
    left, right = generator.integers(0, block.lanes.count, (2, *frame.x.shape))
    left = np.minimum(left, frame.x)
    fraction = generator.integers(-8, 9, left.shape) * (left > 0)
    known, exempt = generator.random(left.shape) < 0.9, generator.random(left.shape) < 0.1
    frame.put("match", pack(block.match.shape(), disparity=left, fraction=fraction, known=known))
    frame.put("exempt", exempt)
    frame.put("right", right)
    got = await frame.run({"disparity": block.latency})
    known &= exempt | (abs(right[frame.y, frame.x - left] - left) <= tolerance)
    assert_array_equal(got[..., 0], np.where(known, (left << SUBPIXEL_BITS) + fraction, UNKNOWN))
