"""The device's small blocks: the gearbox and the CRC."""

import random
import zlib
from functools import partial
from typing import Any

import cocotb
from cocotb.triggers import ClockCycles, RisingEdge

from stereofg_hdl.device.crc import LATENCY, Crc32
from stereofg_hdl.device.words import Gearbox
from stereofg_sim.runner import Bench, design
from stereofg_sim.streams import TRAFFIC, Sink, Source, start

BENCHES = [
    *(
        Bench(f"gearbox-{narrow}-{wide}", __name__, partial(Gearbox, narrow, wide), "gearbox", simulator="icarus")
        for narrow, wide in ((8, 32), (128, 32))
    ),
    Bench("crc", __name__, Crc32, "crc", simulator="icarus"),
]


def _words(message: bytes, bits: int) -> list[int]:
    words = [int.from_bytes(message[at : at + bits // 8], "little") for at in range(0, len(message), bits // 8)]
    words[-1] |= 1 << bits
    return words


@cocotb.test()
@cocotb.parametrize(traffic=TRAFFIC)
async def gearbox_keeps_bytes_and_ends(dut: Any, traffic: tuple[float, float]) -> None:
    source, sink = Source(dut, "i", traffic[0]), Sink(dut, "o", traffic[1])
    bits_in, bits_out = len(design().i.p.data), len(design().o.p.data)
    await start(dut)
    messages = [random.randbytes(count * bits_in // 8) for count in (1, 4, 7, 2, 16)]
    source.send(word for message in messages for word in _words(message, bits_in))
    expected = [word for message in messages for word in _words(message, bits_out)]
    assert await sink.receive(len(expected)) == expected
    await sink.expect_silence()


@cocotb.test()
async def crc_is_zlibs(dut: Any) -> None:
    dut.valid.value = dut.clear.value = dut.data.value = 0
    await start(dut)
    for _ in range(5):
        message = b""
        for _ in range(random.randint(1, 40)):
            word, valid = random.randbytes(4), random.random() < 0.7
            dut.data.value, dut.valid.value, dut.clear.value = int.from_bytes(word, "little"), int(valid), 0
            message += word * valid
            await RisingEdge(dut.clk)
        dut.valid.value = 0
        await ClockCycles(dut.clk, LATENCY)
        assert dut["value"].value == zlib.crc32(message)
        dut.clear.value = 1
        await RisingEdge(dut.clk)
