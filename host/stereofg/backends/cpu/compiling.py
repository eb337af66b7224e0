"""The decorators that compile kernels, with a cache that cannot go stale."""

import hashlib
import re
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from numba import njit

_IMPORT = re.compile(rb"^from (stereofg[\w.]*) import", re.MULTILINE)
# Without reference counts, passing an array costs nothing, and a kernel compiles sooner. It cannot allocate.
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls. It works in arrays that it is given.

    Numba checks only a kernel's own file before it trusts its cache. Here the cache entry is also named after every
    module that this file reaches through `from stereofg.<module> import <name>`.
    """
    function.__qualname__ += "_" + _digest(function.__module__)
    return njit(cache=True, **_OPTIONS)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a function into each kernel that calls it. It may take and return vectors."""
    return njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)


@cache
def _digest(module: str) -> str:
    sources: dict[str, bytes] = {}
    pending = [module]
    while pending:
        if (name := pending.pop()) not in sources:
            sources[name] = Path(str(sys.modules[name].__file__)).read_bytes()
            pending += [imported.decode() for imported in _IMPORT.findall(sources[name])]
    return hashlib.sha256(b"".join(sources.values())).hexdigest()[:12]
