"""What each pixel has lately done: kept still, flickered, or stayed covered."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stereofg.models.fused.pixelwise import f, kernel
from stereofg.models.interface import Bytes, Range


class History(NamedTuple):
    mask: Bytes  # of the last frame
    anchor: Bytes  # the luma that the pixel has kept for `still` frames
    still: Bytes
    differs: Bytes  # whether colour last was clearly off the background, rather than clearly on it
    flicker: Range  # how often `differs` changes, a frame
    covered: NDArray[Any]  # milliseconds as foreground

    @classmethod
    def blank(cls, shape: tuple[int, int]) -> "History":
        return cls._make(np.zeros(shape, kind) for kind in (np.uint8, np.uint8, np.uint8, np.uint8, f, np.int32))


@kernel
def watch(
    grey: Bytes, distance: Range, noise: f, rate: f, anchor: Bytes, still: Bytes, differs: Bytes, flicker: Range
) -> None:
    for y in range(grey.shape[0]):
        for x in range(grey.shape[1]):
            now, kept = f(grey[y, x]), f(anchor[y, x])
            steady = abs(now - kept) < noise + f(0.03) * now
            anchor[y, x] = np.int32(f(0.75) * kept + f(0.25) * now + f(0.5) if steady else now)
            still[y, x] = min(np.int32(still[y, x]) + np.int32(1), np.int32(250)) if steady else 0
            was = differs[y, x] != 0
            off = distance[y, x] > (f(2.2) if was else f(4.5))
            differs[y, x] = 1 if off else 0
            flicker[y, x] += rate * ((f(1) if off != was else f(1e-6)) - flicker[y, x])


@kernel
def expire(mask: Bytes, last: Bytes, still: Bytes, covered: NDArray[Any], elapsed: np.int32, hold: np.int32) -> Bytes:
    """Run the clocks of covered pixels, and return those that have been covered for `hold` and keep still."""
    parked = np.empty_like(mask)
    for y in range(mask.shape[0]):
        for x in range(mask.shape[1]):
            old = covered[y, x]
            longer = np.int32(min(old, np.int32(hold - elapsed)) + elapsed) if last[y, x] else old
            # A pixel that drops out for a frame loses only some of its time.
            time = longer if mask[y, x] else np.int32(old - (old >> 2) - np.int32(old > 0))
            due = (mask[y, x] != 0) & (time >= hold) & (still[y, x] > 0)
            covered[y, x] = 0 if due else time
            parked[y, x] = 255 if due else 0
    return parked
