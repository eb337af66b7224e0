"""What the user says about the rig."""

from dataclasses import dataclass

import numpy as np

from stereofg.errors import InputError
from stereofg.parameters import StereoParameters
from stereofg.parameters.limits import MAX_SIDE, check_flag, check_integer, check_number
from stereofg.rig.calibration import Calibration
from stereofg.rig.camera import Camera
from stereofg.rig.geometry import Geometry
from stereofg.rig.readings import Reading, Readings


@dataclass(frozen=True, kw_only=True)
class RigOptions:
    """None leaves a value to the frames."""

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

    def readings(self, shape: tuple[int, int]) -> Readings | None:
        return Readings(self.calibration, shape, self.camera, self.rectified) if self.calibration else None

    def geometry(
        self, shape: tuple[int, int], width: int, offset: float, reading: Reading, doubts: tuple[str, ...]
    ) -> Geometry:
        readings = self.readings(shape)
        calibration = Calibration((readings.mode(reading),), metric=not doubts) if readings else None
        return Geometry(shape, calibration=calibration, camera=self.camera, working_width=width, vertical_offset=offset)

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
