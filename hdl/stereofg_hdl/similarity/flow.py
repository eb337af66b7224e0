"""Streams that never wait, and the counters and tables that the blocks on them share."""

from collections.abc import Sequence

from amaranth.hdl import Module, Mux, ShapeLike, Signal, Value, ValueLike
from amaranth.lib import memory, wiring
from amaranth.lib.wiring import Out

from stereofg_hdl.pipeline import delay


def flow(shape: ShapeLike) -> wiring.Signature:
    """A stream without `ready`: an item passes on every clock on which `valid` is set."""
    return wiring.Signature({"valid": Out(1), "payload": Out(shape)})


def count_items(m: Module, valid: ValueLike, modulus: int, name: str) -> tuple[Signal, Value]:
    """The present item's place in its group of `modulus`, and a strobe on the last of each group."""
    place, last = Signal(range(modulus), name=name), Signal(name=f"{name}_last", init=modulus == 1)
    with m.If(valid):
        m.d.sync += [place.eq(Mux(last, 0, place + 1)), last.eq(place == (modulus - 2) % modulus)]
    return place, last & valid


def look_up(m: Module, shape: ShapeLike, table: Sequence[object], index: ValueLike, name: str) -> Value:
    """`table[index]`, 2 clocks later: one for the block RAM, and one for a register behind it."""
    m.submodules[name] = rom = memory.Memory(shape=shape, depth=len(table), init=table)
    port = rom.read_port(domain="comb")
    m.d.comb += port.addr.eq(index)
    return delay(m, port.data, 2, f"{name}_entry")
