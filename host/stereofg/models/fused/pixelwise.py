"""Compiling loops over many planes of pixels into vector code.

Kernels write `f(0.5)` for a constant, since a bare literal would widen the arithmetic to 64 bits, and they choose
between values with conditional expressions, which compile to blends. Numba's cache does not see a change in another
file, so a kernel calls only the functions of its own.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit
from numba.core.compiler import Compiler

f = np.float32


class _DistinctArrays(Compiler):
    """Promises LLVM that no array which a kernel writes overlaps another. With a dozen planes it will not check."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.state.flags.noalias = True


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    options = {"fastmath": {"nnan", "nsz"}, "error_model": "numpy", "pipeline_class": _DistinctArrays}
    return njit(nogil=True, cache=True, **options)(function)


def inline(function: Callable[..., Any]) -> Callable[..., Any]:
    return njit(forceinline=True, fastmath={"nnan", "nsz"}, error_model="numpy")(function)
