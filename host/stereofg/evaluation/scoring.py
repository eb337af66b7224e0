"""Running methods over sequences, one after another or several at once."""

import logging
import multiprocessing
import signal
from collections.abc import Generator, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from stereofg._jit.threads import set_threads, thread_count
from stereofg.app.loop import Progress, no_progress
from stereofg.errors import DeviceError, InputError
from stereofg.evaluation.dataset import Sequence, has_stray_labels, read_labels
from stereofg.evaluation.methods import Method, OwnMethod, Protocol, ReadyMasks
from stereofg.evaluation.metrics import OUTSIDE, Counts, outcomes
from stereofg.frames import check_image, to_grey
from stereofg.media import Display, MaskFolder, check_outputs, read_image
from stereofg.media.outputs import check_file
from stereofg.media.overlap import map_ahead
from stereofg.parameters.arrays import Bytes

log = logging.getLogger(__name__)

# BGR for each outcome, added to a third of the frame's grey: nothing, red, blue, white, and olive where unscored.
_OUTCOME_COLORS = np.array([(0, 0, 0), (0, 0, 170), (170, 70, 0), (170, 170, 170), (0, 50, 50)], np.uint8)
_SOFTWARE = ("auto", "cpu", "golden", "sim")


@dataclass(frozen=True)
class Task:
    """One method on one sequence. Pictures go to METHOD/CATEGORY/SEQUENCE under `results` and `errors`."""

    method: Method
    sequence: Sequence
    protocol: Protocol
    results: Path | None = None
    errors: Path | None = None
    overwrite: bool = False

    @property
    def label(self) -> str:
        return f"{self.method.name}/{self.sequence.name}"


def error_picture(image: Bytes, outcome: Bytes) -> Bytes:
    """The frame, dimmed, with hits white, false alarms red, misses blue and unscored pixels olive."""
    return _OUTCOME_COLORS[outcome] + cv2.cvtColor(to_grey(image) // 3, cv2.COLOR_GRAY2BGR)


def score(task: Task, progress: Progress) -> Counts:
    """Run a method over a sequence, and count its outcomes. Files are read and written on other threads."""
    sequence, counts, to_bytes = task.sequence, Counts(), Display()

    def emit(number: int, mask: Bytes) -> None:
        nonlocal counts
        if results:
            results.write(number, mask)
        if number in sequence.truths:
            outcome = outcomes(mask, next(truths))
            counts += Counts.of(outcome)
            if errors:
                errors.write(number, error_picture(to_bytes(check_image(read_image(sequence.inputs[number]))), outcome))

    with ExitStack() as stack:
        results = errors = None
        if task.results and not isinstance(task.method, ReadyMasks):
            results = stack.enter_context(MaskFolder(task.results / task.label, prefix="bin", overwrite=task.overwrite))
        if task.errors:
            errors = stack.enter_context(MaskFolder(task.errors / task.label, prefix="error", overwrite=task.overwrite))
        truths = stack.enter_context(closing(_truths(sequence)))
        count = len(sequence.inputs) if results else list(sequence.inputs).index(max(sequence.truths)) + 1
        task.method.run(
            sequence, task.protocol, count, emit, lambda items, _, total: progress(items, task.label, total)
        )
    return counts


def _truths(sequence: Sequence) -> Generator[Bytes, None, None]:
    warned = False

    def read(path: Path) -> Bytes:
        nonlocal warned
        truth = read_labels(path, sequence.shape)
        if not warned and has_stray_labels(truth):
            warned = True
            log.warning("%s has labels other than 0, 50, 85, 170 and 255: they count as background", path)
        return truth if sequence.region is None else np.where(sequence.region, truth, np.uint8(OUTSIDE))

    return map_ahead(read, sequence.truths.values())


def check_tasks(tasks: list[Task], report: Path | None, other_inputs: list[Path]) -> None:
    """Refuse, before any work is done, what cannot be run and what cannot be written."""
    for task in tasks:
        task.method.check(task.sequence, task.protocol)
    if report:
        check_file(report)
    inputs = {file for task in tasks for file in task.sequence.files}
    check_outputs({"`results`": tasks[0].results, "`json`": report}, [*inputs, *other_inputs])
    check_outputs({"`errors`": tasks[0].errors, "`json`": report}, [])


def score_all(
    tasks: list[Task], jobs: int, threads: int | None, progress: Progress
) -> tuple[dict[str, dict[str, Counts]], dict[str, str]]:
    """Counts by sequence and method, and the cause for each sequence that failed.

    One damaged file must not cost the rest of a long run. Its sequence is left out for every method, so that their
    means stay comparable.
    """
    jobs = min(jobs, len(tasks))
    if jobs == 1:
        attempts = [_attempt(task, progress) for task in tasks]
    else:
        attempts = list(
            progress(_in_processes(tasks, jobs, threads or max(1, thread_count() // jobs)), "Evaluating", len(tasks))
        )
    counts: dict[str, dict[str, Counts]] = {}
    failures: dict[str, str] = {}
    for task, attempt in zip(tasks, attempts, strict=True):
        if isinstance(attempt, str):
            failures.setdefault(task.sequence.name, attempt)
        else:
            counts.setdefault(task.sequence.name, {})[task.method.name] = attempt
    return {name: methods for name, methods in counts.items() if name not in failures}, failures


def _attempt(task: Task, progress: Progress = no_progress) -> Counts | str:
    try:
        return score(task, progress)
    except (InputError, DeviceError) as error:
        return str(error)


def _in_processes(tasks: list[Task], jobs: int, threads: int) -> Iterator[Counts | str]:
    tasks = [replace(task, method=_in_software(task.method)) for task in tasks]
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), _start_worker, (threads,)) as pool:
        yield from pool.map(_attempt, tasks)


def _in_software(method: Method) -> Method:
    if not isinstance(method, OwnMethod):
        return method
    backend = method.config.backend
    if backend not in _SOFTWARE:
        raise InputError(f"a board serves one job at a time: leave out `jobs` or `backend={backend}`")
    return replace(method, config=replace(method.config, backend="cpu")) if backend == "auto" else method


def _start_worker(threads: int) -> None:
    # Ctrl-C ends a worker at once, so that it neither prints a traceback nor starts on the next task.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    set_threads(threads)
    cv2.setNumThreads(1)
