"""The peer of the self-similarity kernels: the plain OpenCV way."""

import cv2
import numpy as np

from stereofg.parameters.arrays import Bytes, Floats
from stereofg.parameters.similarity import BIN_OFFSETS, BINS, MARGIN, PATCH, REACH


def plain_minima(grey: Bytes) -> Floats:
    """Each bin's least SSD, as (80, rows, cols). It stops short of the normalisation, which the kernels include."""
    padded = np.pad(grey, MARGIN, mode="edge")
    rows, cols = (side + PATCH - 1 for side in grey.shape)
    centre = padded[REACH:, REACH:][:rows, :cols]
    minima = np.full((BINS, rows, cols), np.inf, np.float32)
    for least, offsets in zip(minima, BIN_OFFSETS, strict=True):
        for x, y in offsets:
            difference = cv2.absdiff(centre, padded[REACH + y :, REACH + x :][:rows, :cols])
            cv2.min(least, cv2.sqrBoxFilter(difference, cv2.CV_32F, (PATCH, PATCH), normalize=False), least)
    return minima[:, PATCH // 2 : -(PATCH // 2), PATCH // 2 : -(PATCH // 2)]
