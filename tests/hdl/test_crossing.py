import random

import pytest
from amaranth import ClockDomain, Module
from amaranth.sim import Simulator

from stereofg_hdl.crossing import Crossing


@pytest.mark.parametrize(("source_mhz", "sink_mhz"), [(60, 100.3), (100.3, 60), (60, 60.7), (30, 97)])
def test_every_item_crosses_once_and_in_order(source_mhz, sink_mhz):
    m = Module()
    m.domains += ClockDomain("a"), ClockDomain("b")
    m.submodules.crossing = crossing = Crossing(9, source="a", sink="b", depth=8)
    chance = random.Random(0).random
    sent, received = [int(512 * chance()) for _ in range(300)], []

    async def send(ctx):
        for count, item in enumerate(sent):
            while chance() < 0.6 * (count > 200):
                await ctx.tick("a")
            ctx.set(crossing.i.payload, item)
            ctx.set(crossing.i.valid, 1)
            await ctx.tick("a").until(crossing.i.ready)
            ctx.set(crossing.i.valid, 0)

    async def receive(ctx):
        while True:
            ctx.set(crossing.o.ready, chance() > 0.8 * (len(received) < 100))
            *_, passed, item = await ctx.tick("b").sample(crossing.o.valid & crossing.o.ready, crossing.o.payload)
            received.extend([item] * passed)

    simulator = Simulator(m)
    simulator.add_clock(1e-6 / source_mhz, domain="a")
    simulator.add_clock(1e-6 / sink_mhz, domain="b", phase=3.1e-9)
    simulator.add_testbench(send)
    simulator.add_testbench(receive, background=True)
    simulator.run_until(1200e-6 / min(source_mhz, sink_mhz))
    assert received == sent
