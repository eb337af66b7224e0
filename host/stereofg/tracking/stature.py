"""How tall each track is, from the pixels around its highest point."""

import math
from typing import Any

from stereofg._jit.compiling import inlined, kernel
from stereofg.parameters.arrays import Array, Bytes, Flags, Floats
from stereofg.tracking.optics import depth_of, project, ray_of
from stereofg.tracking.records import STATURE_BINS
from stereofg.tracking.sampling import is_set

CROWN_BINS = 48  # centimetres of a head that are looked at

_HEAD_WINDOW = 0.2  # metres around the highest sample in which the top of the head is looked for
_HEAD_STEPS = 9  # pixels that are read from the middle of that window to its edge
_HEAD_REACH = 0.3  # metres from the track's place
_ABOVE_SAMPLE = 0.08  # metres by which the top may be above the highest sample
# The highest points may be noise, so a crown of this area is passed over, and its usual depth is added back.
_CROWN_DEPTH = 0.02  # metres
_CROWN_FROM_SIDE, _CROWN_FROM_ABOVE = 0.002, 0.0045  # square metres
_HEADROOM_STEP, _HEADROOM_STEPS = 0.1, 10  # metres, and how many
_UPRIGHT = 0.65  # the quantile of a track's heights: people stoop and bob, and stereo rounds a head off


@kernel
def measure_statures(
    tracks: Array, sightings: Array, mask: Bytes, usable: Flags, disparity: Floats, crown: Floats, lens: Array
) -> None:
    optics = lens[0]
    for index in range(len(tracks)):
        track, sighting = tracks[index], sightings[index]
        if (
            track.unseen > 0
            or track.unmatched > 0
            or not _has_headroom(track, sighting.top, mask, usable, disparity, optics)
        ):
            continue
        col, row = sighting.top_pixel[0], sighting.top_pixel[1]
        depth, ceiling = depth_of(optics, disparity[row, col]), sighting.top + _ABOVE_SAMPLE
        if _fill_crown(crown, ceiling, track, col, row, mask, usable, disparity, optics):
            x, y, rise = ray_of(optics, col, row)
            from_above = rise * rise / (x * x + y * y + rise * rise)
            below = _quantile(crown, _CROWN_FROM_SIDE + from_above * (_CROWN_FROM_ABOVE - _CROWN_FROM_SIDE))
            if below < CROWN_BINS:
                _add_stature(track, ceiling - below / 100 + _CROWN_DEPTH, sighting.area / depth**2)


@inlined
def _has_headroom(track: Any, top: float, mask: Bytes, usable: Flags, disparity: Floats, optics: Any) -> bool:
    """Whether the camera sees past the track above `top`. If not, the rest of it may be hidden or out of sight."""
    for step in range(1, _HEADROOM_STEPS):
        col, row, depth = project(optics, track.place[0], track.place[1], top + step * _HEADROOM_STEP)
        if not is_set(usable, col, row):
            return False
        if not is_set(mask, col, row) or depth_of(optics, disparity[int(row), int(col)]) > depth + _HEAD_REACH:
            return True
    return False


@inlined
def _fill_crown(
    crown: Floats,
    ceiling: float,
    track: Any,
    top_col: int,
    top_row: int,
    mask: Bytes,
    usable: Flags,
    disparity: Floats,
    optics: Any,
) -> bool:
    """The area at each centimetre below `ceiling`, and whether the head is clear of the picture's edge."""
    window = _HEAD_WINDOW * optics.focal / depth_of(optics, disparity[top_row, top_col])
    step = math.ceil(window / _HEAD_STEPS)
    reach = step * round(window / step)
    if optics.from_stereo and top_col - reach < disparity[top_row, top_col]:  # the right camera does not see it all
        return False
    for place in range(CROWN_BINS):
        crown[place] = 0
    for row in range(top_row - reach, top_row + reach + 1, step):
        for col in range(top_col - reach, top_col + reach + 1, step):
            if not is_set(usable, col, row):
                if 2 * max(abs(row - top_row), abs(col - top_col)) <= reach:
                    return False
            elif mask[row, col]:
                (x, y, rise), depth = ray_of(optics, col, row), depth_of(optics, disparity[row, col])
                below = 100 * (ceiling - optics.height - rise * depth)
                apart = (x * depth - track.place[0]) ** 2 + (y * depth - track.place[1]) ** 2
                if 0 <= below < CROWN_BINS and apart < _HEAD_REACH**2:
                    crown[int(below)] += (step * depth / optics.focal) ** 2
    return True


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
    track.stature = _quantile(track.statures, _UPRIGHT * total) / 100
