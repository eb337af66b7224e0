"""Payloads of the streams between cores, and the registers that cut their paths."""

from collections.abc import Mapping

from amaranth.hdl import Module, Mux, ShapeLike, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from stereofg.parameters.limits import MAX_SIDE
from stereofg_hdl.pipeline import register

SIZE_BITS = MAX_SIDE.bit_length()
PIXEL_PAIR = data.StructLayout({"left": 8, "right": 8})


def settings_layout(run_time_bits: Mapping[str, int]) -> data.StructLayout:
    """A frame's size, and the run-time fields of a parameters object."""
    return data.StructLayout({"width": SIZE_BITS, "height": SIZE_BITS, **run_time_bits})


def settings_stream(run_time_bits: Mapping[str, int]) -> stream.Signature:
    """One item a frame, ahead of its pixels."""
    return stream.Signature(settings_layout(run_time_bits))


def image_stream(shape: ShapeLike) -> stream.Signature:
    """Items in raster order. `eol` marks the last of a line and `eof` the last of a frame."""
    return stream.Signature(data.StructLayout({"data": shape, "eol": 1, "eof": 1}))


class StreamRegister(wiring.Component):
    """A register with nothing in front of it, as a block RAM's output needs. `i.ready` depends on `o.ready`.

    Ports: `i` and `o`, streams of `shape`. Latency: 1 clock. Rate: an item a clock.
    """

    def __init__(self, shape: ShapeLike) -> None:
        super().__init__({"i": In(stream.Signature(shape)), "o": Out(stream.Signature(shape))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.d.comb += self.i.ready.eq(self.o.ready | ~self.o.valid)
        with m.If(self.i.ready):
            m.d.sync += self.o.valid.eq(self.i.valid)
            held = register(m, self.i.payload, "held")
        m.d.comb += self.o.payload.eq(held)
        return m


class SkidBuffer(wiring.Component):
    """Cuts every path through a stream: `i.ready`, `o.valid` and `o.payload` each come straight from a register.

    Ports: `i` and `o`, streams of `shape`. Latency: 1 clock. Rate: an item a clock. It holds two items.
    """

    def __init__(self, shape: ShapeLike) -> None:
        super().__init__({"i": In(stream.Signature(shape)), "o": Out(stream.Signature(shape))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        front = Signal.like(self.i.payload, reset_less=True)
        spare = Signal.like(self.i.payload, reset_less=True)
        spare_free = Signal(init=1)
        m.d.comb += [self.i.ready.eq(spare_free), self.o.payload.eq(front)]
        with m.If(spare_free):
            m.d.sync += spare.eq(self.i.payload)
        with m.If(self.o.ready | ~self.o.valid):
            m.d.sync += front.eq(Mux(spare_free, self.i.payload, spare))
            m.d.sync += [self.o.valid.eq(self.i.valid | ~spare_free), spare_free.eq(1)]
        with m.Elif(self.i.valid):
            m.d.sync += spare_free.eq(0)
        return m
