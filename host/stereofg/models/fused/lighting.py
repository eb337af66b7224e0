"""How the light has changed between the model and a frame.

Only blocks whose texture has survived are inliers, so an object has no say, however much of the view it fills.
"""

from typing import Any, NamedTuple

import cv2
import numpy as np

from stereofg._jit.pixelwise import f
from stereofg.models.fused.blocks import Blocks
from stereofg.models.inpainting import inpaint
from stereofg.parameters.arrays import Flags, Floats

_MOVED = 0.08  # the change of a block, as a ratio, that counts towards an event
_EVENT = 0.4  # the share of inliers that must have moved


class Lighting(NamedTuple):
    """The frame is `gain * model + offset`."""

    gain: Floats  # (3, 1, 1), or (3, rows, cols) in an event
    offset: float
    event: bool

    @property
    def changed(self) -> bool:
        return self.event or abs(self.offset) > 1 or bool(np.abs(self.gain - 1).max() > 0.01)


UNCHANGED = Lighting(np.ones((3, 1, 1), f), 0.0, False)


def noise_of(blocks: Blocks) -> float:
    """The variance of luma that the model does not explain in quiet blocks."""
    residuals = blocks.residual[blocks.usable > 0]
    return max(1.4 * float(_quantile(residuals, 0.1)), 0.0) if residuals.size else 0.0


def measure(blocks: Blocks, noise: float, size: tuple[int, int]) -> Lighting:
    now, then = blocks.frame.sum(axis=0) / 3, blocks.model.sum(axis=0) / 3
    inlier = _inliers(blocks, now, then, noise)
    if np.count_nonzero(inlier) < min(4, inlier.size):
        return UNCHANGED
    now, then = now[inlier], then[inlier]
    offset = _offset(now, then)
    ratios = np.maximum(blocks.frame - f(offset), 1) / np.maximum(blocks.model, 1)
    gain = _quantile(ratios[:, inlier], 0.5)[:, None, None]
    if np.count_nonzero(np.abs(now - then) > _MOVED * then + 2) < _EVENT * now.size:
        return Lighting(gain, offset, False)
    return Lighting(gain * _unevenness(ratios / gain, inlier, _flat(blocks, 6 * noise + 16), size), offset, True)


def _quantile(values: Floats, share: float) -> Any:
    rank = int(share * values.shape[-1])
    return np.partition(values, rank)[..., rank]


def _flat(blocks: Blocks, variance: float) -> Flags:
    return (blocks.usable > 0) & (np.maximum(blocks.frame_variance, blocks.model_variance) < variance)


def _inliers(blocks: Blocks, now: Floats, then: Floats, noise: float) -> Flags:
    usable = blocks.usable > 0
    count = np.count_nonzero(usable)
    textured = (blocks.correlation > 0.85) & (blocks.model_variance > 4)
    if np.count_nonzero(textured) * 20 >= count:
        return textured
    # In a blank or dim scene, a change of light is known by its leaving nothing as it was, yet the layout the same.
    if blocks.steady() * 25 > count:
        return np.zeros_like(usable)
    now, then = now[usable] - now[usable].mean(), then[usable] - then[usable].mean()
    if now @ then > 0.9 * np.sqrt((now @ now) * (then @ then)):
        return usable
    flat = _flat(blocks, 3 * noise + 4)
    return flat if np.count_nonzero(flat) * 2 > count else textured


def _offset(now: Floats, then: Floats) -> float:
    """An offset, as from a thermal camera's own levels, where it explains much more than a gain alone."""
    error = np.abs(now - _quantile(now / then, 0.5) * then)
    plain = typical = _quantile(error, 0.7)
    if plain < 1:
        return 0.0
    for _ in range(3):
        x, y = then[error <= 2 * typical], now[error <= 2 * typical]
        centred = x - x.mean()
        slope = (centred @ y + 4 * x.size) / (centred @ centred + 4 * x.size)  # drawn to 1 where all is one grey
        offset = y.mean() - slope * x.mean()
        error = np.abs(now - slope * then - offset)
        typical = _quantile(error, 0.7)
    return float(offset) if typical < 0.5 * plain and slope > 0.05 else 0.0


def _unevenness(ratios: Floats, inlier: Flags, flat: Flags, size: tuple[int, int]) -> Floats:
    """A gain for each pixel, inpaint from the inliers, and then from flat blocks that agree with them."""
    logs = cv2.merge(list(np.log(ratios)))
    trusted = inlier
    for _ in range(6):
        field = inpaint(logs, np.dstack([trusted.astype(f)] * 3))
        trusted = inlier | flat & (np.abs(logs - field).max(axis=2) < 0.1)
    return np.stack([cv2.resize(plane, size[::-1]) for plane in cv2.split(np.exp(field))])
