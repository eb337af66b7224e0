"""Finding the lowest cost over the disparities, as the left view and as the right view sees it."""

from typing import NamedTuple

from amaranth.hdl import Const, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from stereofg.parameters.stereo import COST_BITS, WORST_COST
from stereofg_hdl.pipeline import delay, less, lesser, register
from stereofg_hdl.stereo.lanes import SLICE_LANES, Lanes


def minimum(count: int) -> data.StructLayout:
    """The best of a set of disparities, the next lowest cost in that set, and the costs on either side of the best."""
    return data.StructLayout({"disparity": range(count), **dict.fromkeys(_Candidate._fields[1:-1], COST_BITS)})


class _Candidate(NamedTuple):
    disparity: Value
    cost: Value
    runner_up: Value | None  # a single lane has none
    below: Value
    above: Value
    lowest: int  # of the disparities that it stands for


def _hold(m: Module, candidate: _Candidate, name: str) -> _Candidate:
    # With this initial value, the bits that all of its disparities share are constants to the synthesizer.
    disparity = Signal.like(candidate.disparity, name=f"{name}_disparity", init=candidate.lowest, reset_less=True)
    m.d.sync += disparity.eq(candidate.disparity)
    costs = {key: getattr(candidate, key) for key in _Candidate._fields[1:-1]}
    held = {key: register(m, cost, f"{name}_{key}") for key, cost in costs.items() if cost is not None}
    return candidate._replace(disparity=disparity, **held)


def _argmin(low: _Candidate, high: _Candidate) -> _Candidate:
    """One node of the tree. All the disparities of `low` lie below those of `high`."""

    def runner_up(winner: _Candidate, loser: _Candidate) -> Value:
        return loser.cost if winner.runner_up is None else lesser(winner.runner_up, loser.cost)

    high_wins = less(high.cost, low.cost)
    low, high = low._replace(runner_up=runner_up(low, high)), high._replace(runner_up=runner_up(high, low))
    return _Candidate._make([*(Mux(high_wins, b, a) for a, b in zip(low[:-1], high[:-1], strict=True)), low.lowest])


class LeftSearch(wiring.Component):
    """The best even and the best odd disparity of each left pixel. A tie takes the lower.

    It is winner-take-all: an argmin tree with a level a clock, which each slice's lanes join as their costs arrive.

    Ports
        cost: one for each of `lanes`, of which there are at least two.
        even, odd: a `minimum` each.

    Latency: `latency` clocks. It takes a pixel on every clock, and cannot stall.
    """

    def __init__(self, lanes: Lanes) -> None:
        self.lanes = lanes
        self.latency = max(self._levels(parity) for parity in (0, 1))
        best = Out(minimum(lanes.count))
        super().__init__({"cost": In(COST_BITS).array(lanes.count), "even": best, "odd": best})

    def _joining(self, parity: int, clock: int) -> list[int]:
        """A lane joins once the cost above it is there too."""
        count = self.lanes.count
        return [d for d in range(parity, count, 2) if self.lanes.late(min(d + 1, count - 1)) == clock]

    def _levels(self, parity: int) -> int:
        clock = left = 0
        while left > 1 or clock <= self.lanes.late(self.lanes.count - 1):
            left = (left + len(self._joining(parity, clock)) + 1) // 2
            clock += 1
        return clock

    def _leaf(self, m: Module, d: int, clock: int) -> _Candidate:
        def cost(lane: int, name: str) -> Value:
            lane = min(max(lane, 0), self.lanes.count - 1)
            return delay(m, self.cost[lane], clock - self.lanes.late(lane), f"{name}_{d}")

        disparity = Const(d, range(self.lanes.count))
        return _Candidate(disparity, cost(d, "own"), None, cost(d - 1, "below"), cost(d + 1, "above"), d)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        for parity, port in enumerate((self.even, self.odd)):
            nodes: list[_Candidate] = []
            for clock in range(self.latency):
                nodes += [self._leaf(m, d, clock) for d in self._joining(parity, clock)]
                unpaired = len(nodes) % 2
                nodes[unpaired:] = [_argmin(*nodes[n : n + 2]) for n in range(unpaired, len(nodes), 2)]
                nodes = [_hold(m, candidate, f"level_{clock}_{candidate.lowest}") for candidate in nodes]
            for key, _ in port.shape():
                value = getattr(nodes[0], key)
                m.d.comb += port[key].eq(WORST_COST if value is None else value)
        return m


class RightSearch(wiring.Component):
    """The best disparity of each right pixel u: that with the lowest cost of left pixel u + d in lane d.

    The best so far moves up a lane with each pixel. Since a lane d > x must hold `WORST_COST`, a search that runs past
    the end of its line takes nothing from the next.

    Ports
        cost: one for each of `lanes`.
        eligible: whether this left pixel takes part. It must be clear between lines.
        disparity: the winner for the right pixel at the position of `cost`. A tie takes the lower.

    Latency: `latency` clocks. It takes a pixel on every clock, and cannot stall.
    """

    def __init__(self, lanes: Lanes) -> None:
        self.lanes = lanes
        self.latency = (lanes.count - 1) * lanes.interleave + lanes.late(lanes.count - 1) + 1
        super().__init__(
            {"cost": In(COST_BITS).array(lanes.count), "eligible": In(1), "disparity": Out(range(lanes.count))}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        lanes = self.lanes
        eligible = lanes.spread(m, self.eligible, "eligible")
        cost, disparity = register(m, Mux(self.eligible, self.cost[0], WORST_COST), "lowest_0"), Const(0, 1)
        for d in range(1, lanes.count):
            behind = lanes.interleave - 1 + lanes.late(d) - lanes.late(d - 1)
            cost = delay(m, cost, behind, f"lowest_{d - 1}")
            disparity = delay(m, disparity, behind, f"winner_{d - 1}")
            wins = eligible[d // SLICE_LANES] & less(self.cost[d], cost)
            cost = register(m, Mux(wins, self.cost[d], cost), f"lowest_{d}")
            disparity = register(m, Mux(wins, d, disparity), f"winner_{d}")
        m.d.comb += self.disparity.eq(disparity)
        return m
