"""Which lane compares which offset on which clock.

Each quadrant of the descriptor, five sectors wide, has its own lanes. A lane owns whole bins, so that a bin's minimum
is one register and no result crosses between lanes.
"""

from dataclasses import dataclass
from itertools import count

from stereofg.parameters.similarity import BIN_OFFSETS, REACH, RINGS, SECTORS, Offset

QUADRANTS = 4
QUADRANT_SECTORS = SECTORS // QUADRANTS
QUADRANT_BINS = RINGS * QUADRANT_SECTORS
# A quadrant's offsets lie in a square of side SPAN, which reaches OVERHANG past both axes.
OVERHANG = 2
SPAN = REACH + OVERHANG + 1
# Lane 0 starts with two of the eight neighbours, so that the noise is known long before the bins are.
NEIGHBOUR_STEPS = 2
# A ninth lane in a quadrant would gain nothing: the largest bin fills a lane already.
LANE_CHOICES = tuple(range(QUADRANTS, 8 * QUADRANTS + 1, QUADRANTS))


@dataclass(frozen=True)
class Step:
    offset: Offset
    slot: int  # which of the lane's bins it belongs to
    first: bool  # of that bin


@dataclass(frozen=True)
class Schedule:
    """One quadrant's pass over its offsets. `homes` has the lane and slot of each bin, ring by ring."""

    left: bool
    upper: bool
    lanes: tuple[tuple[Step, ...], ...]
    homes: tuple[tuple[int, int], ...]

    @property
    def period(self) -> int:
        """Clocks a pass."""
        return len(self.lanes[0])

    def age(self, offset: Offset) -> int:
        """How many words ago the word at `offset` came, where the square comes by columns and has just ended."""
        x, y = offset
        right, bottom = (OVERHANG if self.left else REACH), (OVERHANG if self.upper else REACH)
        return (right - x) * SPAN + bottom - y + 1


def schedule(quadrant: int, lanes: int) -> Schedule:
    """Share the bins of `quadrant` (0 is right and below, then clockwise) among `lanes`, in the fewest clocks."""
    starts = [ring * SECTORS + quadrant * QUADRANT_SECTORS for ring in range(RINGS)]
    bins = [offsets for start in starts for offsets in BIN_OFFSETS[start : start + QUADRANT_SECTORS]]
    sizes = [len(offsets) for offsets in bins]
    period, owners = next((period, owners) for period in count(1) if (owners := _pack(sizes, lanes, period)))

    neighbours = [(1, 0), (1, 1)]
    for _ in range(quadrant):
        neighbours = [(-y, x) for x, y in neighbours]
    steps = [[Step(offset, 0, True) for offset in neighbours], *([] for _ in range(lanes - 1))]
    homes = []
    for number, lane in enumerate(owners):
        slot = owners[:number].count(lane)
        homes.append((lane, slot))
        steps[lane] += [Step(offset, slot, n == 0) for n, offset in enumerate(bins[number])]
    # A lane with clocks to spare repeats its last offset, which changes no minimum.
    padded = tuple((*lane, *[lane[-1]] * (period - len(lane))) for lane in steps)
    return Schedule(left=quadrant in (1, 2), upper=quadrant in (2, 3), lanes=padded, homes=tuple(homes))


def _pack(sizes: list[int], lanes: int, period: int) -> list[int] | None:
    """The lane of each bin, by best fit from the largest down, or None if they do not fit in `period` clocks."""
    room = [period - NEIGHBOUR_STEPS, *[period] * (lanes - 1)]
    owners = [0] * len(sizes)
    for number in sorted(range(len(sizes)), key=sizes.__getitem__, reverse=True):
        fitting = [lane for lane in range(lanes) if room[lane] >= sizes[number]]
        if not fitting:
            return None
        owners[number] = min(fitting, key=room.__getitem__)
        room[owners[number]] -= sizes[number]
    return owners
