"""The frame in tiles of 16x16 pixels, so that costly work is done only where something has changed.

A tile is 4x4 cells of 4x4 pixels. Pictures are padded to whole tiles. Arrays that are *tiled* have the tile as their
first index and its 256 pixels as their last, which keeps all that a kernel needs for one tile together in memory.
A kernel takes a tile's row of 16 pixels as one vector.
"""

from typing import Any, NamedTuple

import cv2
import numpy as np

from stereofg._jit.compiling import inlined
from stereofg._jit.vectors import absolute, convert, load, maximum, minimum, store
from stereofg.parameters.arrays import Array

TILE = 16
CELL = 4
CELLS = TILE // CELL  # along a tile's side
AREA = TILE * TILE


class Active(NamedTuple):
    """The tiles in which something may have changed. Per-frame arrays hold only these, in this order."""

    tiles: Array  # their numbers, counted row by row
    slots: Array  # (down, across): each tile's place in `tiles`, or -1


def padded_shape(shape: tuple[int, int]) -> tuple[int, int]:
    return -(-shape[0] // TILE) * TILE, -(-shape[1] // TILE) * TILE


def padded(picture: Array, shape: tuple[int, int]) -> Array:
    """`picture` with its last row and column repeated up to `shape`."""
    rows, cols = picture.shape[:2]
    if (rows, cols) == shape:
        return picture
    larger = cv2.copyMakeBorder(picture, 0, shape[0] - rows, 0, shape[1] - cols, cv2.BORDER_REPLICATE)
    return larger.reshape(shape + picture.shape[2:])


def tiled(planes: Array) -> Array:
    """(..., rows, cols) as (tiles, ..., 256)."""
    *lead, rows, cols = planes.shape
    split = planes.reshape(-1, rows // TILE, TILE, cols // TILE, TILE)
    return split.transpose(1, 3, 0, 2, 4).reshape(-1, *lead, AREA)


def untiled(tiles: Array, shape: tuple[int, int]) -> Array:
    """The reverse of `tiled`."""
    split = tiles.reshape(shape[0] // TILE, shape[1] // TILE, -1, TILE, TILE)
    return split.transpose(2, 0, 3, 1, 4).reshape(*tiles.shape[1:-1], *shape)


@inlined
def corner(tile: int, cols: int, pitch: int) -> int:
    """The flat index of a tile's first pixel in a picture whose rows are `pitch` apart."""
    across = cols // TILE
    return tile // across * TILE * pitch + tile % across * TILE


@inlined
def row(array: Array, at: int) -> Any:
    """The 16 values from a flat index on, as floats."""
    return convert(load(array, at, TILE), np.float32)


@inlined
def put(array: Array, at: int, values: Any) -> None:
    """Store 16 floats as bytes, rounded and clipped."""
    store(array, at, convert(convert(minimum(maximum(values + 0.5, 0), 255), np.int32), np.uint8))


@inlined
def squashed(size: Any, half: Any) -> Any:
    """A size from 0 up as 0 to 255. It reaches the middle at `half`."""
    return 255 * size / (size + half)


@inlined
def squashed_signed(value: Any, half: Any) -> Any:
    """The same for either sign, with 0 at 128."""
    return 128 + 127 * value / (absolute(value) + half)
