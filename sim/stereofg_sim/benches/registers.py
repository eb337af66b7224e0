"""Blocks that pass a stream on unchanged."""

import random
from functools import partial
from typing import Any

import cocotb

from stereofg_hdl.streams import SkidBuffer, StreamRegister
from stereofg_sim.runner import Bench
from stereofg_sim.streams import TRAFFIC, Sink, Source, start

BENCHES = [
    Bench("skid-buffer", __name__, partial(SkidBuffer, 12), simulator="icarus"),
    Bench("stream-register", __name__, partial(StreamRegister, 12), simulator="icarus"),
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
        assert sink.clocks[-1] - source.clocks[0] == len(items)
    await sink.expect_silence(10)
