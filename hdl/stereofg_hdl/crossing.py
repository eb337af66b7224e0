"""A stream, and a reset, from one clock to another."""

from collections.abc import Sequence
from typing import Any

from amaranth import ClockDomain, ClockSignal, DomainRenamer, Module, Shape, Signal, Value
from amaranth.hdl import ShapeLike
from amaranth.lib import memory, stream, wiring
from amaranth.lib.cdc import FFSynchronizer
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from stereofg_hdl.streams import SkidBuffer


class Crossing(wiring.Component):
    """Ports: `i` in the domain `source` and `o` in the domain `sink`, both registered, with `depth` items between.

    `depth` is a power of two from 4. Rate: an item a clock of the slower domain, from a depth of 16. A reset must cover
    both domains, as `SharedReset` does. Amaranth's AsyncFIFO needs no such help, but is too slow for a core's clock.
    """

    def __init__(self, shape: ShapeLike, *, source: str, sink: str, depth: int = 16) -> None:
        self._shape, self._source, self._sink, self._depth = shape, source, sink, depth
        super().__init__({"i": In(stream.Signature(shape)), "o": Out(stream.Signature(shape))})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.front = front = DomainRenamer(self._source)(SkidBuffer(self._shape))
        m.submodules.back = back = DomainRenamer(self._sink)(SkidBuffer(self._shape))
        wiring.connect(m, wiring.flipped(self.i), front.i)
        wiring.connect(m, back.o, wiring.flipped(self.o))

        bits = exact_log2(self._depth) + 1  # one more than an address, to tell full from empty
        put, put_gray = _gray_counter(m, bits, front.o.valid & front.o.ready, self._source)
        got, got_gray = _gray_counter(m, bits, back.i.valid & back.i.ready, self._sink)
        put_seen, got_seen = Signal(bits), Signal(bits)
        m.submodules.put = FFSynchronizer(put_gray, put_seen, o_domain=self._sink)
        m.submodules.got = FFSynchronizer(got_gray, got_seen, o_domain=self._source)
        a_lap_ahead = got_seen ^ 0b11 << bits - 2
        m.d.comb += [front.o.ready.eq(put_gray != a_lap_ahead), back.i.valid.eq(got_gray != put_seen)]

        m.submodules.items = items = memory.Memory(shape=Shape.cast(self._shape), depth=self._depth, init=[])
        write, read = items.write_port(domain=self._source), items.read_port(domain="comb")
        m.d.comb += [write.addr.eq(put), write.data.eq(front.o.payload), write.en.eq(front.o.ready)]
        m.d.comb += [read.addr.eq(got), back.i.payload.eq(read.data)]
        return m


def _gray_counter(m: Module, bits: int, step: Value, domain: str) -> tuple[Signal, Signal]:
    """A count, and the same in Gray code, of which only one bit changes at a time."""
    count, gray = Signal(bits), Signal(bits)
    following = (count + 1)[:bits]
    with m.If(step):
        m.d[domain] += [count.eq(following), gray.eq(following ^ following[1:])]
    return count, gray


class SharedReset(wiring.Component):
    """Resets logic in "sync" and in other `domains` together, however their clocks compare.

    Ports
        request: strobe that starts a reset. One also follows power-up and each reset of "sync".
        local: the reset for "sync". It is high from before every other one rises until after the last has fallen.
        remote: a reset for each of `domains`, from a register of that domain.
    """

    _STAGES = 3  # a Crossing's counters need so many clocks to show on its other side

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
