"""Semi-global paths through a block of up to LANES rows.

The three downward paths put a vector's lanes along the row. The path from the left puts one row in each lane, on
transposed costs. So all take the same step, and none needs a minimum across lanes.

A path's costs for one vector of pixels fill a slot: a vector for each disparity, one that stands for the disparity
past the last, and one of minima. A step overwrites the slot of its predecessors.
"""

from math import prod
from typing import Any, NamedTuple

import numpy as np

from stereofg._jit.compiling import inlined, kernel
from stereofg._jit.transposing import TILE, transpose_tiles
from stereofg._jit.vectors import (
    LANES,
    add_saturating,
    aligned_zeros,
    delay,
    distance,
    lane_numbers,
    load,
    minimum,
    splat,
    store,
    where,
)
from stereofg.backends.cpu.stereo.census import MARGIN, Pair, pixel_index
from stereofg.parameters.arrays import Bytes
from stereofg.parameters.stereo import PENALTY_BITS, WORST_COST

_LAST_LANE = LANES - 1
_SPAN = 64  # columns that are transposed at once: a cache line
_TURNED_PITCH = (_SPAN + 1) * LANES
_OUT_OF_REACH = WORST_COST + 1 - 2**PENALTY_BITS  # above any path cost, and no penalty makes it wrap


class Penalties(NamedTuple):
    step_penalty: int
    jump_penalty: int
    edge_step_penalty: int
    edge_jump_penalty: int
    edge: int


class Block(NamedTuple):
    """One thread's buffers. `plane_index` finds a row in the first two."""

    costs: Bytes
    totals: Bytes
    turned: Bytes  # costs by (disparity, column of a span, row), then grey levels by (column, row)
    from_left: Bytes
    plane_pitch: int


