"""The decorators that compile kernels, and the cache of what they have compiled.

This module, `pixelwise` and `vectors` use parts of Numba that it does not promise to keep, which is why
pyproject.toml names the newest Numba that they have been tested with.
"""

import hashlib
import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba import njit
from numba.core.caching import FunctionCache

_PACKAGE = Path(__file__).parents[1]
# Without reference counts, passing an array costs nothing, and a kernel compiles sooner. It cannot allocate.
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a function that Python calls. It works in arrays that it is given. `options` go to `njit`.

    A kernel may take constants and inlined functions from `_jit`, from `parameters`, from its own folder, and from
    the folders above that in its subpackage. Numba checks only a kernel's own file before it trusts its cache, so the
    cache entry is named after all of those.
    """
    function.__qualname__ += "_" + _digest(Path(function.__code__.co_filename).parent)
    dispatcher = njit(**_OPTIONS | options)(function)
    with suppress(RuntimeError):  # no folder can be written: each process then compiles for itself
        dispatcher._cache = _Cache(function)
    return dispatcher


def inlined(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a function into each kernel that calls it. It may take and return vectors."""
    return njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS | options)(function)


class _Cache(FunctionCache):
    """Numba's cache, but a file that a power cut has emptied, or a full disk, costs only the time to compile."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except (EOFError, OSError, pickle.UnpicklingError):
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(EOFError, OSError, pickle.UnpicklingError):
            super().save_overload(signature, compiled)


@cache
def _digest(folder: Path) -> str:
    above = [parent for parent in folder.parents if _PACKAGE in parent.parents]
    folders = _PACKAGE / "_jit", _PACKAGE / "parameters", folder, *above
    sources = (file.read_bytes() for each in folders for file in sorted(each.glob("*.py")))
    return hashlib.sha256(b"".join(sources)).hexdigest()[:12]
