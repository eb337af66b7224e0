"""What the live loop and the preview share.

The loop only replaces references and appends to bounded queues. Drawing and encoding happen on the preview's
thread, when a browser asks, so a slow browser gets fewer pictures and the loop never waits.
"""

import time
from collections import deque
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from stereofg.app.counting import Counting
from stereofg.app.preview.views import Views
from stereofg.live.inputs import Arrival, Input
from stereofg.result import Result
from stereofg.segmenter import Segmenter

CONTROLS = ("freeze", "unfreeze", "relearn", "save")

_RECENT_FRAMES = 60
_MOST_EVENTS = 24  # kinds of them
_BACKGROUND_SECONDS = 1.0  # between copies of the background, which only the loop may read


class _Timing(NamedTuple):
    done: float
    delay: float
    skew: float | None


class Panel:
    def __init__(self, source: Input, segmenter: Segmenter, model_file: Path | None, counting: Counting | None) -> None:
        self.frames = 0
        self.requests: deque[str] = deque(maxlen=16)
        self.views = Views(counting)
        self._counting = counting
        self.misfit: str | None = None  # why the source's frames are being passed over
        self._source, self._segmenter, self._model_file = source, segmenter, model_file
        self._copied = self._watched = float("-inf")
        self._timings: deque[_Timing] = deque(maxlen=_RECENT_FRAMES)
        self._events: dict[str, dict[str, Any]] = {}
        self._save: dict[str, Any] | None = None
        self._ending: dict[str, Any] | None = None

    def show(self, arrival: Arrival, result: Result, delay: float) -> None:
        now = time.monotonic()
        for event in result.events:
            self.note(event)
        if self._watched > self._copied and now - self._copied > _BACKGROUND_SECONDS:
            self.views.background, self._copied = self._segmenter.background_image, now
        self.views.show(arrival.frame.image, result)
        self._timings.append(_Timing(now, delay, arrival.skew))
        self.frames += 1

    def note(self, event: str) -> None:
        """List an event. Its repeats share one entry, so that a flood of them hides no other."""
        others, now = dict(self._events), time.time()
        earlier = others.pop(event, {"first": now, "count": 0})
        entry = {"text": event.replace("_", " "), "time": now, "first": earlier["first"], "count": earlier["count"] + 1}
        self._events = dict([*others.items(), (event, entry)][-_MOST_EVENTS:])

    def note_save(self, path: Path, failure: str | None) -> None:
        self._save = {"time": time.time(), "file": str(path), "error": failure}

    def end(self, how: str, cause: str | None = None) -> None:
        """The run has "finished" its input, was "stopped", or has "failed" for a cause."""
        self._ending = {"how": how, "cause": cause, "time": time.time()}

    def refusal(self, control: str) -> str | None:
        """Why one of `CONTROLS` cannot be carried out now, if it cannot."""
        if control == "save" and self._model_file is None:
            return "there is nowhere to save: start with --save-model FILE"
        if control in ("save", "freeze") and not self._segmenter.trained:
            return "no background has been learned yet"
        return None

    def request(self, control: str) -> str | None:
        """Queue one of `CONTROLS` for the loop, or give its `refusal`."""
        if not (refusal := self.refusal(control)):
            self.requests.append(control)
        return refusal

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
        waiting = None if self.frames else "waiting for the first frames"
        return self.figures() | {
            "source": self._source.name,
            "trouble": self._source.trouble or self.misfit or waiting,
            "backend": segmenter.backend,
            "method": segmenter.config.method,
            "frozen": segmenter.frozen,
            "trained": segmenter.trained,
            "can_save": self._model_file is not None,
            "refusals": {control: refusal for control in CONTROLS if (refusal := self.refusal(control))},
            "last_save": self._save,
            "ending": self._ending,
            "events": list(self._events.values()),
            "counts": self._counting and self._counting.totals(),
            "views": self.views.names(),
            "range_key": self.views.range_key(),
        }
