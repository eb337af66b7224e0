"""Choosing the floor among the background's planes, and keeping it up to date."""

import math

import numpy as np

from stereofg.parameters.arrays import Doubles, Floats
from stereofg.result import WorkingFrame
from stereofg.tracking.floor import Floor, RangeSamples, RangeScale

_CHANGED = 0.15  # the share of the background's range that must be new for another search
_LOOK_INTERVAL, _LONGEST_INTERVAL = 0.03, 1.5  # seconds between looks at the foreground: times the looks so far
_MEMORY = 100  # looks
_LEAST_POINTS = 12  # samples of foreground that are worth a look
_STANDING = -0.2, 2.3  # the heights in metres at which people are
_FOOTPRINT_CELL = 0.25  # metres
_STRAY_COST, _FOOTPRINT_COST = 12.0, 4.0  # for all points at other heights, and for e times the footprint
_MOST_STRAYS = 0.6  # the share of the foreground at other heights, above which a plane is no floor
_LEAD = 0.5  # by which another plane must score better to take over


class FloorFinder:
    """The range alone cannot always tell a floor from a wall or a table top. What stands on it can."""

    def __init__(self, shape: tuple[int, int], matrix: Doubles, scale: RangeScale) -> None:
        self.floor: Floor | None = None
        self.scale = scale
        self._samples = RangeSamples(shape, matrix, scale)
        self._background: Floats | None = None
        self._inverse = self._searched = np.full(len(self._samples.rays), np.nan)
        self._planes: list[Floor] = []
        self._priors, self._strays, self._footprints = np.zeros((3, 0))
        self._chosen: int | None = None
        self._looks, self._last_look = 0, -np.inf

    @property
    def why_none(self) -> str:
        if self._planes:
            return "the foreground does not stand on any plane in view"
        return "no plane that could be the floor has range in enough of the picture"

    def update(self, working: WorkingFrame, time: float) -> None:
        if working.background is not None and working.background is not self._background:
            self._background = working.background
            self._renew(working)
        if self._planes and abs(time - self._last_look) >= min(_LOOK_INTERVAL * self._looks, _LONGEST_INTERVAL):
            self._look(working, time)

    def _renew(self, working: WorkingFrame) -> None:
        assert working.background is not None
        inverse = self._inverse = self._samples.inverse_depths(working.background)
        if np.isnan(inverse).all() and working.disparity is not None:  # the method keeps no range
            inverse = self._samples.inverse_depths(np.where(working.mask, np.nan, working.disparity))
        new = (inverse > 0) & ~(np.abs(inverse - self._searched) < 3 * self._samples.tolerance(inverse))
        if new.sum() > _CHANGED * np.sum(inverse > 0):
            self._search(inverse)
        elif self._chosen is not None:
            self.floor = self._planes[self._chosen] = self._samples.refined(self._planes[self._chosen], inverse)

    def _search(self, inverse: Doubles) -> None:
        found = self._samples.planes(inverse)
        self._searched, self._planes, self._looks = inverse, list(found), 0
        self._priors, self._strays, self._footprints = np.array([list(found.values()), *np.zeros((2, len(found)))])
        known = [index for index, plane in enumerate(found) if self.floor and plane.is_near(self.floor)]
        self._chosen = known[0] if known else None
        self._choose()

    def _look(self, working: WorkingFrame, time: float) -> None:
        """On the true floor, the foreground is at the heights of people, and it has the smallest footprint."""
        foreground = self._samples.of(working.mask) > 0
        if working.disparity is None or np.count_nonzero(foreground) < _LEAST_POINTS:
            return
        self._last_look = time
        inverse = self._samples.inverse_depths(working.disparity)
        nearer = ~(inverse < self._inverse + 2 * self._samples.tolerance(inverse))
        shown = foreground & (inverse > 0) & nearer
        if shown.sum() < _LEAST_POINTS:
            return
        points = self._samples.rays[shown] / inverse[shown, None]
        self._looks += 1
        rate = 1 / min(self._looks + 1, _MEMORY)  # the first looks count for less: they see someone half in view
        for index, plane in enumerate(self._planes):
            x, y, heights = plane.place(points).T
            strays = np.mean((heights < _STANDING[0]) | (heights > _STANDING[1]))
            cells = set(zip((x // _FOOTPRINT_CELL).tolist(), (y // _FOOTPRINT_CELL).tolist(), strict=True))
            self._strays[index] += rate * (strays - self._strays[index])
            self._footprints[index] += rate * (math.log(len(cells)) - self._footprints[index])
        self._choose()

    def _choose(self) -> None:
        scores = self._priors - _STRAY_COST * self._strays - _FOOTPRINT_COST * self._footprints
        scores[self._strays > _MOST_STRAYS] = -np.inf
        if self._chosen is not None:
            scores[self._chosen] += _LEAD
        self._chosen = int(scores.argmax()) if np.isfinite(scores).any() else None
        self.floor = None if self._chosen is None else self._planes[self._chosen]
