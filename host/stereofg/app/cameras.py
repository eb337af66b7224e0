"""What a source knows of its cameras for the segmenter, and what the segmenter expects of them."""

import logging
from typing import Any

from stereofg.errors import InputError
from stereofg.media.recording import Recording
from stereofg.rig import calibration_from_camera_info
from stereofg.segmenter import Segmenter

log = logging.getLogger(__name__)


def camera_options(recording: Recording, given: dict[str, Any] | None = None) -> dict[str, Any]:
    """The keywords of `Segmenter` that a bag's `camera_info` gives, with those already `given`, which overrule them."""
    given, cameras = given or {}, recording.cameras
    if not cameras or given.keys() & {"calibration", "intrinsics"}:
        return given
    if recording.has_depth:
        return {"intrinsics": cameras[0].intrinsics()} | given
    if not recording.stereo:
        return given
    if len(cameras) < 2 or cameras[0].shift == cameras[1].shift:
        log.warning("The bag's camera_info does not say how far apart the cameras are: for metres, pass `calibration`")
        return given
    try:
        calibration = calibration_from_camera_info(*(camera.fields for camera in cameras))
    except InputError as error:
        raise InputError(f"the bag's camera_info cannot be used ({error}), so pass `calibration`") from error
    log.info("Using the calibration in the bag's camera_info")
    rectified = {"rectified": True} if all(camera.rectified for camera in cameras) else {}
    return {"calibration": calibration} | rectified | given


def expected_size(segmenter: Segmenter) -> tuple[int, int] | None:
    """The (width, height) of one view to ask a camera for: that of the model, the ignore mask or the calibration."""
    ignore, calibration = segmenter.config.ignore, segmenter.config.rig.calibration
    if segmenter.source:
        return segmenter.source.format.cols, segmenter.source.format.rows
    if ignore is not None:
        return ignore.shape[1], ignore.shape[0]
    return calibration.size if calibration else None
