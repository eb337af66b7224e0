"""From a plane of costs to a row of disparities: the winners of both views, the four tests and the sub-pixel fit."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stereofg._jit.compiling import inlined
from stereofg._jit.vectors import (
    LANES,
    aligned_zeros,
    convert,
    distance,
    load,
    maximum,
    minimum,
    splat,
    store,
    where,
)
from stereofg.backends.cpu.stereo.census import MARGIN, Pair
from stereofg.parameters.arrays import Bytes
from stereofg.parameters.stereo import SUBPIXEL_BITS, UNKNOWN, WORST_COST, StereoParameters


class WinnerTakeAll(NamedTuple):
    """The thresholds, and one thread's lines of intermediate results."""

    uniqueness: int
    max_cost: int
    texture: int
    tolerance: int
    clipped: Bytes  # 255 where the frame's right edge clips the window
    last: NDArray  # the highest disparity that a column searches
    winners: NDArray
    right_winners: NDArray
    seen_from_right: NDArray
    costs: Bytes
    leads: Bytes
    below: Bytes
    above: Bytes
    row: NDArray[np.uint16]


def new_search(pair: Pair, parameters: StereoParameters) -> WinnerTakeAll:
    numbers = np.zeros((4, pair.pitch), np.uint8 if pair.disparities <= 256 else np.uint16)
    numbers[0] = np.minimum(np.arange(pair.pitch), pair.disparities - 1)
    clipped, *costs = aligned_zeros(5 * pair.pitch).reshape(5, -1)
    clipped[max(pair.cols - parameters.window // 2, 0) :] = 255
    thresholds = parameters.uniqueness, parameters.max_cost, parameters.texture, parameters.tolerance
    return WinnerTakeAll._make((*thresholds, clipped, *numbers, *costs, np.empty(pair.pitch, np.uint16)))


@inlined
def _rank(best: Any, second: Any, winner: Any, costs: Any, disparity: Any) -> Any:
    lowest = minimum(best, costs)
    return lowest, minimum(second, maximum(best, costs)), where(lowest == best, winner, disparity)


@inlined
def _find_left_winners(pair: Pair, search: WinnerTakeAll, plane: Bytes, at: int, x: int) -> None:
    even = odd = even_second = odd_second = splat(WORST_COST, np.uint8, LANES)
    even_winner = odd_winner = disparity = splat(0, search.winners.dtype, LANES)
    count = min(pair.disparities, x + LANES)
    at += x
    for _ in range(count >> 1):
        even, even_second, even_winner = _rank(even, even_second, even_winner, load(plane, at, LANES), disparity)
        odd, odd_second, odd_winner = _rank(odd, odd_second, odd_winner, load(plane, at + pair.pitch, LANES), disparity)
        disparity += 2
        at += 2 * pair.pitch
    if count & 1:
        even, even_second, even_winner = _rank(even, even_second, even_winner, load(plane, at, LANES), disparity)
    odd_winner += 1
    odd_wins = (odd < even) | (odd == even) & (odd_winner < even_winner)
    other = where(distance(odd_winner, even_winner) == 1, WORST_COST, maximum(odd, even))
    store(search.winners, x, where(odd_wins, odd_winner, even_winner))
    store(search.costs, x, minimum(odd, even))
    store(search.leads, x, minimum(where(odd_wins, odd_second, even_second), other) - minimum(odd, even))


@inlined
def _find_right_winners(pair: Pair, search: WinnerTakeAll, plane: Bytes, at: int, x: int) -> None:
    best = splat(WORST_COST, np.uint8, LANES)
    winner = disparity = splat(0, search.winners.dtype, LANES)
    for d in range(min(pair.disparities, pair.cols - x)):
        costs = load(plane, at + d * (pair.pitch + 1) + x, LANES) | load(search.clipped, x + d, LANES)
        best, _, winner = _rank(best, best, winner, costs, disparity)
        disparity += 1
    store(search.right_winners, x, winner)


@inlined
def _gather(pair: Pair, search: WinnerTakeAll, plane: Bytes, at: int) -> None:
    """Fetch what depends on each pixel's winner. Unsigned indices spare Numba's test for negative ones."""
    for x in range(pair.cols):
        winner = np.intp(search.winners[np.uintp(x)])
        above = at + x + (winner + 1) * pair.pitch
        search.above[np.uintp(x)] = plane[np.uintp(above)]
        search.below[np.uintp(x)] = plane[np.uintp(above - 2 * pair.pitch)]
        search.seen_from_right[np.uintp(x)] = search.right_winners[np.uintp(x - winner)]


@inlined
def _subpixel(below: Any, cost: Any, above: Any) -> Any:
    slope = maximum(below, above) - cost
    remainder = distance(below, above)
    quotient = splat(0, np.uint8, LANES)
    for _ in range(SUBPIXEL_BITS):
        missing = slope - remainder  # twice the remainder might not fit a byte
        fits = remainder >= missing
        remainder = where(fits, remainder - missing, remainder + remainder)
        quotient += quotient + convert(fits, np.uint8)
    size = (quotient + 1) >> 1
    return convert(where(below > above, size, 0 - size), np.int8)


@inlined
def _judge(search: WinnerTakeAll, texture: Any, x: int) -> None:
    winner, cost = load(search.winners, x, LANES), load(search.costs, x, LANES)
    agreed = distance(load(search.seen_from_right, x, LANES), winner) <= search.tolerance
    known = (
        (load(search.leads, x, LANES) >= search.uniqueness)
        & (cost <= search.max_cost)
        & (texture >= search.texture)
        & (agreed | (load(search.clipped, x, LANES) != 0))
    )
    fraction = _subpixel(load(search.below, x, LANES), cost, load(search.above, x, LANES))
    fraction = where((winner == 0) | (winner == load(search.last, x, LANES)), 0, fraction)
    disparity = (convert(winner, np.uint16) << SUBPIXEL_BITS) + convert(fraction, np.uint16)
    store(search.row, x, where(known, disparity, UNKNOWN))


@inlined
def choose(
    pair: Pair, search: WinnerTakeAll, plane: Bytes, textured: Bytes, at: int, disparity: NDArray[np.uint16], y: int
) -> None:
    """Write row y of `disparity` from the plane at `at`, which has a spare line on each side.

    The texture is the line after the plane at the same place in `textured`.
    """
    at += MARGIN
    for d in range(min(pair.disparities, pair.cols + LANES)):  # all that a vector meets of matches outside the view
        store(plane, at + d * pair.pitch + d - LANES, splat(WORST_COST, np.uint8, LANES))
    for x in range(0, pair.cols, LANES):
        _find_left_winners(pair, search, plane, at, x)
        _find_right_winners(pair, search, plane, at, x)
    _gather(pair, search, plane, at)
    for x in range(0, pair.cols, LANES):
        _judge(search, load(textured, at + pair.disparities * pair.pitch + x, LANES), x)
    for x in range(pair.cols):
        disparity[np.uintp(y), np.uintp(x)] = search.row[np.uintp(x)]
