"""How exposure and light have changed between a background and a frame. Every method measures it here.

Only blocks whose texture has survived are inliers, so an object has no say, however much of the view it fills.
"""

from operator import mul
from typing import NamedTuple

import numpy as np

from stereofg._jit.compiling import inlined, kernel
from stereofg.models.blocks import (
    CORRELATION,
    FRAME_COLOR,
    FRAME_CONTRAST,
    FRAME_LUMA,
    FRAME_VARIANCE,
    LUMA,
    MODEL_COLOR,
    MODEL_LUMA,
    MODEL_VARIANCE,
    RESIDUAL,
    USABLE,
    Blocks,
)
from stereofg.parameters.arrays import Array, Bytes, Flags, Floats

_SURVIVED = 0.85  # the correlation from which a block shows the same texture
_TEXTURED = 4.0  # the variance, in squared grey levels, from which a block has one
_LEAST_TEXTURED = 0.05  # the share of usable blocks that must have survived, for texture to decide
_LEAST_INLIERS = 4
_STEADY = 0.03  # the ratio within which a block is as bright as it was
_MOST_STEADY = 0.04  # the share of such blocks that rules out a change of light in a blank scene
_SAME_LAYOUT = 0.9  # the correlation between the blocks' means from which the scene is the same
_QUIET = 0.1  # the quantile of the blocks' residuals that is taken for noise
_QUIET_BIAS = 1.6  # the true variance over that quantile, for blocks of 25 samples
_TYPICAL = 0.7  # the quantile by which two fits are compared
_UNIT_GAIN = np.ones(3)


def luma_gain(gain: Floats) -> float:
    """From the gains of blue, green and red. For three numbers, Python is quicker than NumPy."""
    return sum(map(mul, gain.tolist(), LUMA))


class Exposure(NamedTuple):
    """The frame is `gain * background + offset`."""

    gain: Floats  # of blue, green and red
    offset: float
    noise: float  # the variance of the frame's luma that the background does not explain, in quiet blocks
    inliers: Flags  # for each block, whether it was used
    blocks: Blocks

    @classmethod
    def between(cls, background: Array, frame: Bytes, gain: Array = _UNIT_GAIN, offset: float = 0.0) -> "Exposure":
        """From two (rows, cols, 1 or 3) pictures. Where too little can be compared, `gain` and `offset` still hold."""
        blocks = Blocks.of(frame, background)
        table = blocks.table.reshape(len(blocks.table), -1)
        gain, inliers = np.array(gain, np.float32), np.zeros(blocks.table.shape[1:], np.bool_)
        offset, noise = _estimate(table, np.empty((2, table.shape[1]), np.float32), inliers.ravel(), gain, offset)
        return cls(gain, offset, noise, inliers, blocks)

    @property
    def luma_gain(self) -> float:
        return luma_gain(self.gain)

    def tones(self, channels: int) -> Floats:
        """What has become of each of the background's 256 levels: (256, channels)."""
        return np.clip(np.arange(256, dtype=np.float32)[:, None] * self.gain[:channels] + self.offset, 0, 255)


@inlined
def _quantile(values: Floats, count: int, share: float) -> float:
    """Of the first `count` values, which are reordered (Hoare's selection)."""
    rank, low, high = int(share * count), 0, count - 1
    while low < high:
        pivot, left, right = values[rank], low, high
        while left <= right:
            while values[left] < pivot:
                left += 1
            while values[right] > pivot:
                right -= 1
            if left <= right:
                values[left], values[right] = values[right], values[left]
                left, right = left + 1, right - 1
        low, high = left if right < rank else low, right if rank < left else high
    return values[rank]


@kernel
def _quantile_where(values: Floats, chosen: Array, share: float, scratch: Floats) -> float:
    count = 0
    for index in range(len(values)):
        if chosen[index]:
            scratch[count] = values[index]
            count += 1
    return _quantile(scratch, count, share) if count else 0.0


