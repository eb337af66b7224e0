"""The range cue: whether each pixel is nearer than its background, as far, or farther."""

from typing import NamedTuple

import cv2
import numpy as np

from stereofg.models.fused.lighting import spread
from stereofg.models.fused.pixelwise import f, inline, kernel
from stereofg.models.fused.settings import FusedSettings
from stereofg.models.interface import Bytes, Range

UNKNOWN = -1.0
_REVEALED = 3  # frames for which a farther surface must be seen before it is the background


class Verdicts(NamedTuple):
    """Each is the share of a pixel's neighbourhood, from 0 to 255."""

    nearer: Bytes
    core: Bytes  # nearer, and clear of the halo that the matching window adds
    same: Bytes
    farther: Bytes


class Ranges(NamedTuple):
    disparity: Range  # of the background, or UNKNOWN
    variance: Range
    support: Range  # frames for it, less frames against it
    former: Range  # the disparity that a farther one replaced
    former_support: Range
    guess: Range  # a smooth continuation of `disparity` into its holes
    farther_for: Bytes  # frames

    @classmethod
    def blank(cls, shape: tuple[int, int]) -> "Ranges":
        ranges = cls._make([*(np.zeros(shape, f) for _ in range(6)), np.zeros(shape, np.uint8)])
        ranges.start(np.full(shape, UNKNOWN, f), 0)
        return ranges

    def start(self, disparity: Range, support: float) -> None:
        self.disparity[...] = disparity
        self.support[...] = np.where(disparity >= 0, support, 0)
        self.variance[...] = 0.04
        self.former_support[...] = self.farther_for[...] = 0
        self.fill_holes()

    def fill_holes(self) -> None:
        disparity, support = self.disparity[::4, ::4], self.support[::4, ::4]
        known = support >= min(3, max(support.max(), 0.1))
        if known.any():
            guess = spread(np.ascontiguousarray(disparity), known.astype(f))
            self.guess[...] = cv2.resize(guess, self.guess.shape[::-1])
        else:
            self.guess[...] = UNKNOWN

    def compare(self, disparity: Range, distance: Range, age: int, halo: int, settings: FusedSettings) -> Verdicts:
        votes = np.empty((3, *disparity.shape), np.uint8)
        _compare(disparity, distance, *self[:6], f(min(age, 3) - 0.5), f(settings.range_step), votes)
        nearer, same, farther = (cv2.blur(vote, (5, 5) if halo else (3, 3)) for vote in votes)
        if not halo:
            return Verdicts(nearer, cv2.min(nearer, votes[0]), same, farther)
        # Holes are no evidence against an object; only what is known to be background trims its core.
        core = cv2.min(cv2.erode(cv2.dilate(nearer, _square(1)), _square(halo)), nearer)
        return Verdicts(nearer, core, cv2.erode(same, _square(1)), farther)

    def learn(self, disparity: Range, clear: Bytes, farther: Bytes, settings: FusedSettings) -> Bytes:
        """Returns where a farther background has just been adopted."""
        revealed = np.empty_like(clear)
        _learn(disparity, clear, farther, *self[:5], self.farther_for, f(settings.range_step), revealed)
        return revealed

    def adopt(self, disparity: Range, where: Bytes) -> None:
        _adopt(disparity, where, self.disparity, self.support)


def _square(radius: int) -> Bytes:
    return np.ones((2 * radius + 1,) * 2, np.uint8)


@inline
def _tolerance(disparity: f, variance: f, step: f) -> f:
    return max(step + f(0.015) * disparity, f(3.5) * np.sqrt(variance))


@kernel
def _compare(
    seen: Range,
    distance: Range,
    disparity: Range,
    variance: Range,
    support: Range,
    former: Range,
    former_support: Range,
    guess: Range,
    trusted: f,
    step: f,
    votes: Bytes,
) -> None:
    for y in range(seen.shape[0]):
        for x in range(seen.shape[1]):
            now = seen[y, x]
            known = support[y, x] > max(trusted, f(0))
            expected = disparity[y, x] if known else guess[y, x]
            tolerance = _tolerance(expected, variance[y, x], step) * (f(1) if known else f(2))
            valid = (now >= f(0)) & (expected >= f(0))
            returned = (former_support[y, x] > f(0)) & (abs(now - former[y, x]) < tolerance) & (distance[y, x] < f(3))
            rise = f(0) if returned else (now - expected) / tolerance
            votes[0, y, x] = np.int32(f(255) * min(max(f(2) * rise - f(1.5), f(0)), f(1))) if valid else 0
            same = min(max(f(2) - f(2) * abs(rise), f(0)), f(1))
            votes[1, y, x] = np.int32(f(255) * same) if valid else 0
            votes[2, y, x] = 255 if valid & known & (rise < f(-1.5)) else 0


@kernel
def _learn(
    seen: Range,
    clear: Bytes,
    farther: Bytes,
    disparity: Range,
    variance: Range,
    support: Range,
    former: Range,
    former_support: Range,
    farther_for: Bytes,
    step: f,
    revealed: Bytes,
) -> None:
    for y in range(seen.shape[0]):
        for x in range(seen.shape[1]):
            now, mean, spread, weight = seen[y, x], disparity[y, x], variance[y, x], support[y, x]
            tolerance = _tolerance(mean, spread, step)
            valid, learning = now >= f(0), clear[y, x] != 0
            error = now - mean
            agrees = valid & (weight > f(0)) & (abs(error) < f(1.5) * tolerance)
            behind = valid & (error < -tolerance) & (farther[y, x] > 150)
            run = np.int32(farther_for[y, x]) + np.int32(1) if behind else np.int32(0)
            reveal = run >= _REVEALED

            change = f(1) if agrees else f(-1) if valid else f(-0.1)
            new_weight = min(max(weight + change, f(0)), f(60)) if learning else weight
            rate = f(1) / max(new_weight, f(1)) if learning & agrees else f(0)
            restart = reveal | (learning & valid & (new_weight <= f(0)))
            old, old_weight = former[y, x], former_support[y, x]
            returned = learning & (abs(now - old) < tolerance) & (old_weight > f(0))

            disparity[y, x] = now if restart else mean + rate * error
            variance[y, x] = f(0.04) if restart else spread + f(0.5) * rate * (min(error * error + f(1e-4), f(1)) - spread)
            support[y, x] = f(_REVEALED) if reveal else f(1) if restart else new_weight
            replaces = reveal & (weight * f(10) > old_weight)
            former[y, x] = mean if replaces else old
            former_support[y, x] = weight * f(10) if replaces else old_weight if returned else max(old_weight - f(1), f(0))
            farther_for[y, x] = 0 if reveal else run
            revealed[y, x] = 255 if reveal else 0


@kernel
def _adopt(seen: Range, where: Bytes, disparity: Range, support: Range) -> None:
    for y in range(seen.shape[0]):
        for x in range(seen.shape[1]):
            if where[y, x]:
                disparity[y, x] = seen[y, x]
                support[y, x] = _REVEALED if seen[y, x] >= 0 else 0
