"""A stream from one clock to another."""

from typing import Any

from amaranth import DomainRenamer, Module, Shape
from amaranth.hdl import ShapeLike
from amaranth.lib import stream, wiring
from amaranth.lib.fifo import AsyncFIFO
from amaranth.lib.wiring import In, Out

from stereofg_hdl.device.words import forward
from stereofg_hdl.streams import SkidBuffer


class Crossing(wiring.Component):
    """Ports: `i` in the domain `source` and `o` in the domain `sink`, both registered, with `depth` items between."""

    def __init__(self, shape: ShapeLike, *, source: str, sink: str, depth: int = 2048) -> None:
        self._shape, self._source, self._sink, self._depth = shape, source, sink, depth
        super().__init__({"i": In(stream.Signature(shape)), "o": Out(stream.Signature(shape))})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        width = Shape.cast(self._shape).width
        m.submodules.front = front = DomainRenamer(self._source)(SkidBuffer(self._shape))
        m.submodules.fifo = fifo = AsyncFIFO(width=width, depth=self._depth, w_domain=self._source, r_domain=self._sink)
        m.submodules.back = back = DomainRenamer(self._sink)(SkidBuffer(self._shape))
        wiring.connect(m, wiring.flipped(self.i), front.i)
        forward(m, front.o, fifo.w_stream, front.o.payload)
        forward(m, fifo.r_stream, back.i, fifo.r_data)
        wiring.connect(m, back.o, wiring.flipped(self.o))
        return m
