"""What a building adds to a composite: shadows on its wall, and reflections in its glass.

Some of those belong to *outsiders*, which are themselves out of view.
"""

from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from stereofg.parameters.arrays import Doubles, Floats
from training import patterns, sprites
from training.datasets import photographs
from training.patterns import log_uniform
from training.walkers import SHAPE, Walker, random_walker

_OUTSIDER_HEIGHT = 80  # pixels, before one is enlarged
_MIRRORED = np.diag((-1.0, 1.0))


def _layer(walker: Walker, index: int, linear: Doubles, offset: Doubles) -> Floats:
    """The walker's colors times its coverage, and that coverage, over the whole frame. `offset` is in its heights."""
    pose, matrix = walker.placing(index, linear)
    matrix[:, 2] += offset * len(pose)
    return cv2.warpAffine(np.dstack([pose[..., :3] * pose[..., 3:], pose[..., 3]]), matrix, SHAPE[::-1])


def _panes(rng: Generator, wall: Floats) -> Floats:
    """1 in a row of windows and glass doors, between their frames."""
    rows, cols = np.indices(SHAPE, np.float32)
    across, down = cols + rng.normal(0, 0.05) * rows + rng.uniform(0, 99), rows + rng.normal(0, 0.2) * cols
    width, height, frame = log_uniform(rng, 14, 90), log_uniform(rng, 35, 200), rng.uniform(2, 9)
    glazed = rng.random(64) < rng.uniform(0.4, 1)
    inside = glazed[(across // width).astype(int) % 64] & (across % width > frame) & (down % height > frame)
    return cv2.GaussianBlur(inside * wall, (3, 3), 0.6)


class Building:
    def __init__(self, rng: Generator, data: Path, frames: int) -> None:
        rows, cols = np.indices(SHAPE, np.float32)
        base = rng.uniform(0.35, 1.0) * SHAPE[0] + rng.normal(0, 0.25) * (cols - SHAPE[1] / 2)
        self._wall = patterns.step(base - rows, 1)
        # A wall shadow stands upright, beside its owner.
        self._casting = np.array([[rng.uniform(0.5, 1.5), rng.normal(0, 0.3)], [0, rng.uniform(0.6, 1.3)]])
        self._cast_to = np.array([rng.choice((-1, 1)) * log_uniform(rng, 0.12, 1.2), rng.uniform(-0.4, 0.1)])
        self._mirrored_to = np.array([rng.choice((-1, 1)) * log_uniform(rng, 0.12, 0.8), rng.uniform(-0.2, 0)])
        self._glass = (_panes(rng, self._wall) * (rng.random() < 0.6))[..., None]
        self._transmittance, self._reflectance = log_uniform(rng, 0.1, 0.8), log_uniform(rng, 0.08, 0.35)
        street = patterns.cropped(rng, photographs(data)[rng.integers(len(photographs(data)))], SHAPE)
        self._street = cv2.GaussianBlur(street, (0, 0), log_uniform(rng, 0.7, 12)) * np.float32(rng.uniform(0.5, 1.5))
        self._framing = patterns.color(rng, 60, 240) if rng.random() < 0.6 else None
        self._blur = log_uniform(rng, 0.5, 3)

        def outsiders(most: int) -> list[tuple[Walker, Doubles]]:
            drawn = [
                (sprites.person, sprites.vehicle)[rng.integers(2)](rng, data) for _ in range(rng.integers(most + 1))
            ]
            starts = rng.integers(2, frames * 2 // 3, len(drawn))
            return [
                (
                    random_walker(rng, sprite, _OUTSIDER_HEIGHT, frames, int(start), overhead=False),
                    log_uniform(rng, 0.6, 2.5) * np.eye(2),
                )
                for sprite, start in zip(drawn, starts, strict=True)
            ]

        self._reflected = outsiders(2)
        self._shading = [(walker, size @ rng.normal(0, 0.7, (2, 2))) for walker, size in outsiders(2)]

    def glaze(self, picture: Floats, walkers: list[Walker], index: int) -> None:
        """Put the glass into `picture`, with what it reflects."""
        if not self._glass.any():
            return
        if self._framing is not None:
            picture += (self._framing - picture) * cv2.dilate(self._glass, np.ones((7, 7)))[..., None] * 0.85
        mirrored = self._street
        for walker, linear in [*self._reflected, *((walker, _MIRRORED @ walker.turn) for walker in walkers)]:
            layer = cv2.GaussianBlur(_layer(walker, index, linear, self._mirrored_to), (0, 0), self._blur)
            mirrored = mirrored * (1 - layer[..., 3:]) + layer[..., :3]
        picture += (picture * np.float32(self._transmittance - 1) + mirrored * self._reflectance) * self._glass

    def shade(self, cast: Floats, walkers: list[Walker], index: int, penumbra: float) -> None:
        """`cast` is the share of the sun that is hidden. Bend those shadows up the wall, and add the outsiders'."""

        def hidden(placed: list[tuple[Walker, Doubles]]) -> Floats:
            layers = [_layer(walker, index, linear, self._cast_to)[..., 3] for walker, linear in placed]
            return cv2.GaussianBlur(np.max([0 * cast, *layers], axis=0), (0, 0), penumbra)

        upright = hidden([(walker, self._casting) for walker in walkers])
        cast[...] = np.maximum(cast + (upright - cast) * self._wall, hidden(self._shading)) * (1 - self._glass[..., 0])
