"""The range cue: how much nearer each pixel is than its background, against the noise that this sensor has shown."""

from typing import Any, NamedTuple

import cv2
import numpy as np

from stereofg._jit.compiling import inlined, kernel
from stereofg._jit.pixelwise import square
from stereofg._jit.vectors import (
    absolute,
    aligned_zeros,
    load,
    mask_bits,
    maximum,
    minimum,
    popcount,
    sqrt,
    store,
    where,
)
from stereofg.models.fused import features as ft
from stereofg.models.fused.features import plane
from stereofg.models.fused.gate import Updates
from stereofg.models.fused.tiles import AREA, CELL, CELLS, TILE, Active, corner, put, row, squashed, squashed_signed
from stereofg.models.inpainting import inpaint
from stereofg.parameters.arrays import Array, Bytes, Floats

UNKNOWN = -1.0
TRUSTED = 3  # frames for which a surface must be seen before it is the background
HALO = 5  # pixels by which a matching window fattens an object

_TOLERANCE = 4.0  # standard deviations within which two disparities are one surface
_RELATIVE_NOISE = 0.004  # the share of a disparity that is always allowed for
_MATCHER_NOISE = 0.1  # pixels by which our own matcher's result may move with the light
_NOISE_QUANTILE, _NOISE_DEVIATIONS = 0.75, 1.15  # of the absolute errors, and where that is on a normal distribution
_NOISE_SAMPLES = 40  # along each side of the frame
_LEAST_DROP = 0.04  # the share by which a surface must be farther to be another one
_MOST_SUPPORT = 60  # updates
_REMEMBERED = 10  # times as long as it was seen, a surface that a farther one replaced may come back
_LEAST_KNOWN = 0.15  # the share of the frame from which holes are filled; a few patches say nothing about the rest
_CLEARLY_NEARER, _FAR_NEARER = 191, 228  # the feature NEARER at 4 and at 15 standard deviations
_BURNT_OUT = 240  # grey levels
_LEAST_CHANGED = 5  # of a cell's 16 pixels


