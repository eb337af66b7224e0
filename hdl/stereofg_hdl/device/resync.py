"""The in-band reset."""

from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from stereofg.backends.device.protocol import RESET_BYTE, RESET_RUN_BYTES
from stereofg_hdl.device.words import forward
from stereofg_hdl.streams import SkidBuffer


class ResetDetector(wiring.Component):
    """Passes words on, and asks for a reset after RESET_RUN_BYTES of RESET_BYTE in a row. It drops the rest of the run.

    Ports
        i, o: streams of link words.
        request: strobe that asks for the reset.
        resetting: must be high from the clock after `request` until the reset is over. No word passes meanwhile.
    """

    def __init__(self, word_bits: int) -> None:
        self._bytes = word_bits // 8
        words = stream.Signature(word_bits)
        super().__init__({"i": In(words), "o": Out(words), "request": Out(1), "resetting": In(1)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.skid = skid = SkidBuffer(data.StructLayout({"data": 8 * self._bytes, "in_run": 1}))
        in_run = self.i.payload == int.from_bytes(bytes([RESET_BYTE]) * self._bytes)
        forward(m, self.i, skid.i, Cat(self.i.payload, in_run))
        m.d.comb += self.o.payload.eq(skid.o.p.data)
        run = Signal(range(RESET_RUN_BYTES // self._bytes))
        dropping = Signal()
        paused = Signal(init=1)  # covers `resetting`, without waiting for a net that reaches across the chip
        m.d.sync += [self.request.eq(0), paused.eq(dropping | self.request | self.resetting)]
        with m.If(dropping):
            m.d.comb += skid.o.ready.eq(skid.o.p.in_run)
            with m.If(skid.o.valid & ~skid.o.p.in_run):
                m.d.sync += dropping.eq(0)
        with m.Elif(~paused):
            m.d.comb += [self.o.valid.eq(skid.o.valid), skid.o.ready.eq(self.o.ready)]
            with m.If(self.o.valid & self.o.ready):
                m.d.sync += run.eq(0)
                with m.If(skid.o.p.in_run):
                    m.d.sync += [run.eq(run + 1), dropping.eq(run.all()), self.request.eq(run.all())]
        return m
