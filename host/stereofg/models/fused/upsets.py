"""Telling whether the camera still sees the model's scene: its lens may be covered, or it may look elsewhere."""

from typing import NamedTuple

import cv2
import numpy as np

from stereofg._jit.compiling import kernel
from stereofg.models import blocks
from stereofg.models.exposure import Exposure
from stereofg.parameters.arrays import Array, Bytes, Floats

_SURVIVED = 0.8  # the correlation from which a block's texture is still there
_TEXTURED = 9.0  # squared grey levels, and times the noise, from which a block has texture
_LEAST_TEXTURED = 0.04  # the share of blocks that must have texture for it to decide
_SAME_LEVEL = 0.05, 3.0  # the ratio and the grey levels within which a flat block is as it was
_LEAST_JUDGED = 0.25  # the share of textured blocks that survival is counted over, so that no few decide by chance
_FALLEN = 0.3  # the share of the usual survival below which the view is not the model's
_FOUND = 0.5  # and from which it is, after a knock or when a former scene comes back
_CHANCE = 0.04  # the survival that two unrelated pictures may show
_BLANK = 0.1  # the share of the model's textured blocks that a blocked view has any texture in, at most
_LEAST_UNCHANGED = 0.1  # the share of blocks that must be as they were, in a scene without texture
_CLIPPED_FRAME, _CLIPPED_MORE = 0.6, 0.3  # shares of the picture: a frame that shows nothing, and beyond the model's
_CLIPPED_MODEL, _CLIPPED_LESS = 0.6, 0.1  # shares of the picture: a model that was mostly clipped, and a frame less so


class Likeness(NamedTuple):
    """Shares of the blocks of a frame that has been compared with a background."""

    textured: float  # those with texture in the background
    survival: float  # of those, the ones that still have it
    contrast: float  # and the ones that have any texture
    unchanged: float  # of all, the flat ones that are as they were
    frame_clipped: float
    model_clipped: float

    @classmethod
    def of(cls, exposure: Exposure, noise: float, objects: Bytes | None = None) -> "Likeness":
        """`noise` is the variance of the frame's luma. Blocks that `objects` touch are left out of `survival`."""
        table = exposure.blocks.table
        hidden = np.zeros(table.shape[1:], np.uint8)
        if objects is not None:
            hidden = cv2.resize(objects, hidden.shape[::-1], interpolation=cv2.INTER_AREA)
        return cls(*_count(table, hidden, exposure.luma_gain, exposure.offset, noise))

    @property
    def has_texture(self) -> bool:
        return self.textured >= _LEAST_TEXTURED

    def has_fallen(self, usual_survival: float) -> bool:
        return self.has_texture and self.survival < max(_FALLEN * usual_survival, _CHANCE)

    def is_found(self, usual_survival: float) -> bool:
        return self.survival > max(_FOUND * usual_survival, 3 * _CHANCE)

    def is_blocked(self) -> bool:
        """Whether the frame shows nothing, as with the lens covered or the lights off."""
        lost = self.has_texture and max(self.contrast, self.survival) < _BLANK
        clipped = self.frame_clipped > max(_CLIPPED_FRAME, self.model_clipped + _CLIPPED_MORE)
        return (lost and self.unchanged < _LEAST_UNCHANGED) or (clipped and self.survival < _FALLEN)

    @property
    def mostly_unchanged(self) -> bool:
        return self.unchanged > 0.5

    def model_is_blank(self, *, starting: bool, young: bool) -> bool:
        """Whether the model was taken from frames that showed nothing, as a camera gives while it starts."""
        if young and self.model_clipped > _CLIPPED_MODEL:
            changed = 1 - self.unchanged - self.textured * self.survival
            clearer = self.frame_clipped < self.model_clipped - _CLIPPED_LESS
            if (starting and changed > _CLIPPED_LESS) or (clearer and self.has_texture):
                return True
        return not self.has_texture and self.unchanged < _LEAST_UNCHANGED


@kernel
def _count(table: Floats, hidden: Array, gain: float, offset: float, noise: float) -> tuple[float, ...]:
    textured = judged = survived = contrast = unchanged = frame_clipped = model_clipped = 0.0
    least = _TEXTURED * max(gain * gain, 0.1) + _TEXTURED * noise  # in the frame's own levels
    for y in range(table.shape[1]):
        for x in range(table.shape[2]):
            block = table[:, y, x]
            frame_clipped += block[blocks.FRAME_CLIPPED]
            model_clipped += block[blocks.MODEL_CLIPPED]
            shows_texture = block[blocks.FRAME_CONTRAST] > 0.5 * least
            if block[blocks.MODEL_CONTRAST] * gain * gain > least:
                textured += 1
                contrast += shows_texture
                judged += hidden[y, x] == 0
                survived += hidden[y, x] == 0 and block[blocks.CORRELATION] > _SURVIVED
            elif block[blocks.FRAME_CONTRAST] < 2 * least:
                expected = min(gain * block[blocks.MODEL_MEAN] + offset, 255)
                unchanged += abs(block[blocks.FRAME_MEAN] - expected) < _SAME_LEVEL[0] * expected + _SAME_LEVEL[1]
    count = table[0].size
    return (
        textured / count,
        survived / max(judged, _LEAST_JUDGED * textured, 1),
        contrast / max(textured, 1),
        unchanged / count,
        frame_clipped / count,
        model_clipped / count,
    )
