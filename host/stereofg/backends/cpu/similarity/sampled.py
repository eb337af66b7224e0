"""The self-similarity kernel for strides 2 and 4."""

from typing import Any

import numpy as np

from stereofg._jit.compiling import inlined, kernel
from stereofg._jit.vectors import Vector, splat, store
from stereofg.backends.cpu.similarity.bins import keep_least, normalise
from stereofg.backends.cpu.similarity.strips import ACROSS, DOWN, ENERGY, LANES, Words, column_at, line_start, take_line
from stereofg.backends.cpu.similarity.sums import dot_pairs, no_sums, slide, subtract_pairs
from stereofg.parameters.similarity import (
    MARGIN,
    REACH,
)

WEIGHTS = 13 * LANES  # a patch is 5 + 5 pairs down, and its last row is 3 pairs across


@inlined
def _finish_patches(lines: Words, length: int, y: int) -> None:
    """Pair line `y` across, and sum the squares of the patches whose last row it is."""
    top, middle, last = line_start(y - 4), line_start(y - 2), line_start(y)
    sums = no_sums()
    for at in range(0, length, LANES):
        upper, lower = column_at(lines, top + DOWN + at), column_at(lines, middle + DOWN + at)
        pixel = column_at(lines, last + at)
        store(lines, last + ACROSS + at, pixel | column_at(lines, last + at + LANES) << 16)
        sums, energy = slide(sums, dot_pairs(upper, upper) + dot_pairs(lower, lower) + dot_pairs(pixel, pixel))
        if at >= 4 * LANES:
            store(lines, top + ENERGY + at - 4 * LANES, energy)


@inlined
def _patch_rows(y: int, at: int) -> Any:
    """Where the pairs are of the patches centred on row `y`, and their sums of squares."""
    top = line_start(y - 2) + at
    return top + DOWN, line_start(y) + DOWN + at, line_start(y + 2) + ACROSS + at, top + ENERGY


@inlined
def _weigh(lines: Words, rows: Any, at: int, weights: Words, first: int) -> None:
    """Store -2 times a patch: five upper pairs, five lower pairs, and the last row."""
    zero = splat(0, np.int32, LANES)
    for tap in range(0, 5 * LANES, LANES):
        store(weights, first + tap, subtract_pairs(zero, column_at(lines, rows[0] + at + tap) << 1))
        store(weights, first + 5 * LANES + tap, subtract_pairs(zero, column_at(lines, rows[1] + at + tap) << 1))
    for tap in range(3):
        pair = column_at(lines, rows[2] + at + 2 * tap * LANES) & (0xFFFF if tap == 2 else -1)
        store(weights, first + (10 + tap) * LANES, subtract_pairs(zero, pair << 1))


@inlined
def _tap(upper: Any, lower: Any, weights: Words, at: int) -> Vector:
    return dot_pairs(upper, column_at(weights, at)) + dot_pairs(lower, column_at(weights, at + 5 * LANES))


@inlined
def _correlate(lines: Words, rows: Any, at: int, weights: Words, first: int, sums: Any) -> Any:
    """Add a column to the five patches b that hold it. Return as `slide` does, with sums of b^2 - 2ab."""
    upper, lower, last = column_at(lines, rows[0] + at), column_at(lines, rows[1] + at), column_at(lines, rows[2] + at)
    done = sums[0] + _tap(upper, lower, weights, first + 4 * LANES)
    done += dot_pairs(last, column_at(weights, first + 12 * LANES))
    fourth = sums[1] + _tap(upper, lower, weights, first + 3 * LANES)
    third = sums[2] + _tap(upper, lower, weights, first + 2 * LANES)
    third += dot_pairs(last, column_at(weights, first + 11 * LANES))
    second = sums[3] + _tap(upper, lower, weights, first + LANES)
    begun = column_at(lines, rows[3] + at) + _tap(upper, lower, weights, first)
    begun += dot_pairs(last, column_at(weights, first + 10 * LANES))
    return (fourth, third, second, begun), done


@inlined
def _search_row(lines: Words, rows: Any, at: int, weights: Words, first: int, minima: Words, homes: Words) -> None:
    """Compare one patch with a run of at least four. The loops at its ends unroll, and lose their unused products."""
    sums, inner = no_sums(), len(homes) - 4
    point = first // WEIGHTS * LANES
    for column in range(4):
        sums, _ = _correlate(lines, rows, at + column * LANES, weights, first, sums)
    for offset in range(inner):
        sums, ssd = _correlate(lines, rows, at + (offset + 4) * LANES, weights, first, sums)
        keep_least(minima, homes[offset] + point, ssd)
    ending = homes[inner:]
    for offset in range(4):
        sums, ssd = _correlate(lines, rows, at + (inner + offset + 4) * LANES, weights, first, sums)
        keep_least(minima, ending[offset] + point, ssd)


@kernel
def describe_sampled(
    image: Any, columns: Any, stride: int, bin_mask: int, plan: Any, scratch: Any, out: Words, left: int, band: Any
) -> None:
    """Describe every `stride`-th pixel of a tile, by SSD = a^2 + b^2 - 2ab, of which only ab is new for each offset."""
    starts, reaches, homes = plan
    lines, minima, words, weights = scratch
    points = (len(columns) // LANES - 2 * MARGIN) // stride
    taken = band[0] * stride - MARGIN
    for row in range(band[0], band[1]):
        y = row * stride
        for line in range(taken, y + MARGIN + 1):
            take_line(lines, image, columns, line)
            _finish_patches(lines, len(columns), line)
        taken = y + MARGIN + 1
        own = _patch_rows(y, REACH * LANES)
        for point in range(points):
            _weigh(lines, own, point * stride * LANES, weights, point * WEIGHTS)
        for dy in range(len(reaches)):
            rows = _patch_rows(y + dy - REACH, (REACH - reaches[dy]) * LANES)
            run = homes[dy, REACH - reaches[dy] : REACH + reaches[dy] + 1]
            for point in range(points):
                _search_row(lines, rows, point * stride * LANES, weights, point * WEIGHTS, minima, run)
        for start in starts:
            for point in range(points):
                at = start + point * LANES
                store(minima, at, column_at(minima, at) + column_at(lines, own[3] + point * stride * LANES))
        normalise(minima, starts, points, bin_mask, words, out[row, left:])
