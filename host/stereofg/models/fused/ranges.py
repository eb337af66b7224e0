"""The range cue: whether each pixel is nearer than its background, level with it, or farther."""

from typing import NamedTuple

import cv2
import numpy as np

from stereofg._jit.pixelwise import above, f, in_bands, inlined, kernel, ramp, square
from stereofg.models.fused.settings import Weights
from stereofg.models.inpainting import inpaint
from stereofg.parameters.arrays import Bytes, Floats

UNKNOWN = -1.0
TRUSTED = 3  # frames for which a surface must be seen before it is the background
_HALO = 5  # pixels by which the matching window and the census fatten an object
_FIRST_VARIANCE = 0.04


class Verdicts(NamedTuple):
    """Each is the share of a pixel's neighbourhood, from 0 to 255."""

    nearer: Bytes
    core: Bytes  # nearer, and clear of the halo
    level: Bytes
    farther: Bytes
    camouflaged: Bytes  # of the core nearby, how much has the background's color


class Ranges(NamedTuple):
    """Disparities here are UNKNOWN rather than NaN."""

    disparity: Floats
    variance: Floats
    support: Floats  # frames for the disparity, less frames against it
    former: Floats  # the disparity that a farther one replaced, in case that was a reflection or a mismatch
    former_support: Floats
    guess: Floats  # a smooth continuation of `disparity` into its holes
    farther_for: Bytes  # frames

    @classmethod
    def blank(cls, size: tuple[int, int]) -> "Ranges":
        return cls._make([*np.zeros((6, *size), f), np.zeros(size, np.uint8)])

    def start(self, disparity: Floats | None, support: float) -> None:
        self.disparity[...] = UNKNOWN if disparity is None else disparity
        self.support[...] = np.where(self.disparity >= 0, support, 0)
        self.variance[...] = _FIRST_VARIANCE
        self.former_support[...] = self.farther_for[...] = 0
        self.fill_holes()

    def fill_holes(self) -> None:
        disparity, support = self.disparity[::4, ::4], self.support[::4, ::4]
        known = support >= np.clip(support.max(), 0.1, TRUSTED)
        if known.mean() > 0.15:  # a few patches say nothing about the rest
            cv2.resize(inpaint(np.ascontiguousarray(disparity), known.astype(f)), self.guess.shape[::-1], self.guess)
        else:
            self.guess[...] = UNKNOWN

    def compare(self, disparity: Floats, color_distance: Floats, age: int, from_stereo: bool, w: Weights) -> Verdicts:
        votes = np.empty((3, *disparity.shape), np.uint8)
        least_support = f(min(age, TRUSTED) - 0.5)
        in_bands(_compare, disparity.shape, disparity, color_distance, *self[:6], least_support, w.range_step, votes)
        nearer, level, farther = (cv2.blur(vote, (5, 5) if from_stereo else (3, 3)) for vote in votes)
        if not from_stereo:
            return Verdicts(nearer, cv2.min(cv2.add(nearer, nearer), votes[0]), level, farther, nearer)
        core = cv2.min(cv2.erode(cv2.dilate(nearer, square(1)), square(_HALO)), nearer)
        return Verdicts(nearer, core, cv2.erode(level, square(1)), farther, _camouflaged(core, color_distance, w))

    def learn(self, disparity: Floats, objects: Bytes, verdicts: Verdicts, w: Weights) -> Bytes:
        """Learn away from `objects`, and wherever a farther background has come into view, which is returned."""
        revealed, hidden = np.empty_like(objects), cv2.dilate(objects, square(2 * _HALO + 2))
        in_bands(
            _learn,
            objects.shape,
            disparity,
            hidden,
            verdicts.farther,
            *self[:5],
            self.farther_for,
            w.range_step,
            revealed,
        )
        return revealed

    def adopt(self, disparity: Floats, where: Bytes) -> None:
        """Take the frame's range `where` it says, and forget the halo of the old one where the frame has none."""
        where = where | cv2.dilate(where, square(2 * _HALO)) & (disparity < 0).view(np.uint8)
        cv2.copyTo(disparity, where, self.disparity)
        cv2.copyTo(np.where(disparity >= 0, f(TRUSTED), f(0)), where, self.support)


