"""The self-similarity kernel for stride 1."""

from typing import Any

import numpy as np

from stereofg._jit.compiling import inlined, kernel
from stereofg._jit.vectors import Vector
from stereofg.backends.cpu.similarity.bins import SLOTS, keep_least, normalise
from stereofg.backends.cpu.similarity.strips import DOWN, LANES, Words, column_at, line_start, take_line
from stereofg.backends.cpu.similarity.sums import dot_pairs, no_sums, slide, subtract_pairs
from stereofg.parameters.similarity import (
    MARGIN,
    REACH,
)


@inlined
def _twin_rows(y: int, at: int) -> Any:
    """Where the pixels are of the patches on rows `y` and `y + 1`: a row of each one's own, around two shared pairs."""
    return line_start(y - 2) + at, line_start(y - 1) + DOWN + at, line_start(y + 1) + DOWN + at, line_start(y + 3) + at


@inlined
def _squared_difference(lines: Words, first: int, second: int) -> Vector:
    difference = subtract_pairs(column_at(lines, first), column_at(lines, second))
    return dot_pairs(difference, difference)


@inlined
def _twin_ssds(lines: Words, a: Any, b: Any, at: int, upper: Any, lower: Any) -> Any:
    shared = _squared_difference(lines, a[1] + at, b[1] + at) + _squared_difference(lines, a[2] + at, b[2] + at)
    upper, upper_ssd = slide(upper, shared + _squared_difference(lines, a[0] + at, b[0] + at))
    lower, lower_ssd = slide(lower, shared + _squared_difference(lines, a[3] + at, b[3] + at))
    return upper, lower, upper_ssd, lower_ssd


@inlined
def _ring_row(rings: Words, slot: int, y: int) -> int:
    first, depth, pitch = rings[slot, 0], rings[slot, 1], rings[slot, 2]
    return first + np.uint32(y + REACH) % np.uint32(depth) * pitch


@kernel
def describe_dense(
    image: Any, columns: Any, bin_mask: int, plan: Any, scratch: Any, out: Words, left: int, band: Any
) -> None:
    """Describe every pixel of a tile, two rows at a time, by sliding sums.

    S(p, d) is also S(p + d, -d), so half of the offsets do, and each slot keeps a ring of the rows that they reach.
    """
    offsets, rings = plan
    lines, minima, words, starts = scratch
    points = len(columns) // LANES - 2 * MARGIN
    start, stop = band
    taken = start - MARGIN
    for y in range(start - REACH, stop, 2):
        for line in range(taken, y + MARGIN + 2):
            take_line(lines, image, columns, line)
        taken = y + MARGIN + 2
        a = _twin_rows(y, REACH * LANES)
        for index in range(len(offsets)):
            shift, dy, slot, opposite = offsets[index, 0], offsets[index, 1], offsets[index, 2], offsets[index, 3]
            if y + dy + 1 < start:
                continue
            b = _twin_rows(y + dy, REACH * LANES + shift)
            here = _ring_row(rings, slot, y), _ring_row(rings, slot, y + 1)
            there = _ring_row(rings, opposite, y + dy) + shift, _ring_row(rings, opposite, y + dy + 1) + shift
            begin, upper, lower = min(0, -shift), no_sums(), no_sums()
            for column in range(4):
                upper, lower, _, _ = _twin_ssds(lines, a, b, begin + column * LANES, upper, lower)
            for at in range(begin, begin + points * LANES + abs(shift), LANES):
                upper, lower, upper_ssd, lower_ssd = _twin_ssds(lines, a, b, at + 4 * LANES, upper, lower)
                keep_least(minima, here[0] + at, upper_ssd)
                keep_least(minima, here[1] + at, lower_ssd)
                keep_least(minima, there[0] + at, upper_ssd)
                keep_least(minima, there[1] + at, lower_ssd)
        for row in range(y, min(y + 2, stop)):
            for slot in range(SLOTS):
                starts[slot] = _ring_row(rings, slot, row)
            # A row above the band is normalised only to unset its minima.
            target = out[row, left:] if row >= start else out[0, :0]
            normalise(minima, starts, points, bin_mask, words, target)
