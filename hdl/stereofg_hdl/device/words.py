"""Streams of little-endian words, and changes of their width."""

from typing import Any

from amaranth import Module, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from stereofg.backends.device.protocol import CELL_BYTES, TAG_BYTES

INNER_BITS = 8 * TAG_BYTES  # the word width inside the device, whatever the link's
CELL_WORDS = CELL_BYTES // TAG_BYTES


def word(bits: int) -> data.StructLayout:
    """`last` marks the final word of a message."""
    return data.StructLayout({"data": bits, "last": 1})


def forward(m: Module, source: Any, sink: Any, payload: Any) -> None:
    """Join two streams whose payloads differ, with `payload` as what the sink gets."""
    m.d.comb += [sink.payload.eq(payload), sink.valid.eq(source.valid), source.ready.eq(sink.ready)]


class Gearbox(wiring.Component):
    """Changes the word width by a whole factor. A last word that does not fill a wider one is padded with zeros.

    Ports: `i` and `o`, streams of `word`. The narrow side moves a word a clock. `ready` passes through unregistered.
    """

    def __init__(self, bits_in: int, bits_out: int) -> None:
        self._narrow, self._wide = sorted((bits_in, bits_out))
        super().__init__({"i": In(stream.Signature(word(bits_in))), "o": Out(stream.Signature(word(bits_out)))})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        parts = self._wide // self._narrow
        part = Signal(range(parts))
        if parts == 1:
            wiring.connect(m, wiring.flipped(self.i), wiring.flipped(self.o))
        elif len(self.i.p.data) == self._wide:
            self._split(m, part, part == parts - 1)
        else:
            self._join(m, part, part == parts - 1)
        return m

    def _split(self, m: Module, part: Signal, final: Any) -> None:
        m.d.comb += [
            self.o.valid.eq(self.i.valid),
            self.o.p.data.eq(self.i.p.data.word_select(part, self._narrow)),
            self.o.p.last.eq(self.i.p.last & final),
            self.i.ready.eq(self.o.ready & final),
        ]
        with m.If(self.o.valid & self.o.ready):
            m.d.sync += part.eq(part + 1)

    def _join(self, m: Module, part: Signal, final: Any) -> None:
        m.d.comb += self.i.ready.eq(self.o.ready | ~self.o.valid)
        with m.If(self.i.ready):
            m.d.sync += self.o.valid.eq(self.i.valid & (final | self.i.p.last))
        with m.If(self.i.valid & self.i.ready):
            m.d.sync += [self.o.p.last.eq(self.i.p.last), part.eq(part + 1)]
            with m.If(part == 0):
                m.d.sync += self.o.p.data.eq(self.i.p.data)
            with m.Else():
                m.d.sync += self.o.p.data.word_select(part, self._narrow).eq(self.i.p.data)
            with m.If(self.i.p.last):
                m.d.sync += part.eq(0)
