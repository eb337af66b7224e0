"""A calibrated pair of cameras, whatever file it came from."""

import logging
import math
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from typing import Any, Self

import cv2
import numpy as np
from numpy.typing import ArrayLike

from stereofg.errors import InputError
from stereofg.parameters.arrays import Doubles
from stereofg.parameters.limits import MAX_SIDE, check_integer
from stereofg.rig.camera import Camera, rotation_matrix

log = logging.getLogger(__name__)

_SAME_ASPECT = 0.02  # leaves room for sizes that were rounded, or padded for a codec
_OFF_CENTRE = 1.25  # how far a principal point may be from the picture's centre, as a ratio
_USUAL_WIDTHS = (160, 320, 640, 752, 800, 1024, 1280, 1440, 1600, 1920, 2048, 2560, 3840)


@dataclass(frozen=True)
class Mode:
    """The rig at one frame size. A point X of the left camera is at `rotation @ X + translation` for the right."""

    left: Camera
    right: Camera
    rotation: tuple[float, ...]  # a Rodrigues vector
    translation: tuple[float, ...]  # metres
    size: tuple[int, int] | None  # (width, height), where the file gives it
    rectified: bool = False  # the pictures are used as they are, and the principal points may differ in x
    projections: tuple[Camera, ...] | None = None  # the cameras of the views that the rig's own software rectifies

    def __post_init__(self) -> None:
        for side in self.size or ():
            check_integer("the calibrated frame size", side, 1, MAX_SIDE)
        if not len(self.rotation) == len(self.translation) == 3:
            raise InputError("the rotation and the translation between the cameras need three numbers each")
        if not np.isfinite([*self.rotation, *self.translation]).all() or not self.baseline > 0:
            raise InputError("the cameras are no distance apart: calibrate the two as a stereo pair")
        x, y, z = np.abs(self.translation)
        if x < max(y, z):
            raise InputError("the cameras are not side by side: a vertical rig is not supported")

    @classmethod
    def of_pair(
        cls, first: Camera, second: Camera, rotation: ArrayLike, translation: ArrayLike, size: tuple[int, int] | None
    ) -> Self:
        """From a rotation matrix and a translation from the first camera to the second. Either may be the left one."""
        turn, shift = np.asarray(rotation, float), np.asarray(translation, float).ravel()
        if not np.allclose(turn @ turn.T, np.eye(3), atol=0.01) or np.linalg.det(turn) < 0:
            raise InputError("the matrix between the cameras is not a rotation: check its nine numbers")
        if shift[0] > 0:
            log.info("The calibration's second camera is the one on the left: its video is LEFT")
            first, second, turn, shift = second, first, turn.T, -turn.T @ shift
        return cls(first, second, tuple(cv2.Rodrigues(turn)[0].ravel().tolist()), tuple(shift.tolist()), size)

    @classmethod
    def of_rectified(cls, left: Camera, right: Camera, baseline: float, size: tuple[int, int] | None) -> Self:
        if baseline < 0:
            left, right = right, left
        return cls(left, right, (0.0, 0.0, 0.0), (-abs(float(baseline)), 0.0, 0.0), size, rectified=True)

    @property
    def baseline(self) -> float:
        """Metres between the cameras."""
        return math.hypot(*self.translation)

    def as_rectified(self, camera: Camera | None = None) -> Self:
        """This rig for views that are rectified already, onto `camera` or else onto the file's own projections."""
        if self.rectified:
            return self
        if not (cameras := (camera, camera) if camera else self.projections):
            raise InputError("the calibration does not give the rectified views' focal length: pass `intrinsics`")
        left, right = cameras
        return self.of_rectified(left, right, self.baseline, self.size)

    def rectifying_rotations(self) -> tuple[Doubles, Doubles]:
        """For each camera, the turn to axes that both share, with x along the baseline (Bouguet's method)."""
        half = rotation_matrix(np.array(self.rotation) / 2)
        along = -half.T @ self.translation / self.baseline
        down = np.cross([0, 0, 1], along)
        down /= np.linalg.norm(down)
        level = np.array([along, down, np.cross(along, down)])
        return level @ half, level @ half.T


