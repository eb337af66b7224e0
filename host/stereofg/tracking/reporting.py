"""From the kernels' records to plain Python values, in one pass: reading them field by field is slow."""

from typing import Any

import numpy as np

from stereofg._jit.compiling import kernel
from stereofg.parameters.arrays import Array
from stereofg.rig import Geometry
from stereofg.tracking.records import HIDDEN, VISIBLE, record

_POINT = record(x="f8", y="f8")
_REPORT = record(
    id="i8",
    box=record(x="i8", y="i8", width="i8", height="i8"),
    place=_POINT,
    stature="f8",
    counts="?",  # whether it may cross a line in this frame
    feet=record(first=_POINT, now=_POINT, x_step=_POINT, y_step=_POINT),
)


def reports(tracks: Array, geometry: Geometry) -> list[Any]:
    """A tuple of `_REPORT` for each track that is in sight or just behind something, in order of identity."""
    rows = np.empty(len(tracks), _REPORT)
    return sorted(rows[: _report(tracks, *geometry.input_shape, rows)].tolist())


@kernel
def _report(tracks: Array, rows: int, cols: int, out: Array) -> int:
    count = 0
    for track in tracks:
        if track.status != VISIBLE and not (track.status == HIDDEN and track.covered):
            continue
        report, box, feet = out[count], out[count].box, out[count].feet
        report.id, report.stature = track.id, round(1000.0 * track.stature) / 1000
        report.place.x, report.place.y = round(1000.0 * track.place[0]) / 1000, round(1000.0 * track.place[1]) / 1000
        box.x, box.y = round(min(max(track.box[0], 0), cols - 1)), round(min(max(track.box[1], 0), rows - 1))
        box.width = max(round(min(track.box[2], cols)) - box.x, 1)
        box.height = max(round(min(track.box[3], rows)) - box.y, 1)
        # Someone who is hidden counts only if their head has been seen, which a stray part's has not.
        report.counts = track.status == VISIBLE or track.stature > 0
        feet.first.x, feet.first.y = track.first_foot[0], track.first_foot[1]
        feet.now.x, feet.now.y = track.foot[0], track.foot[1]
        feet.x_step.x, feet.x_step.y = track.foot_steps[0, 0], track.foot_steps[0, 1]
        feet.y_step.x, feet.y_step.y = track.foot_steps[1, 0], track.foot_steps[1, 1]
        count += 1
    return count
