"""The correlator's arithmetic blocks, at the values that whole frames seldom reach."""

import random
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import cocotb
import numpy as np
from amaranth.hdl import Const
from cocotb.triggers import RisingEdge
from numpy.testing import assert_array_equal

from stereofg.backends.golden.similarity import normalise
from stereofg.parameters.similarity import NOISE_FLOOR, PATCH, SCALE_NUMERATOR, SSD_BITS
from stereofg_hdl.similarity.minima import COMMAND, BinMinima
from stereofg_hdl.similarity.normalize import Normalizer, Reciprocal
from stereofg_hdl.similarity.schedule import NOISE_BIN
from stereofg_hdl.similarity.ssd import ColumnSsds
from stereofg_sim.runner import Bench, design
from stereofg_sim.streams import numpy_random, start

_DESIGNS: dict[str, Callable[[], Any]] = {
    "column_ssds": partial(ColumnSsds, [0, PATCH]),
    "bin_minima": partial(BinMinima, 2),
    "reciprocal": Reciprocal,
    "normalizer": Normalizer,
}
BENCHES = [
    Bench(f"similarity-{name.replace('_', '-')}", __name__, block, tests=rf"\.{name}_", simulator="icarus")
    for name, block in _DESIGNS.items()
]
BENCHES.append(
    Bench("similarity-normalizer-1", __name__, partial(Normalizer, 1), tests=r"\.normalizer_", simulator="icarus")
)
_LARGEST_SSD = PATCH * PATCH * 255**2


async def _answers(dut: Any, inputs: Mapping[str, Sequence[Any]], outputs: Sequence[str]) -> np.ndarray:
    """Give each port of `inputs` a value on every clock. Return each clock's `outputs`, a latency later."""
    clocks, latency, trace = max(map(len, inputs.values())), design().LATENCY, []
    for port in inputs:
        dut[port].value = 0
    await start(dut)
    for clock in range(clocks + latency):
        for port, values in inputs.items():
            dut[port].value = int(values[clock]) if clock < len(values) else 0
        await RisingEdge(dut.clk)
        trace.append([int(dut[port].value) for port in outputs])
    return np.array(trace[latency:])


def _ssds(count: int) -> list[int]:
    """Spread over all magnitudes."""
    return [random.randint(0, _LARGEST_SSD) >> random.randrange(16) for _ in range(count)]


@cocotb.test
async def column_ssds_square_every_difference(dut: Any) -> None:
    pixels: list[int] = []
    rng, loading, expected = numpy_random(), [], {}
    for reference in np.zeros(PATCH, int), np.full(PATCH, 255), rng.integers(0, 256, PATCH):
        column = np.concatenate([reference, rng.permutation(256), 255 - reference])
        for end in range(2 * PATCH, len(column) + 1):
            expected[len(pixels) + end - 1] = ((column[end - PATCH : end] - reference) ** 2).sum()
        pixels += column.tolist()
        loading += [n < PATCH for n in range(len(column))]
    inputs: dict[str, Any] = {"pixels": [pixel << 8 | pixel for pixel in pixels], "reference": loading}
    for ssds in (await _answers(dut, inputs, ["ssds__0", "ssds__1"])).T:
        assert_array_equal(ssds[list(expected)], list(expected.values()))


@cocotb.test
@cocotb.parametrize(number=[5, NOISE_BIN])
async def bin_minima_tell_apart_ssds_that_differ_in_any_one_bit(dut: Any, number: int) -> None:
    commands: list[dict[str, Any]] = []
    ssds, expected = [(0, 0)], {}

    def give(lanes: tuple[int, int], lane: int = 0, **run: int) -> None:
        read = {"bin": number, "lane": lane}
        commands.append({"run": {"bin": number, **run}, "noise": number == NOISE_BIN, "read": read})
        ssds.append(lanes)

    def pause() -> None:
        for _ in range(BinMinima.WRITE_CLOCKS - 1):
            give((random.getrandbits(SSD_BITS), random.getrandbits(SSD_BITS)))

    for bit in range(SSD_BITS):
        for runs in 1, 2:
            first = random.getrandbits(SSD_BITS)
            pair = first, first ^ 1 << bit  # the lanes meet the two in opposite orders
            give(pair, run_starts=1, run_ends=runs == 2)
            if runs == 2:
                pause()
            give(pair[::-1], run_starts=runs == 2, run_ends=1, merges=runs == 2)
            pause()
            for lane in 0, 1:
                expected[len(commands)] = max(pair) if number == NOISE_BIN else min(pair)
                give((0, 0), lane)

    inputs = {"command": [Const.cast(COMMAND.const(command)).value for command in commands]}
    inputs |= {f"ssds__{lane}": [each[lane] for each in ssds] for lane in (0, 1)}
    assert_array_equal((await _answers(dut, inputs, ["o"]))[list(expected), 0], list(expected.values()))


@cocotb.test
async def reciprocal_rounds_down(dut: Any) -> None:
    # The third and fourth divide the numerator without a remainder.
    noises = [NOISE_FLOOR, _LARGEST_SSD, 65537, 3 * 5 * 257, *(max(NOISE_FLOOR, ssd) for ssd in _ssds(60))]
    period = Reciprocal.LATENCY - 1
    inputs = {"i__valid": [1, *[0] * (period - 1)] * len(noises), "i__payload": _ssds(period * len(noises))}
    inputs["i__payload"][::period] = noises
    assert_array_equal((await _answers(dut, inputs, ["o"]))[::period, 0], [SCALE_NUMERATOR // n for n in noises])


@cocotb.test
async def normalizer_matches_the_golden_model(dut: Any) -> None:
    noises = [0, NOISE_FLOOR - 1, NOISE_FLOOR + 1, _LARGEST_SSD, *_ssds(40)]
    pixels = np.array([[noise, 0, _LARGEST_SSD, *_ssds(Reciprocal.LATENCY - 3)] for noise in noises])
    inputs = {"ssd": pixels.ravel().tolist(), "noise": [n % pixels.shape[1] == 0 for n in range(pixels.size)]}
    got = (await _answers(dut, inputs, ["bin"])).reshape(pixels.shape)
    assert_array_equal(got[:, 1:], normalise(pixels[:, 1:], np.maximum(pixels[:, :1], NOISE_FLOOR)))