class Ranges(NamedTuple):
    """Disparities here are UNKNOWN rather than NaN."""

    disparity: Floats
    variance: Floats  # beyond the sensor's
    support: Floats  # updates for the disparity, less updates against it
    former: Floats  # the disparity that a farther one replaced, in case that was a reflection or a mismatch
    former_support: Floats
    inpainted: Floats  # a smooth continuation of `disparity` into its holes
    outliers: Floats  # how often the pixel is off its background with no object near
    farther_for: Bytes  # frames

    @classmethod
    def blank(cls, shape: tuple[int, int]) -> "Ranges":
        return cls._make([*(aligned_zeros(shape, np.float32) for _ in range(7)), np.zeros(shape, np.uint8)])

    def start(self, disparity: Floats | None, support: float, where: Array | bool = True) -> None:
        if disparity is None and not self.support.any():
            return  # a camera without range never touches these arrays, and so they take no memory
        np.copyto(self.disparity, UNKNOWN if disparity is None else disparity, where=where)
        np.copyto(self.support, np.float32(support) * (self.disparity >= 0), where=where)
        for array in self.variance, self.former_support, self.outliers, self.farther_for:
            np.copyto(array, 0, where=where)
        self.fill_holes()

    def known(self, age: int) -> Floats:
        """The disparities that are trusted, with NaN for the others."""
        return np.where(self.support > _least_support(age), self.disparity, np.float32("nan"))

    def fill_holes(self) -> None:
        disparity, support = self.disparity[::CELL, ::CELL], self.support[::CELL, ::CELL]
        known = support >= np.clip(support.max(), 0.1, TRUSTED)
        if known.mean() > _LEAST_KNOWN:
            filled = inpaint(np.ascontiguousarray(disparity), known.astype(np.float32))
            cv2.resize(filled, self.inpainted.shape[::-1], self.inpainted)
        else:
            self.inpainted[...] = UNKNOWN

    def measure_noise(self, disparity: Floats, objects: Bytes, *, stereo: bool) -> float | None:
        """The sensor's standard deviation in disparity, if enough of the frame can be compared."""
        grid = tuple(slice(None, None, max(1, side // _NOISE_SAMPLES)) for side in disparity.shape)
        now = disparity[grid]
        errors = np.abs(now - self.disparity[grid])[(now >= 0) & (self.support[grid] > 0) & (objects[grid] == 0)]
        if len(errors) < _NOISE_SAMPLES:
            return None
        rank = int(_NOISE_QUANTILE * len(errors))
        return float(np.hypot(np.partition(errors, rank)[rank] / _NOISE_DEVIATIONS, _MATCHER_NOISE * stereo))

    def mark_changes(self, disparity: Floats, noise: float, age: int, marked: Bytes) -> None:
        """Mark the cells that are off their background."""
        _mark(disparity, *self[:3], self.inpainted, noise, _least_support(age), marked)

    def describe(self, disparity: Floats, active: Active, noise: float, age: int, features: Bytes) -> None:
        _describe(disparity, *self[:7], active.tiles, noise, _least_support(age), features)

    def learn(self, disparity: Floats, updates: Updates, objects: Bytes, still: Bytes, noise: float) -> Bytes | None:
        """Learn away from `objects`, and wherever a farther surface has come into view and stays, which is returned."""
        revealed, hidden = np.zeros_like(objects), cv2.dilate(objects, square(2 * HALO))
        arrays = *self[:5], self.outliers, self.farther_for
        found = _learn(disparity, *arrays, updates.tiles, updates.weights, hidden, still, noise, revealed)
        return revealed if found else None

    def absorb(self, disparity: Floats, where: Bytes) -> None:
        """Take the frame's range `where` it says, and forget the halo of the old one where the frame has none."""
        where = where | cv2.dilate(where, square(2 * HALO)) & (disparity < 0).view(np.uint8)
        cv2.copyTo(disparity, where, self.disparity)
        cv2.copyTo(np.float32(TRUSTED) * (disparity >= 0), where, self.support)


def add_range_prior(features: Bytes, active: Active, weight: int, odds: Array, *, stereo: bool) -> None:
    """Add `weight` to the odds of pixels that only range can show, since the network trims whatever may be a halo.

    Those are the nearer ones that are burnt out in the frame and in the background, and with a depth map, whose
    outlines are sharper than a matcher's, all that are far nearer.
    """
    _add_prior(features, active.tiles, weight, 255 if stereo else _FAR_NEARER, odds)


def _least_support(age: int) -> float:
    return max(min(age, TRUSTED), 1) - 0.5


@inlined
def _deviation(disparity: Any, variance: Any, noise: float) -> Any:
    return sqrt(variance + (noise * noise + 1e-8) + _RELATIVE_NOISE**2 * disparity * disparity)


@kernel
def _mark(
    seen: Floats,
    disparity: Floats,
    variance: Floats,
    support: Floats,
    inpainted: Floats,
    noise: float,
    least_support: float,
    marked: Bytes,
) -> None:
    cols = seen.shape[1]
    for y in range(marked.shape[0]):
        for x in range(0, marked.shape[1], CELLS):
            bits = 0
            for line in range(CELL):
                at = (y * CELL + line) * cols + x * CELL
                now = row(seen, at)
                expected = where(row(support, at) > least_support, row(disparity, at), row(inpainted, at))
                off = absolute(now - expected) > _TOLERANCE * _deviation(expected, row(variance, at), noise)
                bits |= mask_bits(off & (now >= 0) & (expected >= 0)) << line * TILE
            for cell in range(CELLS):
                if popcount(bits >> cell * CELL & 0x000F_000F_000F_000F) >= _LEAST_CHANGED:
                    marked[y, x + cell] = 255


@kernel
def _describe(
    seen: Floats,
    disparity: Floats,
    variance: Floats,
    support: Floats,
    former: Floats,
    former_support: Floats,
    inpainted: Floats,
    outliers: Floats,
    tiles: Array,
    noise: float,
    least_support: float,
    features: Bytes,
) -> None:
    cols = seen.shape[1]
    for slot, tile in enumerate(tiles):
        for y in range(TILE):
            at, out = corner(tile, cols, cols) + y * cols, plane(slot, 0) + y * TILE
            now, held = row(seen, at), row(support, at)
            known = held > least_support
            expected = where(known, row(disparity, at), row(inpainted, at))
            deviation = _deviation(expected, row(variance, at), noise)
            is_back = (row(former_support, at) > 0) & (absolute(now - row(former, at)) < _TOLERANCE * deviation)
            both = (now >= 0) & (expected >= 0)
            rise = where(both, now - where(is_back, row(former, at), expected), 0)
            scale = maximum(expected, 0) + deviation
            put(features, out + ft.NEARER * AREA, squashed_signed(rise, _TOLERANCE * deviation))
            put(features, out + ft.RISE * AREA, squashed_signed(rise, 0.1 * scale))
            put(features, out + ft.HAS_RANGE * AREA, where(both, 255, where(now >= 0, 128, 0 * now)))
            put(features, out + ft.RANGE_SUPPORT * AREA, where(known, squashed(held, 2 * TRUSTED), 0))
            put(features, out + ft.RANGE_DEVIATION * AREA, squashed(deviation, 0.02 * scale))
            put(features, out + ft.USUAL_RISE * AREA, squashed(row(outliers, at), 0.1))


@kernel
def _add_prior(features: Bytes, tiles: Array, weight: int, far_nearer: int, odds: Array) -> None:
    cols = odds.shape[1]
    for slot, tile in enumerate(tiles):
        for y in range(TILE):
            at, first = corner(tile, cols, cols) + y * cols, plane(slot, 0) + y * TILE
            darkest = minimum(row(features, first + ft.FRAME_LUMA * AREA), row(features, first + ft.MODEL_LUMA * AREA))
            nearer, old = row(features, first + ft.NEARER * AREA), load(odds, at, TILE)
            shown = (nearer > far_nearer) | ((darkest > _BURNT_OUT) & (nearer > _CLEARLY_NEARER))
            store(odds, at, where(shown, old + weight, old))


@kernel
def _learn(
    seen: Floats,
    disparity: Floats,
    variance: Floats,
    support: Floats,
    former: Floats,
    former_support: Floats,
    outliers: Floats,
    farther_for: Bytes,
    tiles: Array,
    weights: Floats,
    hidden: Bytes,
    still: Bytes,
    noise: float,
    revealed: Bytes,
) -> int:
    cols, found = seen.shape[1], 0
    for number, tile in enumerate(tiles):
        for y in range(TILE):
            at = corner(tile, cols, cols) + y * cols
            now, mean, scatter, held = row(seen, at), row(disparity, at), row(variance, at), row(support, at)
            tolerance, error, zero = _TOLERANCE * _deviation(mean, scatter, noise), now - mean, 0 * now
            valid, clear = now >= 0, load(hidden, at, TILE) == 0
            agrees = valid & (held > 0) & (absolute(error) < 1.5 * tolerance)
            # Something that moves has a wrong range if the two views are not taken at the same moment.
            farther = valid & (held > 0) & (0 - error > maximum(1.5 * tolerance, _LEAST_DROP * mean))
            run = where(farther & (load(still, at, TILE) > 0), row(farther_for, at) + 1, 0)
            reveal = run >= TRUSTED
            put(farther_for, at, where(reveal, 0, run))
            put(revealed, at, where(reveal, 255, zero))
            found |= mask_bits(reveal)

            weight = where(clear, minimum(held, weights[number] - 1) + 1, 0)  # one outlier cannot undo a young surface
            vote = where(agrees, weight, where(valid, 0 - weight, -0.1 * weight))
            new_held = minimum(maximum(held + vote, 0), _MOST_SUPPORT)
            rate = where(agrees, weight / maximum(new_held, 1), 0)
            restart = reveal | (clear & valid & (new_held <= 0))
            excess = maximum(error * error - noise * noise, 1e-8)
            store(disparity, at, where(restart, now, mean + rate * error))
            store(variance, at, where(restart, 0, scatter + 0.5 * rate * (excess - scatter)))
            store(support, at, where(reveal, TRUSTED, where(restart, 1, new_held)))
            outlier = where(valid & (held > 0) & (absolute(error) > tolerance), 1, zero + 1e-6)
            store(outliers, at, row(outliers, at) + weight * (1 / _MOST_SUPPORT) * (outlier - row(outliers, at)))

            old, old_held = row(former, at), row(former_support, at)
            old_held = where(
                clear & (absolute(now - old) < tolerance), old_held, maximum(old_held - weights[number], 0)
            )
            replaces = reveal & (held * _REMEMBERED > old_held)
            store(former, at, where(replaces, mean, old))
            store(former_support, at, where(replaces, held * _REMEMBERED, old_held))
    return found
