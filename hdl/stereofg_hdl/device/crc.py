"""zlib's CRC-32, a word a clock."""

import zlib
from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

LATENCY = 2
SEALED = zlib.crc32(bytes(4))  # the CRC of any message that ends with its own CRC; here, of the empty one

# Four bytes shift the whole register out, so the next state is a linear function of `state ^ word`.
_COLUMNS = [zlib.crc32((1 << bit).to_bytes(4, "little")) ^ zlib.crc32(bytes(4)) for bit in range(32)]
_ROWS = [sum((column >> row & 1) << bit for bit, column in enumerate(_COLUMNS)) for row in range(32)]


class Crc32(wiring.Component):
    """`amaranth.lib.crc` chains its XORs bit by bit; these are trees, which are faster in the fabric and in simulation.

    Ports: `data` is added on the strobe `valid`, and shows in `value` LATENCY clocks later. The strobe `clear` starts
    a new message.
    """

    data: In(32)
    valid: In(1)
    clear: In(1)
    value: Out(32)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        word, valid, clear = Signal(32, reset_less=True), Signal(), Signal(init=1)
        state = Signal(32, reset_less=True)
        m.d.sync += [word.eq(self.data), valid.eq(self.valid), clear.eq(self.clear)]
        mixed = state ^ word
        with m.If(clear):
            m.d.sync += state.eq(-1)
        with m.Elif(valid):
            m.d.sync += state.eq(Cat((mixed & row).xor() for row in _ROWS))
        m.d.comb += self.value.eq(~state)
        return m
