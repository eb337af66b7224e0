"""What a board file says, and how its bitstream is built."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from ipaddress import IPv4Address
from typing import Literal

from amaranth.build import Platform
from amaranth.lib import io

from stereofg.backends.device.protocol import USB_ID
from stereofg.backends.device.udp_format import DEFAULT_ADDRESS
from stereofg.errors import InputError
from stereofg_boards.links.ethernet import LINE_MHZ
from stereofg_boards.links.usb import ULPI_MHZ
from stereofg_boards.rates import frames_per_second
from stereofg_boards.report import PinBudget
from stereofg_boards.sizes import Sizes
from stereofg_boards.toolchain import Build, build_bitstream
from stereofg_boards.top import Top
from stereofg_hdl.device import DeviceConfig

# A USB3300 drives its outputs 5 ns after its clock, and needs its inputs 5 ns before the next.
_ULPI_PINS = PinBudget(clock="link_clk", period_ns=1000 / ULPI_MHZ, arrival_ns=5.0, setup_ns=5.0)
# The FPGA reads its flash at 2.4 MHz unless told otherwise, which takes 5 s or more: longer than the driver waits.
_FLASH_MHZ = "38.8"


@dataclass(frozen=True)
class _Link:
    word_bits: int
    mhz: float  # of the link's logic and the device's ports
    # Amaranth drops a clock constraint on a pin that is not declared as a clock, so these are given as text.
    preferences: str = ""
    pin_budget: PinBudget | None = None


_LINKS = {
    "serial": _Link(8, 25),
    "usb": _Link(8, ULPI_MHZ, f'FREQUENCY PORT "ulpi_0__clk__io" {ULPI_MHZ} MHZ;', _ULPI_PINS),
    "ethernet": _Link(32, 400 / 9, f'FREQUENCY PORT "eth_rgmii_0__rx_clk__io" {LINE_MHZ} MHZ;'),
}


@dataclass(frozen=True)
class Bridge:
    """A USB chip that a board may have on its debug port."""

    usb_id: tuple[int, int]
    arguments: tuple[str, ...]  # with which openFPGALoader uses it
    uart_interface: int  # which of its serial ports leads to the FPGA, counting from 0


@dataclass(frozen=True, kw_only=True)
class Board(Sizes):
    """An ECP5 board. Its platform has the resource "ulpi", "eth_rgmii" or "uart", as its link needs."""

    platform: Callable[[], Platform]
    link: Literal["usb", "ethernet", "serial"]
    leds: Callable[[Platform], Sequence[io.PortLike]]  # running, link up, busy
    programmer: str  # openFPGALoader's name for the board
    bridges: Sequence[Bridge] = ()
    high_pins: Callable[[Platform], Sequence[io.PortLike]] = lambda platform: ()  # to be driven high
    usb_id: tuple[int, int] = USB_ID
    usb_serial: str = "0001"
    ip_address: IPv4Address = DEFAULT_ADDRESS
    placer: str | None = None  # one of nextpnr's other than its default
    seed: int = 1  # of the placer

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,30}", self.usb_serial):
            raise InputError(f"{self.usb_serial!r} is not a serial number: use 1 to 30 letters, digits, - and _")
        address = self.ip_address
        if address.is_multicast or address.is_loopback or address.is_reserved or address.packed[-1] in (0, 255):
            raise InputError(f"{address} cannot be a board's address: take a free one such as {DEFAULT_ADDRESS}")

    @property
    def config(self) -> DeviceConfig:
        return self.device_config(word_bits=_LINKS[self.link].word_bits, packed=True)

    @property
    def clocks(self) -> dict[str, float]:
        """The frequency in MHz of the link's domain, and of each core's."""
        return {"link": _LINKS[self.link].mhz, **self.core_clocks}

    def build(self) -> Build:
        link, top = _LINKS[self.link], Top(self)
        return build_bitstream(
            self.platform(),
            top,
            seed=self.seed,
            placer=self.placer,
            frames_per_second=frames_per_second(top.device, self.clocks, self.link),
            pin_budget=link.pin_budget,
            add_preferences=link.preferences,
            ecppack_opts=f"--compress --freq {_FLASH_MHZ}",
        )
