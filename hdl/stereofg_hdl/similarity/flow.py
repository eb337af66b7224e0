"""Streams that never wait, and the counters, tables and delays that the blocks on them share."""

from collections.abc import Sequence

from amaranth.hdl import Module, Mux, Shape, ShapeLike, Signal, Value, ValueLike
from amaranth.lib import memory, wiring
from amaranth.lib.wiring import In, Out

from stereofg_hdl.memories import Ram
from stereofg_hdl.pipeline import register

# A ring that outgrows one distributed RAM is made as deep as a block RAM, so that synthesis spends no LUTs on it.
_LUT_RAM_BITS, _BLOCK_RAM_BITS = 4, 9


def flow(shape: ShapeLike) -> wiring.Signature:
    """A stream without `ready`: an item passes on every clock on which `valid` is set."""
    return wiring.Signature({"valid": Out(1), "payload": Out(shape)})


def count_items(m: Module, valid: ValueLike, modulus: int, name: str) -> tuple[Signal, Value]:
    """The present item's place in its group of `modulus`, and a strobe on the last of each group."""
    place, last = Signal(range(modulus), name=name), Signal(name=f"{name}_last", init=modulus == 1)
    with m.If(valid):
        m.d.sync += [place.eq(Mux(last, 0, place + 1)), last.eq(place == (modulus - 2) % modulus)]
    return place, last & valid


def burst(m: Module, start: ValueLike, clocks: int, name: str) -> tuple[Signal, Signal]:
    """A flag that is set for `clocks` clocks after the strobe `start`, and their count from 0."""
    running = Signal(name=f"{name}_running")
    step, ends = count_items(m, running, clocks, name)
    m.d.sync += running.eq(start | running & ~ends)
    return running, step


def look_up(m: Module, table: Sequence[int], index: ValueLike, name: str) -> Signal:
    """`table[index]`, in the same clock."""
    m.submodules[name] = rom = memory.Memory(shape=range(max(*table, 1) + 1), depth=len(table), init=table)
    port = rom.read_port(domain="comb")
    m.d.comb += port.addr.eq(index)
    return port.data


class Delay(wiring.Component):
    """A shift register of `items` stages (3 or more), kept in a memory.

    Ports
        i: flow of `shape`. Each item shifts the register.
        o: while an item is on `i`, the one that came `items` before it. It comes straight from a register.
    """

    def __init__(self, shape: ShapeLike, items: int) -> None:
        self.items, self._bits = items, Shape.cast(shape).width
        super().__init__({"i": In(flow(shape)), "o": Out(shape)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        stored = self.items - 2
        needed = stored.bit_length()
        address_bits = needed if needed <= _LUT_RAM_BITS else max(needed, _BLOCK_RAM_BITS)
        m.submodules.ring = ring = Ram(self._bits, address_bits=address_bits)
        head = Signal(address_bits, init=stored)
        m.d.comb += [ring.write_address.eq(head), ring.write_data.eq(self.i.payload)]
        m.d.comb += [ring.write_enable.eq(self.i.valid), ring.read_enable.eq(self.i.valid)]
        with m.If(self.i.valid):
            m.d.sync += [head.eq(head + 1), ring.read_address.eq(ring.read_address + 1)]
            oldest = register(m, ring.read_data, "oldest")
        m.d.comb += self.o.eq(oldest)
        return m
