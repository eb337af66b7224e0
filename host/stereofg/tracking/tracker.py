"""The tracker: results in, people out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from stereofg.errors import InputError
from stereofg.parameters.arrays import Array
from stereofg.result import Result
from stereofg.tracking.counting import Crossing, Line, checked_lines, checked_zones
from stereofg.tracking.filtering import LONGEST_LOST
from stereofg.tracking.floor import Floor
from stereofg.tracking.reporting import reports
from stereofg.tracking.roster import Roster
from stereofg.tracking.viewpoint import Viewpoint

Shapes = Mapping[str, Sequence[Sequence[float]]]

_JITTER = 0.5  # seconds by which a timestamp may go back without being a jump


@dataclass(frozen=True)
class Track:
    """One person or object: the box around what shows of it, in input pixels, and its place and height in metres."""

    id: int
    x: int
    y: int
    width: int
    height: int
    position: tuple[float, float] | None  # to the right of and ahead of the floor under the left camera
    stature: float | None  # None until its top has been in the picture


@dataclass(frozen=True)
class TrackerState:
    tracks: list[Track]
    crossings: list[Crossing]  # those of this frame
    zones: dict[str, list[int]]  # the identities inside each


class Tracker:
    """Follows the foreground of one segmenter from frame to frame, and counts it at lines and in zones.

    Args:
        lines: by name, the two ends of each line, as (x, y) in input pixels.
        zones: by name, the corners of each polygon.

    Attributes:
        counts: for each line, the crossings so far in the directions 1 and -1.
        seen: how many identities there have been.
    """

    def __init__(self, lines: Shapes | None = None, zones: Shapes | None = None) -> None:
        self.lines, self.zones = checked_lines(lines), checked_zones(zones)
        self.counts = {name: {1: 0, -1: 0} for name in self.lines}
        self.seen = 0
        self._lines = {name: Line(*ends) for name, ends in self.lines.items()}
        self._polygons = {name: np.array(corners, np.float32) for name, corners in self.zones.items()}
        self._viewpoint: Viewpoint | None = None
        self._roster: Roster | None = None
        self._time = 0.0

    @property
    def floor(self) -> Floor | None:
        """The floor that positions are on, once one is found."""
        return self._viewpoint.view.floor if self._viewpoint else None

    def update(self, result: Result) -> TrackerState:
        """Take the next result. Time goes by its timestamp."""
        if not isinstance(result, Result):
            raise InputError(f"a tracker takes the results of a segmenter, not {type(result).__name__}")
        working, elapsed = result.working, result.timestamp - self._time
        self._time = result.timestamp
        if self._viewpoint is None or self._viewpoint.geometry is not working.geometry:
            self._viewpoint = Viewpoint(working.geometry, result.ignore)
        viewpoint = self._viewpoint
        viewpoint.update(working, self._time)
        if self._roster is None or self._roster.view is not viewpoint.view or not -_JITTER < elapsed <= LONGEST_LOST:
            self._roster = Roster(viewpoint.view, viewpoint.sampler)
        self.seen = self._roster.update(working, min(max(elapsed, 0.0), LONGEST_LOST), self.seen)
        state = self._state(self._roster.tracks, viewpoint)
        viewpoint.tell(self._time, urgent=bool(state.tracks))
        return state

    def _state(self, records: Array, viewpoint: Viewpoint) -> TrackerState:
        state = TrackerState([], [], {name: [] for name in self.zones})
        on_floor = viewpoint.view.floor is not None
        for identity, (left, top, width, height), place, stature, counts, feet in reports(records, viewpoint.geometry):
            state.tracks.append(Track(identity, left, top, width, height, place if on_floor else None, stature or None))
            for name, line in self._lines.items() if counts else ():
                if direction := line.step(identity, *feet):
                    state.crossings.append(Crossing(name, identity, direction))
                    self.counts[name][direction] += 1
            for name, polygon in self._polygons.items():
                if cv2.pointPolygonTest(polygon, feet[1], False) >= 0:
                    state.zones[name].append(identity)
        for line in self._lines.values():
            line.keep_only(records["id"])
        return state
