"""Radiona's ULX3S 85F, over the serial port of its US1 connector."""

from amaranth_boards.ulx3s import ULX3S_85F_Platform

from stereofg_boards.board import Board

BOARD = Board(
    platform=ULX3S_85F_Platform,
    link="serial",
    mhz=50,
    lanes=4,
    leds=lambda platform: [platform.request("led", number, dir="-") for number in range(3)],
    programmer="ulx3s",
)
