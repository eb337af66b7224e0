"""The shape cue: self-similarity descriptors for regions, and gradients for the pixels between them."""

from typing import NamedTuple

import cv2
import numpy as np

from stereofg.models.fused.pixelwise import f, inline, kernel
from stereofg.models.fused.settings import FusedSettings
from stereofg.models.interface import Bytes, Range

STRIDE = 4


class Shapes(NamedTuple):
    descriptors: Bytes  # (rows / STRIDE, cols / STRIDE, 80): a running median
    usual: Range  # each descriptor's usual distance from it

    @classmethod
    def blank(cls, shape: tuple[int, int]) -> "Shapes":
        grid = -(-shape[0] // STRIDE), -(-shape[1] // STRIDE)
        return cls(np.zeros((*grid, 80), np.uint8), np.zeros(grid, f))

    def start(self, descriptors: Bytes) -> None:
        self.descriptors[...] = descriptors
        self.usual[...] = 4

    def compare(self, descriptors: Bytes, shape: tuple[int, int], settings: FusedSettings) -> Bytes:
        """From 0, where the shape is the model's, to 255, where it has changed beyond doubt."""
        change = _change(descriptors, *self, f(settings.shape_threshold))
        # A descriptor notices an object from several cells away.
        change = cv2.erode(change, np.ones((3, 3), np.uint8))
        grown = cv2.resize(change, None, fx=STRIDE, fy=STRIDE, interpolation=cv2.INTER_LINEAR)
        return np.ascontiguousarray(grown[: shape[0], : shape[1]])

    def learn(self, descriptors: Bytes, objects: Bytes, rate: float) -> None:
        near = cv2.dilate(np.ascontiguousarray(objects[::STRIDE, ::STRIDE]), np.ones((5, 5), np.uint8))
        _learn(descriptors, *self, near, f(rate))


@inline
def _distance(now: Bytes, then: Bytes, y: int, x: int) -> f:
    total = np.int32(0)
    for index in range(80):
        total = np.int32(total + abs(np.int32(np.int32(now[y, x, index]) - np.int32(then[y, x, index]))))
    return f(total) * f(1 / 80)


@kernel
def _change(descriptors: Bytes, model: Bytes, usual: Range, threshold: f) -> Bytes:
    change = np.empty(usual.shape, np.uint8)
    for y in range(usual.shape[0]):
        for x in range(usual.shape[1]):
            excess = _distance(descriptors, model, y, x) / (threshold + f(1.5) * usual[y, x]) - f(0.5)
            change[y, x] = np.int32(min(max(excess * f(128), f(0)), f(255)))
    return change


@kernel
def _learn(descriptors: Bytes, model: Bytes, usual: Range, near: Bytes, rate: f) -> None:
    for y in range(usual.shape[0]):
        for x in range(usual.shape[1]):
            if near[y, x]:
                continue
            usual[y, x] += rate * (min(_distance(descriptors, model, y, x), 2 * usual[y, x] + 4) - usual[y, x])
            for index in range(80):
                old = np.int16(model[y, x, index])
                model[y, x, index] = old + ((np.int16(descriptors[y, x, index]) - old + 4) >> 3)


def gradients(grey: Bytes, background: Bytes, noise: float, settings: FusedSettings) -> tuple[Bytes, Bytes]:
    """The model's edge strength, and a vote on its texture: 0 kept whatever the light, 128 none, 255 replaced."""
    edges, votes = np.empty((2, *grey.shape), np.uint8)
    padded = [cv2.copyMakeBorder(image, 1, 1, 1, 1, cv2.BORDER_REPLICATE) for image in (grey, background)]
    _gradients(*padded, f(settings.texture_noise + 2 * noise**0.5), f(settings.texture_share), edges, votes)
    return edges, cv2.blur(votes, (5, 5))


@kernel
def _gradients(grey: Bytes, background: Bytes, noise: f, share: f, edges: Bytes, votes: Bytes) -> None:
    for y in range(edges.shape[0]):
        for x in range(edges.shape[1]):
            west, east, north, south = f(grey[y + 1, x]), f(grey[y + 1, x + 2]), f(grey[y, x + 1]), f(grey[y + 2, x + 1])
            old_west, old_east = f(background[y + 1, x]), f(background[y + 1, x + 2])
            old_north, old_south = f(background[y, x + 1]), f(background[y + 2, x + 1])
            old_across, old_down = old_east - old_west, old_south - old_north
            edges[y, x] = np.int32((abs(old_across) + abs(old_down)) * f(0.5))
            ratio = (west + east + north + south + f(16)) / (old_west + old_east + old_north + old_south + f(16))
            ratio = min(ratio, f(2))
            across, down, old_across, old_down = east - west, south - north, old_across * ratio, old_down * ratio
            differs = abs(across - old_across) + abs(down - old_down)
            agrees = abs(across) + abs(down) + abs(old_across) + abs(old_down) - differs
            replaced = min(max((differs - share * agrees - noise) / noise, f(0)), f(1))
            kept = min(max((agrees - differs) / (f(2) * noise), f(0)), f(1))
            votes[y, x] = np.int32(f(128) + f(127) * (replaced - kept))
