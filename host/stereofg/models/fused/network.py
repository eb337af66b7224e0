"""The fitted decision: a small convolutional network that turns the cues into the odds of an object and of a shadow.

It is a U-Net of three levels: pixels, cells and tiles. It runs on the active tiles alone, and takes all others as
zero (a submanifold sparse convolution). training/ has the same network in PyTorch, and makes weights.npz.
"""

import os
from functools import cache, lru_cache, partial
from importlib.resources import files
from threading import get_ident
from typing import IO, Any, NamedTuple

import numpy as np

from stereofg._jit.compiling import inlined, kernel
from stereofg._jit.threads import run_bands
from stereofg._jit.vectors import aligned_empty, convert, load, maximum, minimum, multiply_add, splat, store, where
from stereofg.models.fused.features import NEARER, Conditions, plane
from stereofg.models.fused.tiles import AREA, CELL, CELLS, TILE, Active, corner, row
from stereofg.parameters.arrays import Array, Bytes, Floats

PIXEL_CHANNELS = 12
CELL_CHANNELS = 16  # one vector
TILE_CHANNELS = 32  # two
HEAD_CHANNELS = 8
DILATION = 2  # of the second convolution over tiles, which gives a view of 112 pixels across
UNIT = 32  # log odds are fixed-point
CERTAIN = 8  # the largest log odds

_PATCH = CELLS + 2  # a tile's cells and one more all round
_CELL_AREA = CELLS * CELLS * CELL_CHANNELS
_LEAST_TILES = 96  # for it to be worth waking a thread
# The share of each of six cells in each of a tile's 16 pixels, for bilinear enlarging.
SHARES = np.maximum(1 - np.abs((np.arange(TILE) + 0.5) / CELL + 0.5 - np.arange(_PATCH)[:, None]), 0).astype(np.float32)


class Network(NamedTuple):
    """Each layer is (inputs + 1, outputs), with the bias in its last row. A 3x3 layer's inputs go tap by tap."""

    conditions: Floats  # adds to the bias of `pixel`
    pixel: Floats
    cell_1: Floats
    cell_2: Floats
    tile_1: Floats
    tile_2: Floats
    tile_out: Floats
    cell_3: Floats
    cell_out: Floats  # 16 outputs, of which the first HEAD_CHANNELS are used
    head: Floats
    out: Floats  # object, shadow

    @classmethod
    def load(cls, file: str | os.PathLike[str] | IO[bytes]) -> "Network":
        with np.load(file) as layers:
            network = cls._make(aligned_empty(layers[name].shape, np.float32) for name in cls._fields)
            for name, layer in network._asdict().items():
                layer[...] = layers[name]
        return network

    def __call__(self, features: Bytes, active: Active, conditions: Conditions) -> tuple[Array, Bytes]:
        """The log odds of an object times UNIT, as int16, and a mask of shadows. Both cover the padded frame."""
        count, (down, across) = len(active.tiles), active.slots.shape
        odds = np.full((down * TILE, across * TILE), -CERTAIN * UNIT, np.int16)
        shadows = np.zeros(odds.shape, np.uint8)
        pixels = aligned_empty((count, PIXEL_CHANNELS, AREA), np.float32)
        first, second = aligned_empty((2, count, CELLS * CELLS, CELL_CHANNELS), np.float32)
        means = aligned_empty((3, count, TILE_CHANNELS), np.float32)
        bias = self.pixel[-1] + np.array(conditions, np.float32) @ self.conditions
        inputs = len(self.pixel) - 1 if conditions.range else NEARER

        def on_tiles(layer: Any, *arguments: object) -> None:
            run_bands(lambda *band: layer(*arguments, _scratch(get_ident()), *band), count, least=_LEAST_TILES)

        convolve = partial(on_tiles, _convolve_cells, *active)
        on_tiles(_encode, features, inputs, self.pixel, bias, pixels, first)
        convolve(self.cell_1, first, second)
        convolve(self.cell_2, second, first)
        _add_context(*active, self.tile_1, self.tile_2, self.tile_out, first, means)
        convolve(self.cell_3, first, second)
        on_tiles(_project_cells, self.cell_out, second, first)
        on_tiles(_decode, *active, self.head, self.out, pixels, first, odds, shadows)
        return odds, shadows


@cache
def shipped_network() -> Network:
    with files(__package__).joinpath("weights.npz").open("rb") as file:
        return Network.load(file)


@lru_cache(256)
def _scratch(thread: int) -> Floats:
    """Room for the work on one tile, which no other thread uses."""
    return aligned_empty(8 * AREA, np.float32)


@inlined
def _vector(array: Floats, at: int) -> Any:
    return load(array, at, CELL_CHANNELS)


@inlined
def _scalar(array: Floats, at: int) -> np.float32:
    return array.flat[np.uintp(at)]


