"""Choosing the tiles that the cues and the network look at, and those that learn from this frame."""

from typing import NamedTuple

import numpy as np

from stereofg._jit.pixelwise import f, inlined, kernel
from stereofg.models.fused.tiles import CELL, CELLS, Active
from stereofg.parameters.arrays import Array, Bytes, Floats

_LEAST_CHANGE = 1.5  # grey levels by which 2x2 cells must differ more than usual, on average
_RELATIVE_CHANGE = 0.6  # and the share of the usual difference besides
_MOST_CHANGE = 8.0  # grey levels that always count, so that water cannot hide a boat
_MARGIN = 1  # cells around a change that are looked at too
_USUAL_FRAMES = 30  # over which the usual difference is averaged
_QUIET_PERIOD = 8  # frames from one update of a quiet tile to the next, on average
_ACTIVE_PERIOD = 2


class Updates(NamedTuple):
    """The tiles that learn from a frame."""

    tiles: Array
    slots: Array  # each one's place among the active tiles, or -1
    weights: Floats  # how many updates each stands for


class Gate(NamedTuple):
    usual: Floats  # for each cell, its mean difference from the background while no object is there

    @classmethod
    def blank(cls, shape: tuple[int, int]) -> "Gate":
        return cls(np.zeros((shape[0] // CELL, shape[1] // CELL), np.float32))

    def differences(self, planes: Bytes, background: Bytes) -> Floats:
        """For each cell, the mean of the largest difference between any of one or three planes."""
        differences = np.empty_like(self.usual)
        _differences(planes, background, np.empty(planes.shape[2], np.uint16), differences)
        return differences

    def active(self, differences: Floats, marked: Bytes) -> Active:
        """The tiles near a cell that differs more than usual, or that is `marked` for another reason."""
        slots = np.full((self.usual.shape[0] // CELLS, self.usual.shape[1] // CELLS), -1, np.intp)
        tiles = np.empty(slots.size, np.intp)
        count = _choose(differences, self.usual, marked, np.empty_like(self.usual[0]), slots, tiles)
        return Active(tiles[:count], slots)

    def learn(self, differences: Floats, objects: Bytes, age: int) -> None:
        """`objects` has a byte for each cell."""
        _learn(differences, objects, f(1 / min(age + 1, _USUAL_FRAMES)), self.usual)


def updates(active: Active, age: int, *, every_tile: bool, every_active: bool = False) -> Updates:
    """A settled model does as well on a share of the frames. They follow no period, which a flicker could share."""
    tiles, slots = np.empty((2, active.slots.size), np.intp)
    weights = np.empty(active.slots.size, np.float32)
    periods = (1, 1) if every_tile else (1 if every_active else _ACTIVE_PERIOD, _QUIET_PERIOD)
    count = _schedule(active.slots.ravel(), age, *periods, tiles, slots, weights)
    return Updates(tiles[:count], slots[:count], weights[:count])


@inlined
def _apart(a: np.uint8, b: np.uint8) -> np.uint8:
    return np.uint8(max(a, b) - min(a, b))


@kernel
def _differences(planes: Bytes, background: Bytes, columns: Array, differences: Floats) -> None:
    last = len(planes) - 1
    for cell_row in range(differences.shape[0]):
        columns[:] = 0
        for y in range(cell_row * CELL, (cell_row + 1) * CELL):
            a, b, c = planes[0, y], planes[last >> 1, y], planes[last, y]
            old_a, old_b, old_c = background[0, y], background[last >> 1, y], background[last, y]
            for x in range(len(columns)):
                columns[x] += max(_apart(a[x], old_a[x]), _apart(b[x], old_b[x]), _apart(c[x], old_c[x]))
        for x in range(differences.shape[1]):
            total = np.uint16(columns[4 * x] + columns[4 * x + 1] + columns[4 * x + 2] + columns[4 * x + 3])
            differences[cell_row, x] = f(total) * f(1 / CELL**2)


@inlined
def _excess(differences: Floats, usual: Floats, y: int, x: int) -> float:
    allowed = min(f(_LEAST_CHANGE) + f(_RELATIVE_CHANGE) * usual[y, x], f(_MOST_CHANGE))
    return differences[y, x] - usual[y, x] - allowed


@kernel
def _choose(differences: Floats, usual: Floats, marked: Bytes, columns: Floats, slots: Array, tiles: Array) -> int:
    rows, cols = differences.shape
    for y in range(rows - 1):
        for x in range(cols):
            excess = _excess(differences, usual, y, x) + _excess(differences, usual, y + 1, x)
            columns[x] = f(1e9) if marked[y, x] | marked[y + 1, x] else excess
        for x in range(cols - 1):
            if columns[x] + columns[x + 1] > 0:
                for tile_y in max(y - _MARGIN, 0) // CELLS, min(y + 1 + _MARGIN, rows - 1) // CELLS:
                    for tile_x in max(x - _MARGIN, 0) // CELLS, min(x + 1 + _MARGIN, cols - 1) // CELLS:
                        slots[np.uintp(tile_y), np.uintp(tile_x)] = 0
    count = 0
    for tile in range(slots.size):
        if slots.flat[tile] == 0:
            slots.flat[tile], tiles[count] = count, tile
            count += 1
    return count


@kernel
def _learn(differences: Floats, objects: Bytes, rate: float, usual: Floats) -> None:
    for y in range(usual.shape[0]):
        for x in range(usual.shape[1]):
            # A shadow or a missed object raises it only so much.
            step = min(differences[y, x] - usual[y, x], f(_LEAST_CHANGE) + f(0.5) * usual[y, x])
            usual[y, x] += (f(0) if objects[y, x] else rate) * (step + f(1e-3))


@kernel
def _schedule(
    active: Array, age: int, active_period: int, quiet_period: int, tiles: Array, slots: Array, weights: Floats
) -> int:
    count = 0
    for tile in range(len(active)):
        period = active_period if active[tile] >= 0 else quiet_period
        # Each tile has one turn in every `period` frames, at a place that a multiplicative hash moves about.
        if (age + tile + (age // period * 0x9E3779B1 >> 20)) % period == 0:
            tiles[count], slots[count], weights[count] = tile, active[tile], period / active_period
            count += 1
    return count
