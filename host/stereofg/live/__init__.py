"""Running on cameras and streams for as long as it takes: the inputs, the loop and its preview."""

from stereofg.live.camera import CameraMode
from stereofg.live.inputs import Playback, is_live, open_live

__all__ = ["CameraMode", "Playback", "is_live", "open_live"]
