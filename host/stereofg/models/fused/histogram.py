"""Which colors the background of each tile shows. Leaves and waves move too far for one pixel's colors to cover."""

from typing import NamedTuple

import numpy as np

from stereofg._jit.compiling import inlined, kernel
from stereofg._jit.vectors import aligned_zeros, convert, load, maximum, minimum, sqrt, store
from stereofg.models.fused.color import color_at, luma_of
from stereofg.models.fused.features import FAMILIARITY, plane
from stereofg.models.fused.gate import Updates
from stereofg.models.fused.tiles import AREA, TILE, Active, corner, put, row, squashed
from stereofg.parameters.arrays import Array, Bytes, Floats

_LUMA_BINS, _CHROMA_BINS = 16, 7
_LUMA_STEP, _CHROMA_STEP = 16, 16  # grey levels to a bin
_BINS = _LUMA_BINS * _CHROMA_BINS**2
_MEMORY = 300  # updates
_COMMON = 0.004  # the share of a tile's samples at which a color is half familiar
_FAINT = 1e-9  # shares stop fading here, short of the denormal numbers
_SAMPLED = 4  # one row of a tile in so many is counted at an update


class Histograms(NamedTuple):
    shares: Floats  # (tiles, bins)

    @classmethod
    def blank(cls, shape: tuple[int, int]) -> "Histograms":
        return cls(aligned_zeros((shape[0] * shape[1] // AREA, _BINS), np.float32))

    def blend(self, planes: Bytes, share: float) -> None:
        """Let a whole picture of the background make up this share of each histogram."""
        tiles = np.arange(len(self.shares))
        rates, everywhere = np.full(len(tiles), share, np.float32), np.ones_like(planes[0])
        _count(planes, tiles, rates, everywhere, 0, 1, np.empty(AREA, np.int32), self.shares)

    def describe(self, planes: Bytes, active: Active, features: Bytes) -> None:
        _describe(planes, self.shares, active.tiles, np.empty(AREA, np.int32), np.empty(AREA, np.float32), features)

    def learn(self, planes: Bytes, updates: Updates, clear: Bytes, age: int) -> None:
        rates = updates.weights / np.float32(min(age + _SAMPLED, _MEMORY))
        _count(planes, updates.tiles, rates, clear, age % _SAMPLED, _SAMPLED, np.empty(AREA, np.int32), self.shares)


@inlined
def _find_bins(planes: Bytes, tile: int, first: int, step: int, bins: Array) -> None:
    cols = planes.shape[2]
    for y in range(first, TILE, step):
        color = color_at(planes, corner(tile, cols, cols) + y * cols, planes[0].size)
        luma = luma_of(color)
        number = convert(luma * (1 / _LUMA_STEP), np.int32)
        for channel in color[0], color[2]:
            chroma = (channel - luma) * (1 / _CHROMA_STEP) + _CHROMA_BINS / 2
            number = number * _CHROMA_BINS + convert(minimum(maximum(chroma, 0), _CHROMA_BINS - 1), np.int32)
        store(bins, y * TILE, number)


@kernel
def _describe(planes: Bytes, shares: Floats, tiles: Array, bins: Array, found: Floats, features: Bytes) -> None:
    for slot, tile in enumerate(tiles):
        _find_bins(planes, tile, 0, 1, bins)
        for at in range(AREA):
            found[at] = shares[np.uintp(tile), np.uintp(bins[at])]
        for at in range(0, AREA, TILE):
            put(features, plane(slot, FAMILIARITY) + at, squashed(sqrt(row(found, at)), _COMMON**0.5))


@kernel
def _count(
    planes: Bytes, tiles: Array, rates: Floats, clear: Bytes, first: int, step: int, bins: Array, shares: Floats
) -> None:
    cols = clear.shape[1]
    for number, tile in enumerate(tiles):
        _find_bins(planes, tile, first, step, bins)
        each, counted, pixel = np.float32(rates[number] * step / AREA), 0, corner(tile, cols, cols)
        for y in range(first, TILE, step):
            for x in range(TILE):
                counted += clear.flat[np.uintp(pixel + y * cols + x)] != 0
        for at in range(tile * _BINS, (tile + 1) * _BINS, TILE):  # a tile that is hidden forgets nothing
            store(shares, at, maximum(load(shares, at, TILE) * (1 - each * counted), _FAINT))
        for y in range(first, TILE, step):
            for x in range(TILE):
                if clear.flat[np.uintp(pixel + y * cols + x)]:
                    shares[np.uintp(tile), np.uintp(bins[np.uintp(y * TILE + x)])] += each
