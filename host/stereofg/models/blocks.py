"""A frame against a background, summed up in a grid of a few hundred blocks. The cost does not grow with the frame."""

from typing import NamedTuple

import numpy as np

from stereofg._jit.compiling import inlined, kernel
from stereofg.parameters.arrays import Array, Floats

DARK, BRIGHT = 6, 250  # grey levels beyond which a pixel is clipped
LUMA = (0.114, 0.587, 0.299)  # BT.601, for blue, green and red

_BLOCKS = 16  # along the shorter side
_LEAST_SIDE = 8  # pixels
_SAMPLES = 5  # along the side of a block, at least
_LEAST_USABLE = 0.4  # the share of a block's samples that must be clipped in neither picture
_LEAST_VARIANCE = 0.01  # squared grey levels; it keeps a flat block's correlation finite

# The planes of the table. All but the last six are taken over the samples that are clipped in neither picture.
USABLE, CORRELATION, FRAME_VARIANCE, MODEL_VARIANCE, RESIDUAL, FRAME_LUMA, MODEL_LUMA = range(7)
FRAME_COLOR, MODEL_COLOR = 7, 10  # three planes each
FRAME_CLIPPED, MODEL_CLIPPED, FRAME_CONTRAST, MODEL_CONTRAST, FRAME_MEAN, MODEL_MEAN = range(13, 19)
_PLANES = 19

Sample = tuple[float, float, float, float]  # luma, blue, green and red


class Blocks(NamedTuple):
    """`table[plane]` is (down, across).

    RESIDUAL is the variance of luma that a block's own gain leaves unexplained, CLIPPED the share of its samples that
    are, and CONTRAST and MEAN the variance and the mean of the luma of all of them.
    """

    table: Floats

    @classmethod
    def of(cls, frame: Array, background: Array) -> "Blocks":
        """From two (rows, cols, 1 or 3) pictures in grey levels, of any type and memory layout."""
        rows, cols = frame.shape[:2]
        side = max(_LEAST_SIDE, min(rows, cols) // _BLOCKS)
        table = np.zeros((_PLANES, max(1, rows // side), max(1, cols // side)), np.float32)
        _tabulate(frame, background, side // _SAMPLES, table)
        return cls(table)


@inlined
def _sample(picture: Array, y: int, x: int) -> Sample:
    last = picture.shape[2] - 1
    pixel = picture[y, x]
    blue, green, red = np.float64(pixel[0]), np.float64(pixel[last >> 1]), np.float64(pixel[last])
    return LUMA[0] * blue + LUMA[1] * green + LUMA[2] * red, blue, green, red


@inlined
def _is_saturated(sample: Sample) -> bool:
    return (sample[1] >= BRIGHT) | (sample[2] >= BRIGHT) | (sample[3] >= BRIGHT)


@inlined
def _unclipped(seen: Sample, held: Sample) -> tuple[Sample, Sample]:
    """Two samples as greys, from the channels that are saturated in neither. The others say nothing of a gain."""
    now = then = 0.0
    shares = 1e-9
    for channel in range(3):
        share = LUMA[channel] * (max(seen[1 + channel], held[1 + channel]) < BRIGHT)
        now, then, shares = now + share * seen[1 + channel], then + share * held[1 + channel], shares + share
    now, then = now / shares, then / shares
    return (now, now, now, now), (then, then, then, then)


@kernel
def _tabulate(frame: Array, background: Array, step: int, table: Floats) -> None:
    (rows, cols), (down, across) = frame.shape[:2], table.shape[1:]
    for row in range(down):
        for col in range(across):
            size = count = now = then = now_squares = then_squares = products = frame_clipped = model_clipped = 0.0
            all_now = all_then = all_now_squares = all_then_squares = 0.0
            blue = green = red = old_blue = old_green = old_red = 0.0
            for y in range(row * rows // down, (row + 1) * rows // down, step):
                for x in range(col * cols // across, (col + 1) * cols // across, step):
                    seen, held = _sample(frame, np.uintp(y), np.uintp(x)), _sample(background, np.uintp(y), np.uintp(x))
                    frame_ok, model_ok = DARK < seen[0] < BRIGHT, DARK < held[0] < BRIGHT
                    size += 1
                    all_now, all_now_squares = all_now + seen[0], all_now_squares + seen[0] ** 2
                    all_then, all_then_squares = all_then + held[0], all_then_squares + held[0] ** 2
                    if not (frame_ok & model_ok):
                        frame_clipped += not frame_ok
                        model_clipped += not model_ok
                        continue
                    if _is_saturated(seen) | _is_saturated(held):
                        seen, held = _unclipped(seen, held)
                        if min(seen[0], held[0]) <= DARK:
                            continue
                    count += 1
                    now, now_squares = now + seen[0], now_squares + seen[0] ** 2
                    then, then_squares = then + held[0], then_squares + held[0] ** 2
                    products += seen[0] * held[0]
                    blue, green, red = blue + seen[1], green + seen[2], red + seen[3]
                    old_blue, old_green, old_red = old_blue + held[1], old_green + held[2], old_red + held[3]
            cell = table[:, row, col]
            cell[FRAME_CLIPPED], cell[MODEL_CLIPPED] = frame_clipped / size, model_clipped / size
            cell[FRAME_MEAN], cell[MODEL_MEAN] = all_now / size, all_then / size
            cell[FRAME_CONTRAST] = all_now_squares / size - (all_now / size) ** 2
            cell[MODEL_CONTRAST] = all_then_squares / size - (all_then / size) ** 2
            if count < max(_LEAST_SIDE, _LEAST_USABLE * size):
                continue
            now, then = now / count, then / count
            frame_variance = max(now_squares / count - now * now, _LEAST_VARIANCE)
            model_variance = max(then_squares / count - then * then, _LEAST_VARIANCE)
            covariance, gain = products / count - now * then, now / then
            cell[USABLE], cell[FRAME_LUMA], cell[MODEL_LUMA] = 1, now, then
            cell[CORRELATION] = covariance / np.sqrt(frame_variance * model_variance)
            cell[FRAME_VARIANCE], cell[MODEL_VARIANCE] = frame_variance, model_variance
            cell[RESIDUAL] = frame_variance - 2 * gain * covariance + gain * gain * model_variance
            for plane, total in enumerate((blue, green, red, old_blue, old_green, old_red)):
                cell[FRAME_COLOR + plane] = total / count