@dataclass(frozen=True)
class Calibration:
    """A rig in each mode that its file describes. `stereofg.load_calibration` reads one."""

    modes: tuple[Mode, ...]
    crops: bool = False  # the camera makes other aspect ratios by cropping about the centre

    @property
    def baseline(self) -> float:
        """Metres between the cameras."""
        return self.modes[0].baseline

    @property
    def sizes(self) -> list[tuple[int, int]]:
        """The (width, height) of one view in each mode. The list is empty if the file names no size."""
        return [mode.size for mode in self.modes if mode.size]

    def for_shape(self, shape: tuple[int, int]) -> Mode:
        """The rig for frames of (rows, cols), scaled from the mode that fits them best."""
        rows, cols = shape
        sized = [(mode, mode.size or _implied_size(mode, rows, cols)) for mode in self.modes]
        fitting = [(mode, size) for mode, size in sized if self.crops or _aspect_gap(size, rows, cols) < _SAME_ASPECT]
        if not fitting:
            sizes = ", ".join(f"{width}x{height}" for _, (width, height) in sized)
            raise InputError(
                f"the calibration is for {sizes} frames, which do not scale to {cols}x{rows}:"
                " calibrate in this video mode, or pass `side_by_side` if a frame holds both views"
            )
        mode, (width, height) = min(
            fitting, key=lambda entry: (round(_aspect_gap(entry[1], rows, cols), 3), abs(entry[1][0] - cols))
        )
        x_scale, y_scale = cols / width, rows / height
        if self.crops:
            x_scale = y_scale = max(x_scale, y_scale)
        change = x_scale, y_scale, (width * x_scale - cols) / 2, (height * y_scale - rows) / 2
        left, right, *projections = (one.resized(*change) for one in (mode.left, mode.right, *(mode.projections or ())))
        return replace(mode, left=left, right=right, size=(cols, rows), projections=tuple(projections) or None)

    def to_dict(self) -> dict[str, Any]:
        """JSON values from which `from_dict` makes an equal calibration."""
        return _retyped(asdict(self), list)

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> Self:
        try:
            values = _retyped(values, tuple)
            return cls(tuple(map(_mode_from, values["modes"])), values["crops"])
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"the saved calibration is damaged ({error})") from error


def _mode_from(values: dict[str, Any]) -> Mode:
    cameras: dict[str, Any] = {side: Camera(**values[side]) for side in ("left", "right")}
    if values.get("projections") is not None:
        left, right = values["projections"]
        cameras["projections"] = Camera(**left), Camera(**right)
    return Mode(**values | cameras)


def _retyped(value: Any, sequence: type) -> Any:
    if isinstance(value, dict):
        return {key: _retyped(item, sequence) for key, item in value.items()}
    return sequence(_retyped(item, sequence) for item in value) if isinstance(value, list | tuple) else value


def _aspect_gap(size: tuple[int, int], rows: int, cols: int) -> float:
    return abs(math.log(size[0] * rows / (size[1] * cols)))


@lru_cache(8)  # so that the warning comes once
def _implied_size(mode: Mode, rows: int, cols: int) -> tuple[int, int]:
    """The size of a calibration that names none: the frames' own, unless its principal points rule that out."""
    x_ratio = max(mode.left.cx + mode.right.cx, 1) / cols
    y_ratio = max(mode.left.cy + mode.right.cy, 1) / rows
    if max(x_ratio, y_ratio, 1 / x_ratio, 1 / y_ratio) < _OFF_CENTRE:
        return cols, rows
    if max(x_ratio / y_ratio, y_ratio / x_ratio) > _OFF_CENTRE:
        raise InputError(
            f"the calibration names no frame size, and its principal point ({mode.left.cx:.0f}, {mode.left.cy:.0f})"
            f" does not suit {cols}x{rows} frames: pass `load_calibration(size=)`"
        )
    implied = cols * math.sqrt(x_ratio * y_ratio)
    widths = (*_USUAL_WIDTHS, cols * 2, cols * 4, max(1, cols // 2))
    width = min(widths, key=lambda width: abs(math.log(width / implied)))
    height = round(rows * width / cols)
    log.warning(
        "The calibration names no frame size: taking %dx%d from its principal point"
        " (`load_calibration(size=)` sets it)",
        width,
        height,
    )
    return width, height
