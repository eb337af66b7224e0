"""Lines and zones, in input pixels. What crosses a line or is in a zone is a track's foot."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from stereofg.errors import InputError
from stereofg.parameters.arrays import Array
from stereofg.parameters.limits import MAX_SIDE

Point = tuple[float, float]

_MARGIN = 0.2  # metres that a foot must be beyond a line, so that someone who sways on it counts once
_MOST_CORNERS = 1000


@dataclass(frozen=True)
class Crossing:
    """`direction` is 1 from left to right over a line that is drawn from top to bottom, and -1 the other way."""

    line: str
    id: int
    direction: int


@dataclass
class _Passage:
    """One track at one line."""

    side: int  # on which it was last counted to be
    foot: Point
    through: bool = False  # whether it last changed sides between the line's ends, and not round one


class Line:
    def __init__(self, start: Point, end: Point) -> None:
        self._start, self._length = start, math.dist(start, end)
        self._along = (end[0] - start[0]) / self._length, (end[1] - start[1]) / self._length
        self._passages: dict[int, _Passage] = {}

    def step(self, identity: int, first_foot: Point, foot: Point, *foot_steps: Point) -> int:
        """The direction in which this track has now crossed, or 0. `foot_steps` are a metre along each floor axis."""
        if identity not in self._passages:
            self._passages[identity] = _Passage(_sign(self._coordinates(first_foot)[1]), first_foot)
        passage = self._passages[identity]
        (before_along, before), (along, across) = self._coordinates(passage.foot), self._coordinates(foot)
        passage.foot = foot
        if _sign(before) != _sign(across):
            passage.through = 0 <= before_along + (along - before_along) * before / (before - across) <= self._length
        if _sign(across) == passage.side:
            return 0
        if abs(across) < _MARGIN * math.hypot(*(x * self._along[1] - y * self._along[0] for x, y in foot_steps)):
            return 0
        passage.side = _sign(across)
        return passage.side if passage.through else 0

    def keep_only(self, identities: Array) -> None:
        """Forget other tracks, once there are enough to be worth it."""
        if len(self._passages) > 2 * len(identities):
            self._passages = {key: self._passages[key] for key in identities.tolist() if key in self._passages}

    def _coordinates(self, point: Point) -> Point:
        x, y = point[0] - self._start[0], point[1] - self._start[1]
        return x * self._along[0] + y * self._along[1], x * self._along[1] - y * self._along[0]


def _sign(value: float) -> int:
    return 1 if value > 0 else -1


def checked_lines(lines: Any) -> dict[str, tuple[Point, ...]]:
    checked = _checked_shapes("line", lines)
    for name, points in checked.items():
        if len(points) != 2 or points[0] == points[1]:
            raise InputError(f"the line {name!r} must be two different points, ((x0, y0), (x1, y1))")
    return checked


def checked_zones(zones: Any) -> dict[str, tuple[Point, ...]]:
    checked = _checked_shapes("zone", zones)
    for name, points in checked.items():
        if not 3 <= len(points) <= _MOST_CORNERS or np.linalg.matrix_rank(np.subtract(points, points[0])) < 2:
            raise InputError(f"the zone {name!r} must have 3 to {_MOST_CORNERS} corners that are not all in a line")
    return checked


def _checked_shapes(kind: str, shapes: Any) -> dict[str, tuple[Point, ...]]:
    if not isinstance(shapes, Mapping | None):
        raise InputError(f"{kind}s must be a dictionary from names to points, not {type(shapes).__name__}")
    checked = {}
    for name, shape in (shapes or {}).items():
        if not isinstance(name, str) or not name:
            raise InputError(f"the name of a {kind} must be text, not {name!r}")
        try:
            points = np.array(shape, float)
        except (TypeError, ValueError):
            points = np.zeros(0)
        if points.shape[1:] != (2,) or not (np.abs(points) <= 8 * MAX_SIDE).all():
            raise InputError(f"the {kind} {name!r} must be a sequence of (x, y) points in pixels")
        checked[name] = tuple((x, y) for x, y in points.tolist())
    return checked
