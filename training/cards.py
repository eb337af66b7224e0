"""Clips that no camera would give: flat or patterned shapes on a flat or patterned wall, often without any noise.

They are what people draw to try a segmenter, and what screen recordings and renderings show.
"""

from collections.abc import Iterator

import cv2
import numpy as np
from numpy.random import Generator

from stereofg import Frame
from stereofg.parameters.arrays import Bytes, Floats
from training import patterns
from training.datasets import OBJECT

LENGTH = 60  # frames
_SHAPE = 128, 160
_PATTERNED = 0.75  # the share of surfaces that are drawn as test cards
_LEAST_CONTRAST = 25  # grey levels between a flat shape and a flat wall


def _surface(rng: Generator) -> Floats:
    if rng.random() < _PATTERNED:
        return patterns.card(rng, _SHAPE)
    levels = [
        (0, 0, 0),
        (255, 255, 255),
        rng.integers(256, size=3),
        [rng.integers(256)] * 3,
        255 * rng.integers(2, size=3),
    ]
    return np.full((*_SHAPE, 3), levels[rng.integers(len(levels))], np.float32)


def frames(rng: Generator) -> Iterator[tuple[Frame, Bytes]]:
    """A rectangle or an ellipse appears, or is there from the start. It moves, and may stop."""
    mixing = [np.eye(3), np.full((1, 3), 1 / 3), np.outer(rng.uniform(0.4, 1, 3), np.eye(3)[1])][rng.integers(3)]
    wall = cloth = cv2.transform(_surface(rng), mixing)
    while np.abs(cloth - wall).mean() < _LEAST_CONTRAST:
        cloth = cv2.transform(_surface(rng), mixing)
    half, scatter, round_ = rng.integers(4, 34, 2), rng.choice((0, 0, 1.5, 4)), rng.random() < 0.3
    start, stop = int(rng.choice((0, 1, 5, 10, 10, 20))), int(rng.integers(20, 2 * LENGTH))
    first, velocity = rng.uniform(0.2, 0.8, 2) * _SHAPE[::-1], rng.normal(0, 2, 2)
    for index in range(LENGTH):
        middle = np.rint((first + velocity * (min(index, stop) - start)) % _SHAPE[::-1]).astype(int)
        labels = np.zeros(_SHAPE, np.uint8)
        if index >= start and round_:
            cv2.ellipse(labels, middle.tolist(), half.tolist(), 0, 0, 360, OBJECT, cv2.FILLED)
        elif index >= start:
            cv2.rectangle(labels, (middle - half).tolist(), (middle + half).tolist(), OBJECT, cv2.FILLED)
        picture = cv2.copyTo(np.roll(cloth, middle, (1, 0)), labels, wall.copy())
        yield Frame(np.clip(picture + rng.normal(0, scatter, picture.shape), 0, 255).astype(np.uint8)), labels
