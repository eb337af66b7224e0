"""LiteEth's RGMII pins and its UDP/IP stack, generated as Verilog modules."""

import re
from collections.abc import Mapping
from functools import cache
from ipaddress import IPv4Address
from types import SimpleNamespace
from typing import Any

from liteeth.common import eth_phy_description
from liteeth.core import LiteEthUDPIPCore
from liteeth.mac.padding import LiteEthMACPaddingInserter
from liteeth.phy.ecp5rgmii import LiteEthPHYRGMII
from litex.build.lattice import LatticeECP5Platform
from litex.build.lattice.common import lattice_ecp5_trellis_special_overrides
from litex.gen import LiteXModule
from litex.gen.fhdl import verilog
from litex.soc.interconnect.stream import Endpoint
from migen import ClockDomain, ResetInserter, Signal

from stereofg.backends.device.udp_format import PORT
from stereofg_boards.links.udp import WORD_BITS

RGMII_MODULE, STACK_MODULE = "stereofg_rgmii", "stereofg_udp_stack"

_MAC_PREFIX = 0x0253 << 32  # locally administered; the IP address makes up the rest
_GIGABIT = 0b10  # in RGMII's in-band status
_LARGEST_PING_BYTES = 128  # of its data; `ping` sends 56


@cache
def rgmii_verilog() -> str:
    """The PHY's pins on one side, and a byte a clock on the other. All of it runs on the PHY's clock."""
    top = LiteXModule()
    clocks = SimpleNamespace(rx=Signal(), tx=Signal())
    pads = SimpleNamespace(rx_ctl=Signal(), rx_data=Signal(4), tx_ctl=Signal(), tx_data=Signal(4))
    # The ECPIX-5's PHY delays its receive clock itself, and needs the transmit clock delayed, which is the default.
    top.phy = phy = LiteEthPHYRGMII(clocks, pads, with_hw_init_reset=False, rx_delay=0)
    status = phy.rx.inband_status.fields
    inputs = {"pin_rx_clk": clocks.rx, "pin_rx_ctrl": pads.rx_ctl, "pin_rx_data": pads.rx_data}
    outputs = {"pin_tx_clk": clocks.tx, "pin_tx_ctrl": pads.tx_ctl, "pin_tx_data": pads.tx_data}
    inputs |= {"tx_valid": phy.sink.valid, "tx_data": phy.sink.data}
    outputs |= {"rx_valid": phy.source.valid, "rx_data": phy.source.data, "rx_last": phy.source.last}
    outputs["gigabit"] = status.link_status & (status.clock_speed == _GIGABIT)
    return _convert(top, RGMII_MODULE, inputs, outputs)


@cache
def stack_verilog(address: IPv4Address, clock_hz: float) -> str:
    """A MAC, ARP, ping and one UDP port, between bytes on `line_clk` and words on `clk`."""
    top = LiteXModule()
    top.cd_sys, top.cd_eth_rx, top.cd_eth_tx = (ClockDomain(name) for name in ("sys", "eth_rx", "eth_tx"))
    top.comb += [top.cd_eth_tx.clk.eq(top.cd_eth_rx.clk), top.cd_eth_tx.rst.eq(top.cd_eth_rx.rst)]
    line = SimpleNamespace(dw=8, sink=Endpoint(eth_phy_description(8)), source=Endpoint(eth_phy_description(8)))
    top.core = core = LiteEthUDPIPCore(
        line,
        mac_address=_MAC_PREFIX | int(address),
        ip_address=int(address),
        clk_freq=round(clock_hz),
        dw=WORD_BITS,
        with_sys_datapath=True,  # leaves little logic at 125 MHz
        icmp_fifo_depth=_LARGEST_PING_BYTES,
        with_ip_broadcast=False,  # which would take packets for any address at all
    )
    _restart_padding(top, core)
    port = core.udp.crossbar.get_port(PORT, dw=WORD_BITS)
    rx, tx = port.source, port.sink
    top.comb += [line.sink.ready.eq(1), tx.src_port.eq(PORT), tx.last_be[-1].eq(tx.last)]

    inputs = {
        "clk": top.cd_sys.clk,
        "rst": top.cd_sys.rst,
        "line_clk": top.cd_eth_rx.clk,
        "line_rst": top.cd_eth_rx.rst,
    }
    inputs |= {"line_rx_valid": line.source.valid, "line_rx_data": line.source.data, "line_rx_last": line.source.last}
    inputs |= {"rx_ready": rx.ready, "tx_valid": tx.valid, "tx_data": tx.data, "tx_last": tx.last}
    inputs |= {"tx_address": tx.ip_address, "tx_port": tx.dst_port, "tx_length": tx.length}
    outputs = {"line_tx_valid": line.sink.valid, "line_tx_data": line.sink.data, "tx_ready": tx.ready}
    outputs |= {"rx_valid": rx.valid, "rx_data": rx.data, "rx_last": rx.last, "rx_error": rx.error != 0}
    outputs |= {"rx_address": rx.ip_address, "rx_port": rx.src_port, "rx_length": rx.length}
    return _convert(top, STACK_MODULE, inputs, outputs)


def _restart_padding(top: LiteXModule, core: LiteEthUDPIPCore) -> None:
    """After a frame of 57 to 59 bytes, such as a status, LiteEth 2024.12 keeps its count and sends a runt."""
    (padder,) = (stage for stage in core.mac.core.tx_datapath.pipeline if isinstance(stage, LiteEthMACPaddingInserter))
    ResetInserter()(padder)
    top.comb += padder.reset.eq(padder.source.valid & padder.source.ready & padder.source.last)


def _convert(top: LiteXModule, name: str, inputs: Mapping[str, Any], outputs: Mapping[str, Any]) -> str:
    ports = {port: Signal(len(value), name_override=port) for port, value in {**inputs, **outputs}.items()}
    top.comb += [value.eq(ports[port]) for port, value in inputs.items()]
    top.comb += [ports[port].eq(value) for port, value in outputs.items()]
    converted = verilog.convert(
        top,
        ios=set(ports.values()),
        name=name,
        platform=LatticeECP5Platform("LFE5U", io=[], toolchain="trellis"),
        special_overrides=lattice_ecp5_trellis_special_overrides,
    )
    # The comments have the time of day, which would keep every build out of the cache.
    return re.sub(r"^//.*\n", "", converted.main_source, flags=re.MULTILINE)
