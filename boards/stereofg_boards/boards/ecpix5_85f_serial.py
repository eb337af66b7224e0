"""The ECPIX-5 85F over the serial port of its debug connector."""

from dataclasses import replace

from stereofg_boards.boards import ecpix5_85f

BOARD = replace(ecpix5_85f.BOARD, link="serial", mhz=50, correlator_mhz=None, lanes=4, for_sgm={})
