"""Semi-global aggregation along the four paths that a raster scan allows."""

from functools import reduce

from amaranth.hdl import Cat, Module, Mux, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from stereofg.parameters.stereo import PATHS, PENALTY_BITS, StereoParameters
from stereofg_hdl.memories import READ_CLOCKS, LineRam
from stereofg_hdl.pipeline import delay, less, lesser, register
from stereofg_hdl.scheduler import position
from stereofg_hdl.stereo.lanes import Lanes

_FIELDS = ("disparities", "step_penalty", "jump_penalty", "edge_step_penalty", "edge_jump_penalty", "edge")
PENALTIES = data.StructLayout({name: StereoParameters.RUN_TIME_BITS[name] for name in _FIELDS})
_STEP_CLOCKS = 4  # from a predecessor's path costs to the pixel's own


def _minimum_clocks(count: int) -> int:
    """Two levels of comparators fit in a clock."""
    return max(2, ((count - 1).bit_length() + 1) // 2)


def semi_global_lanes(count: int) -> Lanes:
    """Each pixel of the horizontal path needs the minimum over all lanes of the pixel before it.

    That loop takes several clocks, so as many lines run in turn. It leaves no room for a skew between slices.
    """
    return Lanes(count=count, interleave=_minimum_clocks(count) + 2)


def _minimum(m: Module, values: list[Value], name: str) -> Value:
    for clock in range(_minimum_clocks(len(values))):
        for _ in range(2):
            values = [reduce(lesser, values[n : n + 2]) for n in range(0, len(values), 2)]
        values = [register(m, value, f"{name}_{clock}_{n}") for n, value in enumerate(values)]
    return values[0]


class _Path(wiring.Component):
    """One path's recurrence. Clocks count from `at`; the predecessor's costs are needed at `due`."""

    def __init__(self, offset: tuple[int, int], lanes: Lanes, *, most: int, max_width: int, due: int) -> None:
        self._offset, self._lanes, self._due, self._max_width = offset, lanes, due, max_width
        # A lane that is not in use holds all ones, which must exceed any minimum by more than any penalty.
        self._bits = (most + 2**PENALTY_BITS).bit_length()
        super().__init__(
            {
                "at": In(position(max_width)),
                "step": In(PENALTY_BITS),  # at `due + 1`
                "jump": In(PENALTY_BITS),  # at `due + 3`; 0 starts the path afresh
                "cost": In(range(most + 1)).array(lanes.count),  # at `due + 3`
                "unused": In(1).array(lanes.count),
                "path": Out(self._bits).array(lanes.count),  # at `due + 4`
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        lanes, minimum = self._lanes, _minimum(m, self.path, "minimum")
        if self._offset[0]:
            before, minimum = self._from_line_above(m, minimum)
        else:
            wait = lanes.interleave - _STEP_CLOCKS
            before = [delay(m, path, wait, f"before_{d}") for d, path in enumerate(self.path)]

        for d in range(lanes.count):
            beside = reduce(lesser, [before[n] for n in (d - 1, d + 1) if 0 <= n < lanes.count])
            own, beside = register(m, before[d], f"own_{d}"), register(m, beside, f"beside_{d}")
            near = register(m, lesser(own, beside + self.step), f"near_{d}", bits=self._bits)
            excess = register(m, near - minimum, f"excess_{d}", bits=self._bits)
            path = self.cost[d] + lesser(excess, self.jump)[:PENALTY_BITS]
            m.d.comb += self.path[d].eq(register(m, Mux(self.unused[d], -1, path), f"path_{d}", bits=self._bits))
        return m

    def _from_line_above(self, m: Module, minimum: Value) -> tuple[list[Value], Value]:
        """The predecessor's costs, and 2 clocks later their minimum. Each pixel replaces the one above it."""
        lanes, dx = self._lanes, self._offset[1]
        at = delay(m, self.at, self._due - READ_CLOCKS - 1, "at")
        read = register(m, at.x + dx, "read", bits=len(at.x))
        # The pixel above is also the predecessor of the next pixel on the diagonal, which must have read it first.
        wait = max(lanes.interleave + 1 - READ_CLOCKS - _STEP_CLOCKS, 0) if dx < 0 else 0
        stored = delay(m, at, 1 + READ_CLOCKS + _STEP_CLOCKS, "stored")

        def recall(value: Value, address: Value, written: Value, name: str) -> Value:
            m.submodules[name] = ram = LineRam(len(value), depth=self._max_width)
            m.d.comb += [ram.read_address.eq(address), ram.write_address.eq(written.x)]
            m.d.comb += [ram.write_data.eq(value), ram.write_enable.eq(written.valid)]
            return register(m, ram.read_data, f"{name}_above")

        word = recall(delay(m, Cat(self.path), wait, "waiting"), read, delay(m, stored, wait, "waited"), "line")
        before = [word.word_select(d, self._bits) for d in range(lanes.count)]
        found = delay(m, stored, _minimum_clocks(lanes.count), "found")
        return before, recall(minimum, delay(m, read, 2, "read"), found, "minima")


class PathSums(wiring.Component):
    """The sum of the four path costs, for `count` disparities whose own costs are at most `most`.

    Ports
        at: the position, from a `LineScheduler` with the interleave of `lanes` and at least this `spacing`. The frame
            begins on line `top`.
        gray, gray_above: with `at`, the left view's pixel and the one above it.
        cost: one for each lane, `lead` clocks after `at`.
        penalties: `PENALTIES`, steady through a frame.
        total: one for each lane; garbage from lane `penalties.disparities` on.

    Latency: `latency` clocks from `at`. It takes a pixel on every clock, and cannot stall. Memory: three lines of path
    costs.
    """

    def __init__(self, count: int, *, most: int, top: int, max_width: int) -> None:
        self.lanes = lanes = semi_global_lanes(count)
        self.most, self.top, self.max_width = most, top, max_width
        self._due = lanes.interleave + 3  # an edge towards the upper right shows only with the next pixel
        self.lead = self._due + _STEP_CLOCKS - 1
        self.latency = self.lead + 3
        self.spacing = 2 * lanes.interleave + _STEP_CLOCKS
        super().__init__(
            {
                "at": In(position(max_width)),
                "gray": In(8),
                "gray_above": In(8),
                "cost": In(range(most + 1)).array(count),
                "penalties": In(PENALTIES),
                "total": Out(range(len(PATHS) * (most + 2**PENALTY_BITS))).array(count),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        unused = self.lanes.beyond(m, self.penalties.disparities, "unused")
        paths = []
        for n, offset in enumerate(PATHS):
            path = _Path(offset, self.lanes, most=self.most, max_width=self.max_width, due=self._due)
            m.submodules[f"path_{n}"] = path
            step, jump = self._penalties(m, offset, f"penalty_{n}")
            m.d.comb += [path.at.eq(self.at), path.step.eq(step), path.jump.eq(jump)]
            for d in range(self.lanes.count):
                m.d.comb += [path.cost[d].eq(self.cost[d]), path.unused[d].eq(unused[d])]
            paths.append(path.path)

        for d, (a, b, c, e) in enumerate(zip(*paths, strict=True)):
            total = register(m, a + b, f"first_pair_{d}") + register(m, c + e, f"second_pair_{d}")
            m.d.comb += self.total[d].eq(register(m, total, f"sum_{d}"))
        return m

    def _penalties(self, m: Module, offset: tuple[int, int], name: str) -> tuple[Value, Value]:
        (dy, dx), pixel, given = offset, self.lanes.interleave, self.penalties
        here = delay(m, self.gray, pixel, f"{name}_here")
        there = delay(m, self.gray_above if dy else self.gray, (1 - dx) * pixel, f"{name}_there")
        contrast = register(m, abs(register(m, here - there, f"{name}_change")), f"{name}_contrast")
        edge = register(m, less(given.edge, contrast), f"{name}_edge")
        step = register(m, Mux(edge, given.edge_step_penalty, given.step_penalty), f"{name}_step")

        outside = {-1: self.at.first, 0: 0, 1: self.at.eol}[dx] | ((self.at.y == self.top) if dy else 0)
        jump = Mux(delay(m, edge, 2, f"{name}_edge"), given.edge_jump_penalty, given.jump_penalty)
        return step, register(m, Mux(delay(m, outside, self._due + 2, f"{name}_starts"), 0, jump), f"{name}_jump")
