"""The foreground as seen from above, where people who overlap in the picture stand apart."""

import math
from functools import partial

import numpy as np

from stereofg._jit.compiling import inlined, kernel
from stereofg.parameters.arrays import Array, Bytes, Doubles, Flags, Floats
from stereofg.result import WorkingFrame
from stereofg.tracking.floor import RANGE_NOISE, Floor, RangeScale
from stereofg.tracking.occupancy import OccupancyMap
from stereofg.tracking.optics import depth_of, optics_of, project, ray_of
from stereofg.tracking.sampling import Sampler, is_set, store_foot, store_pixel
from stereofg.tracking.stature import CROWN_BINS, measure_statures

_LOWEST = 0.15  # metres; what is lower is a shoe, a shadow or the floor
_BODY_RADIUS = 0.12  # metres from the surface that the camera sees to the body's middle
_MOST_RANGE_NOISE = 1.0  # metres
_CHEST = 0.6  # of a track's height
_ADOPTING_REACH = 0.25  # metres, in the picture, over which a box grows into foreground that has no place

_EMPTY, _ORPHAN = -2, -1  # samples that are background, and foreground with no place


class PlanView:
    """Finds clusters of points on one floor, and carries tracks from that floor back into the picture."""

    metre: float = 1.0

    def __init__(self, sampler: Sampler, matrix: Doubles, scale: RangeScale, floor: Floor, from_stereo: bool) -> None:
        self._sampler, self._optics_for = sampler, partial(optics_of, matrix, scale, from_stereo=from_stereo)
        self._noise = RANGE_NOISE * scale.slope
        self._map = OccupancyMap(len(sampler.points))
        self._crown = np.zeros(CROWN_BINS, np.float32)
        self._points = sampler.points[:0]
        self._owners, self._steps = np.zeros((2, *np.add(sampler.usable[sampler.grid].shape, 2)), np.int16)
        self.stand_on(floor)

    def stand_on(self, floor: Floor) -> None:
        self.floor, self._optics = floor, self._optics_for(floor)

    def clusters(self, working: WorkingFrame) -> tuple[Array, int]:
        """The foreground's points, labelled by cluster, and how many clusters there are."""
        sampler, count = self._sampler, 0
        self._owners.fill(_EMPTY)
        if working.disparity is not None and working.background is not None:
            pictures = working.mask, sampler.usable, working.image, working.disparity, working.background
            count = _lift(*pictures, sampler.step, self._optics, sampler.points, self._owners)
        self._points = sampler.points[:count]
        return self._points, self._map.label(self._points, self._noise, self.floor.height)

    def place(self, tracks: Array, sightings: Array, working: WorkingFrame) -> None:
        """Measure the stature of each track that was seen, and find every track in the picture."""
        sampler = self._sampler
        if working.disparity is not None:
            pictures = working.mask, sampler.usable, working.disparity
            measure_statures(tracks, sightings, *pictures, self._crown, self._optics)
        _grow_boxes(tracks, self._points, self._owners, self._steps, sampler.step, sampler.to_input, sampler.margin)
        _find_in_picture(tracks, self._optics, working.mask, sampler.to_input, sampler.scale)


@kernel
def _lift(
    mask: Bytes,
    usable: Flags,
    image: Bytes,
    disparity: Floats,
    background: Floats,
    step: int,
    lens: Array,
    points: Array,
    owners: Array,
) -> int:
    """Make a point of each sample of foreground that has a place. `owners` is the grid of samples, with a border."""
    optics, count = lens[0], 0
    farthest = math.sqrt(_MOST_RANGE_NOISE / (RANGE_NOISE * optics.slope))
    for grid_row, row in enumerate(range(step // 2, mask.shape[0], step)):
        for grid_col, col in enumerate(range(step // 2, mask.shape[1], step)):
            if not (mask[row, col] and usable[row, col]):
                continue
            owners[grid_row + 1, grid_col + 1] = _ORPHAN
            (x, y, rise), depth = ray_of(optics, col, row), depth_of(optics, disparity[row, col])
            height = optics.height + rise * depth
            if 0 < depth < farthest and height > _LOWEST and not _is_stray(disparity, background, row, col):
                middle = depth + _BODY_RADIUS / math.sqrt(x * x + y * y + rise * rise)
                point = points[count]
                point.x, point.y, point.height = x * middle, y * middle, height
                point.area = (step * depth / optics.focal) ** 2
                store_pixel(point, image, row, col)
                count += 1
    return count


@inlined
def _is_stray(disparity: Floats, background: Floats, row: int, col: int) -> bool:
    """At an outline, a pixel may have the background's range, or one between those on either side."""
    own, left, right = (
        disparity[row, col],
        disparity[row, max(col - 2, 0)],
        disparity[row, min(col + 2, disparity.shape[1] - 1)],
    )
    between = min(left, right) + 2 * RANGE_NOISE < own < max(left, right) - 2 * RANGE_NOISE
    return between or own < background[row, col] + 1.5 * RANGE_NOISE


@kernel
def _grow_boxes(
    tracks: Array, points: Array, owners: Array, steps: Array, step: int, to_input: Floats, margin: float
) -> None:
    """Give feet, and parts that have no range, to the track beside them. `steps` is how much further each may reach."""
    for point in points:
        if point.label >= 0:
            at = point.row // step + 1, point.col // step + 1
            owners[at], steps[at] = point.label, min(_ADOPTING_REACH / math.sqrt(point.area), 100)
    rows, cols = owners.shape[0] - 2, owners.shape[1] - 2
    for way in (1, -1):
        for row in range(1, rows + 1) if way > 0 else range(rows, 0, -1):
            for col in range(1, cols + 1) if way > 0 else range(cols, 0, -1):
                if owners[row, col] != _ORPHAN:
                    continue
                for beside in ((row - way, col), (row, col - way)):
                    if owners[beside] >= 0 and steps[beside] > 0 and tracks[owners[beside]].unseen == 0:
                        owners[row, col], steps[row, col] = owners[beside], steps[beside] - 1
                if owners[row, col] >= 0:
                    box = tracks[owners[row, col]].box
                    for axis in range(2):
                        place = to_input[(row - 1) * step + step // 2, (col - 1) * step + step // 2, axis] + 0.5
                        box[axis], box[axis + 2] = min(box[axis], place - margin), max(box[axis + 2], place + margin)


@kernel
def _find_in_picture(tracks: Array, lens: Array, mask: Bytes, to_input: Floats, scale: float) -> None:
    optics = lens[0]
    projection = optics.projection
    for track in tracks:
        x, y = track.place[0], track.place[1]
        col, row, depth = project(optics, x, y, 0.0)
        store_foot(track, col, row, to_input)
        for axis in range(2):
            track.foot_steps[axis, 0] = (projection[0, axis] - col * projection[2, axis]) / depth / scale
            track.foot_steps[axis, 1] = (projection[1, axis] - row * projection[2, axis]) / depth / scale
        col, row, _ = project(optics, x, y, _CHEST * track.top)
        drop = optics.height - track.top
        track.from_above = drop**2 / (drop**2 + x * x + y * y)
        track.covered = is_set(mask, col, row)
