"""The stereo rig: its calibration, and the way from input pixels to rectified working pixels and back."""

from stereofg.rig.calibration import Calibration, Mode
from stereofg.rig.camera import Camera
from stereofg.rig.formats import calibration_from_camera_info, load_calibration
from stereofg.rig.geometry import Geometry

__all__ = ["Calibration", "Camera", "Geometry", "Mode", "calibration_from_camera_info", "load_calibration"]
