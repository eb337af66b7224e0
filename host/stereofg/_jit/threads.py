"""The thread pools for every `nogil` kernel.

Numba's own fallback threading layer aborts when two threads call a `prange` kernel; a pool does not.
"""

import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from typing import TypeVar

from stereofg.parameters.limits import check_integer

T = TypeVar("T")

_threads = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def set_threads(count: int) -> None:
    """Set how many threads the CPU kernels use. Results do not depend on it."""
    global _threads
    _threads = check_integer("threads", count, 1, 1024)


def thread_count() -> int:
    return _threads


@cache
def _pool(purpose: str, workers: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(workers, thread_name_prefix=f"stereofg-{purpose}")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # a child inherits the pool but not its threads


def in_background(function: Callable[..., T], *arguments: object) -> Future[T]:
    """Start a call on another thread. It has a pool of its own, so it may wait for `run_bands`."""
    return _pool("background", _threads).submit(function, *arguments)


def run_bands(kernel: Callable[[int, int], object], rows: int, *, least: int = 16) -> None:
    """Call `kernel(start, stop)` at once on bands of at least `least` rows that together cover `range(rows)`."""
    bands = max(1, min(_threads, rows // least))
    if bands == 1:
        kernel(0, rows)
        return
    first, *others = pairwise(rows * band // bands for band in range(bands + 1))
    futures = [_pool("bands", _threads - 1).submit(kernel, *band) for band in others]
    kernel(*first)
    for future in futures:
        future.result()
