"""Compiling loops over many planes of pixels into vector code.

Kernels write `f(0.5)` for a constant, since a bare literal would widen the arithmetic to 64 bits, and they choose
between values with conditional expressions, which compile to blends.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from numba.core.compiler import Compiler

from stereofg._jit import compiling
from stereofg._jit.threads import run_bands

f: Any = np.float32
_BAND_PIXELS = 100_000  # a smaller band is done sooner than a thread wakes


class _DistinctArrays(Compiler):
    """Promises LLVM that no array which a kernel writes overlaps another. With a dozen planes it will not check."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.state.flags.noalias = True


kernel = partial(compiling.kernel, fastmath={"nnan", "nsz"}, pipeline_class=_DistinctArrays)
inlined = partial(compiling.inlined, fastmath={"nnan", "nsz"})


def in_bands(function: Callable[..., None], size: tuple[int, ...], *arguments: Any) -> None:
    """Call `function(*arguments, start, stop)` for all the rows of a frame of `size`."""
    run_bands(partial(function, *arguments), size[0], least=1 + _BAND_PIXELS // size[1])


def above(values: np.ndarray, level: float | np.ndarray) -> np.ndarray:
    """255 where `values` exceed `level`, and 0 elsewhere."""
    return np.negative((values > level).view(np.uint8))


@cache
def square(radius: int) -> np.ndarray:
    return np.ones((2 * radius + 1,) * 2, np.uint8)


@inlined
def ramp(value: float) -> float:
    return min(max(value, f(0)), f(1))


@inlined
def share(byte: int) -> float:
    return f(byte) * f(1 / 255)
