"""Whether to track on the floor or in the picture, and telling the user which."""

import logging

from stereofg.parameters.arrays import Flags
from stereofg.result import WorkingFrame
from stereofg.rig import Geometry
from stereofg.tracking.floor import RangeScale
from stereofg.tracking.floor_finder import FloorFinder
from stereofg.tracking.picture_view import PictureView
from stereofg.tracking.plan_view import PlanView
from stereofg.tracking.sampling import Sampler

log = logging.getLogger(__name__)

View = PlanView | PictureView

_SETTLING = 1.5  # seconds for which news is held back while nobody is in view: a young background changes often


class Viewpoint:
    """The view of one working frame. It stays the same object for as long as places on it stay comparable."""

    def __init__(self, geometry: Geometry, ignore: Flags | None) -> None:
        self.geometry, self.sampler = geometry, Sampler(geometry, ignore)
        self.view: View = PictureView(self.sampler)
        self._finder: FloorFinder | None = None
        self._why_no_floor = self._told = ""
        self._changed, self._has_range = 0.0, False

    def update(self, working: WorkingFrame, time: float) -> None:
        before = self.view, self._why_no_floor
        self._has_range = working.background is not None
        if self._has_range:
            self._follow_floor(working, time)
        elif working.disparity is None:
            self._why_no_floor = "there is no right view or depth map"
        if before != (self.view, self._why_no_floor):
            self._changed, self._told = time, self._told if self.view.floor is None else ""

    def tell(self, time: float, *, urgent: bool) -> None:
        """Log where the floor is, or why there is none, if that is news."""
        floor = self.view.floor
        news = "floor" if floor else self._why_no_floor
        if news == self._told or not (urgent or abs(time - self._changed) > _SETTLING):
            return
        self._told = news
        if floor:
            log.info(
                "The floor is %.2f m below the camera, which looks down by %.0f degrees", floor.height, floor.pitch
            )
        else:
            level = logging.WARNING if self._has_range else logging.INFO
            log.log(level, "Tracks have no position or stature, since %s", news)

    def _follow_floor(self, working: WorkingFrame, time: float) -> None:
        matrix = self.geometry.matrix
        if self._finder is None:
            scale = RangeScale.of(working)
            if scale is None or matrix is None:
                needed = "a `calibration` that gives metres" if working.from_stereo else "the camera's `intrinsics`"
                self._why_no_floor = f"they need {needed}"
                return
            self._finder = FloorFinder(self.geometry.shape, matrix, scale)
        assert matrix is not None
        self._finder.update(working, time)
        floor, view = self._finder.floor, self.view
        if floor is None:
            self._why_no_floor = self._finder.why_none
            self.view = view if isinstance(view, PictureView) else PictureView(self.sampler)
        elif floor is not view.floor:
            if isinstance(view, PlanView) and floor.is_near(view.floor):
                view.stand_on(floor)
            else:
                self.view = PlanView(self.sampler, matrix, self._finder.scale, floor, working.from_stereo)
