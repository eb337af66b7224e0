"""The texture cue: whether the background's gradients are still in the frame. It tells a shadow from a dark object."""

from typing import Any

import cv2

from stereofg._jit.compiling import inlined, kernel
from stereofg._jit.vectors import absolute, minimum
from stereofg.models.fused.features import DETAIL_CHANGE, EDGE_CHANGE, FRAME_EDGE, MODEL_EDGE, plane
from stereofg.models.fused.tiles import TILE, Active, corner, put, row, squashed
from stereofg.parameters.arrays import Array, Bytes

_FLOOR = 3.0  # grey levels of gradient that are always allowed for
_DEVIATIONS = 2.0  # and standard deviations of noise
_BLACK = 16  # grey levels added to the sum of four pixels before a ratio is taken
_MOST_GAIN = 3.0  # beyond it the background's own noise would pass for texture


def describe_texture(luma: Bytes, background: Bytes, active: Active, noise: float, features: Bytes) -> None:
    """`noise` is the variance of luma."""
    framed = (cv2.copyMakeBorder(picture, 1, 1, 1, 1, cv2.BORDER_REPLICATE) for picture in (luma, background))
    _describe(*framed, active.tiles, _FLOOR + _DEVIATIONS * noise**0.5, features)


@inlined
def _derivatives(framed: Bytes, at: int) -> Any:
    """The gradient across, the gradient down, the Laplacian, and the sum of the four neighbors."""
    pitch = framed.shape[1]
    west, east, north, south = (
        row(framed, at - 1),
        row(framed, at + 1),
        row(framed, at - pitch),
        row(framed, at + pitch),
    )
    around = west + east + north + south
    return east - west, south - north, around - 4 * row(framed, at), around


@kernel
def _describe(luma: Bytes, background: Bytes, tiles: Array, faint: float, features: Bytes) -> None:
    pitch = luma.shape[1]
    for slot, tile in enumerate(tiles):
        first = corner(tile, pitch - 2, pitch) + pitch + 1
        for y in range(TILE):
            across, down, detail, light = _derivatives(luma, first + y * pitch)
            old_across, old_down, old_detail, old_light = _derivatives(background, first + y * pitch)
            gain = minimum((light + _BLACK) / (old_light + _BLACK), _MOST_GAIN)
            old_across, old_down = old_across * gain, old_down * gain
            change = absolute(across - old_across) + absolute(down - old_down)
            at = y * TILE
            put(features, plane(slot, FRAME_EDGE) + at, squashed(absolute(across) + absolute(down), 2 * faint))
            put(features, plane(slot, MODEL_EDGE) + at, squashed(absolute(old_across) + absolute(old_down), 2 * faint))
            put(features, plane(slot, EDGE_CHANGE) + at, squashed(change, 2 * faint))
            put(features, plane(slot, DETAIL_CHANGE) + at, squashed(absolute(detail - old_detail * gain), 3 * faint))
