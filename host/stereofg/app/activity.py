"""Whether anything is going on in a frame, for `--clips`."""

from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from stereofg.parameters.arrays import Array, Flags
from stereofg.parameters.limits import check_number
from stereofg.result import Result

_USUAL_SHARE = 0.001  # of the frame: 77 pixels at 320x240, a person some 20 pixels tall


@dataclass(frozen=True)
class ClipRules:
    min_area: int | None = None  # pixels of one blob; None suits the frame's size
    min_duration: float = 0.5  # seconds of activity in a clip
    margin: float = 2.0  # seconds before and after it

    def __post_init__(self) -> None:
        check_number("`clip_min_duration`", self.min_duration, 0, 86400)
        check_number("`clip_margin`", self.margin, 0, 600)


class Activity:
    """A frame is active if it has a large enough blob, which must reach into one of the zones if there are any."""

    def __init__(self, min_area: int | None, zones: Iterable[Array]) -> None:
        self._min_area = min_area
        self._zones = [np.rint(corners).astype(np.int32) for corners in zones]
        self._region: Flags | None = None

    def __call__(self, result: Result) -> bool:
        least = _USUAL_SHARE * result.mask.size if self._min_area is None else self._min_area
        large = sum(blob.area >= least for blob in result.blobs)  # they come first
        if not large or not self._zones:
            return bool(large)
        labels = result.labels[self._inside(result.mask.shape)]
        return bool(((labels > 0) & (labels <= large)).any())

    def _inside(self, shape: tuple[int, ...]) -> Flags:
        if self._region is None or self._region.shape != shape:
            region = np.zeros(shape, np.uint8)
            for corners in self._zones:  # together, they would cancel where they overlap
                cv2.fillPoly(region, [corners], 1)
            self._region = region.view(bool)
        return self._region
