# amaranth: UnusedElaboratable=no
# Its parts are made with it, for their latencies. If it goes unused, one warning about the whole is enough.
"""The lanes and what follows them, as one pipeline from census codes to disparities."""

from amaranth.hdl import Cat, Module, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from stereofg.parameters.stereo import CENSUS_BITS, COST_BITS, GRADIENT_CAP, StereoParameters
from stereofg_hdl.memories import long_delay
from stereofg_hdl.pipeline import delay, less, lesser, register
from stereofg_hdl.scheduler import position
from stereofg_hdl.stereo.census import FEATURES
from stereofg_hdl.stereo.decision import DISPARITY_BITS, CrossCheck, Decision
from stereofg_hdl.stereo.hamming import HammingDistances
from stereofg_hdl.stereo.lanes import Lanes
from stereofg_hdl.stereo.paths import PENALTIES, PathSums, semi_global_lanes
from stereofg_hdl.stereo.search import LeftSearch, RightSearch
from stereofg_hdl.stereo.sums import WindowSums
from stereofg_hdl.streams import settings_layout

SETTINGS = settings_layout(StereoParameters.RUN_TIME_BITS)
_MASK_CLOCKS = 3  # from a position to the flags of the lanes that it does not search


class Matcher(wiring.Component):
    """Matches one pixel a clock against every disparity.

    Ports
        at: the position, from a `LineScheduler` with this `spacing` and the interleave of `lanes`. Lines count from
            where the frame's first line enters the window.
        column: the `FEATURES` `entering` and `leaving` the window's column, which are 0 outside the frame; for `sgm`,
            also the `gray` level at its center, and `gray_above`.
        frame: `SETTINGS`, steady through a frame.
        disparity: of the pixel at the window's center, in sixteenths of a pixel, or `UNKNOWN`.

    Latency: `latency` clocks. It cannot stall.
    """

    def __init__(self, parameters: StereoParameters, *, max_width: int) -> None:
        count, self._reach = max(parameters.disparities, 2), parameters.window // 2
        semi_global = parameters.aggregation == "sgm"
        self.lanes = lanes = semi_global_lanes(count) if semi_global else Lanes(count=count, skew=1)

        def sums(images: int, most: int) -> WindowSums:
            window = {"window": parameters.window, "shift": parameters.column_shift}
            return WindowSums(images, most=most, **window, max_width=max_width, interleave=lanes.interleave)

        self._sums = [sums(len(each), CENSUS_BITS) for each in lanes.slices]
        self._texture = sums(1, GRADIENT_CAP)
        most = self._sums[0].largest
        self._paths = PathSums(count, most=most, top=self._reach, max_width=max_width) if semi_global else None
        self._left, self._right = LeftSearch(lanes), RightSearch(lanes)

        # The clock, counted from `at`, on which each result is ready in the first slice.
        self._summed = HammingDistances.latency - WindowSums.lead + self._sums[0].latency
        self._masked = self._summed + (self._paths.latency - self._paths.lead if self._paths else 0) + 1
        self._searched = self._masked + self._left.latency
        self._matched = max(self._searched + Decision.latency, self._masked + self._right.latency)
        self.latency = self._matched + CrossCheck.latency
        self.spacing = max(self._texture.spacing, self._paths.spacing if self._paths else 0)

        gray = {"gray": 8, "gray_above": 8} if semi_global else {}
        column = data.StructLayout({"entering": FEATURES, "leaving": FEATURES, **gray})
        ports = {"at": In(position(max_width)), "column": In(column), "frame": In(SETTINGS)}
        super().__init__({**ports, "disparity": Out(DISPARITY_BITS)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        at = [self.at]  # at[n] is n clocks old
        for clock in range(1, self._masked + self.lanes.late(self.lanes.count - 1)):
            at.append(register(m, at[-1], f"at_{clock}"))

        totals = self._sum_windows(m, at)
        if self._paths:
            totals = self._sum_paths(m, self._paths, at, totals)

        early = at[self._masked - _MASK_CLOCKS - 1]
        columns = register(m, early.x + 1, "columns")
        searched = register(m, lesser(columns, self.frame.disparities), "searched", bits=self.lanes.count.bit_length())
        for d, skipped in enumerate(self.lanes.beyond(m, searched, "skipped")):
            worst = skipped | totals[d][COST_BITS:].any()
            cost = register(m, totals[d] | worst.replicate(COST_BITS), f"cost_{d}", bits=COST_BITS)
            m.d.comb += [self._left.cost[d].eq(cost), self._right.cost[d].eq(cost)]

        whole = register(m, self.frame.width - self._reach, "whole_windows")
        clipped = delay(m, ~less(early.x, whole), _MASK_CLOCKS, "clipped")
        m.d.comb += self._right.eligible.eq(register(m, at[self._masked - 1].valid & ~clipped, "eligible"))
        self._decide(m, delay(m, searched, 2, "searched"), register(m, clipped, "exempt"))
        return m

    def _sum_windows(self, m: Module, at: list[Value]) -> list[Value]:
        m.submodules.entering = entering = HammingDistances(self.lanes)
        m.submodules.leaving = leaving = HammingDistances(self.lanes)
        for distances, codes in (entering, self.column.entering), (leaving, self.column.leaving):
            m.d.comb += [distances.first.eq(self.at.first), distances.left.eq(codes.left)]
            m.d.comb += distances.right.eq(codes.right)

        for n, (sums, lanes) in enumerate(zip(self._sums, self.lanes.slices, strict=True)):
            m.submodules[f"sums_{n}"] = sums
            m.d.comb += sums.at.eq(at[HammingDistances.latency - sums.lead + self.lanes.late(lanes[0])])
            for lane, d in enumerate(lanes):
                m.d.comb += [sums.entering[lane].eq(entering.distance[d]), sums.leaving[lane].eq(leaving.distance[d])]
        return [total for sums in self._sums for total in sums.total]

    def _sum_paths(self, m: Module, paths: PathSums, at: list[Value], costs: list[Value]) -> list[Value]:
        m.submodules.paths = paths
        start = self._summed - paths.lead
        gray = long_delay(m, Cat(self.column.gray, self.column.gray_above), start, "gray")
        m.d.comb += [paths.at.eq(at[start]), Cat(paths.gray, paths.gray_above).eq(gray)]
        m.d.comb += [paths.penalties[name].eq(self.frame[name]) for name, _ in PENALTIES]
        m.d.comb += [port.eq(cost) for port, cost in zip(paths.cost, costs, strict=True)]
        return paths.total

    def _test_texture(self, m: Module) -> Value:
        """Whether the window has texture enough, in step with the left search's result."""
        m.submodules.texture = sums = self._texture
        m.d.comb += sums.at.eq(self.at)
        m.d.comb += sums.entering[0].eq(delay(m, self.column.entering.gradient, sums.lead, "gradient_entering"))
        m.d.comb += sums.leaving[0].eq(delay(m, self.column.leaving.gradient, sums.lead, "gradient_leaving"))
        return delay(m, ~less(sums.total[0], self.frame.texture), self._searched - sums.latency, "textured")

    def _decide(self, m: Module, searched: Value, exempt: Value) -> None:
        """`searched` and `exempt` are in step with the costs."""
        m.submodules.left, m.submodules.right = left, right = self._left, self._right
        m.submodules.decision = decision = Decision(self.lanes.count)
        m.d.comb += [
            decision.even.eq(left.even),
            decision.odd.eq(left.odd),
            decision.textured.eq(self._test_texture(m)),
        ]
        m.d.comb += decision.searched.eq(delay(m, searched, left.latency, "searched_late"))
        m.d.comb += [decision.uniqueness.eq(self.frame.uniqueness), decision.max_cost.eq(self.frame.max_cost)]

        m.submodules.check = check = CrossCheck(self.lanes)
        decided = Cat(decision.match, delay(m, exempt, left.latency + decision.latency, "exempt"))
        decided = long_delay(m, decided, self._matched - self._searched - decision.latency, "decided")
        m.d.comb += check.right.eq(delay(m, right.disparity, self._matched - self._masked - right.latency, "right"))
        m.d.comb += [Cat(check.match, check.exempt).eq(decided), check.tolerance.eq(self.frame.tolerance)]
        m.d.comb += self.disparity.eq(check.disparity)
