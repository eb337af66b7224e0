"""Settling what the user left open about the rig: the working size, the search range and the vertical offset."""

import logging
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stereofg.errors import InputError
from stereofg.frames import Frame, FrameFormat, check_frame
from stereofg.parameters import StereoParameters
from stereofg.parameters.limits import MAX_SIDE, check_flag, check_integer, check_number
from stereofg.rig.calibration import Calibration
from stereofg.rig.camera import Camera
from stereofg.rig.check import Alignment, RigCheck
from stereofg.rig.geometry import Geometry

log = logging.getLogger(__name__)

CHECKED_FRAMES = 5  # from across a recording, where only the rig is of interest

_STEREO_PIXELS = 320 * 240  # matching costs pixels times disparities, and both grow with the frame
_WORTH_SHRINKING = 1.75  # times as many pixels
_MOST_SINGLE_PIXELS = 768 * 576  # one camera keeps all that standard-definition video has
_LEAST_OFFSET = 0.5  # input pixels; less is within the error of a good calibration
_LEAST_WORKING_OFFSET = 0.15  # working pixels; the matcher does not notice less
_HEADROOM = 1.15  # times the disparity of the nearest surface that was matched
_MOST_CHOSEN_DISPARITIES = 256  # beyond it, a smaller working size is the better remedy
_NOTABLY_REVERSED = 0.1  # the share of matches with a negative disparity that is more than chance
_LONGEST_WAIT = 256  # frames between two tries of a check that has found nothing to match


@dataclass(frozen=True, kw_only=True)
class RigOptions:
    """What the user says about the rig. None leaves a value to the frames."""

    calibration: Calibration | None = None
    working_width: int | None = None
    disparities: int | None = None
    aggregation: str = StereoParameters.aggregation
    vertical_offset: float | None = None
    check: bool = True
    rectified: bool | None = None  # whether the views are rectified already, though the calibration is of raw ones
    intrinsics: tuple[float, float, float, float] | None = None  # fx, fy, cx, cy of frames that have no distortion
    depth_unit: float | None = None  # metres

    def __post_init__(self) -> None:
        if not isinstance(self.calibration, Calibration | None):
            given = type(self.calibration).__name__
            raise InputError(f"calibration must be a path or from load_calibration, not {given}")
        if self.working_width is not None:
            check_integer("working_width", self.working_width, 1, MAX_SIDE)
        if self.vertical_offset is not None:
            check_number("vertical_offset", self.vertical_offset, -MAX_SIDE, MAX_SIDE)
        check_flag("check", self.check)
        if self.rectified is not None:
            check_flag("rectified", self.rectified)
        if self.intrinsics is not None:
            object.__setattr__(self, "intrinsics", _checked_intrinsics(self.intrinsics))
        if self.depth_unit is not None:
            check_number("`depth_unit`, in metres,", self.depth_unit, 1e-7, 1)
        self.stereo()

    @property
    def camera(self) -> Camera | None:
        return Camera(*self.intrinsics) if self.intrinsics else None

    def stereo(self) -> StereoParameters:
        """The search before any frame has widened it."""
        disparities = StereoParameters.disparities if self.disparities is None else self.disparities
        return StereoParameters(disparities=disparities, aggregation=self.aggregation)


def _checked_intrinsics(values: object) -> tuple[float, ...]:
    numbers = np.asarray(values, object)
    if numbers.shape != (4,):
        raise InputError(f"`intrinsics` must be the four numbers fx, fy, cx and cy in pixels, not {values!r}")
    limits = {"fx": (1, 1e6), "fy": (1, 1e6), "cx": (-1e6, 1e6), "cy": (-1e6, 1e6)}
    return tuple(
        check_number(f"{name} of `intrinsics`", number, *limits[name])
        for name, number in zip(limits, numbers, strict=True)
    )


