"""The order in which a scan visits the offsets. Every lane follows it, each for its own pixel.

A lane takes in one pixel a clock, going down a column of its neighborhood. Once five have come, each further pixel
completes a patch, one offset below the last. Consecutive offsets that share a bin are a *run*.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from stereofg.parameters.similarity import BIN_OFFSETS, BINS, NEIGHBOURS, PATCH, REACH

RADIUS = PATCH // 2
BIN_NUMBER_BITS = BINS.bit_length()
# The noise is found as one more bin, which keeps its largest SSD. A counter that starts at it wraps around to bin 0.
NOISE_BIN = 2**BIN_NUMBER_BITS - 1


@dataclass(frozen=True, kw_only=True)
class Step:
    """One clock of a scan, on which each lane takes in the pixel at offset (`x`, `y`) from its own."""

    x: int
    y: int
    reference: bool = False  # the pixel belongs to the patch that all others are compared with
    bin: int = 0  # of the offset (`x`, `y - RADIUS`), whose patch this pixel completes
    run_starts: bool = False
    run_ends: bool = False
    merges: bool = False  # the run that ends is not its bin's first


def _column_steps(x: int, bins: dict[int, int], begun: set[int]) -> Iterator[Step]:
    """Down one column. `bins` has the bin at each y of it, and `begun` those that earlier columns have reached."""
    for y in range(min(bins) - PATCH + 1, max(bins) + 1):
        if y not in bins:
            yield Step(x=x, y=y + RADIUS)
            continue
        number = bins[y]
        starts, ends = bins.get(y - 1) != number, bins.get(y + 1) != number
        yield Step(x=x, y=y + RADIUS, bin=number, run_starts=starts, run_ends=ends, merges=ends and number in begun)


def _scan_steps() -> Iterator[Step]:
    bins = {offset: number for number, offsets in enumerate(BIN_OFFSETS) for offset in offsets}
    # The SSD at (0, 0) is 0, which changes no maximum, and it joins the neighbors above and below into one run.
    bins |= dict.fromkeys([*NEIGHBOURS, (0, 0)], NOISE_BIN)

    yield from (Step(x=0, y=y, reference=True) for y in range(-RADIUS, RADIUS + 1))
    begun: set[int] = set()
    for x in range(-REACH, REACH + 1):
        column = {y: number for (its_x, y), number in bins.items() if its_x == x}
        yield from _column_steps(x, column, begun)
        begun.update(column.values())


STEPS = tuple(_scan_steps())
