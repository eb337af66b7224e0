"""The shape cue: whether self-similarity, which no gain disturbs, has changed around each pixel."""

from typing import NamedTuple

import cv2
import numpy as np

from stereofg._jit.pixelwise import f, inlined, kernel, ramp, square
from stereofg.models.fused.settings import Weights
from stereofg.parameters.arrays import Bytes, Floats

STRIDE = 4
_BINS = 80


class Shapes(NamedTuple):
    descriptors: Bytes  # (rows / STRIDE, cols / STRIDE, bins): a running mean
    usual: Floats  # each descriptor's usual distance from it
    change: Bytes  # (rows, cols): the last comparison, which serves until there are new descriptors

    @classmethod
    def blank(cls, size: tuple[int, int]) -> "Shapes":
        grid = -(-size[0] // STRIDE), -(-size[1] // STRIDE)
        return cls(np.zeros((*grid, _BINS), np.uint8), np.zeros(grid, f), np.zeros(size, np.uint8))

    def start(self, descriptors: Bytes | None) -> None:
        self.descriptors[...] = 0 if descriptors is None else descriptors
        self.usual[...] = 255 if descriptors is None else 4
        self.change[...] = 0

    def compare(self, descriptors: Bytes, w: Weights) -> Bytes:
        """From 0, where the shape is the model's, to 255, where it has changed beyond doubt."""
        change = np.empty(self.usual.shape, np.uint8)
        _compare(descriptors, self.descriptors, self.usual, w.shape_threshold, change)
        # A descriptor notices an object from cells away.
        grown = cv2.resize(cv2.erode(change, square(1)), None, fx=STRIDE, fy=STRIDE)
        return np.ascontiguousarray(grown[: self.change.shape[0], : self.change.shape[1]])

    def learn(self, descriptors: Bytes, change: Bytes, objects: Bytes) -> None:
        near = cv2.dilate(np.ascontiguousarray(objects[::STRIDE, ::STRIDE]), square(2))
        _learn(descriptors, self.descriptors, self.usual, near)
        self.change[...] = change


@inlined
def _distance(now: Bytes, then: Bytes, y: int, x: int) -> float:
    total = np.int32(0)
    for index in range(_BINS):
        total = np.int32(total + abs(np.int32(np.int32(now[y, x, index]) - np.int32(then[y, x, index]))))
    return f(total) * f(1 / _BINS)


@kernel
def _compare(descriptors: Bytes, model: Bytes, usual: Floats, threshold: float, change: Bytes) -> None:
    for y in range(usual.shape[0]):
        for x in range(usual.shape[1]):
            excess = _distance(descriptors, model, y, x) / (threshold + f(1.5) * usual[y, x])
            change[y, x] = np.int32(f(255) * ramp(f(0.5) * excess - f(0.25)))


@kernel
def _learn(descriptors: Bytes, model: Bytes, usual: Floats, near: Bytes) -> None:
    for y in range(usual.shape[0]):
        for x in range(usual.shape[1]):
            if near[y, x]:
                continue
            distance = min(max(_distance(descriptors, model, y, x), f(0.01)), f(2) * usual[y, x] + f(4))
            usual[y, x] += f(0.1) * (distance - usual[y, x])
            for index in range(_BINS):
                old = np.int16(model[y, x, index])
                model[y, x, index] = old + ((np.int16(descriptors[y, x, index]) - old + 2) >> 2)
