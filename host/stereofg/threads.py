"""One thread pool for every `nogil` kernel.

Numba's own fallback threading layer aborts when two threads call a `prange` kernel; a pool does not.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise

from stereofg.parameters.limits import check_integer

_threads = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def set_threads(count: int) -> None:
    """Set how many threads the CPU kernels use. Results do not depend on it."""
    global _threads
    _threads = check_integer("threads", count, 1, 1024)


def thread_count() -> int:
    return _threads


@cache
def _pool(workers: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(workers, thread_name_prefix="stereofg")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # a child inherits the pool but not its threads


def run_bands(kernel: Callable[[int, int], object], rows: int, *, least: int = 16) -> None:
    """Call `kernel(start, stop)` at once on bands of at least `least` rows that together cover `range(rows)`."""
    bands = max(1, min(_threads, rows // least))
    first, *others = pairwise(rows * band // bands for band in range(bands + 1))
    futures = [_pool(_threads - 1).submit(kernel, *band) for band in others]
    kernel(*first)
    for future in futures:
        future.result()
