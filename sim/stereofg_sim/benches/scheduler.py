"""The line scheduler, around a pipeline whose results show what it was given."""

import random
from functools import partial
from typing import Any

import cocotb
import numpy as np
from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from cocotb.triggers import ClockCycles

from stereofg_hdl.pipeline import delay
from stereofg_hdl.scheduler import LineScheduler
from stereofg_hdl.streams import image_stream
from stereofg_sim.lockstep import pack
from stereofg_sim.runner import Bench, design
from stereofg_sim.streams import TRAFFIC, FrameStreams, check_items, image_items, numpy_random, reset

_RESULT = data.StructLayout({"total": 8, "frame": 8, "x": 5, "y": 8, "top": 1})
# Both queues are as short as they can be for these, so any error in counting their room loses items.
_WIDTH, _LATENCY = 24, 24


class RunningTotal(wiring.Component):
    """The sum along each line so far, which is right only if the line runs at an even pace."""

    settings: In(stream.Signature(8))  # type: ignore[valid-type]
    i: In(image_stream(8))  # type: ignore[valid-type]
    o: Out(image_stream(_RESULT))  # type: ignore[valid-type]

    def __init__(self, interleave: int) -> None:
        self.interleave = interleave
        super().__init__()

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.lines = lines = LineScheduler(
            8, _RESULT, settings_shape=8, max_width=_WIDTH, latency=_LATENCY, interleave=self.interleave, spacing=6
        )
        for port in "settings", "i", "o":
            wiring.connect(m, wiring.flipped(getattr(self, port)), getattr(lines, port))
        at, total = lines.at, Signal(8)
        m.d.comb += total.eq(lines.item + Mux(at.first, 0, delay(m, total, self.interleave, "total")))
        rest = delay(m, Cat(at.x, at.y[:8], at.top), _LATENCY, "position")
        m.d.comb += lines.result.eq(Cat(delay(m, total, _LATENCY, "result"), lines.frame, rest))
        return m


BENCHES = [
    Bench("scheduler", __name__, partial(RunningTotal, 1), simulator="icarus"),
    Bench("scheduler-interleaved", __name__, partial(RunningTotal, 3), simulator="icarus"),
]


class _Harness(FrameStreams):
    def send(self, height: int, width: int) -> list[int]:
        """Queue a frame, and return what should come of it."""
        image, frame = numpy_random().integers(0, 256, (height, width)), random.getrandbits(8)
        self.settings.send([frame])
        self.source.send(image_items(image.flat, width, 8))
        y, x = np.indices(image.shape)
        results = pack(_RESULT, total=image.cumsum(axis=1), frame=frame, x=x, y=y, top=y == 0)
        return image_items(results.flat, width, _RESULT.size)

    async def check(self, sizes: list[tuple[int, int]]) -> None:
        for (_, width), expected in zip(sizes, [self.send(*size) for size in sizes], strict=True):
            check_items(await self.sink.receive(len(expected)), expected, width)
        await self.sink.expect_silence(40)


@cocotb.test
@cocotb.parametrize((("idle", "stall"), TRAFFIC))
async def sizes_change_between_frames(dut: Any, idle: float, stall: float) -> None:
    harness = await _Harness.started(dut, idle, stall)
    await harness.check([(1, 1), (1, 1), (8, _WIDTH), (9, 1), (1, 7), (5, 2), (4, 11)])


@cocotb.test
@cocotb.parametrize(width=[5, 13, _WIDTH])
async def a_stalled_sink_loses_nothing(dut: Any, width: int) -> None:
    harness = await _Harness.started(dut, stall=1.0)
    checked = cocotb.start_soon(harness.check([(150 * design().interleave // width, width)]))
    await ClockCycles(dut.clk, 200 * design().interleave)
    assert harness.source.queue, "the frame is too small to fill the queues"
    harness.sink.stall = 0.2
    await checked


@cocotb.test
async def a_reset_drops_the_frame(dut: Any) -> None:
    harness = await _Harness.started(dut, 0.1, 0.3)
    for clocks in (2, 15, 50, 80):
        harness.send(6, 10)
        await reset(dut, after=clocks)
        await harness.check([(4, 5)])


@cocotb.test
async def a_frame_passes_at_an_item_a_clock(dut: Any) -> None:
    harness = await _Harness.started(dut)
    await harness.check([(20, _WIDTH)])
    assert harness.source.clocks[-1] - harness.source.clocks[0] == 20 * _WIDTH - 1
