"""The line memory, against a list."""

import random
from functools import partial
from typing import Any

import cocotb
from cocotb.triggers import RisingEdge

from stereofg_hdl.memories import LineRam
from stereofg_sim.runner import Bench, design
from stereofg_sim.streams import start

# Four stripes and a narrow rest, three stripes, and two stripes twice over.
BENCHES = [
    Bench(f"line-ram-{bits}x{depth}", __name__, partial(LineRam, bits, depth=depth), simulator="icarus")
    for bits, depth in [(150, 640), (100, 600), (130, 700)]
]


@cocotb.test
async def every_word_is_kept_apart(dut: Any) -> None:
    await start(dut)
    depth, bits = design().depth, len(dut.write_data)
    words: dict[int, int] = {}
    expected = None
    # Each word is written in a random order, and then read while others are overwritten.
    writes, reads = (random.sample(range(depth), depth) * 2 for _ in range(2))
    for clock, (write, read) in enumerate(zip(writes, reads, strict=True)):
        word, writing = random.getrandbits(bits), clock < depth or random.random() < 0.5
        reading = read in words and read != write and random.random() < 0.9
        dut.write_address.value, dut.write_data.value, dut.write_enable.value = write, word, writing
        dut.read_address.value, dut.read_enable.value = read, reading
        await RisingEdge(dut.clk)
        assert expected is None or dut.read_data.value == expected
        if reading:
            expected = words[read]
        if writing:
            words[write] = word