@kernel
def _regression(then: Floats, now: Floats, chosen: Array, ridge: float) -> tuple[float, float, float]:
    """The slope, which `ridge` draws to 1 where all is one grey, the intercept and the correlation."""
    count = x = y = xx = xy = yy = 0.0
    for index in range(len(now)):
        if chosen[index]:
            count, x, y = count + 1, x + then[index], y + now[index]
            xx, xy, yy = xx + then[index] ** 2, xy + then[index] * now[index], yy + now[index] ** 2
    xx, xy, yy = xx - x * x / count, xy - x * y / count, yy - y * y / count
    slope = (xy + ridge * count) / (xx + ridge * count)
    return slope, (y - slope * x) / count, xy / np.sqrt(xx * yy + 1e-6)


@inlined
def _choose_inliers(table: Floats, noise: float, gain: float, offset: float, inliers: Flags) -> None:
    usable = textured = steady = flat = 0
    flat_variance = 3 * noise + _TEXTURED
    for index in range(len(inliers)):
        if table[USABLE, index]:
            inliers[index] = table[CORRELATION, index] > _SURVIVED and table[MODEL_VARIANCE, index] > _TEXTURED
            usable, textured = usable + 1, textured + inliers[index]
            steady += abs(table[FRAME_LUMA, index] / (gain * table[MODEL_LUMA, index] + offset) - 1) < _STEADY
            flat += max(table[FRAME_VARIANCE, index], table[MODEL_VARIANCE, index]) < flat_variance
    if textured >= _LEAST_TEXTURED * usable:
        return
    # In a blank or dim scene, a change of light is known by its leaving nothing as it was, yet the layout the same.
    changed = steady <= _MOST_STEADY * usable
    same_layout = _regression(table[MODEL_LUMA], table[FRAME_LUMA], table[USABLE], 1.0)[2] > _SAME_LAYOUT
    for index in range(len(inliers)):
        if not (changed and table[USABLE, index]):
            inliers[index] = False
        elif same_layout:
            inliers[index] = True
        elif 2 * flat > usable:
            inliers[index] = max(table[FRAME_VARIANCE, index], table[MODEL_VARIANCE, index]) < flat_variance


@inlined
def _offset(then: Floats, now: Floats, inliers: Flags, scratch: Floats) -> float:
    """An offset, as from a thermal camera's own levels, where it explains twice as much as a gain alone."""
    values = scratch[0]
    for index in range(len(now)):
        values[index] = now[index] / max(then[index], 1)
    slope, offset, plain, typical = _quantile_where(values, inliers, 0.5, scratch[1]), 0.0, 0.0, 0.0
    for fit in range(4):
        if fit:
            for index in range(len(now)):
                values[index] = inliers[index] and values[index] <= 2 * typical
            slope, offset, _ = _regression(then, now, values, _TEXTURED)
        for index in range(len(now)):
            values[index] = abs(now[index] - slope * then[index] - offset)
        typical = _quantile_where(values, inliers, _TYPICAL, scratch[1])
        plain = plain if fit else typical
        if plain < 1:  # grey level
            return 0.0
    return offset if typical < 0.5 * plain and slope > 0.05 else 0.0


@kernel
def _estimate(table: Floats, scratch: Floats, inliers: Flags, gain: Floats, offset: float) -> tuple[float, float]:
    noise = max(_QUIET_BIAS * _quantile_where(table[RESIDUAL], table[USABLE], _QUIET, scratch[1]), 0.0)
    usable = False
    for index in range(len(inliers)):
        usable |= table[USABLE, index] > 0
    if not usable:  # where all is nearly black or white, its own scatter is all that there is to go by
        scratch[0] = 1
        noise = max(_QUIET_BIAS * _quantile_where(table[FRAME_CONTRAST], scratch[0], _QUIET, scratch[1]), 0.0)
    _choose_inliers(table, noise, gain[1], offset, inliers)
    count = 0
    for index in range(len(inliers)):
        count += inliers[index]
    if count < min(_LEAST_INLIERS, len(inliers)):
        return offset, noise
    offset = _offset(table[MODEL_LUMA], table[FRAME_LUMA], inliers, scratch)
    for channel in range(3):
        for index in range(len(inliers)):
            seen, held = table[FRAME_COLOR + channel, index], table[MODEL_COLOR + channel, index]
            scratch[0, index] = max(seen - offset, 1) / max(held, 1)
        gain[channel] = _quantile_where(scratch[0], inliers, 0.5, scratch[1])
    return offset, noise
