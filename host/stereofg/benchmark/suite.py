"""A whole run, and its report."""

import platform
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cv2
from llvmlite import binding

from stereofg._jit.threads import thread_count
from stereofg.benchmark import middlebury
from stereofg.benchmark.cases import Case, all_cases
from stereofg.benchmark.clip import Clip
from stereofg.benchmark.isolation import avx2_environment, in_new_process
from stereofg.benchmark.timing import Timing, measure

_USUAL_PIXELS = 320 * 240


@dataclass(frozen=True)
class Plan:
    features: Collection[str]
    interfaces: Collection[str]
    sizes: Sequence[tuple[int, int]]
    threads: Sequence[int]
    seconds: float
    avx2: bool
    scenes: Sequence[Path]


def run(plan: Plan, progress: Callable[[Sequence[Any], str], Iterable[Any]]) -> dict[str, Any]:
    environment = avx2_environment() if plan.avx2 else {}
    accuracy = in_new_process(environment, middlebury.score, plan.scenes) if plan.scenes else []
    cases = [case for case in all_cases() if case.feature in plan.features and case.interface in plan.interfaces]
    timings: list[Timing] = []
    failures = {}
    with TemporaryDirectory(prefix="stereofg-bench-") as name:
        folder = Path(name)
        for size in progress(sorted({size for case in cases for size in _sizes(case, plan)}), "Rendering"):
            in_new_process({}, Clip(folder, size).create)
        for case in progress(cases, "Timing"):
            threads = sorted(set(plan.threads))[-1 if case.interface == "CLI" else 0 :]  # overlapping needs the cores
            try:
                timings += in_new_process(environment, measure, case, folder, _sizes(case, plan), threads, plan.seconds)
            except Exception as error:  # minutes of other figures are not thrown away
                failures[case.name] = " ".join(f"{type(error).__name__}: {error}".split())
    return {
        "machine": _machine(plan),
        "timings": list(map(asdict, timings)),
        "accuracy": list(map(asdict, accuracy)),
        "failures": failures,
    }


def _sizes(case: Case, plan: Plan) -> list[tuple[int, int]]:
    if not case.every_size:
        return [min(plan.sizes, key=lambda size: abs(size[0] * size[1] - _USUAL_PIXELS))]
    return sorted(set(plan.sizes), key=lambda size: size[0] * size[1])


def _machine(plan: Plan) -> dict[str, Any]:
    return {
        "processor": f"{platform.machine()} {binding.get_host_cpu_name()}",
        "cores": thread_count(),
        "instructions": "AVX2" if plan.avx2 else "native",
        "python": platform.python_version(),
        "opencv": cv2.__version__,
        **{name: version(name) for name in ("numba", "stereofg")},
    }