def new_block(pair: Pair) -> Block:
    lines = pair.disparities + 2
    plane_pitch = (lines * pair.pitch // _SPAN + 1 | 1) * _SPAN  # odd, to spread the rows over the cache's sets
    costs, totals = aligned_zeros(2 * LANES * plane_pitch).reshape(2, -1)
    return Block(costs, totals, aligned_zeros(lines * _TURNED_PITCH), _new_slots(pair, 1), plane_pitch)


def new_downward_paths(pair: Pair) -> Bytes:
    """For the paths from the upper left, above and the upper right: a slot for each vector of a row, and a spare."""
    return _new_slots(pair, 3, -(-pair.cols // LANES) + 1)


def _new_slots(pair: Pair, *shape: int) -> Bytes:
    slots = aligned_zeros(prod(shape) * (pair.disparities + 2) * LANES).reshape(*shape, -1, LANES)
    slots[..., pair.disparities, :] = _OUT_OF_REACH
    return slots


@inlined
def plane_index(pair: Pair, block: Block, row: int) -> int:
    return pair.pitch + row * block.plane_pitch


@inlined
def _predecessors(path: Bytes, slots: tuple[int, int], dx: int, line: int) -> Any:
    """A diagonal path's predecessors straddle two slots."""
    first = load(path, slots[0] + line * LANES, LANES)
    if dx == 0:
        return first
    second = load(path, slots[1] + line * LANES, LANES)
    return delay(first, second, 1) if dx < 0 else delay(first, second, _LAST_LANE)


@inlined
def _enter(
    path: Bytes, slots: tuple[int, int], dx: int, disparities: int, penalties: Penalties, contrast: Any, continues: Any
) -> Any:
    """What `_step` needs at disparity 0. Where a path starts, a free jump makes its cost the pixel's own."""
    edge = contrast > penalties.edge
    step = where(edge, penalties.edge_step_penalty, splat(penalties.step_penalty, np.uint8, LANES))
    jump = where(edge, penalties.edge_jump_penalty, splat(penalties.jump_penalty, np.uint8, LANES))
    out_of_reach = splat(_OUT_OF_REACH, np.uint8, LANES)
    same, lowest = _predecessors(path, slots, dx, np.intp(0)), _predecessors(path, slots, dx, disparities + 1)
    return out_of_reach, same, out_of_reach, lowest, step, where(continues, jump, 0)


@inlined
def _step(path: Bytes, slots: tuple[int, int], dx: int, d: int, state: Any, cost: Any) -> Any:
    """Store the path cost at one disparity. Returns that, and the next state."""
    below, same, new_lowest, lowest, step, jump = state
    above = _predecessors(path, slots, dx, d + 1)
    cost += minimum(minimum(same, minimum(below, above) + step) - lowest, jump)
    store(path, slots[0] + d * LANES, cost)
    return cost, (same, above, minimum(new_lowest, cost), lowest, step, jump)


@inlined
def _leave(path: Bytes, slots: tuple[int, int], disparities: int, state: Any) -> None:
    store(path, slots[0] + (disparities + 1) * LANES, state[2])


@kernel
def start_totals_from_left(pair: Pair, penalties: Penalties, block: Block, top: int) -> None:
    """Set the block's totals to the costs of the path from the left."""
    turned, path, count, width = block.turned, block.from_left, pair.disparities, pair.left.shape[1]
    row_steps, turned_steps = (block.plane_pitch, TILE * block.plane_pitch), (LANES, TILE)
    previous = splat(0, np.uint8, LANES)
    for start in range(0, pair.cols, _SPAN):
        origin, span = plane_index(pair, block, 0) + MARGIN + start, min(_SPAN, pair.cols - start)
        for x in range(0, span, TILE):
            source, target = pixel_index(pair.left, top, start + x), count * _TURNED_PITCH + x * LANES
            transpose_tiles(pair.left, source, (width, TILE * width), turned, target, turned_steps)
        for d in range(count):
            for x in range(0, span, TILE):
                source, target = origin + d * pair.pitch + x, d * _TURNED_PITCH + x * LANES
                transpose_tiles(block.costs, source, row_steps, turned, target, turned_steps)
        for x in range(span):
            grey = load(turned, count * _TURNED_PITCH + x * LANES, LANES)
            continues = splat(start + x, np.uint16, LANES) > 0
            state = _enter(path, (0, 0), 0, count, penalties, distance(grey, previous), continues)
            for d in range(count):
                at = d * _TURNED_PITCH + x * LANES
                cost, state = _step(path, (0, 0), 0, d, state, load(turned, at, LANES))
                store(turned, at, cost)
            _leave(path, (0, 0), count, state)
            previous = grey
        for d in range(count):
            for x in range(0, span, TILE):
                source, target = d * _TURNED_PITCH + x * LANES, origin + d * pair.pitch + x
                transpose_tiles(turned, source, turned_steps, block.totals, target, row_steps)


@inlined
def _add_downward(
    pair: Pair, penalties: Penalties, block: Block, paths: Bytes, at: int, y: int, x: int, dx: int
) -> None:
    """Take the step from column `x + dx` of the row above, for the vector that is at `at` in the block."""
    count, ring, size = pair.disparities, paths.shape[1], (pair.disparities + 2) * LANES
    first = (x // LANES + min(dx, 0) * y) % ring  # from the upper left, each row lands one slot earlier in the ring
    slots = ((dx + 1) * ring + first) * size, ((dx + 1) * ring + (first + 1) % ring) * size
    grey = load(pair.left, pixel_index(pair.left, y, x), LANES)
    contrast = distance(grey, load(pair.left, pixel_index(pair.left, y - 1, x + dx), LANES))
    continues = lane_numbers(np.uint16, LANES) + (x + dx) < (pair.cols if y else 0)  # column -1 wraps
    state = _enter(paths, slots, dx, count, penalties, contrast, continues)
    for d in range(count):
        line = at + d * pair.pitch
        cost, state = _step(paths, slots, dx, d, state, load(block.costs, line, LANES))
        store(block.totals, line, add_saturating(load(block.totals, line, LANES), cost))
    _leave(paths, slots, count, state)


@kernel
def add_downward_paths(pair: Pair, penalties: Penalties, block: Block, paths: Bytes, top: int) -> None:
    """Carry `paths` from the row above `top` through the block, and add them to its totals."""
    for y in range(top, min(top + LANES, pair.rows)):
        for x in range(0, pair.cols, LANES):
            at = plane_index(pair, block, y - top) + MARGIN + x
            # Three calls, not a loop, so that each is compiled for a constant direction.
            _add_downward(pair, penalties, block, paths, at, y, x, np.intp(-1))
            _add_downward(pair, penalties, block, paths, at, y, x, np.intp(0))
            _add_downward(pair, penalties, block, paths, at, y, x, np.intp(1))
