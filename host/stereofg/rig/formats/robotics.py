"""ROS camera_info, Kalibr's camera chain and EuRoC's sensor files. All are in metres."""

from dataclasses import replace

import numpy as np

from stereofg.errors import InputError
from stereofg.parameters.arrays import Doubles
from stereofg.rig.calibration import Calibration, Mode
from stereofg.rig.camera import Camera
from stereofg.rig.formats.fields import Fields, Hints
from stereofg.rig.formats.lenses import lens_camera, projected_pair, unsupported

_ROS_YAML = ("camera_matrix", "distortion_coefficients", "rectification_matrix", "projection_matrix")
_ROS_OST = ("camera_matrix", "distortion", "rectification", "projection")
_ROS_MESSAGE = ("K", "D", "R", "P")
_OTHER_SIZES = "the two cameras were calibrated at different frame sizes: calibrate them as a pair"


def ros_cameras(fields: Fields) -> list[Fields]:
    """The camera_info that a file holds: itself, or the sections of an ost.txt."""
    if "projection_matrix" in fields or ("K" in fields and "P" in fields):
        return [fields]
    sections = [fields.section(name) for name, value in fields.values.items() if isinstance(value, dict)]
    return [section for section in sections if "projection" in section and "rectification" in section]


def read_ros(files: list[Fields]) -> Calibration:
    """Two files in either order: the projection of the right one holds -fx * baseline."""
    if len(files) != 2:
        raise InputError("ROS camera_info describes one camera: pass the left and the right file")
    (left, left_turn, first, size), (right, right_turn, second, other_size) = sorted(
        map(_ros_camera, files), key=lambda camera: -camera[2][0, 3]
    )
    if size != other_size:
        raise InputError(_OTHER_SIZES)
    ideal_left, ideal_right, baseline = projected_pair(first, second)
    plain = not any(left.distortion + right.distortion) and np.allclose([left_turn, right_turn], np.eye(3))
    if plain and np.allclose([left.matrix, right.matrix], [ideal_left.matrix, ideal_right.matrix]):
        return Calibration((Mode.of_rectified(ideal_left, ideal_right, baseline, size),))
    mode = Mode.of_pair(left, right, right_turn.T @ left_turn, -baseline * right_turn[0], size)
    return Calibration((replace(mode, projections=(ideal_left, ideal_right)),))


def _ros_camera(fields: Fields) -> tuple[Camera, Doubles, Doubles, tuple[int, int]]:
    names = _ROS_YAML if "projection_matrix" in fields else _ROS_OST if "projection" in fields else _ROS_MESSAGE
    matrix, distortion, turn, projection = names
    size = fields.size("image_width", "image_height") if "image_width" in fields else fields.size("width", "height")
    terms = fields.numbers(distortion)
    # ost.txt names no model. The calibrator writes four terms only for a fisheye.
    model = fields.word("distortion_model", "equidistant" if names is _ROS_OST and len(terms) == 4 else "")
    camera = lens_camera(fields.numbers(matrix, 3, 3), terms, model)
    return camera, fields.numbers(turn, 3, 3), fields.numbers(projection, 3, 4), size


def is_kalibr(fields: Fields) -> bool:
    return "cam0" in fields and isinstance(fields["cam0"], dict)


def read_kalibr(fields: Fields, hints: Hints) -> Calibration:
    """T_a_b takes points from b's axes to a's, and cnm1 is the camera before this one."""
    low, high = sorted(hints.cameras or (0, 1))
    first, second = fields.section(f"cam{low}"), fields.section(f"cam{high}")
    if first.size("resolution") != second.size("resolution"):
        raise InputError(
            f"cam{low} and cam{high} differ in resolution: choose a pair with `load_calibration(cameras=)`"
        )
    if "T_cn_cnm1" not in second and second.find("T_cam_imu", "T_imu_cam"):
        return _posed_pair(first, second, np.linalg.pinv(_to_body(second)) @ _to_body(first))
    pose = np.eye(4)
    for link in range(low + 1, high + 1):
        pose = fields.section(f"cam{link}").numbers("T_cn_cnm1", 4, 4) @ pose
    return _posed_pair(first, second, pose)


def is_euroc(fields: Fields) -> bool:
    return "T_BS" in fields


def read_euroc(files: list[Fields]) -> Calibration:
    """The sensor.yaml of each camera, in either order. T_BS takes points from the sensor's axes to the body's."""
    if len(files) != 2:
        raise InputError("EuRoC's sensor.yaml describes one camera: pass those of cam0 and cam1")
    first, second = files
    if first.size("resolution") != second.size("resolution"):
        raise InputError(_OTHER_SIZES)
    return _posed_pair(first, second, np.linalg.pinv(_to_body(second)) @ _to_body(first))


def _to_body(camera: Fields) -> Doubles:
    if name := camera.find("T_BS", "T_imu_cam"):
        return camera.numbers(name, 4, 4)
    return np.asarray(np.linalg.pinv(camera.numbers("T_cam_imu", 4, 4)), float)


def _posed_pair(first: Fields, second: Fields, pose: Doubles) -> Calibration:
    cameras = _kalibr_camera(first), _kalibr_camera(second)
    return Calibration((Mode.of_pair(*cameras, pose[:3, :3], pose[:3, 3], first.size("resolution")),))


def _kalibr_camera(fields: Fields) -> Camera:
    if (projection := fields.word("camera_model", "pinhole")) != "pinhole":
        raise unsupported(projection)
    fx, fy, cx, cy = fields.numbers("intrinsics", 4)
    distortion = fields.numbers(fields.find("distortion_coefficients") or "distortion_coeffs")
    return lens_camera(Camera(fx, fy, cx, cy).matrix, distortion, fields.word("distortion_model", ""))
