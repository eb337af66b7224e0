"""The foreground as seen from above, where people who overlap in the picture stand apart (Harville, 2004)."""

import math
from typing import Any, NamedTuple

import numpy as np

from stereofg._jit.compiling import inlined, kernel
from stereofg.parameters.arrays import Array, Bytes, Doubles, Flags, Floats
from stereofg.result import WorkingFrame
from stereofg.tracking.floor import RANGE_NOISE, Floor, RangeScale
from stereofg.tracking.occupancy import OccupancyMap
from stereofg.tracking.records import STATURE_BINS
from stereofg.tracking.sampling import Sampler, is_foreground, store_foot, store_pixel

_LOWEST = 0.15  # metres; what is lower is a shoe, a shadow or the floor
_BODY_RADIUS = 0.12  # metres from the surface that the camera sees to the body's middle
_MOST_RANGE_NOISE = 1.0  # metres
_HEAD_WINDOW = 0.2  # metres around the highest sample in which the top of the head is looked for
_HEAD_STEPS = 9  # pixels that are read from the middle of that window to its edge
_HEAD_REACH = 0.3  # metres on the floor
_CROWN_AREA = 0.002  # square metres of the highest points that may be noise
_CROWN_DEPTH = 0.02  # metres of a head, seen from the side, that have that area
_CROWN_BINS = 48  # centimetres below the highest point that are looked at


class _Optics(NamedTuple):
    lift: Doubles  # from (col, row, 1) to the step on and above the floor for each metre of depth
    projection: Doubles  # from (x, y, height, 1) to the working frame
    height: float
    focal: float
    slope: float  # of `RangeScale`
    offset: float


class PlanView:
    """Finds clusters of points on one floor, and carries tracks from that floor back into the picture."""

    metre: float = 1.0

    def __init__(self, sampler: Sampler, matrix: Doubles, scale: RangeScale, floor: Floor) -> None:
        self._sampler, self._matrix, self._scale = sampler, matrix, scale
        self._map = OccupancyMap(len(sampler.points))
        self._crown = np.zeros(_CROWN_BINS, np.float32)
        self.stand_on(floor)

    def stand_on(self, floor: Floor) -> None:
        self.floor = floor
        projection = self._matrix @ np.c_[floor.axes.T, -floor.height * floor.axes[2]]
        lift, focal = floor.axes @ np.linalg.inv(self._matrix), math.sqrt(self._matrix[0, 0] * self._matrix[1, 1])
        self._optics = _Optics(lift, projection, floor.height, focal, *self._scale)

    def clusters(self, working: WorkingFrame) -> tuple[Array, int]:
        """The foreground's points, labelled by cluster, and how many clusters there are."""
        sampler = self._sampler
        if working.disparity is None or working.background is None:
            return sampler.points[:0], 0
        pictures = working.mask, sampler.usable, working.image, working.disparity, working.background
        points = sampler.points[: _lift(*pictures, sampler.step, *self._optics, sampler.points)]
        return points, self._map.label(points, RANGE_NOISE * self._scale.slope, self.floor.height)

    def place(self, tracks: Array, sightings: Array, working: WorkingFrame) -> None:
        """Measure the stature of each track that was seen, and find every track in the picture."""
        sampler = self._sampler
        if working.disparity is not None:
            pictures = working.mask, sampler.usable, working.disparity
            _measure_statures(tracks, sightings, *pictures, self._crown, *self._optics)
        _find_in_picture(tracks, self._optics.projection, working.mask, sampler.to_input, sampler.scale)


@inlined
def _ray(lift: Doubles, col: int, row: int) -> tuple[float, float, float]:
    return (
        lift[0, 0] * col + lift[0, 1] * row + lift[0, 2],
        lift[1, 0] * col + lift[1, 1] * row + lift[1, 2],
        lift[2, 0] * col + lift[2, 1] * row + lift[2, 2],
    )


