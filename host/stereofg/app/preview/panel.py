"""What the live loop and the preview share.

The loop only replaces references and appends to bounded queues. Drawing and encoding happen on the preview's
thread, when a browser asks, so a slow browser gets fewer pictures and the loop never waits.
"""

import time
from collections import deque
from collections.abc import Callable
from functools import partial
from statistics import fmean
from typing import Any, NamedTuple

import cv2
import numpy as np

from stereofg.live.inputs import Arrival, Input
from stereofg.media import Display, disparity_picture, overlay
from stereofg.parameters.arrays import Array
from stereofg.result import Result
from stereofg.segmenter import Segmenter

CONTROLS = ("freeze", "unfreeze", "relearn", "save")

_WIDEST = 960  # pixels
_RECENT_FRAMES = 60
_BACKGROUND_SECONDS = 1.0  # between copies of the background, which only the loop may read


class _Timing(NamedTuple):
    done: float
    delay: float
    skew: float | None


class Panel:
    def __init__(self, source: Input, segmenter: Segmenter, *, can_save: bool) -> None:
        self.frames = 0
        self.requests: deque[str] = deque(maxlen=16)
        self._source, self._can_save = source, can_save
        self._segmenter = segmenter
        self._latest: tuple[Array, Result] | None = None
        self._background: tuple[Array | None, Array | None] = None, None
        self._copied = self._watched = float("-inf")
        self._timings: deque[_Timing] = deque(maxlen=_RECENT_FRAMES)
        self._notes: deque[dict[str, Any]] = deque(maxlen=8)
        self._display = Display()
        self._encoded: tuple[int, dict[str, bytes]] = 0, {}

    def show(self, arrival: Arrival, result: Result, delay: float) -> None:
        now, segmenter = time.monotonic(), self._segmenter
        for event in result.events:
            self.note(event.replace("_", " "))
        if self._watched > self._copied and now - self._copied > _BACKGROUND_SECONDS:
            self._background, self._copied = (segmenter.background_image, segmenter.background_disparity), now
        self._latest = arrival.frame.image, result
        self._timings.append(_Timing(now, delay, arrival.skew))
        self.frames += 1

    def note(self, text: str) -> None:
        self._notes.append({"time": time.time(), "text": text})

    def request(self, control: str) -> bool:
        """Queue one of `CONTROLS` for the loop, unless it cannot be carried out."""
        if possible := control != "save" or self._can_save:
            self.requests.append(control)
        return possible

    def figures(self) -> dict[str, Any]:
        """Counts since the start, and means over the last few frames."""
        timings = self._timings.copy()
        span = time.monotonic() - timings[0].done if len(timings) > 1 else 0
        skews = [abs(timing.skew) for timing in timings if timing.skew is not None]
        return {
            "frames": self.frames,
            "dropped": self._source.dropped,
            "fps": (len(timings) - 0.5) / span if span else None,  # on average, half of the next frame has passed
            "delay_ms": 1e3 * fmean(timing.delay for timing in timings) if timings else None,
            "skew_ms": 1e3 * fmean(skews) if skews else None,
        }

    def status(self) -> dict[str, Any]:
        self._watched, segmenter = time.monotonic(), self._segmenter
        return self.figures() | {
            "source": self._source.name,
            "trouble": self._source.trouble or (None if self._latest else "waiting for the first frames"),
            "backend": segmenter.backend,
            "method": segmenter.config.method,
            "frozen": segmenter.frozen,
            "can_save": self._can_save,
            "events": list(self._notes.copy()),
            "views": list(self._views()),
        }

    def jpeg(self, name: str) -> bytes | None:
        """A view of the newest frame. However many browsers ask for it, it is drawn once."""
        if self._encoded[0] != self.frames:
            self._encoded = self.frames, {}
        encoded = self._encoded[1]
        if name not in encoded and (draw := self._views().get(name)):
            encoded[name] = cv2.imencode(".jpg", draw(), (cv2.IMWRITE_JPEG_QUALITY, 85))[1].tobytes()
        return encoded.get(name)

    def _views(self) -> dict[str, Callable[[], Array]]:
        source = self._segmenter.source
        if not self._latest or not source:
            return {}
        (image, result), (background, far) = self._latest, self._background
        largest = source.rig.stereo.disparities / source.rig.geometry.scale
        views = {"overlay": lambda: overlay(self._display(_small(image, cv2.INTER_AREA)), _small(result.mask))}
        if (disparity := result.disparity) is not None:
            views["disparity"] = lambda: disparity_picture(_small(disparity), largest)
        elif (depth := result.depth) is not None:
            views["depth"] = lambda: disparity_picture(np.reciprocal(_small(depth)))
        if background is not None:
            views["background"] = lambda: _small(background, cv2.INTER_AREA)
        if far is not None:
            views["background disparity"] = lambda: disparity_picture(_small(far), largest)
        return views | {f"{name} cue": partial(_small, cue) for name, cue in result.cues.items()}


def _small(picture: Array, interpolation: int = cv2.INTER_NEAREST_EXACT) -> Array:
    rows, cols = picture.shape[:2]
    if cols <= _WIDEST:
        return picture
    return cv2.resize(picture, (_WIDEST, max(1, rows * _WIDEST // cols)), interpolation=interpolation)
