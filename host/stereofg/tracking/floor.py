"""Planes in the background's range, and how likely each is to be the floor."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from stereofg.parameters.arrays import Array, Doubles, Flags, Floats
from stereofg.result import WorkingFrame

RANGE_NOISE = 0.2  # pixels of disparity

_SAMPLES = 2500
_HYPOTHESES = 96
_NEARBY = 150  # samples, in raster order, within which the three of a hypothesis lie: small planes are found too
_MOST_PLANES = 5
_LEAST_SUPPORT = 0.03  # the share of the picture that a floor must have
_UNEVENNESS = 0.01  # the share of its distance by which a floor may be off
_HEIGHTS = 0.3, 20.0  # metres at which a camera may be
# Where cameras hang: metres, and the standard deviation of their logarithm.
_OVERHEAD_HEIGHTS, _OTHER_HEIGHTS = (2.9, 0.3), (2.2, 0.6)
_HIDING = 13.0  # what a plane's score loses if all of the picture is beneath it
_ODD_MOUNT = 3.0  # and if the camera would be on its side, upside down or looking up


@dataclass(frozen=True)
class Floor:
    """A plane, in the frame of the rectified left camera: x to the right, y down and z forward."""

    up: tuple[float, float, float]  # a unit vector
    height: float  # of the camera above it, in metres

    @cached_property
    def axes(self) -> Doubles:
        """Rows: to the right along the floor, ahead along it (upward in an overhead picture), and up."""
        up = np.array(self.up)
        right = np.array([1.0, 0, 0]) if abs(up[0]) < 0.9 else np.cross([0, 0, 1.0], up)
        right -= right @ up * up
        right /= np.linalg.norm(right)
        return np.array([right, np.cross(up, right), up])

    @property
    def pitch(self) -> float:
        """Degrees by which the camera looks down."""
        return math.degrees(math.asin(np.clip(-self.up[2], -1, 1)))

    def place(self, points: Doubles) -> Doubles:
        """Points of the camera's frame as (x, y, height), from the spot under the camera."""
        return points @ self.axes.T + (0, 0, self.height)

    def is_near(self, other: "Floor") -> bool:
        return np.dot(self.up, other.up) > math.cos(math.radians(5)) and abs(self.height / other.height - 1) < 0.1


class RangeScale(NamedTuple):
    """Inverse depth is `slope * disparity + offset`."""

    slope: float
    offset: float

    @classmethod
    def of(cls, working: WorkingFrame) -> Self | None:
        """None without metres."""
        near = 2.0**10  # beyond any gap between two principal points
        depths = working.metres(np.array([near, 2 * near], np.float32))
        if depths is None:
            return None
        slope = float(np.diff(1 / depths.astype(float))[0]) / near
        return cls(slope, 1 / float(depths[0]) - slope * near)


class RangeSamples:
    """A grid of pixels with their inverse depths, in which a plane is linear and the noise is even."""

    def __init__(self, shape: tuple[int, int], matrix: Doubles, scale: RangeScale) -> None:
        step = max(1, round(math.sqrt(shape[0] * shape[1] / _SAMPLES)))
        self._grid = np.s_[step // 2 :: step, step // 2 :: step]
        rows, cols = (places[self._grid].ravel() for places in np.indices(shape))
        self.rays = np.column_stack([cols, rows, np.ones(len(rows))]) @ np.linalg.inv(matrix).T
        self._scale = scale

    def of(self, picture: Array) -> Array:
        return picture[self._grid].ravel()

    def inverse_depths(self, disparity: Floats) -> Doubles:
        return self.of(disparity).astype(float) * self._scale.slope + self._scale.offset

    def tolerance(self, inverse: Doubles) -> Doubles:
        return RANGE_NOISE * self._scale.slope + _UNEVENNESS * inverse

    def planes(self, inverse: Doubles) -> dict[Floor, float]:
        """The planes that could be a floor, each with the logarithm of how likely that is. They are found by RANSAC."""
        rng, free, found = np.random.default_rng(0), inverse > 0, {}
        for _ in range(_MOST_PLANES):
            plane = self._largest_plane(inverse, free, rng)
            if plane is None:
                break
            misses = (inverse - self.rays @ plane) / self.tolerance(inverse)
            support, beneath = np.mean(free & (np.abs(misses) < 1)), np.mean(misses < -3)
            if support < _LEAST_SUPPORT:
                break
            if _HEIGHTS[0] < (floor := _floor_of(plane)).height < _HEIGHTS[1]:
                found[floor] = math.log(support) / 2 - _HIDING * beneath + _mount_score(floor)
            free &= np.abs(misses) > 2
        return found

    def refined(self, floor: Floor, inverse: Doubles) -> Floor:
        plane = self._fitted(-np.array(floor.up) / floor.height, inverse, inverse > 0)
        return floor if plane is None else _floor_of(plane)

    def _largest_plane(self, inverse: Doubles, free: Flags, rng: np.random.Generator) -> Doubles | None:
        rays, values = self.rays[free], inverse[free]
        if len(values) < max(3, _LEAST_SUPPORT * len(inverse)):
            return None
        picks = rng.integers(len(values), size=(_HYPOTHESES, 1)) + rng.integers(-_NEARBY, _NEARBY, (_HYPOTHESES, 3))
        picks %= len(values)
        picks = picks[np.abs(np.linalg.det(rays[picks])) > 1e-6]
        if not len(picks):
            return None
        planes = np.linalg.solve(rays[picks], values[picks, None])[..., 0]
        plane = planes[(np.abs(planes @ rays.T - values) < self.tolerance(values)).sum(axis=1).argmax()]
        for _ in range(4):
            if (plane := self._fitted(plane, inverse, free)) is None:
                break
        return plane

    def _fitted(self, plane: Doubles, inverse: Doubles, free: Flags) -> Doubles | None:
        """One round of least squares with Tukey's weights."""
        misses = np.where(free, (inverse - self.rays @ plane) / (1.5 * self.tolerance(inverse)), 1)
        weighted = self.rays.T * np.maximum(1 - misses**2, 0) ** 2
        normal = weighted @ self.rays
        if normal[2, 2] < _LEAST_SUPPORT * len(inverse) / 4 or np.linalg.det(normal / normal[2, 2]) < 1e-9:
            return None
        return np.asarray(np.linalg.solve(normal, weighted @ np.where(free, inverse, 0)), float)


def _floor_of(plane: Doubles) -> Floor:
    """From the coefficients by which a ray gives the inverse depth."""
    height = 1 / float(np.linalg.norm(plane))
    x, y, z = (-height * plane).tolist()
    return Floor((x, y, z), height)


def _mount_score(floor: Floor) -> float:
    """How usual it is to hang a camera so. A wall seen level looks just like a floor from above, but is further off."""
    x, y, _ = floor.up
    overhead, upright = floor.pitch > 70, floor.pitch > -15 and abs(x) < -y / 2
    usual, spread = _OVERHEAD_HEIGHTS if overhead else _OTHER_HEIGHTS
    odd_height = min(math.log(floor.height / usual) ** 2 / spread**2 / 2, _ODD_MOUNT)
    return -odd_height - (0 if overhead or upright else _ODD_MOUNT)
