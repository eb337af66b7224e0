"""From SSDs to bytes: the noise, its reciprocal and the exponential."""

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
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
from stereofg_hdl.pipeline import delay, delay_flag, less, register
from stereofg_hdl.similarity.flow import burst, count_items, flow, look_up
from stereofg_hdl.similarity.schedule import NEIGHBOUR_STEPS, QUADRANTS

_MULTIPLIER_BITS = 17  # unsigned, on every family's 18-bit multipliers


def _larger(a: Value, b: Value) -> Value:
    return Mux(less(a, b), b, a)


class Noise(wiring.Component):
    """The largest SSD among a pixel's eight neighbours, and at least NOISE_FLOOR.

    Ports
        i: flow of four SSDs, two items a pixel.
        o: flow of one item a pixel.

    Latency: 3 clocks from the second item. Rate: an item a clock.
    """

    def __init__(self) -> None:
        super().__init__({"i": In(flow(data.ArrayLayout(SSD_BITS, QUADRANTS))), "o": Out(flow(SSD_BITS))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        a, b, c, d = self.i.payload
        largest = register(m, _larger(register(m, _larger(a, b), "ab"), register(m, _larger(c, d), "cd")), "abcd")
        valid = delay_flag(m, self.i.valid, 2, "valid")
        step, last = count_items(m, valid, NEIGHBOUR_STEPS, "step")
        with m.If(valid):
            m.d.sync += self.o.payload.eq(_larger(largest, Mux(step == 0, NOISE_FLOOR, self.o.payload)))
        m.d.sync += self.o.valid.eq(last)
        return m


class Reciprocal(wiring.Component):
    """SCALE_NUMERATOR // noise, by long division.

    Ports
        i: flow of noises, each at least NOISE_FLOOR.
        o: flow of scales. The payload stays until the next one.

    Latency: 20 clocks. Rate: an item in 19 clocks.
    """

    def __init__(self) -> None:
        super().__init__({"i": In(flow(SSD_BITS)), "o": Out(flow(SCALE_BITS))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        dividing, step = burst(m, self.i.valid, SCALE_BITS, "step")
        divisor, remainder = Signal(SSD_BITS, reset_less=True), Signal(SSD_BITS, reset_less=True)
        digits = Signal(SCALE_BITS, reset_less=True)  # the numerator's leave at the top as the quotient's come in
        with m.If(dividing):
            trial = Cat(digits[-1], remainder)
            difference = trial - divisor
            fits = ~difference[-1]
            m.d.sync += [remainder.eq(Mux(fits, difference, trial)), digits.eq(Cat(fits, digits))]
        with m.Else():
            m.d.sync += [Cat(digits, remainder).eq(SCALE_NUMERATOR), divisor.eq(self.i.payload)]

        done = delay_flag(m, step == SCALE_BITS - 1, 1, "done")
        m.d.sync += self.o.valid.eq(done)
        with m.If(done):
            m.d.sync += self.o.payload.eq(digits)
        return m


class Exponential(wiring.Component):
    """A bin's byte, 255 exp(-ssd / noise).

    Ports
        i: flow of an `ssd` and the `scale` that `Reciprocal` made of the noise.
        o: flow of bytes.

    Latency: 5 clocks. Rate: an item a clock. Multipliers: 2. Memory: a table of 2048 bytes.
    """

    def __init__(self) -> None:
        super().__init__({"i": In(flow(data.StructLayout({"ssd": SSD_BITS, "scale": SCALE_BITS}))), "o": Out(flow(8))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        ssd, scale = self.i.payload.ssd, self.i.payload.scale
        # Split by hand, so that a register comes between the multipliers and their sum.
        low = register(m, ssd[:_MULTIPLIER_BITS] * scale, "low")
        high = register(m, ssd[_MULTIPLIER_BITS:] * scale, "high")
        ratio = register(m, (high + low[_MULTIPLIER_BITS:])[SCALE_SHIFT - _MULTIPLIER_BITS :], "ratio")
        index = register(m, Mux(ratio[INDEX_BITS:].any(), 2**INDEX_BITS - 1, ratio[:INDEX_BITS]), "index")
        m.d.comb += self.o.payload.eq(delay(m, look_up(m, EXPONENTIAL, index, "table"), 2, "byte"))
        m.d.comb += self.o.valid.eq(delay_flag(m, self.i.valid, 5, "valid"))
        return m
