"""The device's small blocks: width converters, the packet queue and the CRC."""

import random
import zlib
from functools import partial
from typing import Any

import cocotb
from cocotb.triggers import ClockCycles, RisingEdge

from stereofg.backends.device.protocol import round_up
from stereofg_hdl.device.crc import LATENCY, Crc32
from stereofg_hdl.device.queue import PacketQueue
from stereofg_hdl.device.words import BitPacker, Gearbox, Padder
from stereofg_sim.runner import Bench, design
from stereofg_sim.streams import TRAFFIC, Sink, Source, start

_PADDED_WORDS = 4
_PACKET_WORDS = 5
_MESSAGE_WORDS = (1, 4, 7, 2, 16, 3, 5, 10)

_bench = partial(Bench, module=__name__, simulator="icarus")
BENCHES = [
    *(
        _bench(f"{name}-{bits_in}-{bits_out}", design=partial(kind, bits_in, bits_out), tests="converter")
        for name, kind, widths in [
            ("gearbox", Gearbox, [(8, 32), (128, 32)]),
            ("packer", BitPacker, [(22, 32), (80, 128), (32, 32)]),
        ]
        for bits_in, bits_out in widths
    ),
    _bench("padder", design=partial(Padder, 8, _PADDED_WORDS), tests="padder"),
    _bench("packet-queue", design=partial(PacketQueue, 8, packet_words=_PACKET_WORDS, address_bits=3), tests="queue"),
    _bench("crc", design=Crc32, tests="crc"),
    _bench("crc-128", design=partial(Crc32, 128), tests="crc"),
]


def _words(message: int, length: int, bits: int) -> list[int]:
    """A message of `length` bits as words of `bits`, with the last one marked."""
    words = [message >> at & 2**bits - 1 for at in range(0, length, bits)]
    words[-1] |= 1 << bits
    return words


async def _send_messages(dut: Any, traffic: tuple[float, float]) -> tuple[Sink, list[tuple[int, int]]]:
    """Returns the sink of `o`, and each message with its length in bits."""
    source, sink = Source(dut, "i", traffic[0]), Sink(dut, "o", traffic[1])
    bits = len(design().i.p.data)
    await start(dut)
    messages = [(random.getrandbits(count * bits), count * bits) for count in _MESSAGE_WORDS]
    source.send(word for message in messages for word in _words(*message, bits))
    return sink, messages


async def _expect(sink: Sink, words: list[int]) -> None:
    assert await sink.receive(len(words)) == words
    await sink.expect_silence()


@cocotb.test()
@cocotb.parametrize(traffic=TRAFFIC)
async def converter_keeps_bits_and_ends(dut: Any, traffic: tuple[float, float]) -> None:
    sink, messages = await _send_messages(dut, traffic)
    await _expect(sink, [word for message in messages for word in _words(*message, len(design().o.p.data))])


@cocotb.test()
@cocotb.parametrize(traffic=TRAFFIC)
async def padder_adds_zeros(dut: Any, traffic: tuple[float, float]) -> None:
    sink, messages = await _send_messages(dut, traffic)
    padded = [(message, round_up(length, 8 * _PADDED_WORDS)) for message, length in messages]
    await _expect(sink, [word for message in padded for word in _words(*message, 8)])


@cocotb.test()
@cocotb.parametrize(traffic=TRAFFIC)
async def queue_cuts_packets(dut: Any, traffic: tuple[float, float]) -> None:
    summaries = Sink(dut, "packets", traffic[1])
    sink, messages = await _send_messages(dut, traffic)
    most, shape = 8 * _PACKET_WORDS, design().packets.payload.shape()
    words, expected = [], []
    for message, length in messages:
        for at in range(0, length, most):
            words += (packet := _words(message >> at, min(most, length - at), 8))
            expected.append(shape.const({"words": len(packet), "last": at + most >= length}).as_bits())
    await _expect(sink, words)
    await _expect(summaries, expected)


@cocotb.test()
async def crc_is_zlibs(dut: Any) -> None:
    dut.valid.value = dut.clear.value = dut.data.value = 0
    await start(dut)
    for _ in range(5):
        message = b""
        for _ in range(random.randint(1, 40)):
            word, valid = random.randbytes(len(dut.data) // 8), random.random() < 0.7
            dut.data.value, dut.valid.value, dut.clear.value = int.from_bytes(word, "little"), int(valid), 0
            message += word * valid
            await RisingEdge(dut.clk)
        dut.valid.value = 0
        await ClockCycles(dut.clk, LATENCY)
        assert dut["value"].value == zlib.crc32(message)
        dut.clear.value = 1
        await RisingEdge(dut.clk)
