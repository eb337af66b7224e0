"""Tracks, crossings and zones over a run: their totals, and how they are drawn."""

from collections import Counter
from dataclasses import dataclass
from math import hypot
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from stereofg.errors import InputError
from stereofg.frames import size_text
from stereofg.media import overlay
from stereofg.media.labels import Color, put_label
from stereofg.parameters.arrays import Array, Bytes
from stereofg.result import Result

if TYPE_CHECKING:  # it is slow to load, and most runs track nothing
    from stereofg.tracking import Tracker, TrackerState

DIRECTIONS = 1, -1

_LINE_COLOR, _ZONE_COLOR = (255, 255, 80), (255, 150, 255)
_TRACK_COLORS = (120, 255, 120), (90, 200, 255), (255, 200, 130), (160, 160, 255), (255, 255, 255), (110, 255, 255)
_LETTERS = 1 / 40  # of the picture's width, for their height
_LEAST_LETTERS = 9  # pixels


@dataclass(frozen=True)
class Tally:
    """One frame's state, and the totals up to it."""

    state: "TrackerState"
    seen: int  # identities
    crossings: dict[str, dict[int, int]]  # by line and direction
    entries: dict[str, int]  # by zone
    most_inside: dict[str, int]


class Counting:
    """Follows a `Tracker` through a run. `tally` is replaced and never changed, so any thread may read it."""

    def __init__(self, tracker: "Tracker") -> None:
        self.tracker = tracker
        self.lines = {name: np.array(ends, float) for name, ends in tracker.lines.items()}
        self.zones = {name: np.array(corners, float) for name, corners in tracker.zones.items()}
        self.tally: Tally | None = None
        self._entries: Counter[str] = Counter(dict.fromkeys(self.zones, 0))
        self._most_inside = dict.fromkeys(self.zones, 0)

    def update(self, result: Result) -> Tally:
        if self.tally is None:
            self._check_in_view(result.mask.shape)
        state = self.tracker.update(result)
        for name, inside in state.zones.items():
            self._entries[name] += len(set(inside).difference(self.tally.state.zones[name] if self.tally else ()))
            self._most_inside[name] = max(self._most_inside[name], len(inside))
        crossings = {name: dict(counts) for name, counts in self.tracker.counts.items()}
        self.tally = Tally(state, self.tracker.seen, crossings, dict(self._entries), dict(self._most_inside))
        return self.tally

    def totals(self) -> dict[str, Any] | None:
        """The totals so far as JSON values, for people to read; None before the first frame."""
        if (tally := self.tally) is None:
            return None
        lines = [
            {
                "name": name,
                "direction": direction,
                "way": _way_of(ends, direction),
                "count": tally.crossings[name][direction],
            }
            for name, ends in self.lines.items()
            for direction in DIRECTIONS
        ]
        zones = [
            {"name": name, "inside": len(inside), "entries": tally.entries[name], "most": tally.most_inside[name]}
            for name, inside in tally.state.zones.items()
        ]
        return {"in_view": len(tally.state.tracks), "seen": tally.seen, "lines": lines, "zones": zones}

    def draw(self, picture: Bytes, tally: Tally, scale: float = 1) -> Bytes:
        """Add zones, lines and tracks to a color picture that is `scale` times as large as the input."""
        pen = _Pen(picture, scale)
        for name, corners in self.zones.items():
            pen.outline(corners, _ZONE_COLOR)
            pen.label(f"{name}: {len(tally.state.zones[name])}", corners[0], _ZONE_COLOR)
        for name, ends in self.lines.items():
            pen.outline(ends, _LINE_COLOR)
            pen.arrow(ends.mean(axis=0), _forward(ends), _LINE_COLOR)
            pen.label(f"{name}: +{tally.crossings[name][1]} -{tally.crossings[name][-1]}", ends[0], _LINE_COLOR)
        for track in tally.state.tracks:
            color = _TRACK_COLORS[track.id % len(_TRACK_COLORS)]
            left, top, right, bottom = track.x, track.y, track.x + track.width, track.y + track.height
            pen.outline(np.array([(left, top), (right, top), (right, bottom), (left, bottom)]), color)
            height = "" if track.stature is None else f", {track.stature:.2f} m"
            pen.label(f"#{track.id}{height}", np.array([left, top]), color, above=True)
        return picture

    def _check_in_view(self, shape: tuple[int, ...]) -> None:
        """A shape for another frame size, or in shares of the frame, would count nothing and not say why."""
        for name, points in [*self.lines.items(), *self.zones.items()]:
            if (points.min(axis=0) > shape[::-1]).any() or (points.max(axis=0) < 0).any() or points.max() <= 1:
                raise InputError(
                    f"{name!r} is not in the picture: give it in pixels of the {size_text(shape)} left view"
                )


def annotated(image: Bytes, mask: Bytes, counting: Counting | None, tally: Tally | None, scale: float = 1) -> Bytes:
    """The `overlay`, with all that is being counted."""
    picture = overlay(image, mask)
    return counting.draw(picture, tally, scale) if counting and tally else picture


def _way_of(ends: Array, direction: int) -> str:
    """A crossing's direction in the picture, in words."""
    x, y = direction * _forward(ends)
    if abs(x) >= abs(y):
        return "left to right" if x > 0 else "right to left"
    return "top to bottom" if y > 0 else "bottom to top"


def _forward(ends: Array) -> Array:
    """The unit vector across a line in the direction +1."""
    x, y = ends[1] - ends[0]
    return np.array([y, -x]) / hypot(x, y)


class _Pen:
    """Takes points in pixels of the input."""

    def __init__(self, picture: Bytes, scale: float) -> None:
        self._picture, self._scale = picture, scale
        self._letters = max(_LEAST_LETTERS, round(_LETTERS * picture.shape[1]))
        self._thickness = max(1, self._letters // 10)

    def outline(self, corners: Array, color: Color) -> None:
        cv2.polylines(self._picture, [self._pixels(corners)], True, color, self._thickness, cv2.LINE_AA)

    def arrow(self, start: Array, heading: Array, color: Color) -> None:
        tail, tip = self._pixels(np.array([start, start + heading * 2 * self._letters / self._scale])).tolist()
        cv2.arrowedLine(self._picture, tail, tip, color, self._thickness, cv2.LINE_AA, tipLength=0.35)

    def label(self, text: str, corner: Array, color: Color, *, above: bool = False) -> None:
        x, y = self._pixels(corner).tolist()
        put_label(self._picture, text, (x, y - above * self._letters * 3 // 2), self._letters, color)

    def _pixels(self, points: Array) -> Array:
        return np.rint(points * self._scale).astype(np.int32)
