"""The LiteFury (Artix-7, PCIe 2.0 x4): a Vivado project with LitePCIe around the device, and its kernel driver."""

import json
import logging
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from amaranth_boards.nitefury import LitefuryPlatform
from litepcie.phy.s7pciephy import S7PCIEPHY
from litex.build.generic_platform import IOStandard, Misc, Pins, Subsignal
from litex.build.xilinx import Xilinx7SeriesPlatform
from litex.gen import LiteXModule
from litex.soc.cores.clock import S7PLL
from litex.soc.integration.soc_core import SoCMini
from litex.soc.interconnect.csr import CSRStatus, CSRStorage
from migen import ClockDomain, ClockSignal, Instance, ResetSignal
from migen.fhdl.tools import list_targets

from stereofg.backends.device.pcie_format import COUNTER_BITS, IDENTITY, REGISTER_BASE
from stereofg.errors import InputError
from stereofg.media.drafts import replacing
from stereofg_boards.litepcie_driver import write_driver
from stereofg_boards.rates import frames_per_second
from stereofg_boards.sizes import Sizes
from stereofg_hdl.device import DeviceConfig
from stereofg_hdl.dma import WORD_BITS, DmaDevice
from stereofg_hdl.yosys import to_verilog

# These clocks are estimates: both cores are faster on an ECP5, but no Vivado has timed them.
SIZES = Sizes(
    mhz=160,
    correlator_mhz=100,
    lanes=40,
    disparities=128,
    multipliers=240,
    queued_pixels=192 * 640,
    for_sgm={"disparities": 64, "lanes": 8, "queued_pixels": 0, "mhz": 100, "correlator_mhz": 100},
)
CONFIG = SIZES.device_config(word_bits=WORD_BITS, packed=False)
LINK_MHZ = 100
TOP, DEVICE = "litefury", "stereofg_device"

_PART = f"{LitefuryPlatform.device}-{LitefuryPlatform.package}-{LitefuryPlatform.speed}"
_REGISTER_PAGE_BYTES = 0x800
# The card does not wire its lanes to the transceivers in the order that Xilinx's core assumes.
_LANE_SITES = ("X0Y6", "X0Y4", "X0Y5", "X0Y7")
_BITSTREAM_PROPERTIES = {
    "CFGBVS": "VCCO",
    "CONFIG_VOLTAGE": "3.3",
    # These three shorten the load from flash, which must end before the host scans its bus.
    "BITSTREAM.CONFIG.SPI_BUSWIDTH": "4",
    "BITSTREAM.CONFIG.CONFIGRATE": "16",
    "BITSTREAM.GENERAL.COMPRESS": "TRUE",
}
# LiteX passes each Tcl command through `str.format`, hence the doubled braces.
_TIMING_CHECK = 'if {{[get_property SLACK [get_timing_paths]] < 0}} {{error "a clock misses timing"}}'
_CLOCKS_OF = """\
proc clocks_of {{nets}} {{
    set clocks [get_clocks -include_generated_clocks -of_objects [get_nets $nets]]
    if {{[llength $clocks] == 0}} {{error "no clock is defined on $nets"}}
    return $clocks
}}"""
_CLOCK_GROUPS = "set_clock_groups -asynchronous -group [clocks_of {{%s}}] -group [clocks_of {{%s}}]"


def _pins() -> list[tuple[Any, ...]]:
    """amaranth-boards' pins, in LiteX's terms."""
    resources = {resource.name: resource for resource in LitefuryPlatform.resources}
    pcie = {subsignal.name: subsignal.ios[0] for subsignal in resources["pcie"].ios}

    def pair(prefix: str, pins: Any, *constraints: Any) -> list[Subsignal]:
        return [Subsignal(prefix + side, Pins(*getattr(pins, side).names), *constraints) for side in "pn"]

    level = IOStandard("LVCMOS33")
    reset = Subsignal("rst_n", Pins(*pcie["rst"].names), level, Misc("PULLUP=TRUE"))
    return [
        ("clk200", 0, *pair("", resources["clk200"].ios[0], IOStandard("DIFF_SSTL15"))),
        ("pcie_clkreq_n", 0, Pins(*pcie["clkreq"].names), level),
        ("pcie", 0, reset, *(signal for name in ("clk", "rx", "tx") for signal in pair(f"{name}_", pcie[name]))),
    ]


