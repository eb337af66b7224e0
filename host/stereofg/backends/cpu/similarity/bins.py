"""From the least SSDs of a row of strips to its descriptors."""

from typing import Any

import numpy as np

from stereofg._jit.compiling import inlined, kernel
from stereofg._jit.vectors import Vector, convert, maximum, minimum, reinterpret, splat, store
from stereofg.backends.cpu.similarity.strips import (
    LANES,
    Words,
    column_at,
)
from stereofg.parameters.similarity import (
    BINS,
    INDEX_STEP,
    NEIGHBOURS,
    NOISE_FLOOR,
    SCALE_NUMERATOR,
    SCALE_SHIFT,
    SSD_LIMIT,
)

SLOTS = BINS + len(NEIGHBOURS)  # a least SSD is kept for each bin, and one for each neighbour
UNSET = 2**30  # above any SSD
BIN_WORDS = BINS // 4


@inlined
def keep_least(minima: Words, at: int, ssd: Any) -> None:
    store(minima, at, minimum(column_at(minima, at), ssd))


@inlined
def _take_minimum(minima: Words, at: int) -> Vector:
    least = column_at(minima, at)
    store(minima, at, splat(UNSET, np.int32, LANES))
    return least


@inlined
def _square(fraction: Any) -> Vector:
    wide = convert(fraction, np.uint32)
    return convert(wide * wide >> 16, np.uint16)


@inlined
def _two_bins(minima: Words, low: int, high: int, limit: Any, scale: Any) -> Vector:
    """Two bins' entries of EXPONENTIAL, by its formula, in the top byte of each half of a lane."""
    first = minimum(_take_minimum(minima, low), limit) * scale >> SCALE_SHIFT
    second = minimum(_take_minimum(minima, high), limit) * scale >> SCALE_SHIFT
    power = 0x8000 + (_square(0xFFF7 - INDEX_STEP * reinterpret(first | second << 16, np.uint16)) >> 1)
    return _square(_square(_square(_square(power))))


@kernel
def normalise(minima: Words, starts: Words, points: int, bin_mask: int, words: Words, out: Words) -> None:
    """Turn a row of minima, `points` to a strip, into descriptors, and leave the minima unset."""
    length = points * LANES
    limits, scales = BIN_WORDS * length, (BIN_WORDS + 1) * length
    for at in range(0, length, LANES):
        noise = splat(NOISE_FLOOR, np.int32, LANES)
        for slot in range(BINS, SLOTS):
            noise = maximum(noise, _take_minimum(minima, starts[slot] + at))
        store(words, limits + at, noise * SSD_LIMIT)
        store(words, scales + at, convert(SCALE_NUMERATOR / convert(noise, np.float64), np.int32))
    for word in range(BIN_WORDS):
        a, b, c, d = starts[4 * word], starts[4 * word + 1], starts[4 * word + 2], starts[4 * word + 3]
        for at in range(0, length, LANES):
            limit, scale = column_at(words, limits + at), column_at(words, scales + at)
            even = _two_bins(minima, a + at, c + at, limit, scale) >> 8 & bin_mask
            odd = _two_bins(minima, b + at, d + at, limit, scale) & bin_mask << 8
            store(words, at * BIN_WORDS + word * LANES, reinterpret(even | odd, np.int32))
    for lane in range(LANES):
        for point in range(min(points, len(out) - lane * points)):
            source, descriptor = words[point * LANES * BIN_WORDS + lane :], out[lane * points + point]
            for word in range(BIN_WORDS):
                descriptor[word] = source[word * LANES]