@kernel
def _lift(
    mask: Bytes,
    usable: Flags,
    image: Bytes,
    disparity: Floats,
    background: Floats,
    step: int,
    lift: Doubles,
    projection: Doubles,
    camera_height: float,
    focal: float,
    slope: float,
    offset: float,
    points: Array,
) -> int:
    count, least_inverse = 0, math.sqrt(RANGE_NOISE * slope / _MOST_RANGE_NOISE)
    for row in range(step // 2, mask.shape[0], step):
        for col in range(step // 2, mask.shape[1], step):
            if not (mask[row, col] and usable[row, col]):
                continue
            inverse = slope * disparity[row, col] + offset
            # The rim of a mask often has the background's range.
            if not inverse > least_inverse or disparity[row, col] < background[row, col] + 1.5 * RANGE_NOISE:
                continue
            (x, y, rise), depth = _ray(lift, col, row), 1 / inverse
            height = camera_height + rise * depth
            if height < _LOWEST:
                continue
            middle = depth + _BODY_RADIUS / math.sqrt(x * x + y * y + rise * rise)
            point = points[count]
            point.x, point.y, point.height, point.area = x * middle, y * middle, height, (step * depth / focal) ** 2
            store_pixel(point, image, row, col)
            count += 1
    return count


@kernel
def _measure_statures(
    tracks: Array,
    sightings: Array,
    mask: Bytes,
    usable: Flags,
    disparity: Floats,
    crown: Floats,
    lift: Doubles,
    projection: Doubles,
    camera_height: float,
    focal: float,
    slope: float,
    offset: float,
) -> None:
    """The top of the head, from the pixels around the highest sample, unless the frame cuts it off."""
    for index in range(len(tracks)):
        track, sighting = tracks[index], sightings[index]
        if track.unseen > 0:
            continue
        top_col, top_row = sighting.top_pixel[0], sighting.top_pixel[1]
        top_depth = 1 / (slope * disparity[top_row, top_col] + offset)
        step = math.ceil(_HEAD_WINDOW * focal / top_depth / _HEAD_STEPS)
        reach = step * round(_HEAD_WINDOW * focal / top_depth / step)
        ceiling, cut_off = sighting.top + 0.08, False
        for place in range(_CROWN_BINS):
            crown[place] = 0
        for row in range(top_row - reach, top_row + reach + 1, step):
            for col in range(top_col - reach, top_col + reach + 1, step):
                if not (0 <= row < mask.shape[0] and 0 <= col < mask.shape[1] and usable[row, col]):
                    cut_off |= 2 * max(abs(row - top_row), abs(col - top_col)) <= reach
                elif mask[row, col] and disparity[row, col] >= 0:
                    (x, y, rise), depth = _ray(lift, col, row), 1 / (slope * disparity[row, col] + offset)
                    below = 100 * (ceiling - camera_height - rise * depth)
                    apart = (x * depth - track.place[0]) ** 2 + (y * depth - track.place[1]) ** 2
                    if 0 <= below < _CROWN_BINS and apart < _HEAD_REACH**2:
                        crown[int(below)] += (step * depth / focal) ** 2
        below = _quantile(crown, _CROWN_AREA)
        if not cut_off and below < _CROWN_BINS:
            x, y, rise = _ray(lift, top_col, top_row)
            sideways = (x * x + y * y) / (x * x + y * y + rise * rise)
            _add_stature(track, ceiling - below / 100 + _CROWN_DEPTH * sideways, sighting.area / top_depth**2)


@inlined
def _quantile(histogram: Floats, amount: float) -> float:
    """The place, in bins, below which this amount lies; the number of bins if there is less in all."""
    for place in range(len(histogram)):
        if histogram[place] > amount:
            return place + amount / histogram[place]
        amount -= histogram[place]
    return len(histogram)


@inlined
def _add_stature(track: Any, stature: float, weight: float) -> None:
    track.statures[min(max(int(100 * stature), 0), STATURE_BINS - 1)] += weight
    total = 0.0
    for count in track.statures:
        total += count
    track.stature = _quantile(track.statures, total / 2) / 100


@inlined
def _project(projection: Doubles, x: float, y: float, height: float) -> tuple[float, float, float]:
    """A column, a row and a depth."""
    p = projection
    depth = max(p[2, 0] * x + p[2, 1] * y + p[2, 2] * height + p[2, 3], 0.01)
    col = (p[0, 0] * x + p[0, 1] * y + p[0, 2] * height + p[0, 3]) / depth
    return col, (p[1, 0] * x + p[1, 1] * y + p[1, 2] * height + p[1, 3]) / depth, depth


@kernel
def _find_in_picture(tracks: Array, projection: Doubles, mask: Bytes, to_input: Floats, scale: float) -> None:
    for track in tracks:
        x, y = track.place[0], track.place[1]
        col, row, depth = _project(projection, x, y, 0.0)
        store_foot(track, col, row, to_input)
        for axis in range(2):
            track.foot_steps[axis, 0] = (projection[0, axis] - col * projection[2, axis]) / depth / scale
            track.foot_steps[axis, 1] = (projection[1, axis] - row * projection[2, axis]) / depth / scale
        col, row, _ = _project(projection, x, y, 0.6 * track.top)
        track.covered = is_foreground(mask, col, row)
