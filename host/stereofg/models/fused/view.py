"""A frame in the form that the cues read: on the model's own pixel grid, under its light, in planes."""

from typing import NamedTuple

import cv2
import numpy as np

from stereofg.models.exposure import Exposure
from stereofg.models.fused.lighting import Light
from stereofg.models.fused.ranges import UNKNOWN
from stereofg.models.fused.shake import shifted
from stereofg.models.fused.tiles import padded
from stereofg.models.interface import Observation
from stereofg.parameters.arrays import Bytes, Floats

Shift = tuple[int, int]


class Sight(NamedTuple):
    """An observation, with only the range that is to be used."""

    image: Bytes
    grey: Bytes
    disparity: Floats | None  # UNKNOWN rather than NaN
    descriptors: Bytes | None
    from_stereo: bool

    @classmethod
    def of(cls, observation: Observation, use_range: bool) -> "Sight":
        disparity = None
        if use_range and observation.disparity is not None:
            disparity = np.fmax(observation.disparity, np.float32(UNKNOWN))
        return cls(observation.image, observation.grey, disparity, observation.descriptors, observation.from_stereo)

    def exposure(self, background: Bytes, shift: Shift, before: Light) -> Exposure:
        """Against (3, rows, cols) planes, where the frame shows them moved by `shift`."""
        (dx, dy), (rows, cols) = shift, self.grey.shape
        frame = self.image[max(dy, 0) : rows + min(dy, 0), max(dx, 0) : cols + min(dx, 0)]
        held = background[:, max(-dy, 0) : rows + min(-dy, 0), max(-dx, 0) : cols + min(-dx, 0)]
        return Exposure.between(held.transpose(1, 2, 0), frame, *before)


class View(NamedTuple):
    """Its pictures are padded to whole tiles."""

    planes: Bytes  # (3, rows, cols)
    luma: Bytes
    disparity: Floats | None
    descriptors: Bytes | None
    from_stereo: bool

    @classmethod
    def of(cls, sight: Sight, background: Bytes, shift: Shift, light: Light, field: Floats | None = None) -> "View":
        """`field` is a further gain for each pixel."""
        image, disparity, descriptors = sight.image, sight.disparity, sight.descriptors
        if any(shift):
            # What has moved out of sight is taken to be as the model has it.
            rows, cols, channels = image.shape
            tones = np.clip(np.arange(256) * light.gain[:, None] + light.offset, 0, 255).round().astype(np.uint8)
            backdrop = cv2.merge([cv2.LUT(background[each, :rows, :cols], tones[each]) for each in range(channels)])
            image = shifted(image, *shift, backdrop.reshape(image.shape))
            disparity = None if disparity is None else shifted(disparity, *shift, np.full_like(disparity, UNKNOWN))
            descriptors = None  # they were taken off the model's grid
        shape = background.shape[1], background.shape[2]
        image, disparity = padded(image, shape), None if disparity is None else padded(disparity, shape)
        if field is None:
            return cls(*light.removed_from(image, background), disparity, descriptors, sight.from_stereo)
        planes, _ = light.removed_from(image, np.minimum(background * field + 0.5, 255).astype(np.uint8))
        planes = np.where(planes == 255, np.maximum(255 / field, background), planes / field).clip(0, 255).round()
        planes = planes.astype(np.uint8)
        luma = cv2.cvtColor(cv2.merge(list(planes)), cv2.COLOR_BGR2GRAY)
        return cls(planes, luma, disparity, descriptors, sight.from_stereo)
