"""Between the working frame and the floor, for kernels."""

import math
from typing import Any

import numpy as np

from stereofg._jit.compiling import inlined
from stereofg.parameters.arrays import Array, Doubles
from stereofg.tracking.floor import Floor, RangeScale
from stereofg.tracking.records import record

# An array of one such record is quicker to hand to a kernel than its parts.
OPTICS = record(
    lift=("f8", (3, 3)),  # from (col, row, 1) to the step along and above the floor for each metre of depth
    projection=("f8", (3, 4)),  # from (x, y, height, 1) to the working frame
    height="f8",  # of the camera
    focal="f8",
    slope="f8",  # of `RangeScale`
    offset="f8",
    from_stereo="?",
)


def optics_of(matrix: Doubles, scale: RangeScale, floor: Floor, from_stereo: bool) -> Array:
    lift, projection = floor.axes @ np.linalg.inv(matrix), matrix @ np.c_[floor.axes.T, -floor.height * floor.axes[2]]
    return np.array(
        [(lift, projection, floor.height, math.sqrt(matrix[0, 0] * matrix[1, 1]), *scale, from_stereo)], OPTICS
    )


@inlined
def depth_of(optics: Any, disparity: float) -> float:
    """NaN stays NaN, and what is beyond infinity is negative."""
    return 1 / (optics.slope * disparity + optics.offset)


@inlined
def ray_of(optics: Any, col: int, row: int) -> tuple[float, float, float]:
    lift = optics.lift
    return (
        lift[0, 0] * col + lift[0, 1] * row + lift[0, 2],
        lift[1, 0] * col + lift[1, 1] * row + lift[1, 2],
        lift[2, 0] * col + lift[2, 1] * row + lift[2, 2],
    )


@inlined
def project(optics: Any, x: float, y: float, height: float) -> tuple[float, float, float]:
    """A column, a row and a depth. What is behind the camera goes far outside the picture."""
    p = optics.projection
    depth = max(p[2, 0] * x + p[2, 1] * y + p[2, 2] * height + p[2, 3], 0.01)
    col = (p[0, 0] * x + p[0, 1] * y + p[0, 2] * height + p[0, 3]) / depth
    return col, (p[1, 0] * x + p[1, 1] * y + p[1, 2] * height + p[1, 3]) / depth, depth
