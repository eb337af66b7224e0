"""Window sums of Hamming distances, a row at a time, with a vector's lanes along the row.

A plane of costs holds one row of the image: `disparities` lines of `pitch` bytes, with column 0 at MARGIN.
"""

from typing import Any, NamedTuple

import cv2
import numpy as np

from stereofg._jit.compiling import inlined
from stereofg._jit.vectors import (
    LANES,
    add_saturating,
    aligned_zeros,
    delay,
    distance,
    load,
    minimum,
    popcount,
    splat,
    store,
    where,
)
from stereofg.parameters.arrays import Bytes
from stereofg.parameters.stereo import CENSUS_OFFSETS, CENSUS_RADIUS, GRADIENT_CAP

MARGIN = LANES
_RING = 16  # rows of codes that are kept: a power of two above any window


class Pair(NamedTuple):
    """Both views, with replicated borders that are wide enough for any vector to be read."""

    left: Bytes
    right: Bytes
    rows: int
    cols: int
    disparities: int
    pitch: int


class Sums(NamedTuple):
    """One thread's state as its window slides down the frame."""

    left_codes: Bytes  # rings of _RING lines
    right_codes: Bytes
    gradients: Bytes
    columns: Bytes  # a plane of column sums, then a line of the gradient's
    inside: Bytes  # a line that is 255 over the frame's columns and 0 beyond


def padded_pair(left: Bytes, right: Bytes, disparities: int) -> Pair:
    rows, cols = left.shape
    borders = CENSUS_RADIUS, LANES, CENSUS_RADIUS, LANES + CENSUS_RADIUS
    left, right = (cv2.copyMakeBorder(view, *borders, cv2.BORDER_REPLICATE) for view in (left, right))
    vectors = (MARGIN + cols) // LANES + 2
    # An odd number of vectors spreads a plane's lines over the cache's sets. No disparity past the width can win,
    # but on a semi-global path it can be the minimum, so all are kept.
    return Pair(left, right, rows, cols, disparities, (vectors | 1) * LANES)


def new_sums(pair: Pair) -> Sums:
    ring = _RING * pair.pitch
    inside = aligned_zeros(pair.pitch)
    inside[: pair.cols] = 255
    right_codes = aligned_zeros(ring + _RING * pair.disparities)
    columns = aligned_zeros((pair.disparities + 1) * pair.pitch)
    return Sums(aligned_zeros(ring), right_codes, aligned_zeros(ring), columns, inside)


@inlined
def pixel_index(view: Bytes, y: int, x: int) -> int:
    return (y + CENSUS_RADIUS) * view.shape[1] + x + CENSUS_RADIUS


@inlined
def _census(view: Bytes, at: int) -> Any:
    centre = load(view, at, LANES)
    code = splat(0, np.uint8, LANES)
    for bit in range(len(CENSUS_OFFSETS)):
        dy, dx = CENSUS_OFFSETS[bit]
        code = where(load(view, at + dy * view.shape[1] + dx, LANES) > centre, code | 1 << bit, code)
    return code


@inlined
def _ring_lines(pair: Pair, y: int) -> tuple[int, int]:
    """Where column 0 of row y is, in the left rings and in the right one, whose lines start with zero codes."""
    line = y & (_RING - 1)
    return line * pair.pitch, line * (pair.pitch + pair.disparities) + pair.disparities


@inlined
def _encode_row(pair: Pair, sums: Sums, y: int, present: bool) -> None:
    """Put row y into the rings. An absent row is all zeros, which add nothing to a sum."""
    left_line, right_line = _ring_lines(pair, y)
    for x in range(0, pair.cols, LANES):
        left = right = gradient = splat(0, np.uint8, LANES)
        if present:
            at = pixel_index(pair.left, y, x)
            left, right = _census(pair.left, at), _census(pair.right, at)
            gradient = distance(load(pair.left, at + CENSUS_RADIUS, LANES), load(pair.left, at - CENSUS_RADIUS, LANES))
        store(sums.left_codes, left_line + x, left)
        store(sums.right_codes, right_line + x, right)
        store(sums.gradients, left_line + x, minimum(gradient, GRADIENT_CAP))


@inlined
def _sum_across(earlier: Any, earlier_triples: Any, columns: Any, window: int) -> Any:
    """The sums of `window` (9 or 5) columns that end at each lane, and of 3, which cannot overflow."""
    triples = columns + delay(earlier, columns, 1) + delay(earlier, columns, 2)
    if window == 5:
        return triples + delay(earlier, columns, 3) + delay(earlier, columns, 4), triples
    rest = delay(earlier_triples, triples, 3) + delay(earlier_triples, triples, 6)
    return add_saturating(triples, rest), triples


@inlined
def slide_window(
    pair: Pair, sums: Sums, y: int, first: int, plane: Bytes, at: int, window: int, shift: int, whole: bool
) -> None:
    """Write row y's costs to the plane at `at`, and its texture to the line after them.

    Call this for each y from `first - window + 1` on, with `sums.columns` at zero; rows from `first` on are right.
    Unless `whole`, costs of matches outside the right view are left undefined.
    """
    radius = window // 2
    entering, leaving = y + radius, y - radius - 1
    _encode_row(pair, sums, entering, 0 <= entering < pair.rows)
    if y <= first:
        _encode_row(pair, sums, leaving, False)
    left_in, right_in = _ring_lines(pair, entering)
    left_out, right_out = _ring_lines(pair, leaving)
    for d in range(pair.disparities + 1):
        is_texture = d == pair.disparities
        line = d * pair.pitch
        earlier = triples = splat(0, np.uint8, LANES)
        x = 0 if whole or is_texture else min(max(d - radius, 0), pair.cols) & -LANES
        while x < pair.cols:
            if is_texture:
                change = load(sums.gradients, left_in + x, LANES) - load(sums.gradients, left_out + x, LANES)
            else:
                change = popcount(
                    load(sums.left_codes, left_in + x, LANES) ^ load(sums.right_codes, right_in + x - d, LANES)
                ) - popcount(
                    load(sums.left_codes, left_out + x, LANES) ^ load(sums.right_codes, right_out + x - d, LANES)
                )
            columns = load(sums.columns, line + x, LANES) + change
            store(sums.columns, line + x, columns)
            columns = columns >> shift & load(sums.inside, x, LANES)
            costs, triples = _sum_across(earlier, triples, columns, window)
            store(plane, at + line + MARGIN + x - radius, costs)
            earlier = columns
            x += LANES
        costs, _ = _sum_across(earlier, triples, splat(0, np.uint8, LANES), window)
        store(plane, at + line + MARGIN + x - radius, costs)
