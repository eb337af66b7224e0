"""Blocks that pass a stream on unchanged."""

import random
from functools import partial
from typing import Any

import cocotb

from stereofg_hdl.memories import Fifo
from stereofg_hdl.streams import SkidBuffer, StreamRegister
from stereofg_sim.runner import Bench, design
from stereofg_sim.streams import TRAFFIC, Sink, Source, reset, start

BENCHES = [
    Bench("skid-buffer", __name__, partial(SkidBuffer, 12), simulator="icarus"),
    Bench("stream-register", __name__, partial(StreamRegister, 12), simulator="icarus"),
    Bench("fifo", __name__, partial(Fifo, 12, address_bits=3), simulator="icarus"),
    Bench("fifo-of-5", __name__, partial(Fifo, 12, address_bits=3, depth=5), simulator="icarus"),
]


@cocotb.test
@cocotb.parametrize((("idle", "stall"), TRAFFIC))
async def items_keep_their_order(dut: Any, idle: float, stall: float) -> None:
    source, sink = Source(dut, "i", idle), Sink(dut, "o", stall)
    await start(dut)
    items = [random.getrandbits(12) for _ in range(200)]
    source.send(items)
    assert await sink.receive(len(items)) == items
    if not idle and not stall:
        assert sink.clocks[-1] - source.clocks[0] == len(items) - 1 + (
            Fifo.LATENCY if isinstance(design(), Fifo) else 1
        )
    await sink.expect_silence(10)


@cocotb.test
async def a_reset_empties_it(dut: Any) -> None:
    source, sink = Source(dut, "i"), Sink(dut, "o", stall=1.0)
    await start(dut)
    source.send(range(20))
    await reset(dut, after=30)
    sink.stall = 0.0
    source.send([100, 101])
    assert await sink.receive(2) == [100, 101]
    await sink.expect_silence(10)
