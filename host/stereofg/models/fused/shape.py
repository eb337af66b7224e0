"""The shape cue: whether self-similarity, which no gain disturbs, has changed around each pixel."""

from typing import NamedTuple

import cv2
import numpy as np

from stereofg._jit.pixelwise import f, inlined, kernel, square
from stereofg.models.fused.features import SHAPE_CHANGE
from stereofg.models.fused.tiles import CELL, CELLS, TILE, Active
from stereofg.parameters.arrays import Array, Bytes, Floats
from stereofg.parameters.similarity import BINS

STRIDE = CELL  # a descriptor for each cell

_FLOOR = 4.0  # the mean difference of a descriptor's bins that is always allowed for
_UNSEEN = 255  # the usual difference of a cell that has had no descriptor yet
_USUAL_RATE = 0.1
_REACH = 2  # cells from which a descriptor still notices an object


class Shapes(NamedTuple):
    descriptors: Bytes  # (cell rows, cell cols, bins): a running mean
    usual: Floats  # each descriptor's usual difference from it
    change: Bytes  # the last comparison, which serves until there are new descriptors

    @classmethod
    def blank(cls, shape: tuple[int, int]) -> "Shapes":
        grid = shape[0] // CELL, shape[1] // CELL
        return cls(np.zeros((*grid, BINS), np.uint8), np.zeros(grid, f), np.zeros(grid, np.uint8))

    def start(self) -> None:
        """The next descriptors will be the background's."""
        self.usual[...] = _UNSEEN
        self.change[...] = 0

    def compare(self, descriptors: Bytes) -> Bytes:
        """For each cell: 0 where the shape is the background's, and 128 where it differs as much as usual."""
        change = np.zeros_like(self.change)
        _compare(descriptors, self.descriptors, self.usual, change)
        return change

    def learn(self, descriptors: Bytes, change: Bytes, objects: Bytes) -> None:
        """`objects` has a byte for each cell."""
        _learn(descriptors, self.descriptors, self.usual, cv2.dilate(objects, square(_REACH)))
        self.change[...] = change


def describe_shape(change: Bytes, active: Active, features: Bytes) -> None:
    _describe(change, active.tiles, features)


@inlined
def _difference(now: Bytes, then: Bytes) -> float:
    total = np.int32(0)
    for index in range(BINS):
        total = np.int32(total + abs(np.int32(np.int32(now[index]) - np.int32(then[index]))))
    return f(total) * f(1 / BINS)


@kernel
def _compare(descriptors: Bytes, model: Bytes, usual: Floats, change: Bytes) -> None:
    for y in range(descriptors.shape[0]):
        for x in range(descriptors.shape[1]):
            difference = _difference(descriptors[y, x], model[y, x])
            change[y, x] = np.int32(f(255) * difference / (difference + f(_FLOOR) + usual[y, x]))


@kernel
def _describe(change: Bytes, tiles: Array, features: Bytes) -> None:
    across = change.shape[1] // CELLS
    for slot, tile in enumerate(tiles):
        cells = change[tile // across * CELLS :, tile % across * CELLS :]
        for y in range(TILE):
            for x in range(TILE):
                features[slot, SHAPE_CHANGE, y * TILE + x] = cells[y // CELL, x // CELL]


@kernel
def _learn(descriptors: Bytes, model: Bytes, usual: Floats, near: Bytes) -> None:
    for y in range(descriptors.shape[0]):
        for x in range(descriptors.shape[1]):
            now, then = descriptors[y, x], model[y, x]
            if usual[y, x] >= _UNSEEN:
                usual[y, x] = _FLOOR
                for index in range(BINS):
                    then[index] = now[index]
            elif not near[y, x]:
                difference = min(max(_difference(now, then), f(0.01)), f(2) * usual[y, x] + f(_FLOOR))
                usual[y, x] += f(_USUAL_RATE) * (difference - usual[y, x])
                for index in range(BINS):
                    old = np.int16(then[index])
                    then[index] = old + ((np.int16(now[index]) - old + 2) >> 2)
