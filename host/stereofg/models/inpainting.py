"""Smooth interpolation across holes of any size, by a pyramid."""

import cv2
import numpy as np

from stereofg.parameters.arrays import Floats


def inpaint(values: Floats, weight: Floats) -> Floats:
    """`values` where `weight` is 1, and a smooth continuation of them where it is 0. Both have one shape."""
    rows, cols = values.shape[:2]
    if rows == cols == 1:
        return values
    half = (cols + 1) // 2, (rows + 1) // 2
    mass = cv2.resize(weight, half, interpolation=cv2.INTER_AREA)
    mean = cv2.resize(values * weight, half, interpolation=cv2.INTER_AREA) / np.maximum(mass, np.float32(1e-6))
    coarse = cv2.resize(inpaint(mean, np.minimum(4 * mass, 1)), (cols, rows))
    return coarse + (values - coarse) * weight


def inpainted_range(disparity: Floats) -> Floats:
    """Fill each NaN from its surroundings: a hole is most often a blank part of the same surface."""
    known = np.isfinite(disparity)
    if not known.any():
        return disparity
    return inpaint(np.where(known, disparity, 0).astype(np.float32), known.astype(np.float32))
