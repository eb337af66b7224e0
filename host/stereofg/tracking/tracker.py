"""The tracker: results in, people out."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from stereofg.errors import InputError
from stereofg.result import Result, WorkingFrame
from stereofg.rig import Geometry
from stereofg.tracking.counting import Crossing, Line, checked_lines, checked_zones
from stereofg.tracking.filtering import LONGEST_LOST
from stereofg.tracking.floor import Floor, RangeScale
from stereofg.tracking.floor_finder import FloorFinder
from stereofg.tracking.picture_view import PictureView
from stereofg.tracking.plan_view import PlanView
from stereofg.tracking.records import HIDDEN, VISIBLE
from stereofg.tracking.roster import Roster
from stereofg.tracking.sampling import Sampler

log = logging.getLogger(__name__)

Shapes = Mapping[str, Sequence[Sequence[float]]]

_REPORTED = ("id", "status", "covered", "box", "place", "stature", "first_foot", "foot", "foot_steps")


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
        self._geometry: Geometry | None = None
        self._scale: RangeScale | None = None
        self._finder: FloorFinder | None = None
        self._roster: Roster | None = None
        self._time = 0.0
        self._told = ""

    @property
    def floor(self) -> Floor | None:
        """The floor that positions are on, once one is found."""
        return self._finder.floor if self._finder else None

    def update(self, result: Result) -> TrackerState:
        """Take the next result. Time goes by its timestamp."""
        if not isinstance(result, Result):
            raise InputError(f"a tracker takes the results of a segmenter, not {type(result).__name__}")
        working, elapsed = result.working, result.timestamp - self._time
        self._time = result.timestamp
        if working.geometry is not self._geometry:
            self._geometry, self._sampler = working.geometry, Sampler(working.geometry, result.ignore)
            self._scale, self._finder, self._roster = None, None, None
        if not 0 <= elapsed <= LONGEST_LOST:
            self._roster, elapsed = None, 0.0
        self._follow_floor(working)
        if self._roster is None:
            self._roster = Roster(self._new_view(working), self._sampler)
        self.seen = self._roster.update(working, elapsed, self.seen)
        return self._state(self._roster)

    def _follow_floor(self, working: WorkingFrame) -> None:
        if working.background is None:  # one camera, or a model that is still in training
            return
        geometry = working.geometry
        if self._finder is None:
            self._scale = RangeScale.of(working)
            if self._scale is None or geometry.matrix is None:
                needed = "a `calibration` that gives metres" if working.from_stereo else "the camera's `intrinsics`"
                return self._tell(logging.WARNING, f"Tracks have no position or stature: they need {needed}")
            self._finder = FloorFinder(geometry.shape, geometry.matrix, self._scale)
        self._finder.update(working, self._time)
        floor, view = self._finder.floor, self._roster and self._roster.view
        if view and floor is view.floor and floor:
            return None
        if isinstance(view, PlanView) and floor and floor.is_near(view.floor):
            return view.stand_on(floor)
        if floor or isinstance(view, PlanView):
            self._roster = None
        if floor:
            found = f"{floor.height:.2f} m below the camera, which looks down by {floor.pitch:.0f} degrees"
            return self._tell(logging.INFO, f"The floor is {found}")
        return self._tell(logging.WARNING, f"Tracks have no position or stature: {self._finder.why_none}")

    def _new_view(self, working: WorkingFrame) -> PlanView | PictureView:
        if self.floor and self._scale and working.geometry.matrix is not None:
            return PlanView(self._sampler, working.geometry.matrix, self._scale, self.floor, working.from_stereo)
        return PictureView(self._sampler)

    def _tell(self, level: int, text: str) -> None:
        if text != self._told:
            log.log(level, "%s", text)
        self._told = text

    def _state(self, roster: Roster) -> TrackerState:
        state = TrackerState([], [], {name: [] for name in self.zones})
        records, on_floor = roster.tracks, roster.view.floor is not None
        cols, rows = self._sampler.input_size.tolist()
        columns = [records[name].tolist() for name in _REPORTED]
        for identity, status, covered, box, place, stature, first_foot, foot, steps in sorted(
            zip(*columns, strict=True)
        ):
            if status != VISIBLE and not (status == HIDDEN and covered):
                continue
            x, y = round(min(max(box[0], 0), cols - 1)), round(min(max(box[1], 0), rows - 1))
            width, height = max(round(min(box[2], cols)) - x, 1), max(round(min(box[3], rows)) - y, 1)
            position = (round(place[0], 3), round(place[1], 3)) if on_floor else None
            state.tracks.append(Track(identity, x, y, width, height, position, round(stature, 3) or None))
            for name, line in self._lines.items():
                if direction := line.step(identity, first_foot, foot, steps):
                    state.crossings.append(Crossing(name, identity, direction))
                    self.counts[name][direction] += 1
            for name, polygon in self._polygons.items():
                if cv2.pointPolygonTest(polygon, foot, False) >= 0:
                    state.zones[name].append(identity)
        for line in self._lines.values():
            line.keep_only(set(columns[0]))
        return state