def _platform() -> Xilinx7SeriesPlatform:
    platform = Xilinx7SeriesPlatform(_PART, _pins(), toolchain="vivado")
    flow = platform.toolchain
    cells = "[get_cells -hierarchical -filter {{NAME=~pcie_s7/*%s.gtpe2_channel_i}}]"
    flow.pre_placement_commands.append(f"reset_property LOC {cells % 'gtp_channel'}")
    for lane, site in enumerate(_LANE_SITES):
        channel = cells % f"pipe_lane[{lane}].gt_wrapper_i/gtp_channel"
        flow.pre_placement_commands.append(f"set_property LOC GTPE2_CHANNEL_{site} {channel}")
    properties = _BITSTREAM_PROPERTIES.items()
    flow.bitstream_commands = [f"set_property {name} {value} [current_design]" for name, value in properties]
    flow.bitstream_commands.append(_TIMING_CHECK)
    return platform


class _Clocks(LiteXModule):
    def __init__(self, platform: Xilinx7SeriesPlatform, core_mhz: Mapping[str, float]) -> None:
        self.cd_sys = ClockDomain("sys")
        oscillator = platform.request("clk200")
        platform.add_period_constraint(oscillator.p, 1e9 / 200e6)
        self.pll = S7PLL(speedgrade=-int(LitefuryPlatform.speed))
        self.pll.register_clkin(oscillator, 200e6)
        self.pll.create_clkout(self.cd_sys, LINK_MHZ * 1e6, margin=0)
        self.cores = [ClockDomain(name, reset_less=True) for name in core_mhz]
        for domain in self.cores:
            self.clock_domains += domain
            self.pll.create_clkout(domain, core_mhz[domain.name] * 1e6, margin=1e-3, with_reset=False)
        try:
            self.pll.compute_config()
        except ValueError as error:
            wanted = " and ".join(f"{mhz:g}" for mhz in core_mhz.values())
            raise InputError(
                f"the LiteFury's PLL cannot make {wanted} MHz beside {LINK_MHZ}: try 1400 MHz divided by whole numbers"
            ) from error


class _Link(LiteXModule):
    """`DmaDevice` on a DMA channel. Its registers get their addresses in the order in which they are made."""

    def __init__(self, dma: Any, cores: list[ClockDomain]) -> None:
        self.identity = CSRStatus(32, reset=IDENTITY, name="identity")
        self.accepted = CSRStatus(COUNTER_BITS, name="accepted")
        self.consumed = CSRStorage(COUNTER_BITS, name="consumed")
        self.specials += Instance(
            DEVICE,
            i_clk=ClockSignal("sys"),
            i_rst=ResetSignal("sys"),
            i_enable=dma.reader.enable & dma.writer.enable,
            o_accepted=self.accepted.status,
            i_consumed=self.consumed.storage,
            i_s_axis_tdata=dma.source.data,
            i_s_axis_tvalid=dma.source.valid,
            o_s_axis_tready=dma.source.ready,
            o_m_axis_tdata=dma.sink.data,
            o_m_axis_tvalid=dma.sink.valid,
            i_m_axis_tready=dma.sink.ready,
            **{f"i_{domain.name}_clk": domain.clk for domain in cores},
            **{f"i_{domain.name}_rst": 0 for domain in cores},
        )


