"""The top level of an ECP5 board: clocks, resets, the link's pins, the device and the LEDs."""

from typing import TYPE_CHECKING, Any

from amaranth.build import Platform
from amaranth.hdl import Cat, ClockDomain, DomainRenamer, Elaboratable, Module, Signal, Value
from amaranth.lib import io, wiring
from amaranth.lib.cdc import FFSynchronizer, ResetSynchronizer

from stereofg_boards.links.ethernet import EthernetLink, RgmiiPins
from stereofg_boards.links.uart import SerialLink
from stereofg_boards.links.usb import UsbLink
from stereofg_boards.pll import Pll
from stereofg_hdl.device import Device

if TYPE_CHECKING:
    from stereofg_boards.board import Board

_RESET_SECONDS = 10e-3  # the least: the Ethernet PHY needs so long, and reads its strapping pins at the end


def _buffer(m: Module, direction: str, port: io.PortLike) -> io.Buffer:
    buffer = io.Buffer(direction, port)
    m.submodules += buffer
    return buffer


def _add_clock(m: Module, name: str, clock: Signal, *, reset: Value | None = None) -> None:
    """A domain on `clock`. A `reset` takes hold even while that clock stands still, as a PHY's does in reset."""
    domain = ClockDomain(name, reset_less=reset is None)
    clock.name, clock.attrs["keep"] = domain.clk.name, 1  # so that reports call it by this name
    domain.clk = clock
    m.domains += domain
    if reset is not None:
        m.submodules[f"{name}_reset"] = ResetSynchronizer(reset, domain=name)


class Top(Elaboratable):
    """The link and the device's ports run in the domain "link", and each core in one of its own name."""

    def __init__(self, board: "Board") -> None:
        self._board = board
        self.device = Device(board.config, stereo_domain="stereo", similarity_domain="similarity")

    def elaborate(self, platform: Platform) -> Module:
        m = Module()
        board, oscillator_hz = self._board, platform.default_clk_frequency
        oscillator = _buffer(m, "i", platform.request(platform.default_clk, dir="-")).i
        _add_clock(m, "oscillator", oscillator)
        plls = []

        def add_pll(name: str, *, reset: Value | None = None) -> None:
            m.submodules[f"{name}_pll"] = pll = Pll(oscillator_hz / 1e6, board.clocks[name])
            m.d.comb += pll.reference.eq(oscillator)
            _add_clock(m, name, pll.clock, reset=reset)
            plls.append(pll)

        reset = Signal(init=1)
        for name in board.clocks:
            if name != "link":
                add_pll(name)
        if board.link != "usb":
            add_pll("link", reset=reset)
        _time_reset(m, reset, Cat(pll.locked for pll in plls).all(), oscillator_hz)

        add_link = {"usb": self._usb, "ethernet": self._ethernet, "serial": self._serial}[board.link]
        link, link_up = add_link(m, platform, reset)
        device = self.device
        m.submodules.link, m.submodules.device = DomainRenamer("link")(link), DomainRenamer("link")(device)
        wiring.connect(m, link.o, device.i)
        wiring.connect(m, device.o, link.i)

        ticks = Signal(range(int(oscillator_hz)))
        m.d.oscillator += ticks.eq(ticks + 1)
        for led, state in zip(board.leds(platform), (ticks[-1] & ~reset, link_up, device.busy), strict=True):
            m.submodules += FFSynchronizer(state, _buffer(m, "o", led).o, o_domain="oscillator")
        for port in board.high_pins(platform):
            m.d.comb += _buffer(m, "o", port).o.eq(1)
        return m

    def _serial(self, m: Module, platform: Platform, reset: Value) -> tuple[Any, Value]:
        pins, link = platform.request("uart", dir="-"), SerialLink(self._board.clocks["link"] * 1e6)
        heard = Signal()
        m.d.comb += [link.rx.eq(_buffer(m, "i", pins.rx).i), _buffer(m, "o", pins.tx).o.eq(link.tx)]
        m.d.link += heard.eq(heard | link.o.valid)
        return link, heard

    def _usb(self, m: Module, platform: Platform, reset: Value) -> tuple[Any, Value]:
        pins, link = platform.request("ulpi", dir="-"), UsbLink(self._board.usb_id, self._board.usb_serial)
        _add_clock(m, "link", _buffer(m, "i", pins.clk).i, reset=reset)
        data = _buffer(m, "io", pins.data)
        m.d.comb += [
            _buffer(m, "o", pins.rst).o.eq(reset),
            link.ulpi.dir.eq(_buffer(m, "i", pins.dir).i),
            link.ulpi.nxt.eq(_buffer(m, "i", pins.nxt).i),
            _buffer(m, "o", pins.stp).o.eq(link.ulpi.stp),
            link.ulpi.data_i.eq(data.i),
            data.o.eq(link.ulpi.data_o),
            data.oe.eq(link.ulpi.data_oe),
        ]
        return link, link.high_speed

    def _ethernet(self, m: Module, platform: Platform, reset: Value) -> tuple[Any, Value]:
        pins = platform.request("eth_rgmii", dir="-")
        link = EthernetLink(self._board.ip_address)
        _add_clock(m, "line", _buffer(m, "i", pins.rx_clk).i, reset=reset)
        m.submodules.rgmii = rgmii = RgmiiPins()
        wiring.connect(m, link.line, rgmii.line)
        m.d.comb += _buffer(m, "o", pins.rst).o.eq(reset)
        m.d.comb += [
            getattr(rgmii.pins, name).eq(_buffer(m, "i", getattr(pins, name)).i) for name in ("rx_ctrl", "rx_data")
        ]
        for name in ("tx_clk", "tx_ctrl", "tx_data"):
            m.d.comb += _buffer(m, "o", getattr(pins, name)).o.eq(getattr(rgmii.pins, name))
        return link, rgmii.gigabit


def _time_reset(m: Module, reset: Signal, locked: Value, oscillator_hz: float) -> None:
    """Hold `reset` until every PLL has been locked for _RESET_SECONDS."""
    steady, timer = Signal(), Signal(int(oscillator_hz * _RESET_SECONDS).bit_length() + 1)
    m.submodules.locked = FFSynchronizer(locked, steady, o_domain="oscillator")
    with m.If(~steady):
        m.d.oscillator += timer.eq(0)
    with m.Elif(~timer[-1]):
        m.d.oscillator += timer.eq(timer + 1)
    m.d.oscillator += reset.eq(~timer[-1])
