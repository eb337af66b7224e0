"""From the winners of the searches to a disparity: the confidence tests and the sub-pixel fit."""

from amaranth.hdl import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from stereofg.parameters.stereo import COST_BITS, SUBPIXEL_BITS, UNKNOWN, StereoParameters
from stereofg_hdl.memories import Ram
from stereofg_hdl.pipeline import delay, less, register
from stereofg_hdl.stereo.lanes import Lanes
from stereofg_hdl.stereo.search import minimum

DISPARITY_BITS = UNKNOWN.bit_length()


def match(count: int) -> data.StructLayout:
    """A winner, its offset in sixteenths of a pixel, and whether it has passed the tests so far."""
    return data.StructLayout({"disparity": range(count), "fraction": signed(SUBPIXEL_BITS + 1), "known": 1})


def _fit(m: Module, below: Value, cost: Value, above: Value) -> Value:
    """The offset of the tip of the symmetric V through three costs, `SUBPIXEL_BITS + 3` clocks later."""
    tilt = register(m, below - above, "tilt")
    rise_below, rise_above = (register(m, side - cost, "rise", bits=COST_BITS) for side in (below, above))
    slope = register(m, Mux(tilt[-1], rise_above, rise_below), "slope")
    remainder = register(m, abs(tilt), "remainder", bits=COST_BITS)
    quotient = Cat()
    for bit in range(SUBPIXEL_BITS):
        trial = (remainder << 1) - slope
        quotient = register(m, Cat(~trial[-1], quotient), f"quotient_{bit}")
        remainder = register(m, Mux(trial[-1], remainder << 1, trial), f"remainder_{bit}", bits=COST_BITS)
        slope = register(m, slope, f"slope_{bit}")
    rounded = quotient[1:] + quotient[0]
    return register(m, Mux(delay(m, tilt[-1], SUBPIXEL_BITS + 1, "downwards"), -rounded, rounded), "fraction")


class Decision(wiring.Component):
    """Picks the winner among `count` disparities, tests its cost and its lead, and fits its fraction.

    Ports
        even, odd: from `LeftSearch`.
        searched: how many disparities this pixel has.
        textured: whether its window has passed the texture test.
        uniqueness, max_cost: thresholds, steady through a frame.
        match: the result.

    Latency: 10 clocks. It takes a pixel on every clock, and cannot stall.
    """

    latency = SUBPIXEL_BITS + 6

    def __init__(self, count: int) -> None:
        self.count = count
        pixel = {"even": In(minimum(count)), "odd": In(minimum(count)), "searched": In(range(count + 1))}
        thresholds = dict.fromkeys(("uniqueness", "max_cost"), In(COST_BITS))
        super().__init__({**pixel, "textured": In(1), **thresholds, "match": Out(match(count))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        odd_wins = register(m, less(*(Cat(each.disparity, each.cost) for each in (self.odd, self.even))), "odd_wins")
        gap = register(m, self.even.disparity - self.odd.disparity, "gap")
        even, odd = register(m, self.even, "even_1"), register(m, self.odd, "odd_1")

        best = register(m, even.shape()(Mux(odd_wins, odd, even)), "best")
        other = register(m, Mux(odd_wins, even.cost, odd.cost), "other")
        adjacent = register(m, (gap == 1) | (gap == -1), "adjacent")
        last = register(m, register(m, self.searched, "searched_1") - 1, "last", bits=len(best.disparity))

        needed = register(m, best.cost + self.uniqueness, "needed")
        passed = register(m, delay(m, self.textured, 2, "textured") & ~less(self.max_cost, best.cost), "passed")
        close_runner_up = register(m, less(register(m, best.runner_up, "runner_up"), needed), "close_runner_up")
        close_other = register(m, less(register(m, other, "other_1"), needed), "close_other")
        unique = ~close_runner_up & (~close_other | delay(m, adjacent, 2, "adjacent"))
        known = delay(m, register(m, passed, "passed_1") & unique, self.latency - 4, "known")

        at_end = delay(m, (best.disparity == 0) | (best.disparity == last), self.latency - 3, "at_end")
        fraction = register(m, Mux(at_end, 0, _fit(m, best.below, best.cost, best.above)), "offset")
        m.d.comb += [self.match.known.eq(known), self.match.fraction.eq(fraction)]
        m.d.comb += self.match.disparity.eq(delay(m, best.disparity, self.latency - 2, "winner"))
        return m


class CrossCheck(wiring.Component):
    """The left-right check: a match stands if the right pixel that it meets has nearly the same disparity.

    Ports
        match: from `Decision`, for left pixel x.
        exempt: whether this pixel skips the check.
        right: from `RightSearch`, for right pixel x.
        tolerance: pixels by which the two may differ, steady through a frame.
        disparity: in sixteenths of a pixel, or `UNKNOWN`.

    Latency: 7 clocks. It takes a pixel on every clock, and cannot stall.
    """

    latency = 7

    def __init__(self, lanes: Lanes) -> None:
        self.lanes = lanes
        pixel = {"match": In(match(lanes.count)), "exempt": In(1), "right": In(range(lanes.count))}
        tolerance = In(StereoParameters.RUN_TIME_BITS["tolerance"])
        super().__init__({**pixel, "tolerance": tolerance, "disparity": Out(DISPARITY_BITS)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        step = self.lanes.interleave
        m.submodules.history = history = Ram(len(self.right), address_bits=(self.lanes.count * step + 2).bit_length())
        now = Signal.like(history.write_address, reset_less=True)
        m.d.sync += now.eq(now + 1)
        m.d.comb += [history.write_address.eq(now), history.write_data.eq(register(m, self.right, "right_1"))]
        # The product as shifts and adds, so that it takes no multiplier.
        age = sum(self.match.disparity << bit for bit in range(step.bit_length()) if step >> bit & 1)
        m.d.comb += history.read_address.eq(register(m, now - register(m, age, "age"), "address", bits=len(now)))

        left = delay(m, self.match, 4, "left")
        gap = register(m, left.disparity - register(m, history.read_data, "seen"), "gap")
        agrees = register(m, ~less(self.tolerance, gap) & ~(gap + self.tolerance)[-1], "agrees")
        value = delay(m, (left.disparity << SUBPIXEL_BITS) + left.fraction, 2, "value")
        known = delay(m, left.known, 2, "known") & (agrees | delay(m, self.exempt, 6, "exempt"))
        m.d.comb += self.disparity.eq(register(m, Mux(known, value, UNKNOWN), "checked", bits=DISPARITY_BITS))
        return m
