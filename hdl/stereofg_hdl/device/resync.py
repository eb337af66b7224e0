"""The in-band reset."""

from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from stereofg.backends.device.protocol import CELL_BYTES, RESET_BYTE
from stereofg_hdl.device.words import forward
from stereofg_hdl.streams import SkidBuffer


class ResetDetector(wiring.Component):
    """Passes words on, until a cell's length of RESET_BYTE in a row raises `reset`.

    The rest of that run is dropped, and the first other word is passed on once `reset` has fallen.
    Ports: `i` and `o`, streams of link words; `reset`, a register that is also high after power-up.
    """

    def __init__(self, word_bits: int) -> None:
        self._bytes = word_bits // 8
        words = stream.Signature(word_bits)
        super().__init__({"i": In(words), "o": Out(words), "reset": Out(1, init=1)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.skid = skid = SkidBuffer(data.StructLayout({"data": 8 * self._bytes, "in_run": 1}))
        in_run = self.i.payload == int.from_bytes(bytes([RESET_BYTE]) * self._bytes)
        forward(m, self.i, skid.i, Cat(self.i.payload, in_run))
        m.d.comb += self.o.payload.eq(skid.o.p.data)
        run = Signal(range(CELL_BYTES // self._bytes))
        dropping = Signal()
        settling = Signal(init=1)  # covers `reset`, without loading the net that reaches across the chip
        m.d.sync += [self.reset.eq(dropping), settling.eq(dropping | self.reset)]
        with m.If(dropping):
            m.d.comb += skid.o.ready.eq(skid.o.p.in_run)
            with m.If(skid.o.valid & ~skid.o.p.in_run):
                m.d.sync += dropping.eq(0)
        with m.Elif(~settling):
            m.d.comb += [self.o.valid.eq(skid.o.valid), skid.o.ready.eq(self.o.ready)]
            with m.If(self.o.valid & self.o.ready):
                m.d.sync += run.eq(0)
                with m.If(skid.o.p.in_run):
                    m.d.sync += [run.eq(run + 1), dropping.eq(run.all())]
        return m
