"""A frame in the form that the cues read: on the model's own pixel grid, in planes."""

from typing import NamedTuple

import cv2
import numpy as np

from stereofg.models.fused.color import Colors
from stereofg.models.fused.ranges import UNKNOWN
from stereofg.models.fused.shake import find_shift, shifted
from stereofg.models.interface import Observation
from stereofg.parameters.arrays import Bytes, Floats


class View(NamedTuple):
    planes: Bytes  # (3, rows, cols)
    grey: Bytes
    disparity: Floats | None
    descriptors: Bytes | None
    from_stereo: bool
    shift: tuple[int, int]  # how far the camera has shaken

    @classmethod
    def of(cls, observation: Observation, colors: Colors, use_range: bool) -> "View":
        grey, descriptors = observation.grey, observation.descriptors
        planes = planes_of(observation.image)
        disparity = None
        if use_range and observation.disparity is not None:
            disparity = np.fmax(observation.disparity, np.float32(UNKNOWN))
        dx, dy = find_shift(grey, colors.luma)
        if dx or dy:
            # What has shaken out of sight is taken to be as the model has it.
            backdrop = np.minimum(colors.modes[0], 255).astype(np.uint8)
            planes = np.stack(
                [shifted(plane, dx, dy, outside) for plane, outside in zip(planes, backdrop, strict=True)]
            )
            grey = shifted(grey, dx, dy, colors.luma.copy())
            disparity = None if disparity is None else shifted(disparity, dx, dy, np.full_like(disparity, UNKNOWN))
            descriptors = None  # they were taken off the model's grid
        return cls(planes, grey, disparity, descriptors, observation.from_stereo, (dx, dy))

    def to_frame(self, picture: Bytes) -> Bytes:
        return shifted(picture, -self.shift[0], -self.shift[1])


def planes_of(image: Bytes) -> Bytes:
    planes = np.empty((3, *image.shape[:2]), np.uint8)
    if image.shape[2] == 3:
        cv2.split(image, list(planes))
    else:
        planes[...] = image[..., 0]
    return planes
