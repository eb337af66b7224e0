"""The preview's pictures, and the scale of those that show range. All but `Views.show` runs on the preview's thread."""

import time
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import cv2
import numpy as np

from stereofg.app.counting import Counting, Tally, annotated
from stereofg.media import Display, disparity_picture
from stereofg.parameters.arrays import Array, Bytes, Floats
from stereofg.result import Result, WorkingFrame

_WIDEST = 960  # pixels
_SCALE_SECONDS = 0.5  # between two looks at the scene's range
_SCALE_LOOKS = 60  # that the scale covers, so that its colors hold still while people come and go
_LEAST_RATIO = 1.5  # of the nearest disparity to the farthest, or a flat floor would show only its noise
_LEAST_PIXELS = 50  # with a known range, from which they are more than noise


class _Latest(NamedTuple):
    image: Array
    result: Result
    tally: Tally | None
    encoded: dict[str, bytes]  # the views of it that have been drawn


class Views:
    def __init__(self, counting: Counting | None) -> None:
        self._counting = counting
        self.background: Bytes | None = None
        self._latest: _Latest | None = None
        self._display = Display()
        self._extents: deque[tuple[float, float]] = deque(maxlen=_SCALE_LOOKS)
        self._looked = float("-inf")

    def show(self, image: Array, result: Result) -> None:
        self._latest = _Latest(image, result, self._counting.tally if self._counting else None, {})

    def names(self) -> list[str]:
        return list(self._drawings(self._latest)) if self._latest else []

    def jpeg(self, name: str) -> bytes | None:
        """A view of the newest frame. However many browsers ask for it, it is drawn once."""
        if (latest := self._latest) is None:
            return None
        if name not in latest.encoded and (draw := self._drawings(latest).get(name)):
            latest.encoded[name] = cv2.imencode(".jpg", draw(), (cv2.IMWRITE_JPEG_QUALITY, 85))[1].tobytes()
        return latest.encoded.get(name)

    def range_key(self) -> dict[str, Any] | None:
        """What the near end, the middle and the far end of the colors stand for, in metres or else in disparity."""
        if self._latest is None or (scale := self._scale(working := self._latest.result.working)) is None:
            return None
        ticks = np.linspace(*scale[::-1], 3, dtype=np.float32)
        metres = working.metres(ticks)
        values, unit = (ticks / working.geometry.scale, "px") if metres is None else (metres, "m")
        return {"unit": unit, "ticks": [value if np.isfinite(value) else None for value in values.tolist()]}

    def _drawings(self, latest: _Latest) -> dict[str, Callable[[], Array]]:
        result, working, background = latest.result, latest.result.working, self.background
        kind = "disparity" if working.from_stereo else "depth"
        views = {"overlay": partial(self._overlay, latest)}
        if working.disparity is not None:
            views[kind] = partial(self._range_picture, working, working.disparity)
        if background is not None:
            views["background"] = partial(_small, background, cv2.INTER_AREA)
        if working.background is not None:
            views[f"background {kind}"] = partial(self._range_picture, working, working.background)
        return views | {f"{name} cue": partial(_small, cue) for name, cue in result.cues.items()}

    def _overlay(self, latest: _Latest) -> Bytes:
        image, mask = self._display(_small(latest.image, cv2.INTER_AREA)), _small(latest.result.mask)
        return annotated(image, mask, self._counting, latest.tally, image.shape[1] / latest.image.shape[1])

    def _range_picture(self, working: WorkingFrame, disparity: Floats) -> Bytes:
        farthest, nearest = self._scale(working) or (0, None)
        return disparity_picture(_small(working.geometry.values_to_input(disparity)), nearest, farthest)

    def _scale(self, working: WorkingFrame) -> tuple[float, float] | None:
        """The working disparities of the far and the near end."""
        if time.monotonic() - self._looked > _SCALE_SECONDS and (extent := _extent(working)):
            self._extents.append(extent)
            self._looked = time.monotonic()
        if not self._extents:
            return None
        farthest, nearest = min(far for far, _ in self._extents), max(near for _, near in self._extents)
        return farthest, max(nearest, _LEAST_RATIO * farthest, farthest + 1)


def _extent(working: WorkingFrame) -> tuple[float, float] | None:
    """From the far side of the scene to its near side, or to the nearer foreground. False matches are left out."""
    if working.disparity is None or (known := np.isfinite(working.disparity)).sum() < _LEAST_PIXELS:
        return None
    farthest, nearest = np.quantile(working.disparity[known], (0.03, 0.97)).tolist()
    foreground = working.disparity[known & (working.mask > 0)]
    if foreground.size >= _LEAST_PIXELS:
        nearest = max(nearest, float(np.quantile(foreground, 0.9)))
    return farthest, nearest


def _small(picture: Array, interpolation: int = cv2.INTER_NEAREST_EXACT) -> Array:
    rows, cols = picture.shape[:2]
    if cols <= _WIDEST:
        return picture
    return cv2.resize(picture, (_WIDEST, max(1, rows * _WIDEST // cols)), interpolation=interpolation)
