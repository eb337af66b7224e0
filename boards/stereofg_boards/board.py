"""What a board file says, and the top level that is made from it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from amaranth.build import Platform
from amaranth.hdl import ClockDomain, Elaboratable, Module, Signal, Value
from amaranth.lib import io, wiring
from amaranth.lib.cdc import FFSynchronizer, ResetSynchronizer

from stereofg.backends.device.protocol import USB_ID
from stereofg.parameters import SimilarityParameters, StereoParameters
from stereofg_boards.links.uart import SerialLink
from stereofg_boards.links.usb import ULPI_MHZ, UsbLink
from stereofg_boards.pll import Pll
from stereofg_boards.toolchain import Build, build_bitstream
from stereofg_hdl.device import Device, DeviceConfig

_PHY_RESET_SECONDS = 1e-3


def sized_config(word_bits: int, disparities: int, aggregation: str, max_width: int, lanes: int) -> DeviceConfig:
    """No disparities leave the stereo core out, and no lanes the correlator."""
    return DeviceConfig(
        stereo=StereoParameters(disparities=disparities, aggregation=aggregation) if disparities else None,
        similarity=SimilarityParameters() if lanes else None,
        max_width=max_width,
        lanes=lanes,
        word_bits=word_bits,
    )


@dataclass(frozen=True, kw_only=True)
class Board:
    """An ECP5 board. Its platform has the resource "ulpi" for the link "usb", or "uart" for "serial"."""

    platform: Callable[[], Platform]
    link: Literal["usb", "serial"]
    mhz: float  # of the device
    lanes: int  # of the correlator
    leds: Callable[[Platform], Sequence[io.PortLike]]  # running, link up, busy
    programmer: str  # openFPGALoader's name for the board
    disparities: int = 64
    aggregation: str = "box"
    max_width: int = 640
    usb_id: tuple[int, int] = USB_ID
    seed: int = 1  # of the placer

    @property
    def config(self) -> DeviceConfig:
        return sized_config(8, self.disparities, self.aggregation, self.max_width, self.lanes)

    def build(self) -> Build:
        # Amaranth drops a clock constraint on a pin that is not declared as a clock, so this one is given as text.
        preferences = f'FREQUENCY PORT "ulpi_0__clk__io" {ULPI_MHZ} MHZ;' if self.link == "usb" else ""
        return build_bitstream(self.platform(), Top(self), seed=self.seed, add_preferences=preferences)


def _buffer(m: Module, direction: str, port: io.PortLike) -> io.Buffer:
    buffer = io.Buffer(direction, port)
    m.submodules += buffer
    return buffer


class Top(Elaboratable):
    def __init__(self, board: Board) -> None:
        self._board = board

    def elaborate(self, platform: Platform) -> Module:
        m = Module()
        board = self._board
        m.domains.sync = ClockDomain()
        m.submodules.pll = pll = Pll(platform.default_clk_frequency / 1e6, board.mhz)
        m.d.comb += pll.clock.eq(_buffer(m, "i", platform.request(platform.default_clk, dir="-")).i)
        m.submodules.device = device = Device(board.config)
        link, link_up = self._usb(m, platform) if board.link == "usb" else self._serial(m, platform)
        m.submodules.link = link
        wiring.connect(m, link.o, device.i)
        wiring.connect(m, device.o, link.i)

        ticks = Signal(range(int(board.mhz * 1e6)))
        m.d.sync += ticks.eq(ticks + 1)
        for led, state in zip(board.leds(platform), (ticks[-1], link_up, device.busy), strict=True):
            m.d.sync += _buffer(m, "o", led).o.eq(state)
        return m

    def _serial(self, m: Module, platform: Platform) -> tuple[Any, Value]:
        pins, link = platform.request("uart", dir="-"), SerialLink(self._board.mhz * 1e6)
        heard = Signal()
        m.d.comb += [link.rx.eq(_buffer(m, "i", pins.rx).i), _buffer(m, "o", pins.tx).o.eq(link.tx)]
        m.d.sync += heard.eq(heard | link.o.valid)
        return link, heard

    def _usb(self, m: Module, platform: Platform) -> tuple[Any, Value]:
        pins, link = platform.request("ulpi", dir="-"), UsbLink(self._board.usb_id)
        # The PHY makes its domain's clock and stops it in reset, so that reset is timed by the other clock.
        timer = Signal(int(self._board.mhz * 1e6 * _PHY_RESET_SECONDS).bit_length() + 1)
        with m.If(~timer[-1]):
            m.d.sync += timer.eq(timer + 1)
        m.domains.usb = usb = ClockDomain()
        usb.clk.attrs["keep"] = 1  # so that reports call it by this name
        m.submodules.usb_reset = ResetSynchronizer(~timer[-1], domain="usb")
        high_speed, data = Signal(), _buffer(m, "io", pins.data)
        m.submodules.high_speed = FFSynchronizer(link.high_speed, high_speed)
        m.d.comb += [
            usb.clk.eq(_buffer(m, "i", pins.clk).i),
            _buffer(m, "o", pins.rst).o.eq(~timer[-1]),
            link.ulpi.dir.eq(_buffer(m, "i", pins.dir).i),
            link.ulpi.nxt.eq(_buffer(m, "i", pins.nxt).i),
            _buffer(m, "o", pins.stp).o.eq(link.ulpi.stp),
            link.ulpi.data_i.eq(data.i),
            data.o.eq(link.ulpi.data_o),
            data.oe.eq(link.ulpi.data_oe),
        ]
        return link, high_speed
