"""The PCIe gateware at its AXI-Stream ports, driven by cocotbext-axi."""

import random
import struct
from functools import partial
from typing import Any

import cocotb
import numpy as np
from cocotb.triggers import ClockCycles, with_timeout

from stereofg.backends.device.messages import Exchange, encode_query
from stereofg.backends.device.packets import Trailer
from stereofg.backends.device.pcie_format import (
    BUFFER_BYTES,
    BUFFERS_PER_INTERRUPT,
    COUNTER_BITS,
    PAYLOAD_BYTES,
    RING_BUFFERS,
    WORD_BYTES,
)
from stereofg.backends.device.selftest import textured_request
from stereofg.backends.golden.stereo import match
from stereofg.parameters import StereoParameters
from stereofg_hdl.device import DeviceConfig
from stereofg_hdl.dma import WORD_BITS, DmaDevice
from stereofg_sim.axi import axi_sink, axi_source
from stereofg_sim.runner import Bench
from stereofg_sim.streams import PERIOD_NS, TRAFFIC, start

_STEREO = StereoParameters(disparities=4)
_CONFIG = DeviceConfig(stereo=_STEREO, max_width=96, word_bits=WORD_BITS, packed=False)
_DEVICE = partial(DmaDevice, _CONFIG)
_LONG = "interrupt|idle=0.[05]/stall=0.[06]"
BENCHES = [
    Bench("pcie", __name__, _DEVICE, tests=f"^(?!.*({_LONG}))"),
    Bench("pcie-long", __name__, _DEVICE, tests=_LONG, full=True),
]
_BUFFER_CLOCKS = BUFFER_BYTES // WORD_BYTES


class _Engines:
    """Plays the two DMA engines, a buffer at a time."""

    def __init__(self, dut: Any, idle: float, stall: float) -> None:
        self.dut = dut
        self.reader, self.writer = axi_source(dut, "s_axis", dut.clk, idle), axi_sink(dut, "m_axis", dut.clk, stall)
        dut.enable.value = 1

    def upload(self, number: int, payload: bytes) -> None:
        """The rest of the buffer is rubbish, as a used one's is."""
        label = struct.pack("<II", number, len(payload) // WORD_BYTES) + random.randbytes(WORD_BYTES - 8)
        self.reader.send_nowait(label + payload + random.randbytes(PAYLOAD_BYTES - len(payload)))

    async def download(self) -> bytes:
        buffer = bytearray()
        for _ in range(_BUFFER_CLOCKS):
            buffer += (await with_timeout(self.writer.recv(), 20_000 * PERIOD_NS, "ns")).tdata
        _, words = struct.unpack_from("<II", buffer, PAYLOAD_BYTES)
        return bytes(buffer[: words * WORD_BYTES])

    async def expect_silence(self) -> None:
        await ClockCycles(self.dut.clk, _BUFFER_CLOCKS)
        assert self.writer.empty()


async def _start_engines(dut: Any, idle: float = 0.0, stall: float = 0.0) -> _Engines:
    dut.enable.value = dut.consumed.value = 0
    await start(dut)
    await ClockCycles(dut.clk, 2)
    return _Engines(dut, idle, stall)


@cocotb.test
@cocotb.parametrize((("idle", "stall"), TRAFFIC))
async def a_frame_passes_among_stale_buffers(dut: Any, idle: float, stall: float) -> None:
    engines = await _start_engines(dut, idle, stall)
    exchange = Exchange(textured_request(45, 96, _STEREO, None), 7, _CONFIG.disparity_bits)
    first, second = exchange.upload[:PAYLOAD_BYTES], exchange.upload[PAYLOAD_BYTES:]
    for number, payload in [(0, second), (2, second), (1, first), (1, first), (2, b""), (3, second), (2, first)]:
        engines.upload(number, payload)

    message = b""
    while len(message) < exchange.reply_bytes:
        message += await engines.download()
    reply = exchange.decode(message)
    request = exchange.request
    assert request.right is not None
    np.testing.assert_array_equal(reply.disparity, match(request.left, request.right, _STEREO))
    assert dut.accepted.value == 3


@cocotb.test
async def a_full_ring_holds_the_card_back(dut: Any) -> None:
    engines = await _start_engines(dut)
    dut.consumed.value = 2**COUNTER_BITS - RING_BUFFERS  # the counters have wrapped, and the host is a ring behind
    engines.upload(1, encode_query(5))
    await engines.expect_silence()
    dut.consumed.value = 2**COUNTER_BITS - RING_BUFFERS + 2
    assert Trailer(await engines.download()).sequence == 5
    assert await engines.download() == b""
    await engines.expect_silence()


@cocotb.test
async def stopping_the_engines_starts_all_afresh(dut: Any) -> None:
    engines = await _start_engines(dut)
    engines.upload(
        1, Exchange(textured_request(45, 96, _STEREO, None), 1, _CONFIG.disparity_bits).upload[:PAYLOAD_BYTES]
    )
    await ClockCycles(dut.clk, 2000)
    assert not engines.reader.idle() and not engines.writer.empty()
    dut.enable.value = 0
    await with_timeout(engines.reader.wait(), _BUFFER_CLOCKS * PERIOD_NS, "ns")
    engines.writer.clear()
    dut.enable.value = 1
    engines.upload(1, encode_query(2))
    assert Trailer(await engines.download()).sequence == 2


@cocotb.test
async def each_reply_is_followed_by_an_interrupt(dut: Any) -> None:
    engines = await _start_engines(dut)
    for sequence in (1, 2):
        engines.upload(sequence, encode_query(sequence))
        # The first reply is in buffer 0, whose own interrupt does not count it.
        buffers = [await engines.download() for _ in range(BUFFERS_PER_INTERRUPT + (sequence == 1))]
        assert Trailer(buffers[0]).sequence == sequence and not any(buffers[1:])
        await engines.expect_silence()
