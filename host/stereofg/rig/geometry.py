"""Between the input's pixels and the working frame: rectified, and perhaps smaller."""

import math
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from stereofg.parameters.arrays import Array, Bytes, Doubles, Floats
from stereofg.parameters.limits import MAX_SIDE, check_frame_size, check_integer, check_number
from stereofg.rig.calibration import Calibration
from stereofg.rig.camera import Camera, transform
from stereofg.rig.warps import Rectification, Scaling, sample_maps

_OUTLINE_BLUR = 0.6  # working pixels: rounds a staircase off, and keeps a line one pixel wide
_PLACE_STEP = 16  # input pixels, over which a lens bends a line by far less than one
_RETURN_DETAIL = 1.5  # a picture is warped back at this multiple of the working size, and then only enlarged


class Geometry:
    """Maps frames of `input_shape` (rows, cols) to the working frame, and results back onto the left input.

    The working frame is at most `working_width` wide, and holds all that the left camera sees. `vertical_offset` is
    how many input pixels lower a point lies in the rectified right view than in the left. `camera` is that of frames
    that have no calibration, such as a depth camera's.
    """

    def __init__(
        self,
        input_shape: tuple[int, int],
        *,
        calibration: Calibration | None = None,
        camera: Camera | None = None,
        working_width: int | None = None,
        vertical_offset: float = 0.0,
    ) -> None:
        rows, cols = self.input_shape = int(input_shape[0]), int(input_shape[1])
        check_frame_size(rows, cols)
        width = cols if working_width is None else min(cols, check_integer("working_width", working_width, 1, MAX_SIDE))
        self.vertical_offset = check_number("vertical_offset", vertical_offset, -rows, rows)
        self.calibration = calibration
        mode = calibration.for_shape(self.input_shape) if calibration else None
        self._warp: Rectification | Scaling
        if mode is None or mode.rectified:
            self._warp = Scaling(self.input_shape, width, mode.left if mode else camera)
        else:
            self._warp = Rectification(mode, self.input_shape, width)
        self.shape = self._warp.shape
        self.scale = self._warp.scale  # working pixels per input pixel
        self.matrix: Doubles | None = self._warp.matrix  # of the working frame's pinhole camera, if that is known
        self.rectifies = isinstance(self._warp, Rectification)
        self.left_as_given = not self.rectifies and self.shape == self.input_shape
        self.identity = self.left_as_given and not self.vertical_offset
        self._halvings = min(max(0, math.floor(1e-9 - math.log2(self.scale))), min(rows, cols).bit_length() - 1)
        self._maps: dict[str, tuple[Array, Array] | None] = {}
        # depth = focal length * baseline / (disparity + the gap between the principal points), in working pixels
        metric = calibration and calibration.gives_metres(self.input_shape)
        self._focal_baseline = mode.left.fx * self.scale * mode.baseline if mode and metric else None
        self._principal_gap = (mode.right.cx - mode.left.cx) * self.scale if mode and mode.rectified else 0.0

    def to_working(self, image: Array, view: str = "left") -> Array:
        """Rectify and shrink the `"left"` or `"right"` view. If there is nothing to do, this returns `image` itself."""
        if self.identity or (self.left_as_given and view == "left"):
            return image
        channels = image.shape[2:]
        for _ in range(self._halvings):  # halving is the one size that OpenCV averages quickly
            rows, cols = image.shape[0] // 2, image.shape[1] // 2
            image = cv2.resize(image[: 2 * rows, : 2 * cols], (cols, rows), interpolation=cv2.INTER_AREA)
        step = 1 / (self.scale * 2**self._halvings)
        if step > 1.25:
            image = cv2.GaussianBlur(image, (3, 3), 0.5 * math.sqrt(step**2 - 1), borderType=cv2.BORDER_REPLICATE)
        if maps := self._working_maps(view, image.shape[:2]):
            image = cv2.remap(image, *maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        return image.reshape(self.shape + channels)

    def values_to_working(self, values: Array) -> Array:
        """Carry a depth map or a mask of any type from the left input to the working frame, mixing no values."""
        return values if self.left_as_given else values[self._nearest_inputs]

    def mask_to_input(self, mask: Bytes) -> Bytes:
        """Carry a mask of 0 and 255 onto the left input, with smooth outlines."""
        if self.left_as_given:
            return mask
        if not mask.any():
            return np.zeros(self.input_shape, np.uint8)
        if self.scale < 0.75:
            mask = cv2.GaussianBlur(mask, (3, 3), _OUTLINE_BLUR, borderType=cv2.BORDER_REPLICATE)
        return cv2.threshold(self.image_to_input(mask), 127, 255, cv2.THRESH_BINARY)[1]

    def labels_to_input(self, labels: Bytes) -> Bytes:
        """A new picture of the left input's size, in which each pixel has the label of the nearest working pixel."""
        if self.rectifies:
            labels = cv2.remap(_framed(labels), *self._return_maps, cv2.INTER_NEAREST)
        # OpenCV is slow at this, so it only widens the rows, and they are then repeated.
        (rows, cols), lines = self.input_shape, len(labels)
        wide = cv2.resize(labels, (cols, lines), interpolation=cv2.INTER_NEAREST_EXACT)
        return wide[(2 * np.arange(rows) + 1) * lines // (2 * rows)]

    @cached_property
    def working_places(self) -> tuple[int, Floats, Floats]:
        """A step, and the working frame's x and y for every step-th pixel of the left input and a little beyond."""
        knots = (np.arange(side // _PLACE_STEP + 2.0) * _PLACE_STEP for side in self.input_shape[::-1])
        x, y = self._warp.to_working(*np.meshgrid(*knots))
        return _PLACE_STEP, x.astype(np.float32), y.astype(np.float32)

    def image_to_input(self, image: Array) -> Array:
        """Carry a picture onto the left input. What a very wide lens sees beyond the working frame is black."""
        if self.left_as_given:
            return image
        channels = image.shape[2:]
        if self.rectifies:
            image = cv2.remap(_framed(image), *self._return_maps, cv2.INTER_LINEAR)
        return cv2.resize(image, self.input_shape[::-1]).reshape(self.input_shape + channels)

    def values_to_input(self, values: Floats) -> Floats:
        """Carry values onto the left input without mixing or scaling them. NaN is outside the working frame."""
        if self.left_as_given:
            return values
        return cv2.remap(_framed(values), self._nearest_working, None, cv2.INTER_NEAREST, borderValue=math.nan)

    def metres(self, disparity: Any) -> Floats | None:
        """Depth along the rectified optical axis from working disparities: NaN if unknown, None without metres."""
        if self._focal_baseline is None:
            return None
        shifted = np.asarray(disparity, np.float32) + np.float32(self._principal_gap)
        return np.divide(
            np.float32(self._focal_baseline), shifted, out=np.full_like(shifted, np.nan), where=shifted > 0
        )

    def points_to_input(self, cols: Doubles, rows: Doubles, view: str = "left") -> tuple[Doubles, Doubles]:
        """Where points of the working frame lie in the `"left"` or `"right"` input, which may be outside it."""
        return self._warp.to_input(cols, rows + self._lowered(view), view)

    def points(self, depth: Floats, *, rectified: bool) -> Floats | None:
        """Each pixel of the left input as (x, y, z) in the left camera's frame; None if the camera is not known.

        `depth` is along the `rectified` optical axis, as stereo measures it, or else along the camera's own.
        """
        if self.matrix is None:
            return None
        along = depth if rectified else depth / self._rays[..., 2]
        return self._rays * along[..., None]

    @cached_property
    def _rays(self) -> Floats:
        """For each pixel of the left input, the point that it sees at a depth of 1 along the rectified axis."""
        assert self.matrix is not None
        inverse = np.linalg.inv(self.matrix)
        x, y = sample_maps(lambda cols, rows: transform(inverse, *self._warp.to_working(cols, rows)), self.input_shape)
        return np.dstack([x, y, np.ones_like(x)]) @ self._warp.turn.astype(np.float32)

    def _lowered(self, view: str) -> float:
        return {"left": 0.0, "right": self.vertical_offset * self.scale}[view]

    def _working_maps(self, view: str, source_shape: tuple[int, ...]) -> tuple[Array, Array] | None:
        """Where each working pixel lies in the halved input; None if that is the working frame already."""

        def source(cols: Doubles, rows: Doubles) -> tuple[Doubles, Doubles]:
            cols, rows = self.points_to_input(cols, rows, view)
            return (cols + 0.5) / 2**self._halvings - 0.5, (rows + 0.5) / 2**self._halvings - 0.5

        if view not in self._maps:
            done = not self.rectifies and not self._lowered(view) and source_shape == self.shape
            self._maps[view] = None if done else cv2.convertMaps(*sample_maps(source, self.shape), cv2.CV_16SC2)
        return self._maps[view]

    def _framed_maps(self, shape: tuple[int, int]) -> tuple[Array, Array]:
        """Where each pixel of the left input, resized to `shape`, lies in the `_framed` working frame."""
        y_step, x_step = np.divide(self.input_shape, shape)

        def source(cols: Doubles, rows: Doubles) -> tuple[Doubles, Doubles]:
            cols, rows = self._warp.to_working((cols + 0.5) * x_step - 0.5, (rows + 0.5) * y_step - 0.5)
            return cols + 1, rows + 1

        return sample_maps(source, shape)

    @cached_property
    def _return_maps(self) -> tuple[Array, Array]:
        rows, cols = (math.ceil(side * min(1, _RETURN_DETAIL * self.scale)) for side in self.input_shape)
        return self._framed_maps((rows, cols))

    @cached_property
    def _nearest_working(self) -> Array:
        return cv2.convertMaps(*self._framed_maps(self.input_shape), cv2.CV_16SC2, nninterpolation=True)[0]

    @cached_property
    def _nearest_inputs(self) -> tuple[Array, ...]:
        maps = sample_maps(lambda cols, rows: self._warp.to_input(cols, rows, "left"), self.shape)
        return tuple(
            np.clip(np.rint(places), 0, side - 1).astype(np.intp)
            for places, side in zip(maps[::-1], self.input_shape, strict=True)
        )


def _framed(image: Array) -> Array:
    """One more pixel all round, so that the input's outermost pixels are not mixed with what lies outside."""
    return cv2.copyMakeBorder(image, 1, 1, 1, 1, cv2.BORDER_REPLICATE)
