"""Census stereo. `stereofg.backends.golden.stereo` defines its arithmetic."""

from stereofg_hdl.stereo.core import StereoCore

__all__ = ["StereoCore"]
