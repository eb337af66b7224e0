"""From SSDs to bytes: the reciprocal of the noise, and the exponential."""

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from stereofg.parameters.similarity import (
    EXPONENTIAL,
    INDEX_BITS,
    NOISE_FLOOR,
    SCALE_BITS,
    SCALE_NUMERATOR,
    SCALE_SHIFT,
    SSD_BITS,
)
from stereofg_hdl.memories import long_delay
from stereofg_hdl.pipeline import delay, less, register
from stereofg_hdl.similarity.flow import flow, look_up

_MULTIPLIER_BITS = 17  # unsigned, on every family's 18-bit multipliers


class Reciprocal(wiring.Component):
    """SCALE_NUMERATOR // noise, by long division.

    Ports
        i: flow of noises, each at least NOISE_FLOOR.
        o: the scale. It stays until the next one.

    Latency: LATENCY clocks. Rate: an item in one clock less.
    """

    LATENCY = SCALE_BITS + 2

    i: In(flow(SSD_BITS))
    o: Out(SCALE_BITS)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        # A division ends by itself, so nothing here needs the reset, whose net would have to reach every slice.
        dividing, ends = Signal(reset_less=True), delay(m, self.i.valid, SCALE_BITS, "started")
        m.d.sync += dividing.eq(self.i.valid | dividing & ~ends)
        divisor, remainder = Signal(SSD_BITS, reset_less=True), Signal(SSD_BITS, reset_less=True)
        digits = Signal(SCALE_BITS, reset_less=True)  # the numerator's leave at the top as the quotient's come in
        with m.If(dividing):
            trial = Cat(digits[-1], remainder)
            difference = trial - divisor
            fits = ~difference[-1]
            m.d.sync += [remainder.eq(Mux(fits, difference, trial)), digits.eq(Cat(fits, digits))]
        with m.Else():
            m.d.sync += [Cat(digits, remainder).eq(SCALE_NUMERATOR), divisor.eq(self.i.payload)]

        with m.If(register(m, ends, "done")):
            scale = register(m, digits, "scale")
        m.d.comb += self.o.eq(scale)
        return m


def _product_in_logic(m: Module, narrow: Value, wide: Value) -> Value:
    """2 clocks later, for a `narrow` factor of four bits."""
    rows = [Mux(bit, wide, 0) for bit in narrow]
    pairs = [register(m, rows[n] + (rows[n + 1] << 1), f"rows_{n}") for n in (0, 2)]
    return register(m, pairs[0] + (pairs[1] << 2), "high")


class Exponential(wiring.Component):
    """A bin's byte, 255 exp(-ssd / noise).

    Ports
        ssd, scale: the bin's minimum, and what `Reciprocal` made of the noise.
        o: the byte.

    Latency: LATENCY clocks. It cannot stall. It takes 1 or 2 `multipliers`. Memory: a table of 2048 bytes.
    """

    LATENCY = 6

    ssd: In(SSD_BITS)
    scale: In(SCALE_BITS)
    o: Out(8)

    def __init__(self, multipliers: int = 2) -> None:
        self.multipliers = multipliers
        super().__init__()

    def elaborate(self, platform: object) -> Module:
        m = Module()
        ssd, scale = register(m, self.ssd, "near_ssd"), register(m, self.scale, "near_scale")  # beside the multipliers
        # Split by hand, so that a register comes between the multipliers and their sum.
        low = register(m, ssd[:_MULTIPLIER_BITS] * scale, "low")
        if self.multipliers > 1:
            high = register(m, ssd[_MULTIPLIER_BITS:] * scale, "high")
        else:
            high = _product_in_logic(m, self.ssd[_MULTIPLIER_BITS:], self.scale)
        ratio = register(m, (high + low[_MULTIPLIER_BITS:])[SCALE_SHIFT - _MULTIPLIER_BITS :], "ratio")
        index = register(m, Mux(ratio[INDEX_BITS:].any(), 2**INDEX_BITS - 1, ratio[:INDEX_BITS]), "index")
        m.d.comb += self.o.eq(look_up(m, 8, EXPONENTIAL, index, "table"))
        return m


class Normalizer(wiring.Component):
    """Turns a descriptor's bin minima into bytes.

    Ports
        ssd: a pixel's largest SSD among its eight neighbors, and then its bin minima. Any clock may be left unused.
        noise: strobe that marks the former. Two of them are at least `Reciprocal.LATENCY` clocks apart.
        bin: the byte for each minimum.

    Latency: LATENCY clocks. It cannot stall. It takes 1 or 2 `multipliers`.
    """

    LATENCY = 1 + Reciprocal.LATENCY + Exponential.LATENCY

    ssd: In(SSD_BITS)
    noise: In(1)
    bin: Out(8)

    def __init__(self, multipliers: int = 2) -> None:
        self.multipliers = multipliers
        super().__init__()

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.reciprocal = reciprocal = Reciprocal()
        m.submodules.exponential = exponential = Exponential(self.multipliers)
        noise = Mux(less(self.ssd, NOISE_FLOOR), NOISE_FLOOR, self.ssd)
        m.d.comb += reciprocal.i.payload.eq(register(m, noise, "floored"))
        m.d.comb += reciprocal.i.valid.eq(register(m, self.noise, "starts"))
        # The minima wait for as long as the division takes, so each meets the scale of its own pixel.
        m.d.comb += exponential.ssd.eq(long_delay(m, self.ssd, 1 + Reciprocal.LATENCY, "waiting"))
        m.d.comb += [exponential.scale.eq(reciprocal.o), self.bin.eq(exponential.o)]
        return m
