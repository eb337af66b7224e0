"""The host's morphological smoothing of range, the same after every back end.

Stray values at the sides go first. An area opening drops islands: patches of smoothly varying disparity
with fewer pixels than `parameters.island`. Then gaps of at most `parameters.gap` pixels, along rows and then along
columns, take the farther of their two ends.

The kernels work on a flat copy with a border of UNKNOWN, in runs: stretches of a row that are smooth or unknown.
That makes all of the smoothing six times as fast as `cv2.filterSpeckles`, which would do the area opening alone.
"""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from stereofg._jit.compiling import inlined, kernel
from stereofg._jit.threads import run_bands
from stereofg._jit.vectors import LANES, distance, load, mask_bits, minimum, popcount, store, where
from stereofg.parameters.arrays import Floats
from stereofg.parameters.stereo import SUBPIXEL_BITS, UNKNOWN, StereoParameters

Codes = NDArray[np.uint16]
Indices = NDArray[np.uint32]

_PIXEL = 1 << SUBPIXEL_BITS  # neighbours that differ by no more than this are one surface


def smooth(disparity: Codes, parameters: StereoParameters) -> Floats:
    """Turn a back end's (rows, cols) disparities into pixels, with NaN where unknown."""
    rows, cols = disparity.shape
    result = np.empty((rows, cols), np.float32)
    reach = parameters.island + parameters.gap  # in rows: nothing farther away can change a pixel
    pitch = -(-(cols + parameters.gap + 1) // LANES) * LANES  # no gap is bridged from one row to the next

    def smooth_band(start: int, stop: int) -> None:
        top = max(start - reach, 0)
        band = disparity[top : stop + reach]
        codes = cv2.copyMakeBorder(band, 2, 1, 0, pitch - cols, cv2.BORDER_CONSTANT, value=UNKNOWN).ravel()
        starts, parents, areas = np.empty((3, codes.size), np.uint32)
        _drop_side_strips(codes, pitch, cols, parameters.window // 2)
        runs = _label_runs(codes, pitch, starts, parents, np.zeros((2, codes.size // LANES), np.int64))
        _drop_islands_and_fill_rows(codes, starts, parents, areas, runs, parameters.island, parameters.gap)
        _fill_columns(codes, pitch, parameters.gap, np.empty(pitch, np.uint16), areas.view(np.uint16))
        _to_pixels(codes.reshape(-1, pitch)[2 + start - top :], result[start:stop])

    run_bands(smooth_band, rows, least=2 * reach)
    return result


@kernel
def _drop_side_strips(codes: Codes, pitch: int, cols: int, width: int) -> None:
    """The tests are weak in the outermost columns: keep there only what continues the surface further in."""
    for line in range(0, codes.size, pitch):
        for depth in range(min(width, cols - 1) - 1, -1, -1):
            for at, inward in ((line + depth, 1), (line + cols - 1 - depth, -1)):
                if abs(np.intp(codes[at]) - np.intp(codes[at + inward])) > _PIXEL:
                    codes[at] = UNKNOWN


@inlined
def _joined(a: Any, b: Any) -> int:
    return mask_bits(distance(a, b) <= _PIXEL)


@inlined
def _root(parents: Indices, run: int) -> np.uint32:
    root = np.uint32(run)
    while parents[root] != root:
        parents[root] = parents[parents[root]]
        root = parents[root]
    return root


@kernel
def _label_runs(codes: Codes, pitch: int, starts: Indices, parents: Indices, vectors: NDArray[np.int64]) -> int:
    """Note where each run starts, and unite those that touch. A parent precedes its run. Returns the count of runs.

    `vectors` gets, for each vector of codes, the lanes where a run starts and the run that precedes them.
    """
    starts[0] = parents[0] = run = 0
    for at in range(2 * pitch, codes.size, LANES):
        here, up = load(codes, at, LANES), load(codes, at - pitch, LANES)
        left, up_left = load(codes, at - 1, LANES), load(codes, at - pitch - 1, LANES)
        index, up_index = np.uintp(at // LANES), np.uintp((at - pitch) // LANES)
        begun = pending = _joined(here, left) ^ ((1 << LANES) - 1)
        vectors[0, index], vectors[1, index] = begun, run
        while pending:
            run += 1
            starts[np.uintp(run)], parents[np.uintp(run)] = at + popcount(~pending & (pending - 1)), run
            pending &= pending - 1
        # A contact that goes on from the pixel before joins the same two runs again.
        contacts = _joined(here, up) & mask_bits(here != UNKNOWN)
        contacts &= begun | vectors[0, up_index] | ~_joined(left, up_left)
        while contacts:
            so_far = contacts ^ (contacts - 1)
            a = _root(parents, vectors[1, index] + popcount(begun & so_far))
            b = _root(parents, vectors[1, up_index] + popcount(vectors[0, up_index] & so_far))
            parents[max(a, b)] = min(a, b)
            contacts &= contacts - 1
    starts[run + 1] = codes.size
    return run + 1


@inlined
def _fill(codes: Codes, start: int, stop: int, code: int) -> None:
    for at in range(start, stop):
        codes[np.uintp(at)] = code


@kernel
def _drop_islands_and_fill_rows(
    codes: Codes, starts: Indices, parents: Indices, areas: Indices, runs: int, island: int, gap: int
) -> None:
    for run in range(runs):
        root = parents[run] = parents[parents[run]]
        areas[run] = 0
        areas[root] += starts[run + 1] - starts[run]
    kept_stop = 0
    for run in range(runs):
        start, stop = np.intp(starts[run]), np.intp(starts[run + 1])
        if codes[start] == UNKNOWN:
            continue
        if areas[parents[run]] < island:
            _fill(codes, start, stop, UNKNOWN)
            continue
        if start - kept_stop <= gap:
            _fill(codes, kept_stop, start, min(codes[kept_stop - 1], codes[start]))
        kept_stop = int(stop)


@kernel
def _fill_columns(codes: Codes, pitch: int, gap: int, ends: Codes, depths: Codes) -> None:
    """Going down, carry known codes into the gaps and count how deep; going up, settle or clear what was carried."""
    for x in range(pitch):
        depths[x] = gap + 1
        ends[x] = UNKNOWN
    for at in range(pitch, codes.size, LANES):
        here = load(codes, at, LANES)
        depth = minimum(load(depths, at - pitch, LANES), gap) + 1
        store(depths, at, where(here == UNKNOWN, depth, 0))
        store(codes, at, where(here == UNKNOWN, load(codes, at - pitch, LANES), here))
    for line in range(codes.size - pitch, 0, -pitch):
        for x in range(0, pitch, LANES):
            here, depth = load(codes, line + x, LANES), load(depths, line + x, LANES)
            end = where(depth == 0, here, where(depth > gap, UNKNOWN, load(ends, x, LANES)))
            store(ends, x, end)
            store(codes, line + x, where(end == UNKNOWN, end, minimum(end, here)))


@kernel
def _to_pixels(codes: Codes, pixels: Floats) -> None:
    for y in range(pixels.shape[0]):
        for x in range(pixels.shape[1]):
            code = codes[y, x]
            pixels[y, x] = np.float32(np.nan) if code == UNKNOWN else np.float32(code) * np.float32(1 / _PIXEL)
