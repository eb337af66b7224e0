"""A clock from one of an ECP5's PLLs."""

from fractions import Fraction
from typing import Any

from amaranth import Instance, Module
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from stereofg.errors import InputError

_LEAST_COMPARED_MHZ = 10  # at the phase detector
_VCO_MHZ = 600  # the middle of its range of 400 to 800
_LEAST_MHZ, MOST_MHZ = 10, 400


class Pll(wiring.Component):
    """Makes `clock` at `mhz` from `reference`. It is steady once `locked` is high."""

    reference: In(1)
    clock: Out(1)
    locked: Out(1)

    def __init__(self, input_mhz: float, mhz: float) -> None:
        self._ratio = (Fraction(mhz) / Fraction(input_mhz)).limit_denominator(int(input_mhz // _LEAST_COMPARED_MHZ))
        if abs(input_mhz * self._ratio - mhz) > 1e-3 or not _LEAST_MHZ <= mhz <= MOST_MHZ:
            raise InputError(
                f"the PLL cannot make {mhz:g} MHz from {input_mhz:g} MHz:"
                f" try {min(max(float(input_mhz * self._ratio), input_mhz / 2), MOST_MHZ):g}"
            )
        self._mhz = mhz
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        divider = round(_VCO_MHZ / self._mhz)
        m.submodules.pll = Instance(
            "EHXPLLL",
            i_CLKI=self.reference,
            i_CLKFB=self.clock,
            o_CLKOP=self.clock,
            o_LOCK=self.locked,
            p_CLKI_DIV=self._ratio.denominator,
            p_CLKFB_DIV=self._ratio.numerator,
            p_CLKOP_DIV=divider,
            p_CLKOP_CPHASE=divider - 1,
            p_CLKOP_ENABLE="ENABLED",
            p_FEEDBK_PATH="CLKOP",
            # The loop filter's settings are those of Project Trellis's ecppll.
            a_ICP_CURRENT="12",
            a_LPF_RESISTOR="8",
            a_MFG_ENABLE_FILTEROPAMP="1",
            a_MFG_GMCREF_SEL="2",
            **dict.fromkeys(("i_RST", "i_STDBY", "i_PLLWAKESYNC", "i_ENCLKOP", "i_PHASESEL0", "i_PHASESEL1"), 0),
            **dict.fromkeys(("i_PHASEDIR", "i_PHASESTEP", "i_PHASELOADREG"), 1),
        )
        return m
