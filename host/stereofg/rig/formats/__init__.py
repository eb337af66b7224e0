"""Calibration files, told apart by what they hold rather than by their names."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from stereofg.errors import InputError
from stereofg.media.text import read_values
from stereofg.rig.calibration import Calibration
from stereofg.rig.formats import datasets, opencv, robotics, vendors
from stereofg.rig.formats.fields import Fields, Hints


def load_calibration(
    *paths: str | os.PathLike[str],
    unit: str | None = None,
    size: tuple[int, int] | None = None,
    cameras: tuple[int, int] | None = None,
) -> Calibration:
    """Read an OpenCV, ROS, Kalibr, DepthAI, ZED, KITTI or Middlebury calibration from one file or two.

    `unit` ("m", "cm", "mm" or "in") is that of an OpenCV file's translation. `size` is the (width, height) that was
    calibrated, for a file that names none. `cameras` picks two by number from a Kalibr, DepthAI or KITTI file.
    """
    if not 1 <= len(paths) <= 2:
        raise InputError(f"a calibration is one file or two, not {len(paths)}")
    files = [Fields(read_values(Path(path), "calibration")) for path in paths]
    try:
        calibration = _read(files, Hints(unit, cameras))
        return replace(calibration, modes=tuple(replace(mode, size=mode.size or size) for mode in calibration.modes))
    except InputError as error:
        raise InputError(f"calibration {' and '.join(map(str, paths))}: {error}") from error


def calibration_from_camera_info(left: dict[str, Any], right: dict[str, Any]) -> Calibration:
    """From the fields of two ROS 1 or ROS 2 `CameraInfo` messages, in either order. Matrices are lists or arrays."""
    return robotics.read_ros([Fields(left, "the left camera_info"), Fields(right, "the right camera_info")])


def _read(files: list[Fields], hints: Hints) -> Calibration:
    if all(map(robotics.is_ros, files)):
        return robotics.read_ros(files)
    fields = _merged(files)
    if "cameraData" in fields:
        return vendors.read_depthai(fields, hints)
    if "STEREO" in fields or "LEFT_CAM_HD" in fields:
        return vendors.read_zed(fields)
    if robotics.is_kalibr(fields):
        return robotics.read_kalibr(fields, hints)
    if "cam0" in fields:
        return datasets.read_middlebury(fields)
    if datasets.is_kitti(fields):
        return datasets.read_kitti(fields, hints)
    if opencv.recognises(fields):
        return opencv.read(fields, hints)
    raise InputError(
        "no stereo calibration of OpenCV, ROS, Kalibr, DepthAI, ZED, KITTI or Middlebury is in it:"
        " `stereofg calibrate` makes one"
    )


def _merged(files: list[Fields]) -> Fields:
    first, second = files[0].values, files[-1].values
    if clash := [name for name in first if name in second and "time" not in name and first[name] != second[name]]:
        raise InputError(f"both files give {clash[0]}, and differently: pass the files of one calibration")
    return Fields(first | second)
