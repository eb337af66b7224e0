"""What users would run instead, with the settings under which it is compared."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from stereofg.parameters.arrays import Bytes

MATCHER_NAMES = {"box": "StereoBM, block 9", "sgm": "StereoSGBM, 3-way"}


def matcher(aggregation: str, disparities: int, *, padded: bool = False) -> Callable[[Bytes, Bytes], NDArray[np.int16]]:
    """OpenCV's counterpart of `aggregation`. It gives sixteenths of a pixel, negative where unknown.

    It skips as many columns on the left as there are disparities, unless the views are `padded` by that much.
    """
    if aggregation == "box":
        compute = cv2.StereoBM.create(disparities, blockSize=9).compute
    else:
        compute = cv2.StereoSGBM.create(
            numDisparities=disparities,
            blockSize=3,
            P1=72,
            P2=288,
            disp12MaxDiff=1,
            preFilterCap=63,
            uniquenessRatio=5,
            speckleWindowSize=100,
            speckleRange=2,
            mode=cv2.STEREO_SGBM_MODE_SGBM_3WAY,
        ).compute

    def compute_padded(*views: Bytes) -> NDArray[np.int16]:
        wider = (cv2.copyMakeBorder(view, 0, 0, disparities, 0, cv2.BORDER_REPLICATE) for view in views)
        return compute(*wider)[:, disparities:]

    return compute_padded if padded else compute


def sgbm_then_mog2() -> Callable[[Bytes, Bytes], Bytes]:
    """One mixture on color and one on 64 disparities, and the union of their masks."""
    match = matcher("sgm", 64)
    on_color, on_range = cv2.createBackgroundSubtractorMOG2(), cv2.createBackgroundSubtractorMOG2()

    def process(left: Bytes, right: Bytes) -> Bytes:
        disparity = match(*(cv2.cvtColor(view, cv2.COLOR_BGR2GRAY) for view in (left, right)))
        return on_color.apply(left) | on_range.apply(cv2.convertScaleAbs(disparity, alpha=1 / 4))

    return process


def knn() -> Any:
    return cv2.createBackgroundSubtractorKNN().apply


def mog2() -> Any:
    return cv2.createBackgroundSubtractorMOG2().apply


def subsense() -> Any:
    import pybgs

    return pybgs.SuBSENSE().apply
