"""Transposition of bytes in vector registers."""

from itertools import product
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from stereofg._jit.vectors import Vector, address, shuffle

TILE = 16
# Of two lines of both tiles: their first halves interleaved, and their second halves.
_INTERLEAVINGS = [
    [line + tile + half + lane for tile, lane, line in product((0, TILE), range(TILE // 2), (0, 2 * TILE))]
    for half in (0, TILE // 2)
]


@intrinsic
def transpose_tiles(
    _: Any, source: Any, source_at: Any, source_steps: Any, target: Any, target_at: Any, target_steps: Any
) -> Any:
    """Copy two 16x16 tiles of bytes, each transposed. Steps are (from line to line, from one tile to the other)."""
    steps, line_type = types.UniTuple(types.intp, 2), Vector(types.uint8, TILE).llvm

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        def line(array_type: Any, place: Any, number: int, tile: int) -> Any:
            array, at, strides = place
            for stride, times in zip(cgutils.unpack_tuple(builder, strides), (number, tile), strict=True):
                at = builder.add(at, builder.mul(stride, at.type(times)))
            return address(context, builder, array_type, array, at, line_type)

        lines = []
        for number in range(TILE):
            first, second = (builder.load(line(source, args[:3], number, tile), align=1) for tile in (0, 1))
            lines.append(shuffle(builder, first, second, range(2 * TILE)))
        for _ in range(4):  # four perfect shuffles of 16 lines are a transposition
            lines = [
                shuffle(builder, lines[number // 2], lines[number // 2 + TILE // 2], _INTERLEAVINGS[number % 2])
                for number in range(TILE)
            ]
        for number, tile in product(range(TILE), (0, 1)):
            half = shuffle(builder, lines[number], lines[number], range(tile * TILE, (tile + 1) * TILE))
            builder.store(half, line(target, args[3:], number, tile), align=1)

    return types.void(source, types.intp, steps, target, types.intp, steps), emit
