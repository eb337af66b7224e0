"""Streams of little-endian words, and changes of their width."""

from math import gcd
from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out


def word(bits: int) -> data.StructLayout:
    """`last` marks the final word of a message."""
    return data.StructLayout({"data": bits, "last": 1})


def forward(m: Module, source: Any, sink: Any, payload: Any) -> None:
    """Join two streams whose payloads differ, with `payload` as what the sink gets."""
    m.d.comb += [sink.payload.eq(payload), sink.valid.eq(source.valid), source.ready.eq(sink.ready)]


def chain(m: Module, source: Any, blocks: dict[str, Any], sink: Any) -> None:
    """Add `blocks` to `m` under their names, in a row from `source` to `sink`. Each has the streams `i` and `o`."""
    for name, block in blocks.items():
        m.submodules[name] = block
    ports = [source, *(port for block in blocks.values() for port in (block.i, block.o)), sink]
    for output, next_input in zip(ports[::2], ports[1::2], strict=True):
        forward(m, output, next_input, output.payload)


def _word_ports(bits_in: int, bits_out: int) -> dict[str, Any]:
    return {"i": In(stream.Signature(word(bits_in))), "o": Out(stream.Signature(word(bits_out)))}


class Gearbox(wiring.Component):
    """Changes the word width by a power of two. A last word that does not fill a wider one is padded with zeros.

    Ports: `i` and `o`, streams of `word`. The narrow side moves a word a clock. `ready` passes through unregistered.
    """

    def __init__(self, bits_in: int, bits_out: int) -> None:
        self._narrow, self._wide = sorted((bits_in, bits_out))
        super().__init__(_word_ports(bits_in, bits_out))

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


class BitPacker(wiring.Component):
    """Joins words into ones at least as wide, in any ratio and with no gap. Zeros fill a message's last word.

    Ports: `i` and `o`, streams of `word`. Rate: a word in a clock. `ready` passes through unregistered.
    """

    def __init__(self, bits_in: int, bits_out: int) -> None:
        self._unit = gcd(bits_in, bits_out)
        super().__init__(_word_ports(bits_in, bits_out))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        width = len(self.o.p.data)
        step, full = len(self.i.p.data) // self._unit, width // self._unit
        held, level, flushing = Signal(width), Signal(range(full)), Signal()  # `level` counts the units in `held`
        joined = Signal(2 * width)
        m.d.comb += joined.eq(held | _shifted(self.i.p.data, level, self._unit))
        fills, spills = level >= full - step, level > full - step

        free = self.o.ready | ~self.o.valid
        m.d.comb += self.i.ready.eq(free & ~flushing)
        with m.If(free & flushing):
            m.d.sync += [self.o.valid.eq(1), self.o.payload.eq(Cat(held, 1)), held.eq(0), level.eq(0), flushing.eq(0)]
        with m.Elif(free):
            ends = self.i.p.last & ~spills
            m.d.sync += self.o.valid.eq(self.i.valid & (fills | self.i.p.last))
            m.d.sync += self.o.payload.eq(Cat(joined[:width], ends))
            with m.If(self.i.valid & ends):
                m.d.sync += [held.eq(0), level.eq(0)]
            with m.Elif(self.i.valid & fills):
                m.d.sync += [held.eq(joined[width:]), level.eq(level + step - full), flushing.eq(self.i.p.last)]
            with m.Elif(self.i.valid):
                m.d.sync += [held.eq(joined), level.eq(level + step)]
        return m


def _shifted(value: Any, units: Any, unit_bits: int) -> Any:
    """`value << units * unit_bits`, without a multiplier."""
    for place, bit in enumerate(units):
        value = Mux(bit, value << (unit_bits << place), value)
    return value


class Padder(wiring.Component):
    """Adds words of zeros to each message, until its length is a multiple of `multiple` words, a power of two.

    Ports: `i` and `o`, streams of `word`. Latency: none. Rate: a word a clock.
    """

    def __init__(self, bits: int, multiple: int) -> None:
        self._multiple = multiple
        super().__init__(_word_ports(bits, bits))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        position, padding = Signal(range(self._multiple)), Signal()
        ending = padding | self.i.p.last
        m.d.comb += [self.o.valid.eq(self.i.valid | padding), self.i.ready.eq(self.o.ready & ~padding)]
        m.d.comb += [self.o.p.data.eq(Mux(padding, 0, self.i.p.data)), self.o.p.last.eq(ending & position.all())]
        with m.If(self.o.valid & self.o.ready):
            m.d.sync += [position.eq(position + 1), padding.eq(ending & ~position.all())]
        return m
