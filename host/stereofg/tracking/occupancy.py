"""A map of how much foreground stands over each cell of the floor. Each hill on it is a cluster of points."""

import math
from typing import Any

import numpy as np

from stereofg._jit.compiling import inlined, kernel
from stereofg.parameters.arrays import Array, Floats
from stereofg.tracking.records import MOST_CLUSTERS, record
from stereofg.tracking.sampling import weight_of

_CELL = 0.1  # metres
_SIDE = 512  # cells; the map wraps round, so it has no edge
_BLUR = np.array([0.03, 0.23, 0.48, 0.23, 0.03], np.float32)
_MOST_PEAKS = 1024
_CLOSEST = 0.3  # metres between the peaks of two people
_FURTHEST = 1.5  # and between two peaks of one thing
_VALLEY = 0.75  # the share of the lower peak below which the map must dip between two people
_CHEST_HEIGHT = 1.3  # metres
_LEAST_WEIGHT = 0.01  # of a cluster: see `weight_of`

_PEAK = record(x="i8", y="i8", level="f4", weight="f4", parent="i4", label="i4")


class OccupancyMap:
    """Only the cells that have points are ever visited, and they are left empty again."""

    def __init__(self, most_points: int) -> None:
        self._raw, self._smooth = np.zeros((2, _SIDE, _SIDE), np.float32)
        self._peak_at = np.zeros((_SIDE, _SIDE), np.int16)
        self._cells = np.zeros((most_points, 2), np.int64)
        self._peaks = np.zeros(_MOST_PEAKS, _PEAK)

    def label(self, points: Array, noise: float, camera_height: float) -> int:
        """Label the points, or -1 for strays, and count the clusters. Range is off by `noise` times depth squared."""
        return _label(points, noise, camera_height, self._raw, self._smooth, self._peak_at, self._cells, self._peaks)


@inlined
def _wrap(x: int, y: int) -> tuple[int, int]:
    return y & (_SIDE - 1), x & (_SIDE - 1)


@inlined
def _cell_of(x: float, y: float) -> tuple[int, int]:
    return math.floor(x * (1 / _CELL)), math.floor(y * (1 / _CELL))


@kernel
def _label(
    points: Array,
    noise: float,
    camera_height: float,
    raw: Floats,
    smooth: Floats,
    peak_at: Array,
    cells: Array,
    peaks: Array,
) -> int:
    count = 0
    for point in points:
        x, y = _cell_of(point.x, point.y)
        if raw[_wrap(x, y)] == 0:
            cells[count, 0], cells[count, 1] = x, y
            count += 1
        raw[_wrap(x, y)] += weight_of(point)
    cells = cells[:count]
    _blur(cells, raw, smooth, 1)
    peaks = peaks[: _find_peaks(cells, raw, smooth, peak_at, peaks)]
    clusters = _join_peaks(peaks, smooth, noise, camera_height)
    for point in points:
        peak = peak_at[_wrap(*_cell_of(point.x, point.y))]
        point.label = peaks[peak].label if peak >= 0 else -1
    _blur(cells, raw, smooth, 0)
    for index in range(count):
        raw[_wrap(cells[index, 0], cells[index, 1])] = 0
    return clusters


@inlined
def _blur(cells: Array, raw: Floats, smooth: Floats, keep: int) -> None:
    """Add the cells' weights to `smooth`, or with a `keep` of 0 empty it again."""
    for index in range(len(cells)):
        x, y = cells[index, 0], cells[index, 1]
        weight = raw[_wrap(x, y)]
        for down in range(5):
            for across in range(5):
                at = _wrap(x + across - 2, y + down - 2)
                smooth[at] = smooth[at] + weight * _BLUR[down] * _BLUR[across] if keep else 0


@inlined
def _find_peaks(cells: Array, raw: Floats, smooth: Floats, peak_at: Array, peaks: Array) -> int:
    """Climb from each cell to its peak."""
    count = 0
    for index in range(len(cells)):
        start = _wrap(cells[index, 0], cells[index, 1])
        x, y = _climb(smooth, cells[index, 0], cells[index, 1])
        found = count - 1
        while found >= 0 and (peaks[found].x != x or peaks[found].y != y):
            found -= 1
        if found < 0 and count < len(peaks):
            found, peak = count, peaks[count]
            peak.x, peak.y, peak.level, peak.weight, peak.parent = x, y, smooth[_wrap(x, y)], 0, found
            count += 1
        peak_at[start] = found
        if found >= 0:
            peaks[found].weight += raw[start]
    return count


@inlined
def _climb(smooth: Floats, x: int, y: int) -> tuple[int, int]:
    best, rising = smooth[_wrap(x, y)], True
    while rising:
        from_x, from_y, rising = x, y, False
        for next_y in range(from_y - 1, from_y + 2):
            for next_x in range(from_x - 1, from_x + 2):
                if smooth[_wrap(next_x, next_y)] > best:
                    x, y, best, rising = next_x, next_y, smooth[_wrap(next_x, next_y)], True
    return x, y


@inlined
def _join_peaks(peaks: Array, smooth: Floats, noise: float, camera_height: float) -> int:
    """A peak joins the nearest higher one that is too close, or that no valley parts it from."""
    for index in range(len(peaks)):
        peak, nearest = peaks[index], _FURTHEST
        # Noise in range smears someone along the line to the camera.
        away = _CELL * math.hypot(peak.x + 0.5, peak.y + 0.5)
        smear = noise * away * math.hypot(away, camera_height - _CHEST_HEIGHT)
        shrink = _CLOSEST / math.hypot(_CLOSEST, 2 * smear)
        for other in range(len(peaks)):
            higher = peaks[other]
            if (higher.level, other) <= (peak.level, index):
                continue
            x, y = _CELL * (higher.x - peak.x), _CELL * (higher.y - peak.y)
            along = _CELL * (x * (peak.x + 0.5) + y * (peak.y + 0.5)) / away
            apart = math.sqrt(max(x * x + y * y - along * along * (1 - shrink * shrink), 0))
            if apart < nearest and (apart < _CLOSEST or _lowest_between(peak, higher, smooth) > _VALLEY * peak.level):
                peak.parent, nearest = other, apart
    for index in range(len(peaks)):
        root = _root(peaks, index)
        if root != index:
            peaks[root].weight += peaks[index].weight
    count = 0
    for index in range(len(peaks)):
        is_cluster = peaks[index].parent == index and peaks[index].weight > _LEAST_WEIGHT and count < MOST_CLUSTERS
        peaks[index].label = count if is_cluster else -1
        count += is_cluster
    for index in range(len(peaks)):
        peaks[index].label = peaks[_root(peaks, index)].label
    return count


@inlined
def _root(peaks: Array, index: int) -> int:
    while peaks[index].parent != index:
        index = peaks[index].parent
    return index


@inlined
def _lowest_between(one: Any, other: Any, smooth: Floats) -> float:
    steps, lowest = max(abs(other.x - one.x), abs(other.y - one.y)), one.level
    for step in range(1, steps):
        x, y = one.x + round((other.x - one.x) * step / steps), one.y + round((other.y - one.y) * step / steps)
        lowest = min(lowest, smooth[_wrap(x, y)])
    return lowest
