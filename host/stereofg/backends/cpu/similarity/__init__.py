"""The self-similarity descriptor on the CPU: the frame in tiles and bands, and the tables that the kernels follow."""

from functools import cache, lru_cache

import numpy as np
from numpy.typing import NDArray

from stereofg._jit.threads import run_bands
from stereofg._jit.vectors import aligned_zeros
from stereofg.backends.cpu.similarity.bins import BIN_WORDS, SLOTS, UNSET
from stereofg.backends.cpu.similarity.dense import describe_dense
from stereofg.backends.cpu.similarity.sampled import WEIGHTS, describe_sampled
from stereofg.backends.cpu.similarity.strips import LANES, LINES_SIZE, MAX_STRIP, Words
from stereofg.parameters.arrays import Bytes
from stereofg.parameters.similarity import BIN_OFFSETS, MARGIN, NEIGHBOURS, REACH, SimilarityParameters

_SLOT_OF = {
    offset: slot
    for slot, offsets in enumerate((*BIN_OFFSETS, *((neighbour,) for neighbour in NEIGHBOURS)))
    for offset in offsets
}
_LEAST_BAND = 48  # rows of pixels; each band reads 36 more


def describe(image: Bytes, parameters: SimilarityParameters) -> Bytes:
    """Descriptors of a (rows, cols) image, as (ceil(rows / stride), ceil(cols / stride), 80) bytes."""
    descriptors = np.empty(parameters.shape(*image.shape), np.uint8)
    out = descriptors.view(np.int32)
    pixels = np.ascontiguousarray(image).view()
    pixels.flags.writeable = False  # Numba would compile once more for a read-only frame
    stride, bin_mask = parameters.stride, parameters.bin_mask
    points, tiles = _tiles(image.shape[1], stride)

    def band(*rows: int) -> None:
        lines, words = _words(LINES_SIZE), _words((BIN_WORDS + 2) * points * LANES)
        for left, columns in tiles:
            if stride == 1:
                offsets, rings, size = _dense_plan(points)
                scratch = lines, _words(size, UNSET), words, _words(SLOTS)
                describe_dense(pixels, columns, bin_mask, (offsets, rings), scratch, out, left, rows)
            else:
                starts, reaches, homes, size = _sampled_plan(points)
                scratch = lines, _words(size, UNSET), words, _words(points * WEIGHTS)
                describe_sampled(pixels, columns, stride, bin_mask, (starts, reaches, homes), scratch, out, left, rows)

    run_bands(band, len(descriptors), least=_LEAST_BAND // stride)
    return descriptors


def _words(size: int, value: int = 0) -> Words:
    words = aligned_zeros(size, np.int32)
    if value:
        words.fill(value)
    return words


@lru_cache(maxsize=16)
def _tiles(cols: int, stride: int) -> tuple[int, list[tuple[int, NDArray[np.uint32]]]]:
    """The descriptors across a strip and, for each tile, its first descriptor and the column that each lane reads."""
    across = -(-cols // stride)
    count = -(-cols // (LANES * MAX_STRIP))
    points = -(-across // (LANES * count))
    columns = np.arange(-MARGIN, points * stride + MARGIN)[:, None] + np.arange(LANES) * points * stride
    lefts = range(0, across, LANES * points)
    return points, [(left, np.clip(columns + left * stride, 0, cols - 1).astype(np.uint32).ravel()) for left in lefts]


@cache
def _sampled_plan(points: int) -> tuple[Words, Words, Words, int]:
    """Where each slot's minima start; the largest x on each row of offsets; each offset's slot; and the room needed."""
    starts = np.arange(SLOTS + 1, dtype=np.int32) * (points | 1) * LANES  # an odd pitch spreads over the cache's sets
    span = range(-REACH, REACH + 1)
    reaches = np.array([max(x for x in span if (x, y) in _SLOT_OF) for y in span], np.int32)
    homes = starts[[[_SLOT_OF.get((x, y), SLOTS) for x in span] for y in span]]  # the last slot takes what no bin wants
    return starts[:SLOTS], reaches, homes, int(starts[SLOTS]) + points * LANES


@cache
def _dense_plan(points: int) -> tuple[Words, Words, int]:
    """Rows of (x shift, y, slot, opposite slot); each slot's (first element, rows, pitch); and the room needed."""
    half = [(x * LANES, y, slot, _SLOT_OF[-x, -y]) for (x, y), slot in _SLOT_OF.items() if (y, x) > (0, 0)]
    offsets = np.array(half, np.int32)
    depths = np.full(SLOTS, 2)
    np.maximum.at(depths, offsets[:, 3], offsets[:, 1] + 2)
    pitch = ((points + REACH) | 1) * LANES  # sums that fall beside a row land in the gap before or after it
    firsts = (np.cumsum(depths) - depths) * pitch + REACH * LANES
    rings = np.column_stack([firsts, depths, np.full(SLOTS, pitch)]).astype(np.int32)
    return offsets, rings, int(depths.sum()) * pitch + REACH * LANES
