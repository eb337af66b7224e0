"""The layout that the self-similarity kernels share.

A tile of the frame is cut into LANES upright strips, and each lane of a vector works on its own strip. So the next
column is the next vector: every load is aligned, sliding sums stay in registers, and no lane ever needs another.
Two pixels share each 32-bit lane, since processors multiply and add a pair of 16-bit numbers in one step.
Positions count array elements, so a column is LANES of them.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from stereofg._jit.compiling import inlined
from stereofg._jit.vectors import REGISTER_BYTES, Vector, load, store
from stereofg.parameters.similarity import (
    MARGIN,
)

Words = NDArray[np.int32]

LANES = REGISTER_BYTES // 4
MAX_STRIP = 64  # columns; a wider strip would waste less on its margins, but outgrow the cache

# The lines of the tile that are in reach. Each has four planes: its pixels; each paired with the one below; each
# paired with the one to the right; and the sum of squares of the patch whose top left corner it is.
_PLANE = (MAX_STRIP + 2 * MARGIN + 1) * LANES
DOWN, ACROSS, ENERGY, _LINE = _PLANE, 2 * _PLANE, 3 * _PLANE, 4 * _PLANE
_LINES = 2 * MARGIN + 1
LINES_SIZE = _LINES * _LINE


@inlined
def column_at(array: Words, at: int) -> Vector:
    return load(array, at, LANES)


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
