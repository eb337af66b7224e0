"""A stream, and a reset, from one clock to another."""

from collections.abc import Sequence
from typing import Any

from amaranth import ClockDomain, ClockSignal, DomainRenamer, Module, Shape, Signal
from amaranth.hdl import ShapeLike
from amaranth.lib import stream, wiring
from amaranth.lib.cdc import FFSynchronizer
from amaranth.lib.fifo import AsyncFIFO
from amaranth.lib.wiring import In, Out

from stereofg_hdl.streams import SkidBuffer


class Crossing(wiring.Component):
    """Ports: `i` in the domain `source` and `o` in the domain `sink`, both registered, with `depth` items between.

    A reset must cover both domains, as `SharedReset` does. Rate: an item a clock of the slower one, from a depth of 16.
    """

    def __init__(self, shape: ShapeLike, *, source: str, sink: str, depth: int = 16) -> None:
        self._shape, self._source, self._sink, self._depth = shape, source, sink, depth
        super().__init__({"i": In(stream.Signature(shape)), "o": Out(stream.Signature(shape))})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        width = Shape.cast(self._shape).width
        m.submodules.front = front = DomainRenamer(self._source)(SkidBuffer(self._shape))
        m.submodules.fifo = fifo = AsyncFIFO(width=width, depth=self._depth, w_domain=self._source, r_domain=self._sink)
        m.submodules.back = back = DomainRenamer(self._sink)(SkidBuffer(self._shape))
        wiring.connect(m, wiring.flipped(self.i), front.i)
        m.d.comb += [fifo.w_data.eq(front.o.payload), fifo.w_en.eq(front.o.valid), front.o.ready.eq(fifo.w_rdy)]
        m.d.comb += [back.i.payload.eq(fifo.r_data), back.i.valid.eq(fifo.r_rdy), fifo.r_en.eq(back.i.ready)]
        wiring.connect(m, back.o, wiring.flipped(self.o))
        return m


class SharedReset(wiring.Component):
    """Resets logic in "sync" and in other `domains` together, however their clocks compare.

    Ports
        request: strobe that starts a reset. One also follows power-up and each reset of "sync".
        local: the reset for "sync". It is high from before every other one rises until after the last has fallen.
        remote: a reset for each of `domains`, from a register of that domain.
    """

    _STAGES = 3  # an AsyncFIFO's pointers need so many clocks to settle on both sides

    def __init__(self, domains: Sequence[str]) -> None:
        self._domains = domains
        super().__init__({"request": In(1), "local": Out(1, init=1), "remote": Out(len(domains))})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        asking, echoes = Signal(), Signal.like(self.remote)
        for domain, reset, echo in zip(self._domains, self.remote, echoes, strict=True):
            m.submodules += FFSynchronizer(asking, reset, o_domain=domain, stages=self._STAGES)
            m.submodules += FFSynchronizer(reset, echo, stages=self._STAGES)
        with m.FSM():
            with m.State("await quiet"):  # an earlier reset may still be on its way
                with m.If(~echoes.any()):
                    m.d.sync += asking.eq(1)
                    m.next = "await reset"
            with m.State("await reset"):
                with m.If(echoes.all()):
                    m.d.sync += asking.eq(0)
                    m.next = "await release"
            with m.State("await release"):
                with m.If(~echoes.any()):
                    m.d.sync += self.local.eq(0)
                    m.next = "running"
            with m.State("running"):
                with m.If(self.request):
                    m.d.sync += self.local.eq(1)
                    m.next = "await quiet"
        return m


def add_domain(m: Module, name: str, *, clock: str, reset: Any) -> None:
    """Give `m` a local domain on the clock of the domain `clock`.

    Unlike a `ResetInserter`, this lets one register drive the whole reset net with no gate after it.
    """
    domain = ClockDomain(name, local=True)
    m.domains += domain
    m.d.comb += [domain.clk.eq(ClockSignal(clock)), domain.rst.eq(reset)]
