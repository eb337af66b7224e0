"""Camera shake: the whole-pixel shift that lays a frame back on the model."""

import cv2
import numpy as np

from stereofg._jit.pixelwise import inlined, kernel
from stereofg.parameters.arrays import Array, Bytes

_CELLS = 28  # a side of the grid of samples
_STEPS = 6  # pixels that are tried along the diagonal of each cell
_SPAN = 3  # pixels across which a gradient is taken; a shaken frame is often blurred too
_FAINT = 12  # grey levels of gradient that say nothing
_LEAST_SIDE = 32  # pixels; a smaller picture has too little to correlate
_FARTHEST = 0.4  # the share of a side beyond which too little of the scene is left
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


def find_large_shift(grey: Bytes, background: Bytes) -> tuple[int, int]:
    """The same for a camera that has been knocked, by phase correlation. It is a guess that the caller must check."""
    if min(grey.shape) < _LEAST_SIDE:
        return 0, 0
    window = cv2.createHanningWindow(grey.shape[::-1], cv2.CV_32F)
    (dx, dy), _ = cv2.phaseCorrelate(background.astype(np.float32), grey.astype(np.float32), window)
    within = abs(dx) < _FARTHEST * grey.shape[1] and abs(dy) < _FARTHEST * grey.shape[0]
    return (round(dx), round(dy)) if within else (0, 0)


def shifted(image: Array, dx: int, dy: int, outside: Array) -> Array:
    """`image[y + dy, x + dx]`, written over `outside`, which shows where that is off the image."""
    if dx == dy == 0:
        return image
    rows, cols = image.shape[:2]
    top, left, bottom, right = max(-dy, 0), max(-dx, 0), max(dy, 0), max(dx, 0)
    kept = image[bottom : rows - top, right : cols - left]
    outside[top : rows - bottom, left : cols - right] = kept
    return outside


@inlined
def _gradient(image: Bytes, y: int, x: int) -> tuple[np.int64, np.int64]:
    row, col, span = np.uintp(y), np.uintp(x), np.uintp(_SPAN)  # unsigned, so that no index can wrap
    here = np.int64(image[row, col])
    return np.int64(image[row, col + span]) - here, np.int64(image[row + span, col]) - here


@kernel
def _choose_points(background: Bytes, reach: int, points: Array) -> tuple[int, int]:
    rows, cols = background.shape[0] - 2 * reach - _SPAN, background.shape[1] - 2 * reach - _SPAN
    count = contrast = 0
    for top in range(0, _STEPS * _CELLS, _STEPS):
        for left in range(0, _STEPS * _CELLS, _STEPS):
            strongest, best_y, best_x = 0, reach, reach
            for step in range(_STEPS):
                y = reach + int(np.uint32((top + step) * rows) // np.uint32(_STEPS * _CELLS))
                x = reach + int(np.uint32((left + step) * cols) // np.uint32(_STEPS * _CELLS))
                across, down = _gradient(background, y, x)
                better = abs(across) + abs(down) > strongest
                strongest = max(strongest, abs(across) + abs(down))
                best_y, best_x = y if better else best_y, x if better else best_x
            points[count, 0], points[count, 1] = best_y, best_x
            points[count, 2], points[count, 3] = _gradient(background, best_y, best_x)
            count += strongest > _FAINT
            contrast += strongest * (strongest > _FAINT)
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
