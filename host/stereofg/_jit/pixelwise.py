"""Compiling loops over many planes of pixels into vector code.

Kernels write `f(0.5)` for a constant, since a bare literal would widen the arithmetic to 64 bits, and they choose
between values with conditional expressions, which compile to blends.
"""

from functools import cache, partial
from typing import Any

import numpy as np
from numba.core.compiler import Compiler

from stereofg._jit import compiling

f: Any = np.float32


class _DistinctArrays(Compiler):
    """Promises LLVM that no array which a kernel writes overlaps another. With a dozen planes it will not check."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.state.flags.noalias = True


kernel = partial(compiling.kernel, fastmath={"nnan", "nsz"}, pipeline_class=_DistinctArrays)
inlined = partial(compiling.inlined, fastmath={"nnan", "nsz"})


def above(values: np.ndarray, level: float | np.ndarray) -> np.ndarray:
    """255 where `values` exceed `level`, and 0 elsewhere."""
    return np.negative((values > level).view(np.uint8))


@cache
def square(radius: int) -> np.ndarray:
    return np.ones((2 * radius + 1,) * 2, np.uint8)