def working_width_for(rows: int, cols: int, *, stereo: bool) -> int:
    """A pair is shrunk to about as many pixels as 320x240; one camera by a whole factor, to at most 768x576."""
    if not stereo:
        return max(1, cols // math.ceil(math.sqrt(rows * cols / _MOST_SINGLE_PIXELS)))
    if rows * cols <= _WORTH_SHRINKING * _STEREO_PIXELS:
        return cols
    return 16 * max(1, round(math.sqrt(_STEREO_PIXELS * cols / rows) / 16))


@dataclass(frozen=True)
class RigSetup:
    """The working frame and the search, as the frames so far have settled them.

    The views are checked at the first frame, and then ever more rarely until a frame can tell.
    """

    options: RigOptions
    geometry: Geometry
    stereo: StereoParameters
    check: RigCheck | None = None  # while it waits for a frame that can tell
    waited: int = 0  # pairs since the check began
    settled: bool = False  # the offset and the search stay as they are, whatever a check finds
    alignment: Alignment | None = None  # what the check has measured

    @classmethod
    def start(cls, options: RigOptions, frames: FrameFormat) -> Self:
        width = options.working_width or working_width_for(*frames.shape, stereo=frames.range_source == "stereo")
        calibration = options.calibration
        if calibration and options.rectified:
            calibration = Calibration((calibration.for_shape(frames.shape).as_rectified(options.camera),))
        geometry = Geometry(
            frames.shape,
            calibration=calibration,
            camera=options.camera,
            working_width=width,
            vertical_offset=options.vertical_offset or 0.0,
        )
        return cls(options, geometry, options.stereo(), RigCheck.of(geometry) if options.check else None)

    @classmethod
    def of_sample(cls, options: RigOptions, frames: Iterable[Frame]) -> Self:
        """The setup after a check of each of a few pairs."""
        setup = None
        for frame in map(check_frame, frames):
            setup = (setup or cls.start(options, FrameFormat.of(frame)))._measured(frame, adjust=True)
        if setup is None:
            raise InputError("the input gave no frame")
        return setup

    def after(self, frame: Frame, *, adjust: bool = True, go_on: bool = False) -> Self:
        """The setup once a checked frame has come. Swapped or unrectified views raise `InputError`.

        With `go_on` the check does not end at its first verdict, so that later frames may show something nearer.
        """
        if self.check is None or frame.right is None:
            return self
        count = self.waited + 1
        due = count.bit_count() == 1 or count % _LONGEST_WAIT == 0
        setup = replace(self._measured(frame, adjust=adjust) if due else self, waited=count)
        return setup if go_on else setup.concluded()

    def concluded(self) -> Self:
        """End the check, if a frame has told."""
        return replace(self, check=None, settled=True) if self.alignment else self

    def _measured(self, frame: Frame, *, adjust: bool) -> Self:
        if self.check is None or frame.right is None:
            return self
        check = self.check.after(frame.image, frame.right)
        alignment = check.verdict(self.options.vertical_offset or (self.geometry.vertical_offset * self.settled))
        if alignment is None:
            return replace(self, check=check)
        adjust &= not self.settled
        if alignment.reversed > _NOTABLY_REVERSED:
            self._warn("Part of the scene has negative disparity, and gets no range: the cameras need a `calibration`")
        return replace(
            self,
            check=check,
            alignment=alignment,
            geometry=self._levelled(alignment, adjust and self.options.vertical_offset is None),
            stereo=self._widened(alignment, adjust and self.options.disparities is None),
        )

    def _levelled(self, alignment: Alignment, adjust: bool) -> Geometry:
        geometry, offset = self.geometry, round(alignment.vertical_offset, 1)
        if abs(offset - geometry.vertical_offset) < max(_LEAST_OFFSET, _LEAST_WORKING_OFFSET / geometry.scale):
            return geometry
        if not adjust:
            self._warn(
                f"The views have a vertical offset of {offset:.1f} px, but {geometry.vertical_offset:.1f} is set"
            )
            return geometry
        log.info("Correcting a vertical offset of %.1f px between the views", offset)
        return Geometry(
            geometry.input_shape,
            calibration=geometry.calibration,
            camera=self.options.camera,
            working_width=geometry.shape[1],
            vertical_offset=offset,
        )

    def _widened(self, alignment: Alignment, adjust: bool) -> StereoParameters:
        nearest, searched = alignment.nearest * self.geometry.scale, self.stereo.disparities
        if nearest <= searched - 1:
            return self.stereo
        needed = 16 * math.ceil(_HEADROOM * nearest / 16)
        finding = f"The scene is nearer than {searched} disparities reach"
        if adjust and needed <= _MOST_CHOSEN_DISPARITIES:
            log.info("%s: searching %d", finding, needed)
            return replace(self.stereo, disparities=needed)
        self._warn(f"{finding}: pass `disparities={needed}`, or a smaller `working_width`")
        return self.stereo

    def _warn(self, text: str) -> None:
        if self.alignment is None:  # later verdicts would only repeat it
            log.warning("%s", text)
