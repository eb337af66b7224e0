"""Radiona's ULX3S 85F, over the serial port of its US1 connector."""

from amaranth_boards.ulx3s import ULX3S_85F_Platform

from stereofg_boards.board import Board, Bridge

BOARD = Board(
    platform=ULX3S_85F_Platform,
    link="serial",
    mhz=50,
    lanes=4,
    leds=lambda platform: [platform.request("led", number, dir="-") for number in range(3)],
    programmer="ulx3s",
    bridges=(Bridge((0x0403, 0x6015), ("--board", "ulx3s"), uart_interface=0),),
    # The ULX3S's own examples drive wifi_gpio0 high, to keep the board from restarting.
    high_pins=lambda platform: [platform.request("esp32", dir="-").gpio0],
)
