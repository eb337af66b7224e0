"""The stereo core behind two cameras: framing, rectification and registers."""

from stereofg_hdl.video.calibration import fit_rectifier, map_error
from stereofg_hdl.video.core import VideoCore

__all__ = ["VideoCore", "fit_rectifier", "map_error"]
