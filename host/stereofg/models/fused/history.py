"""What each pixel has lately done: kept still, blinked, differed as a rule, or stayed covered."""

from typing import NamedTuple

import cv2
import numpy as np

from stereofg._jit import compiling
from stereofg._jit.pixelwise import above, f, kernel, square
from stereofg._jit.vectors import absolute, aligned_zeros, minimum, splat, store, where
from stereofg.models.fused import features as ft
from stereofg.models.fused.features import plane
from stereofg.models.fused.gate import Updates
from stereofg.models.fused.tiles import AREA, TILE, Active, corner, put, row, squashed
from stereofg.parameters.arrays import Array, Bytes, Floats

_MEMORY = 60  # updates over which the rates are averaged
_PRIOR = 10  # updates of calm that a new pixel is credited with
_OFF, _ON = 135, 90  # DISTANCE above which a pixel is off its background (4.5 deviations), and below which it is back
_STILL_FLOOR, _STILL_DEVIATIONS = 5, 3  # grey levels, and deviations of noise, within which a pixel keeps still
_SHADOW_REACH, _SHADOW_RESTING = 32, 8  # pixels from a parked object, and frames of keeping still
_FAINT = 1e-6  # rates stop fading here, short of the denormal numbers


class History(NamedTuple):
    mask: Bytes  # of the last frame
    anchor: Bytes  # the luma that the pixel has kept for `still` frames
    still: Bytes
    covered: Array  # int32 milliseconds as foreground
    differs: Floats  # tiled: 1 if the pixel last was clearly off the background, and 0 if clearly on it
    blinks: Floats  # tiled: how often that changes, an update
    usual_distance: Floats  # tiled: running means of two features
    usual_edge_change: Floats

    @classmethod
    def blank(cls, shape: tuple[int, int]) -> "History":
        planes = (np.zeros(shape, kind) for kind in (np.uint8, np.uint8, np.uint8, np.int32))
        return cls._make([*planes, *aligned_zeros((4, shape[0] * shape[1] // AREA, AREA), f)])

    def start(self) -> None:
        for array in self:
            array[...] = 0

    def describe(self, active: Active, features: Bytes) -> None:
        _describe(self.blinks, self.usual_distance, self.usual_edge_change, active.tiles, features)

    def watch(self, luma: Bytes, noise: float) -> None:
        """Count the frames for which each pixel has kept still."""
        _watch(
            luma.ravel(),
            np.uint8(min(_STILL_FLOOR + _STILL_DEVIATIONS * noise**0.5, 200)),
            self.anchor.ravel(),
            self.still.ravel(),
        )

    def learn(self, features: Bytes, updates: Updates, typical: Bytes, age: int) -> None:
        """Blinks count everywhere, so that a screen under the mask shows as one; the rest only where `typical`."""
        _learn(features, *updates, typical, 1 / min(age + _PRIOR, _MEMORY), *self[4:])

    def parked(self, mask: Bytes, elapsed: int, hold: int) -> Bytes | None:
        """Run the clocks of covered pixels, and return those that have been covered for `hold` and keep still.

        The clear, resting pixels around them come too, or a parked object's shadow would be left to pass for one.
        """
        parked = np.empty_like(mask)
        times = np.int32(min(elapsed, hold)), np.int32(hold)
        if not _expire(mask, self.mask, self.still, self.covered, *times, parked):
            return None
        return parked | cv2.dilate(parked, square(_SHADOW_REACH)) & ~mask & above(self.still, _SHADOW_RESTING)


@compiling.kernel
def _describe(blinks: Floats, distance: Floats, edge_change: Floats, tiles: Array, features: Bytes) -> None:
    for slot, tile in enumerate(tiles):
        for at in range(0, AREA, TILE):
            here = tile * AREA + at
            put(features, plane(slot, ft.BLINKING) + at, squashed(row(blinks, here), 0.15))
            put(features, plane(slot, ft.USUAL_DISTANCE) + at, 2 * row(distance, here))
            put(features, plane(slot, ft.USUAL_EDGE_CHANGE) + at, row(edge_change, here))


@kernel
def _watch(luma: Bytes, tolerance: np.uint8, anchor: Bytes, still: Bytes) -> None:
    for at in range(len(luma)):
        now, kept = luma[at], anchor[at]
        steady = np.uint8(max(now, kept) - min(now, kept)) <= np.uint8(tolerance + (now >> 5))  # and 3% of the luma
        keep = np.uint8(255 if steady else 0)  # as bit masks, since LLVM would make slow masked stores of a choice
        anchor[at] = now ^ ((now ^ kept) & keep)
        still[at] = np.uint8(min(still[at], np.uint8(254)) + 1) & keep


@compiling.kernel
def _learn(
    features: Bytes,
    tiles: Array,
    slots: Array,
    weights: Floats,
    typical: Bytes,
    rate: float,
    differs: Floats,
    blinks: Floats,
    usual_distance: Floats,
    usual_edge_change: Floats,
) -> None:
    cols = typical.shape[1]
    for number, tile in enumerate(tiles):
        slot, step = slots[number], min(rate * weights[number], 1)
        for y in range(TILE):
            here, pixel = tile * AREA + y * TILE, corner(tile, cols, cols) + y * cols
            nearest = main = edge_change = zero = splat(0, np.float32, TILE)
            if slot >= 0:
                at = plane(slot, 0) + y * TILE
                nearest, main = row(features, at + ft.DISTANCE * AREA), row(features, at + ft.MAIN_DISTANCE * AREA)
                edge_change = row(features, at + ft.EDGE_CHANGE * AREA)
            was, blinked = row(differs, here), row(blinks, here)
            off = where(nearest > _OFF - (_OFF - _ON) * was, 1, zero)
            store(differs, here, off)
            store(blinks, here, blinked + step * (absolute(off - was) + _FAINT - blinked))
            usual = row(typical, pixel)
            for means, values in (usual_distance, main), (usual_edge_change, edge_change):
                mean = row(means, here)
                store(means, here, mean + minimum(usual, step) * (values + _FAINT - mean))


@kernel
def _expire(mask: Bytes, last: Bytes, still: Bytes, covered: Array, elapsed: int, hold: int, parked: Bytes) -> np.uint8:
    any_due = np.uint8(0)
    for y in range(mask.shape[0]):
        for x in range(mask.shape[1]):
            old = covered[y, x]
            longer = np.int32(min(old, np.int32(hold - elapsed)) + elapsed) if last[y, x] else old
            # A pixel that drops out for a frame loses only some of its time.
            time = longer if mask[y, x] else np.int32(old - (old >> 2) - np.int32(old > 0))
            due = (mask[y, x] != 0) & (time >= hold) & (still[y, x] > 0)
            covered[y, x] = 0 if due else time
            parked[y, x] = 255 if due else 0
            any_due = np.uint8(any_due | due)
    return any_due