def _camouflaged(core: Bytes, color_distance: Floats, w: Weights) -> Bytes:
    inside = above(core[::4, ::4], 127)
    alike = inside & ~above(color_distance[::4, ::4], w.threshold)
    ratio = cv2.divide(cv2.blur(alike, (11, 11)), cv2.blur(inside, (11, 11)), scale=255)
    return cv2.resize(ratio, core.shape[::-1], interpolation=cv2.INTER_NEAREST)


@inlined
def _either(first: bool, one: float, other: float) -> float:
    """As arithmetic, since LLVM turns a choice that keeps the old value into a masked store, which is slow."""
    return other + f(first) * (one - other)


@inlined
def _tolerance(disparity: float, variance: float, step: float) -> float:
    return max(step + f(0.015) * disparity, f(3.5) * np.sqrt(variance))


@kernel
def _compare(
    seen: Floats,
    color_distance: Floats,
    disparity: Floats,
    variance: Floats,
    support: Floats,
    former: Floats,
    former_support: Floats,
    guess: Floats,
    least_support: float,
    step: float,
    votes: Bytes,
    start: int,
    stop: int,
) -> None:
    for y in range(start, stop):
        for x in range(seen.shape[1]):
            now, learned, guessed = seen[y, x], disparity[y, x], guess[y, x]
            known = support[y, x] > least_support
            expected = learned if known else guessed
            tolerance = _tolerance(expected, variance[y, x], step) * (f(1) if known else f(2))
            full = f(255) if (now >= f(0)) & (expected >= f(0)) else f(0)
            as_before = (abs(now - former[y, x]) < tolerance) & (color_distance[y, x] < f(3))
            rise = f(0) if as_before & (former_support[y, x] > f(0)) else (now - expected) / tolerance
            votes[0, y, x] = np.int32(full * ramp(f(2) * rise - f(1.5)))
            votes[1, y, x] = np.int32(full * ramp(f(2) - f(2) * abs(rise)))
            votes[2, y, x] = np.int32(full if known & (rise < f(-1.5)) else f(0))


@kernel
def _learn(
    seen: Floats,
    hidden: Bytes,
    farther: Bytes,
    disparity: Floats,
    variance: Floats,
    support: Floats,
    former: Floats,
    former_support: Floats,
    farther_for: Bytes,
    step: float,
    revealed: Bytes,
    start: int,
    stop: int,
) -> None:
    for y in range(start, stop):
        for x in range(seen.shape[1]):
            now, mean, scatter, weight = seen[y, x], disparity[y, x], variance[y, x], support[y, x]
            tolerance, error = _tolerance(mean, scatter, step), now - mean
            valid, clear = now >= f(0), hidden[y, x] == 0
            agrees = valid & (weight > f(0)) & (abs(error) < f(1.5) * tolerance)
            behind = valid & (error < -tolerance) & (farther[y, x] > 150)
            run = (f(farther_for[y, x]) + f(1)) * (f(1) if behind else f(0))
            reveal = run >= f(TRUSTED)
            farther_for[y, x] = np.int32(f(0) if reveal else run)
            revealed[y, x] = 255 if reveal else 0

            vote = f(1) if agrees else f(-1) if valid else f(-0.1)
            new_weight = min(max(weight + f(clear) * vote, f(0)), f(60))
            rate = f(1) / max(new_weight, f(1)) if clear & agrees else f(0)
            restart = reveal | (clear & valid & (new_weight <= f(0)))
            scatter += f(0.5) * rate * (min(error * error + f(1e-4), f(1)) - scatter)
            disparity[y, x] = mean + (f(1) if restart else rate) * error
            variance[y, x] = _either(restart, f(_FIRST_VARIANCE), scatter)
            support[y, x] = _either(restart, f(TRUSTED) if reveal else f(1), new_weight)

            # The replaced surface is remembered ten times as long as it was seen, and longer if it comes back.
            old, old_weight = former[y, x], former_support[y, x]
            old_weight -= f(~(clear & (abs(now - old) < tolerance))) * min(old_weight, f(1))
            replaces = reveal & (weight * f(10) > old_weight)
            former[y, x] = _either(replaces, mean, old)
            former_support[y, x] = _either(replaces, weight * f(10), old_weight)