@inlined
def _four(sums: Any, factors: Floats, at: int, step: int, vector: Any) -> Any:
    """Add `vector` to four sums, each time by another factor. Every layer spends its time here."""
    return (
        multiply_add(_scalar(factors, at), vector, sums[0]),
        multiply_add(_scalar(factors, at + step), vector, sums[1]),
        multiply_add(_scalar(factors, at + 2 * step), vector, sums[2]),
        multiply_add(_scalar(factors, at + 3 * step), vector, sums[3]),
    )


@inlined
def _biases(biases: Floats, at: int) -> Any:
    zero = splat(0, np.float32, TILE)
    return _four((zero, zero, zero, zero), biases, at, 1, zero + 1)


@kernel
def _encode(
    features: Bytes,
    inputs: int,
    weights: Floats,
    bias: Floats,
    pixels: Floats,
    cells: Floats,
    scratch: Floats,
    start: int,
    stop: int,
) -> None:
    """The 1x1 layer on pixels, and its mean over each cell."""
    for slot in range(start, stop):
        for at in range(0, AREA, TILE):
            a, b, c = _biases(bias, 0), _biases(bias, 4), _biases(bias, 8)
            for feature in range(inputs):
                values, first = row(features, plane(slot, feature) + at), feature * PIXEL_CHANNELS
                a, b = _four(a, weights, first, 1, values), _four(b, weights, first + 4, 1, values)
                c = _four(c, weights, first + 8, 1, values)
            for channel, sums in enumerate(a + b + c):
                store(pixels, (slot * PIXEL_CHANNELS + channel) * AREA + at, maximum(sums, 0))
        for y in range(CELLS):
            for channel in range(PIXEL_CHANNELS):
                at = (slot * PIXEL_CHANNELS + channel) * AREA + y * CELL * TILE
                upper = _vector(pixels, at) + _vector(pixels, at + TILE)
                store(scratch, channel * TILE, upper + _vector(pixels, at + 2 * TILE) + _vector(pixels, at + 3 * TILE))
            for channel in range(PIXEL_CHANNELS):
                for x in range(CELLS):
                    total = np.float32(0)
                    for column in range(CELL):
                        total += _scalar(scratch, channel * TILE + x * CELL + column)
                    cells[np.uintp(slot), y * CELLS + x, channel] = total * np.float32(1 / CELL**2)


@inlined
def _slot_at(slots: Array, y: int, x: int) -> int:
    return slots[y, x] if 0 <= y < slots.shape[0] and 0 <= x < slots.shape[1] else -1


