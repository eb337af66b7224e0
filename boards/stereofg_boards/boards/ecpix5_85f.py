"""LambdaConcept's ECPIX-5 85F, over high-speed USB on its Type-C port."""

from amaranth_boards.ecpix5 import ECPIX585Platform

from stereofg_boards.board import Board

BOARD = Board(
    platform=ECPIX585Platform,
    link="usb",
    mhz=100,
    lanes=28,
    leds=lambda platform: [platform.request("rgb_led", number, dir="-").g for number in range(3)],
    programmer="ecpix5",
)
