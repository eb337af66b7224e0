"""The foreground as a colored point cloud."""

import cv2
import numpy as np

from stereofg.errors import InputError
from stereofg.frames import check_image, size_text
from stereofg.parameters.arrays import Array, Bytes, Flags, Floats
from stereofg.result import FOREGROUND, Result, WorkingFrame
from stereofg.tracking.floor import RANGE_NOISE

_STEEPEST = 10.0  # depth over width, beyond which neighbouring pixels are not on one surface
_LEAST_PATCH = 0.01  # square metres: a hand


def foreground_cloud(result: Result, image: Array) -> tuple[Floats, Bytes] | None:
    """The (n, 3) points of `result.points` that lie on the foreground, and their RGB colors in the 8-bit left `image`.

    None if the result has no points.
    """
    image = check_image(image)
    if image.shape[:2] != result.mask.shape or image.dtype != np.uint8:
        raise InputError(f"the image must be the 8-bit left view, of {size_text(result.mask.shape)}")
    if result.points is None:
        return None
    solid = result.working.geometry.values_to_input(_on_surfaces(result.working).astype(np.float32)) == 1
    kept = solid & (result.mask == FOREGROUND) & np.isfinite(result.points[..., 2])
    return result.points[kept], np.broadcast_to(np.atleast_3d(image)[kept][:, ::-1], (kept.sum(), 3)).copy()


def _on_surfaces(working: WorkingFrame) -> Flags:
    """The mask without its strays. At an outline, range slides from the object to whatever is behind it."""
    disparity, matrix = working.disparity, working.geometry.matrix
    assert disparity is not None and matrix is not None
    depth = working.metres(disparity)
    assert depth is not None
    kept = (working.mask > 0) & (depth > 0)
    if working.background is not None:
        kept &= ~(disparity < working.background + 3 * RANGE_NOISE)
    # A pixel well behind one of its neighbours is on such a slide.
    nearest = cv2.dilate(np.nan_to_num(disparity), np.ones((3, 3), np.uint8))
    kept &= nearest - disparity < RANGE_NOISE + _STEEPEST * disparity / matrix[0, 0]
    count, labels = cv2.connectedComponents(kept.view(np.uint8), connectivity=4)
    areas = np.bincount(labels[kept], (depth[kept] / matrix[0, 0]) ** 2, count)
    return kept & (areas >= _LEAST_PATCH)[labels]
