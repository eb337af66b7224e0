"""zlib's CRC-32, a word a clock."""

import zlib
from typing import Any

from amaranth import Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

LATENCY = 2
RESIDUE = zlib.crc32(bytes(4))  # the CRC of any message that ends with its own CRC; here, of the empty one


def _advance(value: Value, size: int) -> Value:
    """The register after `size` bytes that start with `value`, from a register of zeros. It is linear in `value`."""
    zero = zlib.crc32(bytes(size))
    columns = [zlib.crc32((1 << bit).to_bytes(size, "little")) ^ zero for bit in range(len(value))]
    terms = [Mux(bit, Const(column, 32), 0) for bit, column in zip(value, columns, strict=True)]
    while len(terms) > 1:
        terms = [first ^ second for first, second in zip(terms[::2], terms[1::2], strict=True)]
    return terms[0]


def after_zeros(crc: Value, count: int) -> Value:
    """The CRC of a message after `count` more bytes of zero, where `count` is 0, or 4 or more."""
    return ~_advance(~crc, count) if count else crc


class Crc32(wiring.Component):
    """`amaranth.lib.crc` chains its XORs bit by bit; these are trees, which are faster in the fabric and in simulation.

    Ports: `data`, of 32, 64 or 128 `bits`, is added on the strobe `valid`, and shows in `value` LATENCY clocks later.
    The strobe `clear` starts a new message.
    """

    def __init__(self, bits: int = 32) -> None:
        super().__init__({"data": In(bits), "valid": In(1), "clear": In(1), "value": Out(32)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        word, valid, clear = Signal.like(self.data, reset_less=True), Signal(), Signal(init=1)
        state = Signal(32, reset_less=True)
        m.d.sync += [word.eq(self.data), valid.eq(self.valid), clear.eq(self.clear)]
        with m.If(clear):
            m.d.sync += state.eq(-1)
        with m.Elif(valid):
            m.d.sync += state.eq(_advance(state ^ word, len(word) // 8))
        m.d.comb += self.value.eq(~state)
        return m
