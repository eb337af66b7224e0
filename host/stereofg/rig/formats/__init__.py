"""Calibration files, told apart by what they hold rather than by their names."""

import os
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from stereofg.errors import InputError
from stereofg.parameters.limits import check_choice
from stereofg.rig.calibration import Calibration
from stereofg.rig.formats import datasets, opencv, robotics, vendors
from stereofg.rig.formats.fields import Fields, Hints
from stereofg.rig.formats.files import read_calibration_values, refuse_other_kinds

LENSES = ("pinhole", "fisheye")


def load_calibration(
    *paths: str | os.PathLike[str],
    unit: str | float | None = None,
    size: tuple[int, int] | None = None,
    lens: str | None = None,
    cameras: tuple[int, int] | None = None,
) -> Calibration:
    """Read an OpenCV, ROS, Kalibr, EuRoC, DepthAI, ZED, KITTI or Middlebury calibration from one file or two.

    Args:
        unit: of an OpenCV file's translation: "m", "cm", "mm", "in", or metres, such as a chessboard square's side.
        size: the (width, height) that was calibrated. It overrules the file's, unless that has several.
        lens: "pinhole" or "fisheye", for an OpenCV file.
        cameras: picks two by number from a Kalibr, DepthAI or KITTI file.
    """
    if not 1 <= len(paths) <= 2:
        raise InputError(f"a calibration is one file or two, not {len(paths)}")
    if lens is not None:
        check_choice("lens", lens, LENSES)
    try:
        files = [Fields(read_calibration_values(Path(path))) for path in paths]
        try:
            calibration = _read(files, Hints(unit, cameras, lens))
            return _resized(calibration, size) if size else calibration
        except InputError as error:
            raise InputError(f"calibration {' and '.join(map(str, paths))}: {error}") from error
    except InputError:
        for path in paths:
            refuse_other_kinds(Path(path))
        raise


def calibration_from_camera_info(left: dict[str, Any], right: dict[str, Any]) -> Calibration:
    """From the fields of two ROS 1 or ROS 2 `CameraInfo` messages, in either order. Matrices are lists or arrays."""
    return robotics.read_ros([Fields(left, "the left camera_info"), Fields(right, "the right camera_info")])


def _read(files: list[Fields], hints: Hints) -> Calibration:
    if all(cameras := [robotics.ros_cameras(fields) for fields in files]):
        return robotics.read_ros(list(chain.from_iterable(cameras)))
    if any(map(robotics.is_euroc, files)):
        return robotics.read_euroc(files)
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
        "no stereo calibration of OpenCV, ROS, Kalibr, EuRoC, DepthAI, ZED, KITTI or Middlebury is in it:"
        " `stereofg calibrate` makes one"
    )


def _resized(calibration: Calibration, size: tuple[int, int]) -> Calibration:
    first, *others = calibration.modes
    return calibration if others else replace(calibration, modes=(replace(first, size=(size[0], size[1])),))


def _merged(files: list[Fields]) -> Fields:
    first, second = files[0].values, files[-1].values
    if clash := [name for name in first if name in second and "time" not in name and first[name] != second[name]]:
        raise InputError(f"both files give {clash[0]}, and differently: pass the files of one calibration")
    return Fields(first | second)
