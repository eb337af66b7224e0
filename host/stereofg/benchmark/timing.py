"""Measuring one case, in a process that does nothing else."""

import logging
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path

import cv2

from stereofg._jit.threads import set_threads
from stereofg.benchmark.cases import Case
from stereofg.benchmark.clip import Clip
from stereofg.benchmark.work import Job

_TURNS = 3


@dataclass(frozen=True)
class Timing:
    feature: str
    interface: str
    work: str
    size: str
    threads: int
    ms: float  # a frame, or a call where there are no frames
    peer: str
    peer_ms: float
    ratio: float  # above 1, stereofg is the faster
    peak_mb: float | None


def measure(
    case: Case, folder: Path, sizes: Sequence[tuple[int, int]], threads: Sequence[int], seconds: float
) -> list[Timing]:
    """`sizes` and `threads` rise. Each side of each comparison is timed for about `seconds`."""
    logging.disable(logging.INFO)
    with chdir(folder):  # BGSLibrary writes its settings to the working folder
        # No peer has run yet, and each size needs more than the last, so the process's peak is that size's.
        _use_threads(threads[-1])
        peaks = []
        for size in sizes:
            case.work(Clip(folder, size)).run()
            peaks.append(None if case.feature == "start-up" else _peak_megabytes())
        return [
            timing
            for size, peak in zip(sizes, peaks, strict=True)
            for count in threads
            for timing in _compare(case, Clip(folder, size), count, seconds, peak)
        ]


def _compare(case: Case, clip: Clip, threads: int, seconds: float, peak: float | None) -> Iterator[Timing]:
    _use_threads(threads)
    jobs = [case.work(clip), *(peer.work(clip) for peer in case.peers)]
    ours, *theirs = best_times(jobs, seconds)
    for peer, other in zip(case.peers, theirs, strict=True):
        place = case.feature, case.interface, case.name, "{}x{}".format(*clip.size), threads
        yield Timing(*place, 1e3 * ours, peer.name, 1e3 * other, other / ours, peak)


def best_times(jobs: Sequence[Job], seconds: float) -> list[float]:
    """Seconds a frame, in each job's best turn. Taking turns shares out whatever else the machine is doing."""
    turns, deadline = [], time.perf_counter() + _TURNS * seconds * len(jobs)
    for _ in range(_TURNS):
        turns.append([_turn(job, seconds / _TURNS) for job in jobs])
        if time.perf_counter() > deadline:  # a job so long needs no repeating
            break
    return [min(times) for times in zip(*turns, strict=True)]


def _turn(job: Job, seconds: float) -> float:
    start, calls = time.perf_counter(), 0
    while not calls or time.perf_counter() - start < seconds:
        job.run()
        calls += 1
    return (time.perf_counter() - start) / calls / job.frames


def _use_threads(count: int) -> None:
    set_threads(count)
    cv2.setNumThreads(count)


def _peak_megabytes() -> float | None:
    if sys.platform == "win32":
        return None
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
