"""AXI-Stream ports, and the two cores behind them."""

from collections.abc import Callable

from amaranth.hdl import ClockDomain, Module, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out


def slave_port(name: str, bits: int) -> dict[str, wiring.Member]:
    """The members of an input. `tdata` has whole bytes."""
    return {f"{name}_tdata": In(-(-bits // 8) * 8), f"{name}_tvalid": In(1), f"{name}_tready": Out(1)}


def master_port(name: str, bits: int) -> dict[str, wiring.Member]:
    return {wire: member.flip() for wire, member in slave_port(name, bits).items()}


class AxiCore(wiring.Component):
    """A core that has the streams `settings`, `i` and `o`, with the ports of AXI4-Stream video.

    Ports
        aclk, aresetn: the clock, and a synchronous reset that is active low.
        s_axis_settings: one transfer a frame, with the core's settings in the low bits of `tdata`.
        s_axis: the frame's pixels. Their count comes from the settings, so there is no `tlast` or `tuser`.
        m_axis: the results. `tuser` marks the first transfer of a frame, and `tlast` the last of each line.

    It adds no latency.
    """

    def __init__(self, make_core: Callable[[], wiring.Component]) -> None:
        self.core = core = make_core()
        super().__init__(
            {
                "aclk": In(1),
                "aresetn": In(1),
                **slave_port("s_axis_settings", len(Value.cast(core.settings.payload))),
                **slave_port("s_axis", len(Value.cast(core.i.payload))),
                **master_port("m_axis", len(core.o.payload.data)),
                "m_axis_tlast": Out(1),
                "m_axis_tuser": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.domains.sync = sync = ClockDomain()
        m.d.comb += [sync.clk.eq(self.aclk), sync.rst.eq(~self.aresetn)]
        m.submodules.core = core = self.core
        for name, sink in (("s_axis_settings", core.settings), ("s_axis", core.i)):
            data, valid, ready = (getattr(self, f"{name}_{wire}") for wire in ("tdata", "tvalid", "tready"))
            m.d.comb += [sink.payload.eq(data), sink.valid.eq(valid), ready.eq(sink.ready)]

        frame_starts = Signal(init=1)
        with m.If(core.o.valid & core.o.ready):
            m.d.sync += frame_starts.eq(core.o.payload.eof)
        m.d.comb += [self.m_axis_tdata.eq(core.o.payload.data), self.m_axis_tlast.eq(core.o.payload.eol)]
        m.d.comb += [self.m_axis_tuser.eq(frame_starts), core.o.ready.eq(self.m_axis_tready)]
        m.d.comb += self.m_axis_tvalid.eq(core.o.valid & self.aresetn)  # AXI wants it low all through a reset
        return m