@inlined
def _gather(tile: int, slots: Array, cells: Floats, patch: Floats) -> None:
    """Copy a tile's cells and their neighbors."""
    top, left = tile // slots.shape[1] * CELLS - 1, tile % slots.shape[1] * CELLS - 1
    for y in range(top, top + _PATCH):
        for x in range(left, left + _PATCH):
            slot, values = _slot_at(slots, y // CELLS, x // CELLS), splat(0, np.float32, CELL_CHANNELS)
            if slot >= 0:
                values = _vector(cells, slot * _CELL_AREA + (y % CELLS * CELLS + x % CELLS) * CELL_CHANNELS)
            store(patch, ((y - top) * _PATCH + x - left) * CELL_CHANNELS, values)


@kernel
def _convolve_cells(
    tiles: Array, slots: Array, weights: Floats, cells: Floats, result: Floats, patch: Floats, start: int, stop: int
) -> None:
    inputs = len(weights) // 9
    bias = _vector(weights, 9 * inputs * CELL_CHANNELS)
    for slot in range(start, stop):
        _gather(tiles[slot], slots, cells, patch)
        for y in range(0, CELLS, 2):
            upper = lower = bias, bias, bias, bias
            for tap in range(9):
                at = ((y + tap // 3) * _PATCH + tap % 3) * CELL_CHANNELS
                for channel in range(inputs):
                    vector = _vector(weights, (tap * inputs + channel) * CELL_CHANNELS)
                    upper = _four(upper, patch, at + channel, CELL_CHANNELS, vector)
                    lower = _four(lower, patch, at + _PATCH * CELL_CHANNELS + channel, CELL_CHANNELS, vector)
            for x, sums in enumerate(upper + lower):
                store(result, slot * _CELL_AREA + (y * CELLS + x) * CELL_CHANNELS, maximum(sums, 0))


@inlined
def _convolve_tiles(tiles: Array, slots: Array, weights: Floats, step: int, values: Floats, result: Floats) -> None:
    inputs = len(weights) // 9
    for slot in range(len(tiles)):
        y, x = divmod(tiles[slot], slots.shape[1])
        sums = load(weights, 9 * inputs * TILE_CHANNELS, TILE_CHANNELS)
        for tap in range(9):
            other, part = _slot_at(slots, y + (tap // 3 - 1) * step, x + (tap % 3 - 1) * step), sums * 0
            for channel in range(inputs if other >= 0 else 0):
                vector = load(weights, (tap * inputs + channel) * TILE_CHANNELS, TILE_CHANNELS)
                part = multiply_add(_scalar(values, other * TILE_CHANNELS + channel), vector, part)
            sums += part
        store(result, slot * TILE_CHANNELS, maximum(sums, 0))


@kernel
def _add_context(
    tiles: Array, slots: Array, first: Floats, second: Floats, out: Floats, cells: Floats, scratch: Floats
) -> None:
    """Two layers on the means of the tiles, whose result is added to each of their cells."""
    for slot in range(len(tiles)):
        total = splat(0, np.float32, CELL_CHANNELS)
        for at in range(slot * _CELL_AREA, (slot + 1) * _CELL_AREA, CELL_CHANNELS):
            total += _vector(cells, at)
        store(scratch, slot * TILE_CHANNELS, total / CELLS**2)
    _convolve_tiles(tiles, slots, first, 1, scratch[0], scratch[1])
    _convolve_tiles(tiles, slots, second, DILATION, scratch[1], scratch[2])
    for slot in range(len(tiles)):
        total = _vector(out, TILE_CHANNELS * CELL_CHANNELS)
        for channel in range(TILE_CHANNELS):
            value = scratch[1, slot, channel] + scratch[2, slot, channel]
            total = multiply_add(value, _vector(out, channel * CELL_CHANNELS), total)
        for at in range(slot * _CELL_AREA, (slot + 1) * _CELL_AREA, CELL_CHANNELS):
            store(cells, at, _vector(cells, at) + total)


@kernel
def _project_cells(weights: Floats, cells: Floats, result: Floats, _: Floats, start: int, stop: int) -> None:
    bias = _vector(weights, CELL_CHANNELS * CELL_CHANNELS)
    for at in range(start * _CELL_AREA, stop * _CELL_AREA, 4 * CELL_CHANNELS):
        sums = bias, bias, bias, bias
        for channel in range(CELL_CHANNELS):
            sums = _four(sums, cells, at + channel, CELL_CHANNELS, _vector(weights, channel * CELL_CHANNELS))
        for x, each in enumerate(sums):
            store(result, at + x * CELL_CHANNELS, each)


@kernel
def _decode(
    tiles: Array,
    slots: Array,
    head: Floats,
    out: Floats,
    pixels: Floats,
    cells: Floats,
    odds: Array,
    shadows: Bytes,
    scratch: Floats,
    start: int,
    stop: int,
) -> None:
    """A 1x1 layer over each pixel's own channels and the enlarged context, and the two outputs."""
    widened, cols = _PATCH * _PATCH * CELL_CHANNELS, odds.shape[1]  # where the context is kept once it is 16 wide
    for slot in range(start, stop):
        _gather(tiles[slot], slots, cells, scratch)
        for y in range(_PATCH):
            for group in range(0, HEAD_CHANNELS, 4):
                sums = _biases(head, PIXEL_CHANNELS * HEAD_CHANNELS + group)
                for x in range(_PATCH):
                    sums = _four(sums, scratch, (y * _PATCH + x) * CELL_CHANNELS + group, 1, _vector(SHARES, x * TILE))
                for channel, each in enumerate(sums):
                    store(scratch, widened + (y * HEAD_CHANNELS + group + channel) * TILE, each)
        for y in range(TILE):
            zero = splat(0, np.float32, TILE)
            low = high = zero, zero, zero, zero
            for channel in range(PIXEL_CHANNELS):
                values, first = (
                    _vector(pixels, (slot * PIXEL_CHANNELS + channel) * AREA + y * TILE),
                    channel * HEAD_CHANNELS,
                )
                low, high = _four(low, head, first, 1, values), _four(high, head, first + 4, 1, values)
            above = (y + CELL // 2) // CELL
            is_object, is_shadow = zero + out[HEAD_CHANNELS, 0], zero + out[HEAD_CHANNELS, 1]
            for channel, each in enumerate(low + high):
                at = widened + (above * HEAD_CHANNELS + channel) * TILE
                each = multiply_add(SHARES[above, y], _vector(scratch, at), each)
                each = maximum(multiply_add(SHARES[above + 1, y], _vector(scratch, at + HEAD_CHANNELS * TILE), each), 0)
                is_object = multiply_add(out[channel, 0], each, is_object)
                is_shadow = multiply_add(out[channel, 1], each, is_shadow)
            at = corner(tiles[slot], cols, cols) + y * cols
            store(odds, at, convert(minimum(maximum(is_object, -CERTAIN), CERTAIN) * UNIT, np.int16))
            store(shadows, at, where(is_shadow > 0, splat(255, np.uint8, TILE), 0))
