"""The grid of pixels that the tracker looks at, and summaries of the points that it finds there."""

import math
from typing import Any

import numpy as np

from stereofg._jit.compiling import inlined, kernel
from stereofg.parameters.arrays import Array, Bytes, Flags, Floats
from stereofg.rig import Geometry
from stereofg.rig.warps import sample_maps
from stereofg.tracking.records import BAND_HEIGHT, BANDS, MOST_TRACKS, POINT, SIGHTING

_SAMPLES = 8500  # a head at 5 m then has about a dozen
# Colors are scaled so that 1 is about how much one person's change from frame to frame.
_DARK = 48  # added to the sum of the channels, so that noise in the dark is no color
_BRIGHTNESS = (5 * np.log(np.arange(3 * 255 + 1) + _DARK)).astype(np.float32)
_CHROMA = 28.0


class Sampler:
    """The buffers and the tables for one working frame."""

    def __init__(self, geometry: Geometry, ignore: Flags | None) -> None:
        rows, cols = geometry.shape
        self.step = max(1, round(math.sqrt(rows * cols / _SAMPLES)))
        self.to_input = np.dstack(sample_maps(geometry.points_to_input, geometry.shape))
        self.scale = geometry.scale
        self.grid = np.s_[self.step // 2 :: self.step, self.step // 2 :: self.step]
        self.margin = self.step / self.scale / 2  # input pixels around a sample that it stands for
        self.usable: Flags = np.logical_and.reduce(
            (self.to_input > -1) & (self.to_input < geometry.input_shape[::-1]), axis=2
        )
        if ignore is not None:
            self.usable &= ~geometry.values_to_working(ignore)
        self.points = np.zeros(math.ceil(rows / self.step) * math.ceil(cols / self.step), POINT)
        self._sightings = np.zeros(MOST_TRACKS, SIGHTING)
        self._bytes = self._sightings.view(np.uint8)

    def summarised(self, points: Array, labels: int) -> Array:
        """A sighting for each label. They last until the next call."""
        self._bytes[: labels * SIGHTING.itemsize] = 0
        _summarise(points, self.to_input, self.margin, sightings := self._sightings[:labels])
        return sightings


@inlined
def store_pixel(point: Any, image: Bytes, row: int, col: int) -> None:
    """Fill in a point whose height is set. Its color is a logarithm of brightness, and two of chromaticity."""
    last = image.shape[2] - 1
    blue, green, red = (
        np.int32(image[row, col, 0]),
        np.int32(image[row, col, last // 2]),
        np.int32(image[row, col, last]),
    )
    scale = np.float32(_CHROMA) / np.float32(blue + green + red + _DARK)
    point.color[0] = _BRIGHTNESS[blue + green + red]
    point.color[1] = scale * np.float32(red - green)
    point.color[2] = scale * np.float32(red + green - 2 * blue) * np.float32(3**-0.5)
    point.col, point.row, point.band = col, row, min(int(point.height * (1 / BAND_HEIGHT)), BANDS - 1)


@inlined
def weight_of(point: Any) -> float:
    """The head and the chest show best where someone is: limbs swing, and legs are often hidden."""
    height = min(point.height, np.float32(BANDS * BAND_HEIGHT))
    return point.area * height * height


@kernel
def _summarise(points: Array, to_input: Floats, margin: float, sightings: Array) -> None:
    for point in points:
        if point.label < 0:
            continue
        sighting, weight, band = sightings[point.label], weight_of(point), point.band
        x, y = to_input[point.row, point.col, 0], to_input[point.row, point.col, 1]
        box = sighting.box
        if sighting.area == 0:
            box[0], box[1], box[2], box[3] = x, y, x, y
        box[0], box[1], box[2], box[3] = min(box[0], x), min(box[1], y), max(box[2], x), max(box[3], y)
        sighting.area += point.area
        sighting.weight += weight
        sighting.place[0] += weight * point.x
        sighting.place[1] += weight * point.y
        sighting.spread[0] += weight * point.x * point.x
        sighting.spread[1] += weight * point.y * point.y
        if point.height > sighting.top:
            sighting.top, sighting.top_pixel[0], sighting.top_pixel[1] = point.height, point.col, point.row
        sighting.band_area[band] += point.area
        for channel in range(3):
            sighting.color[band, channel] += point.area * point.color[channel]
        sighting.color_variance[band] += point.area * (point.color[0] ** 2 + point.color[1] ** 2 + point.color[2] ** 2)
    for sighting in sightings:
        if sighting.area > 0:
            _conclude(sighting, margin)


@inlined
def _conclude(sighting: Any, margin: float) -> None:
    """From sums to means and variances. Each sample stands for the pixels within `margin` of it."""
    for axis in range(2):
        sighting.place[axis] /= sighting.weight
        sighting.spread[axis] = max(sighting.spread[axis] / sighting.weight - sighting.place[axis] ** 2, 0)
        sighting.box[axis] += 0.5 - margin
        sighting.box[axis + 2] += 0.5 + margin
    for band in range(BANDS):
        area = max(sighting.band_area[band], 1e-12)
        variance = sighting.color_variance[band] / area
        for channel in range(3):
            sighting.color[band, channel] /= area
            variance -= sighting.color[band, channel] ** 2
        sighting.color_variance[band] = max(variance / 3, 0)


@inlined
def store_foot(track: Any, col: float, row: float, to_input: Floats) -> None:
    """Put a track's foot at a point of the working frame, or as near as that reaches. An unseen box moves with it."""
    col = min(max(round(col), 0), to_input.shape[1] - 1)
    row = min(max(round(row), 0), to_input.shape[0] - 1)
    for axis in range(2):
        foot = to_input[row, col, axis]
        if track.unseen > 0:
            track.box[axis] += foot - track.foot[axis]
            track.box[axis + 2] += foot - track.foot[axis]
        elif track.sightings == 1:
            track.first_foot[axis] = foot
        track.foot[axis] = foot


@inlined
def is_set(mask: Array, col: float, row: float) -> bool:
    return 0 <= row < mask.shape[0] and 0 <= col < mask.shape[1] and mask[int(row), int(col)] > 0
