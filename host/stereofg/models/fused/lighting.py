"""Bringing each frame under the model's light, and the model under a new light that has come to stay.

The model keeps a light of its own, in which the scene is well exposed. A frame is divided by its exposure against that,
so flicker and a camera's gain never touch the model, and dim video is judged as if it were bright.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from stereofg._jit.pixelwise import f, inlined, kernel
from stereofg.models import blocks
from stereofg.models.blocks import BRIGHT
from stereofg.models.exposure import Exposure, luma_gain
from stereofg.models.inpainting import inpaint
from stereofg.parameters.arrays import Array, Bytes, Floats

_WELL_EXPOSED = 200  # the grey level that the brightest hundredth of a scene is raised to
_MOST_BOOST = 8.0  # beyond it there is only noise to see
_ONLY_NOISE = 8  # the grey level up to which a picture is black
_CRUSHED = 1  # the grey level up to which a pixel may be darker than it shows
_MOVED = 0.08  # the change of a block, as a ratio, that counts towards an event
_FAINT = 2  # and the grey levels that it needs besides
_EVENT = 0.4  # the share of inliers that must have moved
_UNEVEN = 0.15  # the share that one gain must leave unexplained, for the new light to count as uneven
_AGREEING = 0.1  # the log ratio within which a flat block goes along with its neighbors' gain


class Light(NamedTuple):
    """A frame is `gain * model + offset`."""

    gain: Floats  # of blue, green and red
    offset: float

    @classmethod
    def suiting(cls, grey: Bytes) -> "Light":
        """The light for a new model of this frame."""
        brightest = _bright_level(grey, max(1, min(grey.shape) // 32), np.zeros(256, np.int32))
        gain = min(max(brightest / _WELL_EXPOSED, 1 / _MOST_BOOST), 1) if brightest > _ONLY_NOISE else 1
        return cls(np.full(3, gain, f), 0.0)

    @property
    def luma_gain(self) -> float:
        return luma_gain(self.gain)

    @property
    def mid_grey(self) -> float:
        """What the frame makes of the model's level 128."""
        return max(128 * self.luma_gain + self.offset, 1)

    def removed_from(self, image: Bytes, background: Bytes) -> tuple[Bytes, Bytes]:
        """A (rows, cols, 1 or 3) frame as (3, rows, cols) planes under the model's light, and their luma."""
        planes = np.empty(background.shape, np.uint8)
        if image.shape[2] == 3:
            cv2.split(image, list(planes))
        else:
            planes[...] = image[..., 0]
        luma = np.empty(background.shape[1:], np.uint8)
        _divide(planes.reshape(3, -1), background.reshape(3, -1), 1 / self.gain, f(self.offset), luma.ravel())
        return planes, luma

    def distance_to(self, other: "Light") -> float:
        """About the log of their ratio."""
        ratios = (self.gain / other.gain).tolist()
        return math.log(max(max(ratios), 1 / min(ratios))) + abs(self.offset - other.offset) / _WELL_EXPOSED


def is_event(exposure: Exposure, before: Light, *, uneven: bool) -> bool:
    """Whether the light is no longer what it was at the last frame. If that was `uneven`, only its mean is known."""
    if uneven:
        return abs(Light(exposure.gain, exposure.offset).mid_grey / before.mid_grey - 1) > _MOVED
    return _share_moved(exposure.blocks.table, exposure.inliers, before.luma_gain, before.offset) >= _EVENT


def unevenness(exposure: Exposure, shape: tuple[int, int]) -> Floats | None:
    """(3, rows, cols) gains beyond the exposure's own, as when a lamp is switched; None if the light is even.

    They are spread from the inliers, and then from flat blocks that agree with them.
    """
    table, inliers = exposure.blocks.table, exposure.inliers
    if _share_moved(table, inliers, exposure.luma_gain, exposure.offset) < _UNEVEN:
        return None
    seen, held = (table[first : first + 3].transpose(1, 2, 0) for first in (blocks.FRAME_COLOR, blocks.MODEL_COLOR))
    logs = np.log(np.maximum(seen - f(exposure.offset), 1) / np.maximum(held * exposure.gain, 1)).copy()
    variance = np.maximum(table[blocks.FRAME_VARIANCE], table[blocks.MODEL_VARIANCE])
    flat, trusted = (table[blocks.USABLE] > 0) & (variance < 6 * exposure.noise + 16), inliers
    for _ in range(6):
        field = inpaint(logs, np.dstack([trusted.astype(f)] * 3))
        trusted = inliers | flat & (np.abs(logs - field).max(axis=2) < _AGREEING)
    return np.stack([cv2.resize(plane, shape[::-1]) for plane in cv2.split(np.exp(field))])


@kernel
def _bright_level(grey: Bytes, step: int, counts: Array) -> int:
    """The level that a hundredth of the samples exceed."""
    samples = 0
    for y in range(0, grey.shape[0], step):
        for x in range(0, grey.shape[1], step):
            counts[grey[np.uintp(y), np.uintp(x)]] += 1
            samples += 1
    level, brighter = 255, counts[255]
    while brighter < samples - samples * 99 // 100:
        level -= 1
        brighter += counts[level]
    return level


@kernel
def _share_moved(table: Floats, inliers: Array, gain: float, offset: float) -> float:
    count = moved = 0
    for y in range(inliers.shape[0]):
        for x in range(inliers.shape[1]):
            expected = gain * table[blocks.MODEL_LUMA, y, x] + offset
            count += inliers[y, x]
            moved += inliers[y, x] and abs(table[blocks.FRAME_LUMA, y, x] - expected) > _MOVED * expected + _FAINT
    return moved / count if count >= 4 else 0.0


@inlined
def _divided(value: np.uint8, held: np.uint8, factor: float, offset: float) -> float:
    """A clipped pixel gives only a bound, and within that bound it is taken to be the background's."""
    level = min(max((f(value) - offset) * factor, f(0)), f(255))
    level = max(level, f(held) if value >= BRIGHT else f(0))
    return min(level, f(held) if (value <= _CRUSHED) & (offset < f(0)) else f(255))


@kernel
def _divide(planes: Bytes, background: Bytes, factors: Floats, offset: float, luma: Bytes) -> None:
    for channel in range(3):
        values, held, factor = planes[channel], background[channel], factors[channel]
        for at in range(len(luma)):
            values[at] = np.int32(_divided(values[at], held[at], factor, offset) + f(0.5))
    blue, green, red = planes[0], planes[1], planes[2]
    for at in range(len(luma)):
        total = np.uint16(np.uint16(29 * blue[at]) + np.uint16(150 * green[at]) + np.uint16(77 * red[at]) + 128)
        luma[at] = total >> 8  # BT.601 in 256ths
