"""Fresh processes, so that a peak of memory is one case's own, and so that the instruction set can be chosen.

This module imports neither Numba nor OpenCV at its top: they read their environment as they load.
"""

import multiprocessing
import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any, TypeVar

from stereofg.errors import InputError

T = TypeVar("T")


def avx2_environment() -> dict[str, str]:
    """The variables that keep Numba and OpenCV from anything wider than AVX2."""
    import cv2

    present = [name.lstrip("*") for name in cv2.getCPUFeaturesLine().split() if not name.endswith("?")]
    if "AVX2" not in present:
        raise InputError("this processor has no AVX2: leave out --avx2")
    wider = ",".join(name for name in present if name.startswith("AVX512"))
    return {"NUMBA_CPU_NAME": "x86-64-v3", "NUMBA_CPU_FEATURES": "", "OPENCV_CPU_DISABLE": wider, "OPENCV_IPP": "avx2"}


def in_new_process(environment: dict[str, str], function: Callable[..., T], *arguments: Any) -> T:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _enter, (environment,)) as process:
        try:
            return process.submit(function, *arguments).result()
        except BrokenProcessPool as error:
            raise InputError("a benchmark's process died, perhaps for want of memory: try a smaller --size") from error


def _enter(environment: dict[str, str]) -> None:
    os.environ.update(environment)
