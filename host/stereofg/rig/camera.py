"""One camera: from rays to pixels and back, with OpenCV's pinhole and fisheye lens models.

OpenCV's own functions follow a fitted polynomial wherever it goes. Factory calibrations often have a pole or a fold
inside the picture, which tears a ring into the rectified view and has no inverse. Here the curve is cut before that.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import cv2
import numpy as np
from numpy.polynomial.polynomial import polyval
from numpy.typing import ArrayLike, NDArray

from stereofg.errors import InputError
from stereofg.parameters.arrays import Doubles

_ANGLES = np.radians(np.linspace(0, 85, 4096))
_TRUSTED = 0.8  # of the radius at which the radial curve first stops rising
_ITERATIONS = 8


@dataclass(frozen=True)
class Camera:
    """Focal lengths and principal point in pixels, and distortion coefficients in OpenCV's order."""

    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = ()
    fisheye: bool = False
    skew: float = 0.0

    def __post_init__(self) -> None:
        numbers = [self.fx, self.fy, self.cx, self.cy, self.skew, *self.distortion]
        if not (np.abs(numbers) < 1e9).all() or min(self.fx, self.fy) < 1:
            raise InputError(f"a camera needs finite numbers and focal lengths in pixels, not fx={self.fx:g}")
        counts = (4,) if self.fisheye else (0, 4, 5, 8, 12, 14)
        if len(self.distortion) not in counts:
            raise InputError(f"this lens model takes {counts} distortion coefficients, not {len(self.distortion)}")

    @classmethod
    def from_matrix(cls, matrix: ArrayLike, distortion: ArrayLike = (), *, fisheye: bool = False) -> Self:
        """From a 3x3 camera matrix or a 3x4 projection matrix."""
        (fx, skew, cx), (zero, fy, cy), last = np.asarray(matrix, float)[:, :3].tolist()
        if not np.allclose([zero, *last], [0, 0, 0, 1], atol=1e-6):
            raise InputError("a camera matrix must read fx 0 cx, 0 fy cy, 0 0 1: is it transposed?")
        return cls(fx, fy, cx, cy, tuple(np.asarray(distortion, float).ravel().tolist()), fisheye, skew)

    @property
    def matrix(self) -> Doubles:
        return np.array([[self.fx, self.skew, self.cx], [0, self.fy, self.cy], [0, 0, 1]])

    def resized(self, x_scale: float, y_scale: float, x_crop: float = 0, y_crop: float = 0) -> Self:
        """The camera of a picture that was scaled, and then lost columns on the left and rows at the top."""
        cx, cy = (self.cx + 0.5) * x_scale - 0.5 - x_crop, (self.cy + 0.5) * y_scale - 0.5 - y_crop
        return replace(self, fx=self.fx * x_scale, fy=self.fy * y_scale, cx=cx, cy=cy, skew=self.skew * x_scale)

    def project(self, x: Doubles, y: Doubles) -> tuple[Doubles, Doubles]:
        """The columns and rows at which the rays (x, y, 1) land."""
        ideal, bent = self._radial_curve
        x_shift, y_shift = self._decentring(x, y)
        x, y = _along_radius(x, y, ideal, bent)
        return transform(self._sensor, x + x_shift, y + y_shift)

    def unproject(self, cols: Doubles, rows: Doubles) -> tuple[Doubles, Doubles]:
        """The rays (x, y, 1) that land on these pixels."""
        ideal, bent = self._radial_curve
        x_bent, y_bent = transform(np.linalg.inv(self._sensor), cols, rows)
        x, y = _along_radius(x_bent, y_bent, bent, ideal)
        for _ in range(_ITERATIONS):
            x_shift, y_shift = self._decentring(x, y)
            x, y = _along_radius(x_bent - x_shift, y_bent - y_shift, bent, ideal)
        return x, y

    @cached_property
    def _pinhole_terms(self) -> Doubles:
        terms = np.zeros(14)
        if not self.fisheye:
            terms[: len(self.distortion)] = self.distortion
        return terms

    @cached_property
    def _radial_curve(self) -> tuple[Doubles, Doubles]:
        """Radii on the plane z = 1 before and after the lens. Both rise strictly."""
        ideal = np.tan(_ANGLES)
        if self.fisheye:
            bent = _ANGLES * polyval(_ANGLES**2, [1, *self.distortion])
        else:
            k1, k2, _, _, k3, k4, k5, k6 = self._pinhole_terms[:8]
            bent = ideal * polyval(ideal**2, [1, k1, k2, k3]) / polyval(ideal**2, [1, k4, k5, k6])
        (falls,) = np.nonzero(~(np.diff(bent) > 0))
        if falls.size:
            last = max(1, np.searchsorted(ideal, _TRUSTED * ideal[falls[0]]))
            slope = (bent[last] - bent[last - 1]) / (ideal[last] - ideal[last - 1])
            bent[last:] = bent[last] + slope * (ideal[last:] - ideal[last])
        return ideal, bent

    def _decentring(self, x: Doubles, y: Doubles) -> tuple[Doubles, Doubles]:
        """The tangential and thin-prism terms."""
        p1, p2, s1, s2, s3, s4 = self._pinhole_terms[[2, 3, 8, 9, 10, 11]]
        r2 = x * x + y * y
        return (
            2 * x * (p1 * y + p2 * x) + r2 * (p2 + s1 + s2 * r2),
            2 * y * (p1 * y + p2 * x) + r2 * (p1 + s3 + s4 * r2),
        )

    @cached_property
    def _sensor(self) -> Doubles:
        """The homography from the plane z = 1 to the pixels of a sensor that may be tilted."""
        x_tilt, y_tilt = self._pinhole_terms[12:]
        turn = rotation_matrix([0, -y_tilt, 0]) @ rotation_matrix([-x_tilt, 0, 0])
        flatten = np.array([[turn[2, 2], 0, -turn[0, 2]], [0, turn[2, 2], -turn[1, 2]], [0, 0, 1]])
        return self.matrix @ flatten @ turn


def rotation_matrix(vector: ArrayLike) -> Doubles:
    return cv2.Rodrigues(np.asarray(vector, float))[0]


def transform(homography: NDArray[np.floating], x: Doubles, y: Doubles) -> tuple[Doubles, Doubles]:
    """Apply a 3x3 matrix to the points (x, y, 1). Those that end up behind the camera go far outside the picture."""
    u, v, w = (row[0] * x + row[1] * y + row[2] for row in homography)
    w = np.maximum(w, 1e-3)
    return u / w, v / w


def _along_radius(x: Doubles, y: Doubles, before: Doubles, after: Doubles) -> tuple[Doubles, Doubles]:
    radius = np.maximum(np.hypot(x, y), 1e-12)
    factor = np.interp(radius, before, after) / radius
    return x * factor, y * factor
