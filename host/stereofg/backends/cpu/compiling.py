"""The decorators that compile kernels, with a cache that cannot go stale."""

import hashlib
import re
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from numba import njit

_IMPORT = re.compile(rb"^from (stereofg[\w.]*) import (\([^)]*|.*)", re.MULTILINE)
# Without reference counts, passing an array costs nothing, and a kernel compiles sooner. It cannot allocate.
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a function that Python calls. It works in arrays that it is given. `options` go to `njit`.

    Numba checks only a kernel's own file before it trusts its cache. Here the cache entry is also named after every
    module that this file reaches through top-level `from stereofg... import` statements.
    """
    function.__qualname__ += "_" + _digest(function.__module__)
    return njit(cache=True, **_OPTIONS | options)(function)


def inlined(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a function into each kernel that calls it. It may take and return vectors."""
    return njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS | options)(function)


@cache
def _digest(module: str) -> str:
    sources: dict[str, bytes] = {}
    pending = [module]
    while pending:
        if (name := pending.pop()) not in sources:
            sources[name] = Path(str(sys.modules[name].__file__)).read_bytes()
            for parent, names in _IMPORT.findall(sources[name]):
                candidates = [parent, *(parent + b"." + each for each in re.findall(rb"\w+", names))]
                pending += [each for each in map(bytes.decode, candidates) if each in sys.modules]
    return hashlib.sha256(b"".join(sources.values())).hexdigest()[:12]
