"""What each pixel has lately done: kept still, flickered, or stayed covered."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from stereofg._jit.pixelwise import above, f, kernel, share, square
from stereofg.models.fused.settings import Weights
from stereofg.parameters.arrays import Bytes, Floats

Clocks = NDArray[np.int32]


class History(NamedTuple):
    mask: Bytes  # of the last frame
    anchor: Bytes  # the luma that the pixel has kept for `still` frames
    still: Bytes
    differs: Bytes  # whether color last was clearly off the background, rather than clearly on it
    flicker: Floats  # how often `differs` changes, a frame, less what passing objects account for
    covered: Clocks  # milliseconds as foreground

    @classmethod
    def blank(cls, size: tuple[int, int]) -> "History":
        return cls._make(np.zeros(size, kind) for kind in (np.uint8, np.uint8, np.uint8, np.uint8, f, np.int32))

    def start(self) -> None:
        for array in self:
            array[...] = 0

    def watch(self, grey: Bytes, color_distance: Floats, noise: float, rate: float, w: Weights) -> Bytes:
        """Take in a frame, and return where the last one differed all around a pixel."""
        solid = cv2.erode(self.differs, square(2))
        _watch(grey, color_distance, solid, f(4 + 3 * noise**0.5), f(rate), w.traffic, *self[1:5])
        return solid

    def restless(self, w: Weights) -> Bytes:
        """Where the background keeps coming and going, too quickly for objects to be the cause."""
        return cv2.medianBlur(above(self.flicker, w.restless), 3)

    def parked(self, mask: Bytes, elapsed: int, hold: int) -> Bytes:
        """Run the clocks of covered pixels, and return those that have been covered for `hold` and keep still."""
        parked = np.empty_like(mask)
        _expire(mask, self.mask, self.still, self.covered, np.int32(min(elapsed, hold)), np.int32(hold), parked)
        return parked


@kernel
def _watch(
    grey: Bytes,
    distance: Floats,
    solid: Bytes,
    noise: float,
    rate: float,
    traffic: float,
    anchor: Bytes,
    still: Bytes,
    differs: Bytes,
    flicker: Floats,
) -> None:
    for y in range(grey.shape[0]):
        for x in range(grey.shape[1]):
            now, kept, frames, was = f(grey[y, x]), f(anchor[y, x]), f(still[y, x]), share(differs[y, x])
            steady = f(1) if abs(now - kept) < noise + f(0.03) * now else f(0)
            anchor[y, x] = np.int32(now + steady * f(0.75) * (kept - now) + f(0.5))
            still[y, x] = np.int32(steady * min(frames + f(1), f(255)))
            off = f(1) if distance[y, x] > f(4.5) - f(2.3) * was else f(0)
            differs[y, x] = np.int32(f(255) * off)
            passing = traffic * share(solid[y, x]) * off * (f(1) - steady)
            flicker[y, x] += rate * (abs(off - was) - passing + f(1e-6) - flicker[y, x])


@kernel
def _expire(mask: Bytes, last: Bytes, still: Bytes, covered: Clocks, elapsed: int, hold: int, parked: Bytes) -> None:
    for y in range(mask.shape[0]):
        for x in range(mask.shape[1]):
            old = covered[y, x]
            longer = np.int32(min(old, np.int32(hold - elapsed)) + elapsed) if last[y, x] else old
            # A pixel that drops out for a frame loses only some of its time.
            time = longer if mask[y, x] else np.int32(old - (old >> 2) - np.int32(old > 0))
            due = (mask[y, x] != 0) & (time >= hold) & (still[y, x] > 0)
            covered[y, x] = 0 if due else time
            parked[y, x] = 255 if due else 0
