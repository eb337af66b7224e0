"""AXI-Stream ports, and the cores behind them."""

from collections.abc import Callable, Sequence

from amaranth.hdl import Cat, ClockDomain, Module, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from stereofg.parameters.rectifier import VIEWS


def slave_port(name: str, bits: int) -> dict[str, wiring.Member]:
    """The members of an input. `tdata` has whole bytes."""
    return {f"{name}_tdata": In(-(-bits // 8) * 8), f"{name}_tvalid": In(1), f"{name}_tready": Out(1)}


def master_port(name: str, bits: int) -> dict[str, wiring.Member]:
    return {wire: member.flip() for wire, member in slave_port(name, bits).items()}


class AxiWrapper(wiring.Component):
    """What every exported `core` has, beside its own `ports`. It adds no latency.

    Ports
        aclk, aresetn: the clock, and a synchronous reset that is active low.
        m_axis: the core's image stream `o`. `tuser` marks a frame's first transfer, and `tlast` a line's last.
    """

    def __init__(self, core: wiring.Component, ports: dict[str, wiring.Member]) -> None:
        self.core = core
        results = {**master_port("m_axis", len(core.o.payload.data)), "m_axis_tlast": Out(1), "m_axis_tuser": Out(1)}
        super().__init__({"aclk": In(1), "aresetn": In(1), **ports, **results})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.domains.sync = sync = ClockDomain()
        m.d.comb += [sync.clk.eq(self.aclk), sync.rst.eq(~self.aresetn)]
        m.submodules.core = core = self.core

        frame_starts = Signal(init=1)
        with m.If(core.o.valid & core.o.ready):
            m.d.sync += frame_starts.eq(core.o.payload.eof)
        m.d.comb += [self.m_axis_tdata.eq(core.o.payload.data), self.m_axis_tlast.eq(core.o.payload.eol)]
        m.d.comb += [self.m_axis_tuser.eq(frame_starts), core.o.ready.eq(self.m_axis_tready)]
        m.d.comb += self.m_axis_tvalid.eq(core.o.valid & self.aresetn)  # AXI wants it low all through a reset
        return m

    def _feed(self, m: Module, name: str, sink: stream.Interface, fields: Sequence[str] = ("tdata",)) -> None:
        """Join the input port `name` to `sink`, whose payload is the wires `fields` side by side."""
        valid, ready, *payload = (getattr(self, f"{name}_{wire}") for wire in ("tvalid", "tready", *fields))
        m.d.comb += [sink.payload.eq(Cat(payload)), sink.valid.eq(valid), ready.eq(sink.ready)]


class AxiCore(AxiWrapper):
    """A core that has the streams `settings`, `i` and `o`, with AXI4-Stream ports.

    Ports, beside those of `AxiWrapper`
        s_axis_settings: one transfer a frame, with the core's settings in the low bits of `tdata`.
        s_axis: the frame's pixels. Their count comes from the settings, so there is no `tlast` or `tuser`.
    """

    def __init__(self, make_core: Callable[[], wiring.Component]) -> None:
        core = make_core()
        settings = slave_port("s_axis_settings", len(Value.cast(core.settings.payload)))
        super().__init__(core, settings | slave_port("s_axis", len(Value.cast(core.i.payload))))

    def elaborate(self, platform: object) -> Module:
        m = super().elaborate(platform)
        self._feed(m, "s_axis_settings", self.core.settings)
        self._feed(m, "s_axis", self.core.i)
        return m


class AxiVideoCore(AxiWrapper):
    """A `VideoCore` with the ports of AXI4-Stream video and AXI4-Lite.

    Ports, beside those of `AxiWrapper`
        s_axis_left, s_axis_right: raw pixels. `tuser` marks the first of a frame, and `tlast` the last of a line.
        s_axi: the registers.
    """

    def __init__(self, make_core: Callable[[], wiring.Component]) -> None:
        core = make_core()
        ports: dict[str, wiring.Member] = {}
        for name in (f"s_axis_{view}" for view in VIEWS):
            ports |= {**slave_port(name, 8), f"{name}_tlast": In(1), f"{name}_tuser": In(1)}
        super().__init__(core, ports | {f"s_axi_{name}": wire for name, wire in core.bus.signature.members.items()})

    def elaborate(self, platform: object) -> Module:
        m = super().elaborate(platform)
        for view in VIEWS:
            self._feed(m, f"s_axis_{view}", getattr(self.core, view), ("tdata", "tuser", "tlast"))
        for name, wire in self.core.bus.signature.members.items():
            outer, inner = getattr(self, f"s_axi_{name}"), getattr(self.core.bus, name)
            if wire.flow == In:
                m.d.comb += inner.eq(outer)
            else:
                m.d.comb += outer.eq(inner & self.aresetn if name.endswith("valid") else inner)
        return m
