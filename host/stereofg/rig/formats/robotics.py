"""ROS camera_info and Kalibr's camera chain. Both are in metres."""

from dataclasses import replace

import numpy as np

from stereofg.errors import InputError
from stereofg.parameters.arrays import Doubles
from stereofg.rig.calibration import Calibration, Mode
from stereofg.rig.camera import Camera
from stereofg.rig.formats.fields import Fields, Hints
from stereofg.rig.formats.lenses import lens_camera, projected_pair, unsupported

# As the calibrator saves them, and as the message names them.
_ROS_FILE = ("camera_matrix", "distortion_coefficients", "rectification_matrix", "projection_matrix")
_ROS_MESSAGE = ("K", "D", "R", "P")


def is_ros(fields: Fields) -> bool:
    return "projection_matrix" in fields or ("K" in fields and "P" in fields)


def read_ros(files: list[Fields]) -> Calibration:
    """Two files in either order: the projection of the right one holds -fx * baseline."""
    if len(files) != 2:
        raise InputError("ROS camera_info describes one camera: pass the left and the right file")
    (left, left_turn, first, size), (right, right_turn, second, other_size) = sorted(
        map(_ros_camera, files), key=lambda camera: -camera[2][0, 3]
    )
    if size != other_size:
        raise InputError("the two cameras were calibrated at different frame sizes: calibrate them as a pair")
    ideal_left, ideal_right, baseline = projected_pair(first, second)
    plain = not any(left.distortion + right.distortion) and np.allclose([left_turn, right_turn], np.eye(3))
    if plain and np.allclose([left.matrix, right.matrix], [ideal_left.matrix, ideal_right.matrix]):
        return Calibration((Mode.of_rectified(ideal_left, ideal_right, baseline, size),))
    mode = Mode.of_pair(left, right, right_turn.T @ left_turn, -baseline * right_turn[0], size)
    return Calibration((replace(mode, projections=(ideal_left, ideal_right)),))


def _ros_camera(fields: Fields) -> tuple[Camera, Doubles, Doubles, tuple[int, int]]:
    saved = "projection_matrix" in fields
    matrix, distortion, turn, projection = _ROS_FILE if saved else _ROS_MESSAGE
    size = fields.size("image_width", "image_height") if saved else fields.size("width", "height")
    camera = lens_camera(fields.numbers(matrix, 3, 3), fields.numbers(distortion), fields.word("distortion_model", ""))
    return camera, fields.numbers(turn, 3, 3), fields.numbers(projection, 3, 4), size


def is_kalibr(fields: Fields) -> bool:
    return "cam0" in fields and isinstance(fields["cam0"], dict)


def read_kalibr(fields: Fields, hints: Hints) -> Calibration:
    """Each camera's T_cn_cnm1 takes points of the camera before it to its own axes."""
    low, high = sorted(hints.cameras or (0, 1))
    first, second = fields.section(f"cam{low}"), fields.section(f"cam{high}")
    cameras = _kalibr_camera(first), _kalibr_camera(second)
    if first.size("resolution") != second.size("resolution"):
        raise InputError(
            f"cam{low} and cam{high} differ in resolution: choose a pair with `load_calibration(cameras=)`"
        )
    pose = np.eye(4)
    for link in range(low + 1, high + 1):
        pose = fields.section(f"cam{link}").numbers("T_cn_cnm1", 4, 4) @ pose
    return Calibration((Mode.of_pair(*cameras, pose[:3, :3], pose[:3, 3], first.size("resolution")),))


def _kalibr_camera(fields: Fields) -> Camera:
    if (projection := fields.word("camera_model", "pinhole")) != "pinhole":
        raise unsupported(projection)
    fx, fy, cx, cy = fields.numbers("intrinsics", 4)
    matrix = Camera(fx, fy, cx, cy).matrix
    return lens_camera(matrix, fields.numbers("distortion_coeffs"), fields.word("distortion_model", ""))
