"""The factory calibrations of Luxonis (DepthAI) and Stereolabs (ZED) cameras."""

from dataclasses import replace

import numpy as np

from stereofg.errors import InputError
from stereofg.parameters.arrays import Doubles
from stereofg.parameters.limits import METRES_IN
from stereofg.rig.calibration import Calibration, Mode
from stereofg.rig.camera import Camera, rotation_matrix
from stereofg.rig.formats.fields import Fields, Hints
from stereofg.rig.formats.lenses import lens_camera

_DEPTHAI_MODELS = {0: "perspective", 1: "fisheye", 2: "equirectangular", 3: "radial division"}
_ZED_SIZES = {
    "4K": (3840, 2160),
    "QHDPLUS": (3200, 1800),
    "2K": (2208, 1242),
    "FHD1200": (1920, 1200),
    "FHD": (1920, 1080),
    "HD": (1280, 720),
    "SVGA": (960, 600),
    "VGA": (672, 376),
}


def read_depthai(fields: Fields, hints: Hints) -> Calibration:
    """Cameras by socket, each with a pose in centimetres that leads to the next one of a chain."""
    entries = fields["cameraData"]
    if not isinstance(entries, list) or not all(isinstance(entry, list) and len(entry) == 2 for entry in entries):
        raise InputError("cameraData must list pairs of a socket and a camera")
    sockets = Fields({f"socket {socket}".removesuffix(".0"): camera for socket, camera in entries}, "cameraData")
    pair = hints.cameras or [
        round(fields.section("stereoRectificationData").number(f"{side}CameraSocket")) for side in ("left", "right")
    ]
    left, right = (sockets.section(f"socket {socket}") for socket in pair)
    (left_pose, left_end), (right_pose, right_end) = (_depthai_chain(sockets, socket) for socket in pair)
    if left_end != right_end:
        raise InputError(f"no extrinsics link sockets {pair[0]} and {pair[1]}: calibrate the device again")
    size = left.size("width", "height")
    if size != right.size("width", "height"):
        raise InputError(
            f"sockets {pair[0]} and {pair[1]} differ in size: choose a pair with `load_calibration(cameras=)`"
        )
    pose = np.linalg.pinv(right_pose) @ left_pose
    mode = Mode.of_pair(_depthai_camera(left), _depthai_camera(right), pose[:3, :3], pose[:3, 3], size)
    ideal = replace(mode.right, distortion=(), fisheye=False)  # the device rectifies both views onto the right camera
    return Calibration((replace(mode, projections=(ideal, ideal)),), crops=True)


def _depthai_chain(sockets: Fields, socket: int) -> tuple[Doubles, int]:
    """The pose from this socket to the last of its chain, and that socket."""
    pose = np.eye(4)
    for _ in sockets.values:
        link = sockets.section(f"socket {socket}").section("extrinsics")
        following = round(link.number("toCameraSocket"))
        if f"socket {following}" not in sockets:
            return pose, socket
        step = np.eye(4)
        step[:3, :3] = link.numbers("rotationMatrix", 3, 3)
        step[:3, 3] = [link.section("translation").number(axis) * METRES_IN["cm"] for axis in "xyz"]
        pose, socket = step @ pose, following
    raise InputError("the cameras' extrinsics lead round in a circle: calibrate the device again")


def _depthai_camera(fields: Fields) -> Camera:
    kind = round(fields.number("cameraType", 0))
    model = _DEPTHAI_MODELS.get(kind, f"cameraType {kind}")
    distortion = fields.numbers("distortionCoeff")  # always 14 are stored
    return lens_camera(fields.numbers("intrinsicMatrix", 3, 3), distortion[: 4 if model == "fisheye" else 14], model)


def read_zed(fields: Fields) -> Calibration:
    """A section for each camera and video mode, and the pose in millimetres and radians under [STEREO]."""
    stereo = fields.section("STEREO")
    modes = []
    for name, size in _ZED_SIZES.items():
        if f"LEFT_CAM_{name}" in fields:
            left, right = (_zed_camera(fields, side, name) for side in ("LEFT", "RIGHT"))
            turn = [stereo.number(f"{axis}_{name}") for axis in ("RX", "CV", "RZ")]
            ty, tz = (stereo.number(stereo.find(f"{axis}_{name}") or axis, 0.0) for axis in ("TY", "TZ"))
            # This is OpenCV's translation, but for the sign of its first number.
            translation = np.array([-abs(stereo.number("Baseline")), ty, tz]) * METRES_IN["mm"]
            mode = Mode.of_pair(left, right, rotation_matrix(turn), translation, size)
            modes.append(mode if left.fisheye else replace(mode, projections=(mode.usual_projection(),) * 2))
    if not modes:
        raise InputError(f"there is no [LEFT_CAM_...] section for any of {', '.join(_ZED_SIZES)}")
    return Calibration(tuple(modes))


def _zed_camera(fields: Fields, side: str, mode: str) -> Camera:
    """A [..._DISTO] section overrules the terms of every mode. A lens with k1 to k4 alone is a fisheye."""
    section = fields.section(f"{side}_CAM_{mode}")
    lens = fields.section(f"{side}_DISTO") if f"{side}_DISTO" in fields else section
    k1, k2 = lens.number("k1"), lens.number("k2")
    p1, p2, k3, k4, k5, k6 = (lens.number(name, 0.0) for name in ("p1", "p2", "k3", "k4", "k5", "k6"))
    fx, fy, cx, cy = map(section.number, ("fx", "fy", "cx", "cy"))
    if "k4" in lens and not lens.find("p1", "p2", "k5", "k6"):
        return Camera(fx, fy, cx, cy, (k1, k2, k3, k4), fisheye=True)
    return Camera(fx, fy, cx, cy, (k1, k2, p1, p2, k3, k4, k5, k6)[: 8 if any((k4, k5, k6)) else 5])
