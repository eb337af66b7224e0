"""Smooth interpolation across holes of any size, by a pyramid."""

import cv2
import numpy as np

from stereofg.models.interface import Range


def spread(values: Range, weight: Range) -> Range:
    """`values` where `weight` is 1, and a smooth continuation of them where it is 0. Both have one shape."""
    rows, cols = values.shape[:2]
    if rows == cols == 1:
        return values
    half = (cols + 1) // 2, (rows + 1) // 2
    mass = cv2.resize(weight, half, interpolation=cv2.INTER_AREA)
    mean = cv2.resize(values * weight, half, interpolation=cv2.INTER_AREA) / np.maximum(mass, np.float32(1e-6))
    coarse = cv2.resize(spread(mean, np.minimum(4 * mass, 1)), (cols, rows))
    return coarse + (values - coarse) * weight
