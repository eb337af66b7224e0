"""Streams that never wait, and the counters, tables and delays that the blocks on them share."""

from collections.abc import Sequence

from amaranth.hdl import Module, Mux, Shape, ShapeLike, Signal, Value, ValueLike
from amaranth.lib import memory, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from stereofg_hdl.pipeline import register

_LUT_RAM_DEPTH = 16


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


def ring_memory(shape: ShapeLike, depth: int) -> memory.Memory:
    """A memory whose reads never meet a write at one address, so that synthesis adds no logic for that case.

    Yosys honours this only where it finds the read register by itself: follow a `comb` read port with one.
    """
    style = "block" if depth > _LUT_RAM_DEPTH else "distributed"
    return memory.Memory(shape=shape, depth=depth, init=[], attrs={"no_rw_check": 1, "ram_style": style})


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
        m.submodules.ring = ring = ring_memory(self._bits, 2 ** ceil_log2(stored + 1))
        read, write = ring.read_port(domain="comb"), ring.write_port()
        head, tail = Signal.like(write.addr, init=stored), Signal.like(read.addr)
        m.d.comb += [write.addr.eq(head), write.data.eq(self.i.payload), write.en.eq(self.i.valid), read.addr.eq(tail)]
        with m.If(self.i.valid):
            m.d.sync += [head.eq(head + 1), tail.eq(tail + 1)]
            oldest = register(m, register(m, read.data, "fetched"), "oldest")
        m.d.comb += self.o.eq(oldest)
        return m
