"""How the light has changed between the model and a frame.

Only blocks whose texture has survived are asked, so an object has no say, however much of the view it fills.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from stereofg.images import Image
from stereofg.models.fused.pixelwise import f, kernel
from stereofg.models.interface import Bytes, Range

DARK, BRIGHT = 6, 250  # grey levels beyond which a pixel is clipped
_EVENT = 0.08  # the change of a block, as a ratio, that counts towards a lighting event
# Planes of the table of blocks. FRAME and MODEL are followed by their other two channels.
_USABLE, _CORRELATION, _FRAME_VARIANCE, _MODEL_VARIANCE, _RESIDUAL, _FRAME, _MODEL = 0, 1, 2, 3, 4, 5, 8


@dataclass(frozen=True)
class Lighting:
    gain: Range  # (3,), or (3, rows, cols) in an event
    offset: float
    noise: float  # the variance of luma that remains in quiet blocks
    event: bool
    changed: bool
    frame_blind: bool  # nearly all of the frame is black or burnt out
    model_blind: bool


def measure(planes: Bytes, model: Range, grey: Bytes, background: Bytes, objects: Bytes) -> Lighting:
    """Compare a frame with the model, both as (3, rows, cols) and as luma. `objects` are left out."""
    side = max(8, min(grey.shape) // 30 * 2)
    blocks, frame_clipped, model_clipped = _blocks(planes, model, grey, background, objects, side)
    witness, gain, offset, noise, event = _fit(blocks)
    changed = event or abs(offset) > 1 or bool(np.abs(gain - 1).max() > 0.01)
    if event:
        gain = _gain_field(blocks, witness, gain, offset, noise, grey.shape)
    frame_blind = frame_clipped > 0.9 and model_clipped < 0.6
    model_blind = model_clipped > 0.85 and frame_clipped < model_clipped - 0.1 and frame_clipped < 0.6
    return Lighting(gain, offset, noise, event, changed, frame_blind, model_blind)


def _gain_field(blocks: Range, witness: Bytes, gain: Range, offset: float, noise: float, shape: tuple[int, ...]) -> Range:
    """A gain for each pixel, spread from the witnesses and then from flat blocks that agree with them."""
    ratio = np.log(np.maximum(blocks[_FRAME:_MODEL] - offset, 1) / np.maximum(blocks[_MODEL:], 1))
    ratio = np.ascontiguousarray(ratio.transpose(1, 2, 0)) - np.log(gain)
    flat = (blocks[_USABLE] > 0) & (np.maximum(blocks[_FRAME_VARIANCE], blocks[_MODEL_VARIANCE]) < 6 * noise + 16)
    weight = witness.astype(f)
    for _ in range(6):
        field = spread(ratio, weight)
        weight = ((witness > 0) | flat & (np.abs(ratio - field).max(axis=2) < 0.1)).astype(f)
    field = np.exp(spread(ratio, weight)) * gain
    return np.stack([cv2.resize(plane, shape[::-1], interpolation=cv2.INTER_LINEAR) for plane in cv2.split(field)])


def spread(values: Range, weight: Range) -> Range:
    """`values` where `weight` is 1, and a smooth continuation of them where it is 0."""
    weight = weight[..., None] if values.ndim == 3 and weight.ndim == 2 else weight
    rows, cols = values.shape[:2]
    if rows == cols == 1:
        return values * (weight > 0)
    half = (cols + 1) // 2, (rows + 1) // 2
    mass = cv2.resize(weight, half, interpolation=cv2.INTER_AREA).reshape(half[::-1] + weight.shape[2:])
    mean = cv2.resize(values * weight, half, interpolation=cv2.INTER_AREA) / np.maximum(mass, f(1e-6))
    coarse = cv2.resize(spread(mean, np.minimum(4 * mass, 1)), (cols, rows), interpolation=cv2.INTER_LINEAR)
    return coarse + (values - coarse) * weight


@kernel
def _blocks(
    planes: Bytes, model: Range, grey: Bytes, background: Bytes, objects: Bytes, side: int
) -> tuple[Range, float, float]:
    """Statistics of each block, from every other line, and the clipped shares of the frame and of the model."""
    rows, cols = grey.shape
    down, across = max(1, rows // side), max(1, cols // side)
    table = np.zeros((11, down, across), f)
    sums = np.empty((14, cols), f)
    total = np.empty(14, np.float64)
    frame_clipped = model_clipped = seen = 0.0
    for row in range(down):
        sums[:] = 0
        lines = range(row * rows // down, (row + 1) * rows // down, 2)
        for y in lines:
            for x in range(cols):
                now, then = f(grey[y, x]), f(background[y, x])
                frame_ok = f(1) if (now > f(DARK)) & (now < f(BRIGHT)) else f(0)
                model_ok = f(1) if (then > f(DARK)) & (then < f(BRIGHT)) else f(0)
                ok = frame_ok * model_ok if objects[y, x] == 0 else f(0)
                sums[0, x] += ok
                sums[1, x] += ok * now
                sums[2, x] += ok * then
                sums[3, x] += ok * now * now
                sums[4, x] += ok * then * then
                sums[5, x] += ok * now * then
                sums[6, x] += frame_ok
                sums[7, x] += model_ok
                for channel in range(3):
                    value = f(planes[channel, y, x])
                    clipped = (value >= f(BRIGHT)) | (model[channel, y, x] >= f(BRIGHT))
                    sums[8 + channel, x] += ok * (now if clipped else value)
                    sums[11 + channel, x] += ok * (then if clipped else model[channel, y, x])
        for col in range(across):
            start, stop = col * cols // across, (col + 1) * cols // across
            for index in range(14):
                part = f(0)
                for x in range(np.uint32(start), np.uint32(stop)):
                    part += sums[index, x]
                total[index] = part
            size = len(lines) * (stop - start)
            seen += size
            frame_clipped += size - total[6]
            model_clipped += size - total[7]
            if total[0] < max(8, 0.4 * size):
                continue
            now, then = total[1] / total[0], total[2] / total[0]
            frame_variance = max(total[3] / total[0] - now * now, 0.01)
            model_variance = max(total[4] / total[0] - then * then, 0.01)
            covariance = total[5] / total[0] - now * then
            ratio = now / then
            table[_USABLE, row, col] = 1
            table[_CORRELATION, row, col] = covariance / np.sqrt(frame_variance * model_variance)
            table[_FRAME_VARIANCE, row, col] = frame_variance
            table[_MODEL_VARIANCE, row, col] = model_variance
            table[_RESIDUAL, row, col] = frame_variance - 2 * ratio * covariance + ratio * ratio * model_variance
            for index in range(6):
                table[_FRAME + index, row, col] = total[8 + index] / total[0]
    return table, frame_clipped / seen, model_clipped / seen


@kernel
def _quantile(values: Image, among: Image, share: float) -> float:
    """By bisection, which compiles in a fraction of the time of a sort."""
    low, high, count = f(1e30), f(-1e30), 0
    for index in range(values.size):
        if among[index]:
            low, high, count = min(low, values[index]), max(high, values[index]), count + 1
    for _ in range(16):
        middle, below = (low + high) * f(0.5), np.int32(0)
        for index in range(values.size):
            below += np.int32((values[index] <= middle) & among[index])
        low, high = (middle, high) if below < share * count else (low, middle)
    return high


@kernel
def _fit(blocks: Range) -> tuple[Bytes, Range, float, float, bool]:
    """The witnesses, the gain of each channel, the offset, the noise, and whether this is an event."""
    table = blocks.reshape(11, -1)
    size = table.shape[1]
    usable, witness, flat = np.empty(size, np.bool_), np.empty(size, np.bool_), np.empty(size, np.bool_)
    now, then, ratio = np.empty(size, f), np.empty(size, f), np.empty(size, f)
    gain = np.ones(3, f)
    usables = witnesses = flats = steady = 0
    for index in range(size):
        usable[index] = table[_USABLE, index] > 0
        usables += usable[index]
    noise = max(_quantile(table[_RESIDUAL], usable, 0.1), 0.0) * 1.4 if usables else 0.0
    for index in range(size):
        now[index] = (table[_FRAME, index] + table[_FRAME + 1, index] + table[_FRAME + 2, index]) / 3
        then[index] = max((table[_MODEL, index] + table[_MODEL + 1, index] + table[_MODEL + 2, index]) / 3, 1)
        ratio[index] = now[index] / then[index]
        witness[index] = (table[_CORRELATION, index] > 0.85) & (table[_MODEL_VARIANCE, index] > 4)
        spread = max(table[_FRAME_VARIANCE, index], table[_MODEL_VARIANCE, index])
        flat[index] = usable[index] & (spread < 3 * noise + 4) & (table[_CORRELATION, index] > -0.5)
        witnesses += witness[index]
        flats += flat[index]
        steady += usable[index] & (abs(ratio[index] - 1) < 0.03)
    if witnesses * 20 < usables:
        # Without texture, a change of light is known only by its leaving nothing as it was.
        if flats * 2 < usables or steady * 25 > usables:
            return witness.view(np.uint8).reshape(blocks.shape[1:]), gain, 0.0, noise, False
        witness, witnesses = flat, flats
    if witnesses < min(4, size):
        return witness.view(np.uint8).reshape(blocks.shape[1:]), gain, 0.0, noise, False

    # An offset, as from a thermal camera's own levels, is believed only where it explains much more than a gain.
    middle = _quantile(ratio, witness, 0.5)
    slope, offset = middle, 0.0
    error = np.empty(size, f)
    plain = 0.0
    for attempt in range(5):
        for index in range(size):
            error[index] = abs(now[index] - slope * then[index] - offset)
        typical = _quantile(error, witness, 0.7)
        plain = typical if attempt == 0 else plain
        if attempt == 4 or plain < 1.0:
            break
        n = x = y = xx = xy = 0.0
        for index in range(size):
            if witness[index] and error[index] <= 2 * typical:
                n, x, y = n + 1, x + then[index], y + now[index]
                xx, xy = xx + then[index] * then[index], xy + then[index] * now[index]
        slope = (xy - x * y / n + 4 * n) / (xx - x * x / n + 4 * n)
        offset = (y - slope * x) / n
    if typical > 0.5 * plain or slope < 0.05:
        offset = 0.0
    moved = 0
    for index in range(size):
        moved += witness[index] & (abs(now[index] - then[index]) > _EVENT * then[index] + 2)
    for channel in range(3):
        for index in range(size):
            ratio[index] = max(table[_FRAME + channel, index] - offset, 1) / max(table[_MODEL + channel, index], 1)
        gain[channel] = _quantile(ratio, witness, 0.5)
    return witness.view(np.uint8).reshape(blocks.shape[1:]), gain, offset, noise, moved > 0.4 * witnesses