class _Card(SoCMini):
    mem_map = {"csr": 0}  # noqa: RUF012
    csr_map = {"link": REGISTER_BASE // _REGISTER_PAGE_BYTES}  # noqa: RUF012

    def __init__(self, platform: Xilinx7SeriesPlatform, core_mhz: Mapping[str, float]) -> None:
        self.crg = _Clocks(platform, core_mhz)
        super().__init__(platform, LINK_MHZ * 1e6, ident="stereofg", ident_version=False)
        self.comb += platform.request("pcie_clkreq_n").eq(0)
        self.pcie_phy = S7PCIEPHY(platform, platform.request("pcie"), data_width=WORD_BITS)
        self.add_pcie(phy=self.pcie_phy, ndmas=1, address_width=64, msis={})
        self.link = _Link(self.pcie_dma0, self.crg.cores)
        _cut_false_paths(platform, self.crg.cd_sys, self.crg.cores, self.pcie_phy)


def _cut_false_paths(
    platform: Xilinx7SeriesPlatform, system: ClockDomain, cores: list[ClockDomain], phy: S7PCIEPHY
) -> None:
    # LiteX would put its clock groups in the .xdc, which Vivado reads before Xilinx's core defines the link's clocks.
    platform.toolchain.false_paths.clear()
    commands = platform.toolchain.pre_placement_commands
    commands.append(_CLOCKS_OF)
    link = [phy.cd_pcie, phy.cd_clk125, phy.cd_clk250, phy.cd_userclk1, phy.cd_userclk2]
    for domain in (system, *cores, *link):
        domain.clk.attr.add("keep")
    # A multiplexer gives the transceivers either clk125 or clk250, so no path runs from one to the other.
    # The cores' clocks come from the same PLL as the system's, but the device has synchronizers between them.
    for groups in (([system], link), ([phy.cd_clk125], [phy.cd_clk250]), ([system], cores)):
        nets = tuple(" ".join(f"{domain.name}_clk" for domain in group) for group in groups)
        commands.append(_CLOCK_GROUPS % nets)

    # That multiplexer synchronizes its select input itself. LitePCIe keeps the signal private: it is the one register
    # that the multiplexer's own output clocks.
    (select,) = list_targets(phy._fragment.sync["pclk"])
    select.attr.add("keep")
    platform.add_platform_command("set_false_path -through [get_nets {select}]", select=select)


def write_project(out: Path, config: DeviceConfig = CONFIG, mhz: Mapping[str, float] = SIZES.core_clocks) -> None:
    """Write gateware/, which `vivado -mode batch -source litefury.tcl` builds, and driver/, which `make` builds.

    `mhz` has the clocks of "stereo" and "similarity". report.json gets the frame rates that they would give.
    """
    core_mhz = {name: frequency for name, frequency in mhz.items() if getattr(config, name)}
    device = DmaDevice(config, stereo_domain="stereo", similarity_domain="similarity")
    with tempfile.TemporaryDirectory() as name:
        draft = Path(name)
        card = _write_gateware(draft / "gateware", device, core_mhz)
        (draft / "report.json").write_text(_report(device, {"link": LINK_MHZ, **core_mhz}))
        write_driver(draft / "driver", card)
        for file in sorted(path for path in draft.rglob("*") if path.is_file()):
            with replacing(out / file.relative_to(draft)) as target:
                shutil.copy(file, target)


def _report(device: DmaDevice, mhz: Mapping[str, float]) -> str:
    """As an ECP5 build's, with no achieved figures: only Vivado can give those."""
    clocks = {f"{name}_clk": {"required_mhz": frequency, "achieved_mhz": None} for name, frequency in mhz.items()}
    rates = {work: round(rate, 2) for work, rate in frames_per_second(device.device, mhz, "pcie").items()}
    return json.dumps({"part": _PART, "clocks": clocks, "frames_per_second": rates}, indent=2) + "\n"


def _write_gateware(folder: Path, device: DmaDevice, core_mhz: Mapping[str, float]) -> _Card:
    folder.mkdir()
    source = folder / f"{DEVICE}.v"
    logging.disable(logging.INFO)  # LiteX narrates every step on the root logger
    try:
        card = _Card(_platform(), core_mhz)
        source.write_text(to_verilog(device, DEVICE))
        card.platform.add_source(str(source))
        card.finalize()
        card.platform.build(card, build_dir=str(folder), build_name=TOP, run=False)
    finally:
        logging.disable(logging.NOTSET)
    script = folder / f"{TOP}.tcl"
    script.write_text(script.read_text().replace(f"{folder.resolve()}/", ""))  # so that the project can be moved
    return card
