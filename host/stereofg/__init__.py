"""Foreground segmentation from census stereo, colour and local self-similarity."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from stereofg.errors import DeviceError, InputError

if TYPE_CHECKING:
    from stereofg.extraction import disparity, features, self_similarity
    from stereofg.images import Frame
    from stereofg.result import Blob, Result
    from stereofg.rig import Calibration, load_calibration
    from stereofg.segmenter import Segmenter
    from stereofg.subtractor import BackgroundSubtractor
    from stereofg.threads import set_threads

# Loaded on first use, so that `stereofg --help` waits for neither Numba nor OpenCV.
_HOMES = {
    "BackgroundSubtractor": "subtractor",
    "Blob": "result",
    "Calibration": "rig",
    "Frame": "images",
    "Result": "result",
    "Segmenter": "segmenter",
    "disparity": "extraction",
    "features": "extraction",
    "load_calibration": "rig",
    "self_similarity": "extraction",
    "set_threads": "threads",
}

__all__ = [
    "BackgroundSubtractor",
    "Blob",
    "Calibration",
    "DeviceError",
    "Frame",
    "InputError",
    "Result",
    "Segmenter",
    "disparity",
    "features",
    "load_calibration",
    "self_similarity",
    "set_threads",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'stereofg' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"stereofg.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
