"""Placing and routing a core alone, to learn its size and its fastest clock."""

from amaranth.build import Attrs, Clock, Pins, Platform, Resource
from amaranth.hdl import Cat, Elaboratable, Module, ResetInserter, Signal
from amaranth.lib import io, wiring
from amaranth.vendor import LatticeECP5Platform

from stereofg_boards.toolchain import Build, build_bitstream
from stereofg_hdl.similarity import SimilarityCore
from stereofg_hdl.stereo import StereoCore


class HarnessPlatform(LatticeECP5Platform):
    """The ECPIX-5's part, with a clock of any frequency and two pins."""

    device, package, speed = "LFE5UM5G-85F", "BG554", "8"
    default_clk = "clk"
    resources, connectors = (), ()

    def __init__(self, mhz: float) -> None:
        super().__init__()
        level = Attrs(IO_TYPE="LVCMOS33")
        clock = Resource("clk", 0, Pins("K23", dir="i"), Clock(mhz * 1e6), level)
        self.add_resources([clock, Resource("scan_in", 0, Pins("R26", dir="i"), level)])
        self.add_resources([Resource("scan_out", 0, Pins("R24", dir="o"), level)])


class Harness(Elaboratable):
    """Drives a core's inputs and reset from registers, and folds all of its outputs into one pin.

    So every path through a port is timed, and none of the core can be optimized away. It adds about a LUT a port bit.
    """

    def __init__(self, core: wiring.Component) -> None:
        self.core = core

    def elaborate(self, platform: Platform) -> Module:
        m = Module()
        m.submodules.scan_in = scan_in = io.Buffer("i", platform.request("scan_in", dir="-"))
        m.submodules.scan_out = scan_out = io.Buffer("o", platform.request("scan_out", dir="-"))
        reset = Signal()
        m.submodules.core = ResetInserter(reset)(self.core)

        ports = [(member.flow, port) for _, member, port in self.core.signature.flatten(self.core)]
        inputs = Cat(reset, *(port for flow, port in ports if flow == wiring.In))
        outputs = Cat(port for flow, port in ports if flow == wiring.Out)
        stimulus = Signal(len(inputs), reset_less=True)
        response = Signal(len(outputs), reset_less=True)
        folded = Signal(len(outputs), reset_less=True)
        # In a plain shift register each bit would equal its neighbor's next value, and be merged with the core's own.
        m.d.sync += stimulus.eq(stimulus ^ Cat(scan_in.i, stimulus))
        m.d.sync += [response.eq(outputs), folded.eq(response ^ folded << 1)]
        m.d.comb += [inputs.eq(stimulus), scan_out.o.eq(folded[-1])]
        return m


def frames_per_second(core: wiring.Component, mhz: float) -> dict[str, float]:
    """The rates that report.json gives for a core: descriptors at 320x240, or disparities at 640x480."""
    clocks = {}
    if isinstance(core, SimilarityCore):
        clocks = {"dense": core.frame_clocks(240, 320, stride=1), "stride-4": core.frame_clocks(240, 320, stride=4)}
    elif isinstance(core, StereoCore):
        clocks = {"disparity": core.frame_clocks(480, 640)}
    return {work: mhz * 1e6 / count for work, count in clocks.items()}


def build_core(core: wiring.Component, *, mhz: float, seed: int = 1, placer: str | None = None) -> Build:
    """Place and route `core` for the ECP5-85F. Raises `DeviceError` if it does not reach `mhz`."""
    rates = frames_per_second(core, mhz)
    return build_bitstream(HarnessPlatform(mhz), Harness(core), seed=seed, placer=placer, frames_per_second=rates)
