"""Decoding and encoding on threads, in order and in bounded memory, while the caller segments."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from itertools import repeat, takewhile
from typing import Any, TypeVar

from stereofg._jit.threads import thread_count

T = TypeVar("T")

_SLACK = 4  # jobs that may wait, beyond one for each thread


def codec_threads() -> int:
    """Threads for one decoder or encoder. Several run at once, beside the kernels."""
    return min(4, max(1, thread_count() // 2))


def map_ahead(function: Callable[[Any], T], items: Iterable[Any], threads: int = 1) -> Generator[T, None, None]:
    """`map`, a few items ahead of the caller. An error is raised in its item's turn."""
    pool = ThreadPoolExecutor(threads, "stereofg-read")
    pending: deque[Future[T]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) >= threads + _SLACK:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def read_ahead(items: Generator[Any, None, None]) -> Generator[Any, None, None]:
    """The items of a generator that runs on a thread of its own. None of them is None."""
    with closing(items), closing(map_ahead(lambda _: next(items, None), repeat(None))) as fetched:
        yield from takewhile(lambda item: item is not None, fetched)


class WriteBehind:
    """Runs jobs behind the caller, who meets a job's error at a later `submit` or at `close`.

    The caller waits once a few jobs are pending, and `backlog` more.
    """

    def __init__(self, threads: int = 1, backlog: int = 0) -> None:
        self._pool = ThreadPoolExecutor(threads, "stereofg-write")
        self._pending: deque[Future[object]] = deque()
        self._most = threads + _SLACK + backlog

    def submit(self, job: Callable[..., object], *arguments: object) -> None:
        self._pending.append(self._pool.submit(job, *arguments))
        if len(self._pending) > self._most:
            self._pending.popleft().result()

    def close(self) -> None:
        self._pool.shutdown()
        while self._pending:
            self._pending.popleft().result()
