"""LambdaConcept's ECPIX-5 85F, over high-speed USB on its Type-C port."""

from amaranth_boards.ecpix5 import ECPIX585Platform

from stereofg_boards.board import Board, Bridge

BOARD = Board(
    platform=ECPIX585Platform,
    link="usb",
    mhz=150,
    correlator_mhz=140,
    lanes=20,  # more would only wait for the link
    # This placer does best on a full chip, but leaves some multipliers far from their logic if it has to use many.
    placer="static",
    multipliers=36,
    for_sgm={"disparities": 64, "lanes": 4, "multipliers": 156, "queued_pixels": 0, "mhz": 62.5, "correlator_mhz": 75},
    leds=lambda platform: [platform.request("rgb_led", number, dir="-").g for number in range(3)],
    programmer="ecpix5",
    bridges=(
        # Revision 3 has an FT4232. openFPGALoader calls that board ecpix5_r03, but only from its release 0.12 on.
        Bridge((0x0403, 0x6011), ("--cable", "ft4232"), uart_interface=2),
        Bridge((0x0403, 0x6010), ("--board", "ecpix5"), uart_interface=1),
    ),
)
