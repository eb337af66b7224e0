"""The ECPIX-5 85F over Gigabit Ethernet."""

from copy import deepcopy
from dataclasses import replace

from amaranth_boards.ecpix5 import ECPIX585Platform

from stereofg_boards.boards import ecpix5_85f


def _platform() -> ECPIX585Platform:
    """The PHY reads its mode from the receive pins as it leaves reset. They must be high, and the FPGA pulls down."""
    platform = ECPIX585Platform()
    platform.resources["eth_rgmii", 0] = pins = deepcopy(platform.lookup("eth_rgmii"))
    (receive,) = (signal for signal in pins.ios if signal.name == "rx_data")
    receive.attrs["PULLMODE"] = "UP"
    return platform


BOARD = replace(
    ecpix5_85f.BOARD,
    platform=_platform,
    link="ethernet",
    disparities=128,
    lanes=32,
    multipliers=156,  # with more squarers in logic, the router runs out of wires
    queued_pixels=192 * 640,  # 60 block RAMs, which are most of those that the cores leave
    mhz=70,  # enough to keep up with the link
    correlator_mhz=87.5,  # the placer leaves a few multipliers at the far side of the chip, and those set this clock
)
