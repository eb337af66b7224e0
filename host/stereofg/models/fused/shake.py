"""Camera shake: the whole-pixel shift that lays a frame back on the model."""

import cv2
import numpy as np

from stereofg.images import Image
from stereofg.models.fused.pixelwise import inline, kernel
from stereofg.models.interface import Bytes

_SAMPLES = 28  # a side of the grid of samples
_OUTLIER = 24  # grey levels; more than this is an object, however much more


def find_shift(grey: Bytes, background: Bytes) -> tuple[int, int]:
    """The (dx, dy) for which `grey[y + dy, x + dx]` shows `background[y, x]`."""
    reach = min(grey.shape) // 24
    return _search(grey, background, reach) if reach >= 2 else (0, 0)


def shifted(image: Image, dx: int, dy: int, outside: Image | None = None) -> Image:
    """`image[y + dy, x + dx]`, taken from `outside` where that is off the image, or else from the nearest edge."""
    if dx == dy == 0:
        return image
    rows, cols = image.shape[:2]
    top, left, bottom, right = max(-dy, 0), max(-dx, 0), max(dy, 0), max(dx, 0)
    kept = image[bottom : rows - top, right : cols - left]
    if outside is None:
        return cv2.copyMakeBorder(kept, top, bottom, left, right, cv2.BORDER_REPLICATE)
    outside[top : rows - bottom, left : cols - right] = kept
    return outside


@inline
def _mismatch(grey: Bytes, points: Image, dx: int, dy: int) -> int:
    total = 0
    for y, x, across, down in points:
        here = np.int32(grey[y + dy, x + dx])
        error = abs(np.int32(grey[y + dy, x + dx + 2]) - here - across)
        error += abs(np.int32(grey[y + dy + 2, x + dx]) - here - down)
        total += min(error, _OUTLIER + (abs(across) + abs(down)) // 2)
    return total


@kernel
def _search(grey: Bytes, background: Bytes, reach: int) -> tuple[int, int]:
    """Compare gradients, which a change of light spares, at the strongest point of each cell's diagonal."""
    rows, cols = grey.shape[0] - 2 * reach - 2, grey.shape[1] - 2 * reach - 2
    points = np.zeros((_SAMPLES * _SAMPLES, 4), np.int32)
    count = contrast = 0
    for cell in range(_SAMPLES * _SAMPLES):
        strongest = 12
        for step in range(6):
            y = reach + (cell // _SAMPLES * 6 + step) * rows // (6 * _SAMPLES)
            x = reach + (cell % _SAMPLES * 6 + step) * cols // (6 * _SAMPLES)
            here = np.int32(background[y, x])
            across, down = np.int32(background[y, x + 2]) - here, np.int32(background[y + 2, x]) - here
            if abs(across) + abs(down) > strongest:
                strongest = abs(across) + abs(down)
                points[count, 0], points[count, 1], points[count, 2], points[count, 3] = y, x, across, down
        if strongest > 12:
            count += 1
            contrast += strongest
    points = points[:count]
    still = _mismatch(grey, points, 0, 0)
    if count < 40 or still * 4 < contrast:
        return 0, 0
    best, best_x, best_y = still, 0, 0
    few = points[:: 1 + count // 128]
    coarse = _mismatch(grey, few, 0, 0)
    for dy in range(-reach, reach + 1):
        for dx in range(-reach, reach + 1):
            cost = _mismatch(grey, few, dx, dy)
            if cost < coarse + coarse // 8:
                coarse = min(coarse, cost)
                cost = _mismatch(grey, points, dx, dy)
                if cost < best:
                    best, best_x, best_y = cost, dx, dy
    return (best_x, best_y) if best * 10 < still * 9 else (0, 0)
