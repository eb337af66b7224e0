"""Camera shake: the whole-pixel shift that lays a frame back on the model."""

import cv2
import numpy as np

from stereofg._jit.pixelwise import inlined, kernel
from stereofg.parameters.arrays import Array, Bytes

_CELLS = 28  # a side of the grid of samples
_SPAN = 3  # pixels across which a gradient is taken; a shaken frame is often blurred too
_FAINT = 12  # grey levels of gradient that say nothing
_OUTLIER = 24  # a larger error is an object, however much larger


def find_shift(grey: Bytes, background: Bytes) -> tuple[int, int]:
    """The (dx, dy) for which `grey[y + dy, x + dx]` shows `background[y, x]`.

    It compares gradients, which a change of light spares, at one strong point in each cell of a grid.
    """
    reach = min(grey.shape) // 16
    if reach < 2:
        return 0, 0
    points = np.empty((_CELLS * _CELLS, 4), np.int32)
    count, contrast = _choose_points(background, reach, points)
    return _search(grey, points[:count], contrast, reach) if count >= 40 else (0, 0)


def shifted(image: Array, dx: int, dy: int, outside: Array | None = None) -> Array:
    """`image[y + dy, x + dx]`, written over `outside`, or else with its nearest edge where that is off the image."""
    if dx == dy == 0:
        return image
    rows, cols = image.shape[:2]
    top, left, bottom, right = max(-dy, 0), max(-dx, 0), max(dy, 0), max(dx, 0)
    kept = image[bottom : rows - top, right : cols - left]
    if outside is None:
        return cv2.copyMakeBorder(kept, top, bottom, left, right, cv2.BORDER_REPLICATE)
    outside[top : rows - bottom, left : cols - right] = kept
    return outside


@inlined
def _gradient(image: Bytes, y: int, x: int) -> tuple[np.int64, np.int64]:
    here = np.int64(image[y, x])
    return np.int64(image[y, x + _SPAN]) - here, np.int64(image[y + _SPAN, x]) - here


@kernel
def _choose_points(background: Bytes, reach: int, points: Array) -> tuple[int, int]:
    rows, cols = background.shape[0] - 2 * reach - _SPAN, background.shape[1] - 2 * reach - _SPAN
    count = contrast = 0
    for cell in range(_CELLS * _CELLS):
        strongest = _FAINT
        for step in range(6):
            y = reach + (cell // _CELLS * 6 + step) * rows // (6 * _CELLS)
            x = reach + (cell % _CELLS * 6 + step) * cols // (6 * _CELLS)
            across, down = _gradient(background, y, x)
            if abs(across) + abs(down) > strongest:
                strongest = abs(across) + abs(down)
                points[count, 0], points[count, 1], points[count, 2], points[count, 3] = y, x, across, down
        if strongest > _FAINT:
            count += 1
            contrast += strongest
    return count, contrast


@inlined
def _mismatch(grey: Bytes, points: Array, every: int, dx: int, dy: int) -> int:
    total = 0
    for index in range(0, points.shape[0], every):
        across, down = _gradient(grey, points[index, 0] + dy, points[index, 1] + dx)
        error = abs(across - points[index, 2]) + abs(down - points[index, 3])
        total += min(error, _OUTLIER + (abs(points[index, 2]) + abs(points[index, 3])) // 2)
    return total


@kernel
def _search(grey: Bytes, points: Array, contrast: int, reach: int) -> tuple[int, int]:
    still = _mismatch(grey, points, 1, 0, 0)
    if still * 4 < contrast:
        return 0, 0
    best, best_x, best_y = still, 0, 0
    every = 1 + points.shape[0] // 64
    rough = _mismatch(grey, points, every, 0, 0)
    nearby = 1 << 30
    for index in range(9):
        if index != 4:
            nearby = min(nearby, _mismatch(grey, points, every, index % 3 - 1, index // 3 - 1))
    if rough * 4 < nearby * 3:
        return 0, 0  # so sharp a minimum is no accident: objects made the mismatch
    for dy in range(-reach, reach + 1):
        for dx in range(-reach, reach + 1):
            cost = _mismatch(grey, points, every, dx, dy)
            if cost < rough + rough // 8:
                rough = min(rough, cost)
                cost = _mismatch(grey, points, 1, dx, dy)
                if cost < best:
                    best, best_x, best_y = cost, dx, dy
    return (best_x, best_y) if best * 10 < still * 9 else (0, 0)
