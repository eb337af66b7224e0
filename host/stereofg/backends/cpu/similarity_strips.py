"""The layout that the self-similarity kernels share.

A tile of the frame is cut into LANES upright strips, and each lane of a vector works on its own strip. So the next
column is the next vector: every load is aligned, sliding sums stay in registers, and no lane ever needs another.
Two pixels share each 32-bit lane, since processors multiply and add a pair of 16-bit numbers in one step.
Positions count array elements, so a column is LANES of them.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.extending import intrinsic
from numpy.typing import NDArray

from stereofg.backends.cpu.compiling import inlined
from stereofg.backends.cpu.vectors import Vector, load, minimum, reinterpret, shuffle, splat, store
from stereofg.parameters.similarity import (
    MARGIN,
)

Words = NDArray[np.int32]

LANES = 8
MAX_STRIP = 64  # columns; a wider strip would waste less on its margins, but outgrow the cache

# The lines of the tile that are in reach. Each has four planes: its pixels; each paired with the one below; each
# paired with the one to the right; and the sum of squares of the patch whose top left corner it is.
_PLANE = (MAX_STRIP + 2 * MARGIN + 1) * LANES
DOWN, ACROSS, ENERGY, _LINE = _PLANE, 2 * _PLANE, 3 * _PLANE, 4 * _PLANE
_LINES = 2 * MARGIN + 1
LINES_SIZE = _LINES * _LINE


@intrinsic
def dot_pairs(_: Any, first: Any, second: Any) -> Any:
    """In each 32-bit lane, the dot product of two pairs of signed 16-bit numbers."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        halves, wide = (ir.VectorType(ir.IntType(bits), 2 * LANES) for bits in (16, 32))
        products = builder.mul(*(builder.sext(builder.bitcast(pairs, halves), wide) for pairs in args))
        return builder.add(*(shuffle(builder, products, products, range(half, 2 * LANES, 2)) for half in (0, 1)))

    return first(first, second), emit


@inlined
def column_at(array: Words, at: int) -> Vector:
    return load(array, at, LANES)


@inlined
def subtract_pairs(first: Any, second: Any) -> Vector:
    return reinterpret(reinterpret(first, np.int16) - reinterpret(second, np.int16), np.int32)


@inlined
def keep_least(minima: Words, at: int, ssd: Any) -> None:
    store(minima, at, minimum(column_at(minima, at), ssd))


@inlined
def slide(sums: Any, column: Any) -> Any:
    """The partial sums of the four windows that are still open, and the sum of the five columns that end here."""
    return (sums[1] + column, sums[2] + column, sums[3] + column, column), sums[0] + column


@inlined
def no_sums() -> Any:
    zero = splat(0, np.int32, LANES)
    return zero, zero, zero, zero


@inlined
def line_start(y: int) -> int:
    return y % _LINES * _LINE


@inlined
def take_line(lines: Words, image: Any, columns: Any, y: int) -> None:
    """Deal row `y` out to the lanes, and pair the line above with it."""
    source, pixels = image[min(max(y, 0), len(image) - 1)], lines[line_start(y) :]
    for at in range(len(columns)):
        pixels[at] = source[columns[at]]
    above = line_start(y - 1)
    for at in range(0, len(columns), LANES):
        store(lines, above + DOWN + at, column_at(lines, above + at) | column_at(pixels, at) << 16)
