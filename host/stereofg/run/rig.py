"""The rig's part in starting a run: a working size, a disparity range, and the check of the first usable frames."""

import logging
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain

from stereofg.choices import RigChoices
from stereofg.errors import InputError
from stereofg.images import Frame, check_image
from stereofg.parameters import StereoParameters
from stereofg.rig import Calibration, Geometry, load_calibration
from stereofg.rig.check import Alignment, RigCheck

log = logging.getLogger(__name__)

_WORKING_PIXELS = 320 * 240
_WORTH_SHRINKING = 1.75  # times as many pixels
_LEAST_OFFSET = 0.5  # input pixels; less is within the error of a good calibration
_LEAST_WORKING_OFFSET = 0.15
_HEADROOM = 1.15  # beyond the nearest surface that was matched
_MOST_CHOSEN_DISPARITIES = 256


@dataclass(frozen=True)
class RigPlan:
    geometry: Geometry
    disparities: int
    alignment: Alignment | None = None  # what the check measured before any correction
    check: RigCheck | None = None  # the check, if it still waits for a usable frame


def chosen_calibration(choices: RigChoices) -> Calibration | None:
    if not choices.calibration:
        return None
    return load_calibration(
        *choices.calibration,
        unit=choices.calibration_unit,
        size=choices.calibration_size,
        cameras=choices.calibration_cameras,
    )


def working_width_for(rows: int, cols: int) -> int | None:
    """A width that leaves large frames about as many pixels as 320x240."""
    if rows * cols <= _WORTH_SHRINKING * _WORKING_PIXELS:
        return None
    return 16 * max(1, round(math.sqrt(_WORKING_PIXELS * cols / rows) / 16))


def plan_rig(choices: RigChoices, opening: Iterable[Frame], *, shrink: bool = True) -> RigPlan:
    """Settle what the user left open, from a few frames. Swapped or unrectified views raise `InputError`."""
    frames = iter(opening)
    first = next(frames, None)
    if first is None:
        raise InputError("the input gave no frame")
    rows, cols = check_image(first.image).shape[:2]
    geometry = Geometry(
        (rows, cols),
        calibration=chosen_calibration(choices),
        working_width=choices.working_width or (working_width_for(rows, cols) if shrink else None),
        vertical_offset=choices.vertical_offset or 0.0,
    )
    plan = RigPlan(geometry, choices.disparities or StereoParameters.disparities)
    if not choices.check:
        return plan
    return checked(
        plan, chain([first], frames), shift=choices.vertical_offset is None, widen=choices.disparities is None
    )


def checked(plan: RigPlan, frames: Iterable[Frame], *, shift: bool, widen: bool) -> RigPlan:
    """The plan after these frames. It may `shift` the right view and `widen` the range; what it may not, it reports."""
    check = plan.check or RigCheck(plan.geometry)
    for frame in frames:
        if frame.right is None:
            return plan
        check.add(frame)
    alignment = check.verdict()
    if alignment is None:
        return replace(plan, check=check)
    return RigPlan(_levelled(plan.geometry, alignment, shift), _reaching(plan, alignment, widen), alignment)


def _levelled(geometry: Geometry, alignment: Alignment, shift: bool) -> Geometry:
    offset = alignment.vertical_offset
    if abs(offset) < max(_LEAST_OFFSET, _LEAST_WORKING_OFFSET / geometry.scale):
        return geometry
    total = round(geometry.vertical_offset + offset, 1)
    if not shift:
        log.warning("The views have a vertical offset of %.1f px, but %.1f is set", total, geometry.vertical_offset)
        return geometry
    log.info("Correcting a vertical offset of %.1f px between the views", total)
    return Geometry(
        geometry.input_shape, calibration=geometry.calibration, working_width=geometry.shape[1], vertical_offset=total
    )


def _reaching(plan: RigPlan, alignment: Alignment, widen: bool) -> int:
    if alignment.reversed > 0.1:
        log.warning("Part of the scene has negative disparity, and gets no range: the cameras need a --calibration")
    nearest = alignment.nearest * plan.geometry.scale
    if nearest <= plan.disparities - 1:
        return plan.disparities
    needed = 16 * math.ceil(_HEADROOM * nearest / 16)
    if widen and needed <= _MOST_CHOSEN_DISPARITIES:
        log.info("The scene is nearer than %d disparities reach: searching %d", plan.disparities, needed)
        return needed
    log.warning(
        "The scene is nearer than %d disparities reach: pass --disparities %d, or a smaller --working-width",
        plan.disparities,
        needed,
    )
    return plan.disparities
