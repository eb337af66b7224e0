"""A calibrated pair of cameras, whatever file it came from."""

import logging
import math
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import cv2
import numpy as np
from numpy.typing import ArrayLike

from stereofg.errors import InputError
from stereofg.parameters.arrays import Doubles
from stereofg.parameters.limits import MAX_SIDE, check_flag, check_integer
from stereofg.rig.camera import Camera, rotation_matrix, transform
from stereofg.rig.sizes import SAME_ASPECT, Point, Size, aspect_gap, nearest_video_mode, possible_sizes

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Mode:
    """The rig at one frame size. A point X of the left camera is at `rotation @ X + translation` for the right."""

    left: Camera
    right: Camera
    rotation: tuple[float, ...]  # a Rodrigues vector
    translation: tuple[float, ...]  # metres
    size: tuple[int, int] | None  # (width, height), where the file gives it
    rectified: bool = False  # the pictures are used as they are, and the principal points may differ in x
    # The left and right camera of the views that the rig's own software rectifies, where the file gives them.
    projections: tuple[Camera, ...] | None = field(default=None, compare=False)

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

    @property
    def principal_point(self) -> Point:
        """The mean of the two."""
        return (self.left.cx + self.right.cx) / 2, (self.left.cy + self.right.cy) / 2

    def sizes_for(self, shape: tuple[int, int]) -> list[Size]:
        """The sizes that this mode may be of, given frames of (rows, cols). The likeliest comes first."""
        return [self.size] if self.size else possible_sizes(self.principal_point, shape[::-1])

    def as_rectified(self, camera: Camera | None = None) -> Self:
        """This rig for views that are rectified already: onto `camera`, the file's projections, or the usual one."""
        if self.rectified:
            return self
        left, right = (camera, camera) if camera else self.projections or (self.usual_projection(),) * 2
        return self.of_rectified(left, right, self.baseline, self.size)

    def usual_projection(self, alpha: float = 0) -> Camera:
        """The camera of `cv2.stereoRectify`. ROS and the ZED use an `alpha` of 0, which leaves no empty margin."""
        if self.left.fisheye:  # there is no usual one
            return replace(self.left, distortion=(), fisheye=False)
        lenses = (
            part for one in (self.left, self.right) for part in (one.matrix, np.array(one.distortion or (0.0,) * 4))
        )
        pose = rotation_matrix(self.rotation), np.reshape(self.translation, (3, 1))
        try:
            return Camera.from_matrix(cv2.stereoRectify(*lenses, self.size, *pose, alpha=alpha)[2])
        except (cv2.error, InputError):  # OpenCV cannot invert a lens that folds back inside the picture
            return replace(self.left, distortion=())

    def rectify(self, points: Doubles, view: str) -> Doubles:
        """Where (n, 2) pixels of a view lie once it is rectified at the left focal length, from the optical axis."""
        camera, turn = getattr(self, view), self.rectifying_rotations()[view == "right"]
        return self.left.fx * np.column_stack(transform(turn, *camera.unproject(*points.T)))

    def disparity(self, left: Doubles, right: Doubles) -> Doubles:
        """Of matching pixels, after rectifying. It is zero at infinity."""
        return self.rectify(left, "left")[:, 0] - self.rectify(right, "right")[:, 0]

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
    metric: bool = field(default=True, compare=False)  # false if the translation may be in any unit
    names_lens: bool = field(default=True, compare=False)  # false if the distortion terms may be a fisheye's

    def __post_init__(self) -> None:
        for name in "crops", "metric", "names_lens":
            check_flag(name, getattr(self, name))

    @property
    def baseline(self) -> float | None:
        """Metres between the cameras; None if the file's unit is not known."""
        return self.modes[0].baseline if self.metric else None

    @property
    def sizes(self) -> list[Size]:
        """The (width, height) of one view in each mode. The list is empty if the file names no size."""
        return [mode.size for mode in self.modes if mode.size]

    @property
    def size(self) -> Size:
        """The size to ask a camera for: the smallest in `sizes`, or else the video mode that the file suggests."""
        return min(self.sizes, default=nearest_video_mode(self.modes[0].principal_point))

    def gives_metres(self, shape: tuple[int, int]) -> bool:
        """Whether distances in frames of (rows, cols) rest on no guess."""
        return self.metric and self.names_lens and all(len(mode.sizes_for(shape)) == 1 for mode in self.modes)

    def for_shape(self, shape: tuple[int, int]) -> Mode:
        """The rig for frames of (rows, cols), scaled from the mode that fits them best."""
        rows, cols = shape
        sized = [(mode, mode.sizes_for(shape)[0]) for mode in self.modes]
        fitting = [(mode, size) for mode, size in sized if self.crops or aspect_gap(size, (cols, rows)) < SAME_ASPECT]
        if not fitting:
            sizes = ", ".join(f"{width}x{height}" for _, (width, height) in sized)
            raise InputError(
                f"the calibration is for {sizes} frames, which do not scale to {cols}x{rows}:"
                " calibrate in this video mode, or pass `side_by_side` if a frame holds both views"
            )
        mode, (width, height) = min(
            fitting, key=lambda entry: (round(aspect_gap(entry[1], (cols, rows)), 3), abs(entry[1][0] - cols))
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
            return cls(**values | {"modes": tuple(map(_mode_from, values["modes"]))})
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
