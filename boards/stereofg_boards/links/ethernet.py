"""Gigabit Ethernet, on LiteEth: from the pins of an RGMII PHY to the device's streams.

The domain "line" runs at 125 MHz, on the clock that the PHY supplies. The rest is in "sync".
"""

from ipaddress import IPv4Address
from typing import Any

from amaranth import ClockSignal, Instance, Module, ResetSignal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from stereofg_boards.links.liteeth_cores import RGMII_MODULE, STACK_MODULE, rgmii_verilog, stack_verilog
from stereofg_boards.links.udp import WORD_BITS, UdpLink
from stereofg_hdl.device.words import word

LINE_MHZ = 125
# The link's timers are counted for this clock, and a slower one makes them a little longer. Its logic is then the same
# at any clock, so a build that just misses timing can be slowed without getting another placement.
_TIMER_HZ = 50e6
# Frames with their preambles, a byte a clock, as the MAC sees them.
LINE = wiring.Signature({"rx_valid": In(1), "rx_data": In(8), "rx_last": In(1), "tx_valid": Out(1), "tx_data": Out(8)})
RGMII = wiring.Signature({"rx_ctrl": In(1), "rx_data": In(4), "tx_clk": Out(1), "tx_ctrl": Out(1), "tx_data": Out(4)})


def _instance(platform: Any, name: str, verilog: str, **ports: Any) -> Instance:
    if platform is not None:
        platform.add_file(f"{name}.v", verilog)
    return Instance(name, **ports)


def _connections(interface: Any, prefix: str = "") -> dict[str, Any]:
    """The arguments that join an `Instance`'s ports to the members of `interface`, with the same directions."""
    members = interface.signature.members.items()
    return {f"{'i' if member.flow == In else 'o'}_{prefix}{name}": getattr(interface, name) for name, member in members}


class RgmiiPins(wiring.Component):
    """The ECP5's double-data-rate registers. Its `verilog` is to be built with it.

    Ports, in "line": `pins`; `line`, to an EthernetLink; `gigabit`, high while the PHY has a link at that speed.
    """

    pins: Out(RGMII)
    line: In(LINE)
    gigabit: Out(1)

    @property
    def verilog(self) -> str:
        return rgmii_verilog()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        ports = _connections(self.pins, "pin_") | _connections(self.line)
        m.submodules.rgmii = _instance(
            platform, RGMII_MODULE, self.verilog, i_pin_rx_clk=ClockSignal("line"), o_gigabit=self.gigabit, **ports
        )
        return m


class EthernetLink(wiring.Component):
    """Answers ARP and ping at `address`, and serves one host over UDP. Its `verilog` is to be built with it.

    Ports: `line`, in the domain of that name; `o` and `i`, to and from a Device of 32-bit words.
    """

    line: Out(LINE)
    o: Out(stream.Signature(WORD_BITS))
    i: In(stream.Signature(word(WORD_BITS)))

    def __init__(self, address: IPv4Address) -> None:
        self._address = address
        super().__init__()

    @property
    def verilog(self) -> str:
        return stack_verilog(self._address, _TIMER_HZ)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.udp = udp = UdpLink(_TIMER_HZ)
        wiring.connect(m, udp.o, wiring.flipped(self.o))
        wiring.connect(m, wiring.flipped(self.i), udp.i)

        ports = {"i_clk": ClockSignal(), "i_rst": ResetSignal()}
        ports |= {
            "i_line_clk": ClockSignal("line"),
            "i_line_rst": ResetSignal("line"),
            **_connections(self.line, "line_"),
        }
        for prefix, datagrams in (("o_rx", udp.rx), ("i_tx", udp.tx)):
            fields = datagrams.payload
            members = {"valid": datagrams.valid, "data": fields.data, "last": fields.last, "length": fields.length}
            members |= {"address": fields.peer.address, "port": fields.peer.port}
            ports |= {f"{prefix}_{name}": value for name, value in members.items()}
        ports |= {"i_rx_ready": udp.rx.ready, "o_rx_error": udp.rx.p.error, "o_tx_ready": udp.tx.ready}
        m.submodules.stack = _instance(platform, STACK_MODULE, self.verilog, **ports)
        return m
