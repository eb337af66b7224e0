"""Where a working pixel lies in the input, and the reverse. Pixel centres are at whole numbers."""

import math
from collections.abc import Callable

import cv2
import numpy as np

from stereofg.errors import InputError
from stereofg.parameters.arrays import Doubles, Floats
from stereofg.parameters.limits import check_frame_size
from stereofg.rig.calibration import Mode
from stereofg.rig.camera import Camera, transform

WIDEST = math.tan(math.radians(62))  # a flat picture of more than this off the axis is nearly all margin
_KNOTS = 160


class Scaling:
    """For views that need no rectifying."""

    def __init__(self, input_shape: tuple[int, int], width: int, camera: Camera | None) -> None:
        self.scale = width / input_shape[1]
        self.shape = max(1, round(input_shape[0] * self.scale)), width
        self._y_scale = self.shape[0] / input_shape[0]
        x, y = self.to_working(*np.zeros(2))
        resizing = np.array([[self.scale, 0, x], [0, self._y_scale, y], [0, 0, 1]])
        self.matrix = resizing @ camera.matrix if camera else None
        self.turn = np.eye(3)

    def to_input(self, cols: Doubles, rows: Doubles, view: str) -> tuple[Doubles, Doubles]:
        return (cols + 0.5) / self.scale - 0.5, (rows + 0.5) / self._y_scale - 0.5

    def to_working(self, cols: Doubles, rows: Doubles) -> tuple[Doubles, Doubles]:
        return (cols + 0.5) * self.scale - 0.5, (rows + 0.5) * self._y_scale - 0.5


class Rectification:
    """Both views through one ideal camera, just wide enough for the left view. Infinity has disparity zero."""

    def __init__(self, mode: Mode, input_shape: tuple[int, int], width: int) -> None:
        self._cameras = {"left": mode.left, "right": mode.right}
        turns = dict(zip(self._cameras, mode.rectifying_rotations(), strict=True))
        outline = transform(turns["left"], *mode.left.unproject(*_outline(*input_shape)))
        x, y = np.clip(outline, -WIDEST, WIDEST)
        if min(np.ptp(x), np.ptp(y)) < 1e-6:
            raise InputError("the calibration leaves nothing of the left view: check its focal length and rotation")
        focal = float(width / np.ptp(x))
        self.scale = focal / mode.left.fx
        self.shape = max(1, math.ceil(focal * np.ptp(y) - 1e-6)), width
        check_frame_size(*self.shape)
        ideal = np.array([[focal, 0, -focal * x.min() - 0.5], [0, focal, -focal * y.min() - 0.5], [0, 0, 1]])
        self.matrix, self.turn = ideal, turns["left"]
        self._from_rays = {view: ideal @ turn for view, turn in turns.items()}

    def to_input(self, cols: Doubles, rows: Doubles, view: str) -> tuple[Doubles, Doubles]:
        return self._cameras[view].project(*transform(np.linalg.inv(self._from_rays[view]), cols, rows))

    def to_working(self, cols: Doubles, rows: Doubles) -> tuple[Doubles, Doubles]:
        return transform(self._from_rays["left"], *self._cameras["left"].unproject(cols, rows))


def _outline(rows: int, cols: int) -> tuple[Doubles, Doubles]:
    """Points along the outer edge of a picture."""
    along, zeros, ones = np.linspace(0, 1, 65), np.zeros(65), np.ones(65)
    return np.r_[along, along, zeros, ones] * cols - 0.5, np.r_[zeros, ones, along, along] * rows - 0.5


def sample_maps(
    source: Callable[[Doubles, Doubles], tuple[Doubles, Doubles]], shape: tuple[int, int]
) -> tuple[Floats, Floats]:
    """Tabulate the smooth function `source(cols, rows)` for `cv2.remap`, from its values on a coarser grid."""
    rows, cols = shape
    step = max(1, max(shape) // _KNOTS)
    # `cv2.resize` puts a knot at the centre of its cell, and is flat beyond the outer ones: hence one more all round.
    knots = ((np.arange(-1, side // step + 2) + 0.5) * step - 0.5 for side in (cols, rows))
    x, y = (
        cv2.resize(places.astype(np.float32), None, fx=step, fy=step)[step : step + rows, step : step + cols].copy()
        for places in source(*np.meshgrid(*knots))
    )
    return x, y
