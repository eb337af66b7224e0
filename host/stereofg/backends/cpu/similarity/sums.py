"""Sums of products over patches, on the lanes of `strips`."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from stereofg._jit.compiling import inlined
from stereofg._jit.vectors import Vector, reinterpret, shuffle, splat
from stereofg.backends.cpu.similarity.strips import LANES


@intrinsic
def dot_pairs(_: Any, first: Any, second: Any) -> Any:
    """In each 32-bit lane, the dot product of two pairs of signed 16-bit numbers."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        halves, wide = (ir.VectorType(ir.IntType(bits), 2 * LANES) for bits in (16, 32))
        products = builder.mul(*(builder.sext(builder.bitcast(pairs, halves), wide) for pairs in args))
        return builder.add(*(shuffle(builder, products, products, range(half, 2 * LANES, 2)) for half in (0, 1)))

    return first(first, second), emit


@inlined
def subtract_pairs(first: Any, second: Any) -> Vector:
    return reinterpret(reinterpret(first, np.int16) - reinterpret(second, np.int16), np.int32)


@inlined
def slide(sums: Any, column: Any) -> Any:
    """The partial sums of the four windows that are still open, and the sum of the five columns that end here."""
    return (sums[1] + column, sums[2] + column, sums[3] + column, column), sums[0] + column


@inlined
def no_sums() -> Any:
    zero = splat(0, np.int32, LANES)
    return zero, zero, zero, zero
