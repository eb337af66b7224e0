"""From a mask at the working size to a matte at the input's, whose outline follows the input's own edges.

Each input pixel near the outline takes the vote of the 4x4 working pixels around it, in which those count most that
are near it and have its color. That is joint bilateral upsampling (Kopf, Cohen, Lischinski and Uyttendaele, 2007).
"""

from typing import Any

import cv2
import numpy as np

from stereofg._jit.compiling import inlined, kernel
from stereofg._jit.pixelwise import square
from stereofg._jit.vectors import LANES, concatenate, convert, lane_numbers, load, mask_bits, maximum, popcount, total
from stereofg.parameters.arrays import Array, Bytes, Floats
from stereofg.rig import Geometry

_SIDE = 4  # working pixels that have a vote, each way
_VOTERS = _SIDE * _SIDE
_REACH = 2.2  # working pixels, at which a vote has faded to nothing
_ALIKE = 8.0  # grey levels of difference at which a color counts a quarter as much
_SOFTNESS = 0.15  # the share of the voters' mean squared difference that adds to it, so that a mixed pixel is shared
_OUTLINE = 128  # marks the working pixels beside the outline


def matte(mask: Bytes, working: Bytes, image: Bytes, geometry: Geometry) -> Bytes:
    """`working` is (rows, cols, 1 or 3) like `mask`. `image` is the left input, as bytes with as many channels."""
    if not cv2.hasNonZero(mask):
        return np.zeros(geometry.input_shape, np.uint8)
    inside = cv2.erode(mask, square(1))
    alpha = geometry.labels_to_input(inside | cv2.dilate(mask, square(1)) & _OUTLINE)
    packed = np.empty(np.add(mask.shape, _SIDE), np.uint32)
    _pack(working.reshape(len(mask), -1), mask, packed)
    _vote(packed, np.atleast_3d(image), *geometry.working_places, np.zeros(LANES, np.uint8), alpha)
    return alpha


@kernel
def _pack(working: Bytes, mask: Bytes, packed: Array) -> None:
    """Blue, green, red and the mask in one word, with the edges repeated."""
    (rows, cols), border = mask.shape, _SIDE // 2
    for y in range(len(packed)):
        source = min(max(y - border, 0), rows - 1)
        colors, labels, line = working[source], mask[source], packed[y, border:]
        if len(colors) > cols:
            for x in range(cols):
                line[x] = colors[3 * x] | colors[3 * x + 1] << 8 | colors[3 * x + 2] << 16 | labels[x] << 24
        else:
            for x in range(cols):
                line[x] = colors[x] * 0x010101 | labels[x] << 24
        for x in range(border):
            packed[y, x], line[cols + x] = line[0], line[cols - 1]


@inlined
def _byte(words: Any, number: int) -> Any:
    return convert(convert(words >> 8 * number & 255, np.int32), np.float32)


@inlined
def _between(places: Floats, y: float, x: float) -> float:
    top, left = np.uintp(y), np.uintp(x)
    upper, lower = places[top], places[top + np.uintp(1)]
    above = upper[left] + (x - left) * (upper[left + np.uintp(1)] - upper[left])
    below = lower[left] + (x - left) * (lower[left + np.uintp(1)] - lower[left])
    return above + (y - top) * (below - above)


@inlined
def _voted(packed: Array, image: Bytes, y: int, x: int, working_y: float, working_x: float) -> int:
    rows, pitch = packed.shape
    top, left = min(max(int(working_y + 1), 0), rows - _SIDE), min(max(int(working_x + 1), 0), pitch - _SIDE)
    at = top * pitch + left
    upper = concatenate(load(packed, at, _SIDE), load(packed, at + pitch, _SIDE))
    words = concatenate(upper, concatenate(load(packed, at + 2 * pitch, _SIDE), load(packed, at + 3 * pitch, _SIDE)))
    lanes, last = lane_numbers(np.int32, _VOTERS), image.shape[2] - 1
    across = convert(lanes & 3, np.float32) + (left - _SIDE // 2 - working_x)
    down = convert(lanes >> 2, np.float32) + (top - _SIDE // 2 - working_y)
    near = maximum(_REACH**2 - across * across - down * down, 1e-3)
    pixel = image[np.uintp(y), np.uintp(x)]
    blue, green, red = _byte(words, 0) - pixel[0], _byte(words, 1) - pixel[last >> 1], _byte(words, 2) - pixel[last]
    unlike = blue * blue + green * green + red * red
    weights = near / (unlike + (3 * _ALIKE**2 + _SOFTNESS * total(near * unlike) / total(near)))
    weights *= weights * near
    return int(total(weights * _byte(words, 3)) / total(weights) + 0.5)


@kernel
def _vote(packed: Array, image: Bytes, step: int, xs: Floats, ys: Floats, rest: Bytes, alpha: Bytes) -> None:
    """`xs` and `ys` give the working frame's coordinates of every `step`-th input pixel."""
    cols, whole = alpha.shape[1], alpha.size // LANES * LANES
    for at in range(whole, alpha.size):
        rest[at - whole] = alpha.flat[at]
    for first in range(0, alpha.size, LANES):
        labels = load(alpha, first, LANES) if first < whole else load(rest, 0, LANES)
        pending = mask_bits(labels == _OUTLINE)
        while pending:
            y, x = divmod(np.uint32(first + popcount(~pending & (pending - 1))), np.uint32(cols))
            row, col = y * (1 / step), x * (1 / step)
            alpha[y, x] = _voted(packed, image, y, x, _between(ys, row, col), _between(xs, row, col))
            pending &= pending - 1
