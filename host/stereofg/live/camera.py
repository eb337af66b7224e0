"""A local camera, through OpenCV: ask for a mode, then check what was granted."""

import logging
import os
import sys
import time
from collections.abc import Generator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from stereofg.errors import InputError
from stereofg.live.feed import Capture, SourceLost

log = logging.getLogger(__name__)

_THERMAL_FORMAT = "Y16 "
_DRIVER = cv2.CAP_V4L2 if sys.platform == "linux" else cv2.CAP_ANY  # FFmpeg would open a path and ignore the mode


@dataclass(frozen=True, kw_only=True)
class CameraMode:
    """What to ask a camera for. None leaves a choice to its driver."""

    size: tuple[int, int] | None = None  # (width, height)
    preferred_size: tuple[int, int] | None = None  # asked for where there is no `size`, and may be refused
    fps: float | None = None
    pixel_format: str | None = None  # a FOURCC, such as MJPG, YUYV or Y16

    def __post_init__(self) -> None:
        if self.pixel_format is not None and not (self.pixel_format.isascii() and 0 < len(self.pixel_format) <= 4):
            raise InputError(f"a pixel format has up to four letters, such as MJPG or YUYV, not {self.pixel_format!r}")


def is_camera(text: str) -> bool:
    """Whether an input names a camera: by a number that is not also a file's name, or by a device."""
    if text.isdecimal():
        return not Path(text).exists()
    return text.startswith(("/dev/video", "/dev/v4l/")) or os.path.realpath(text).startswith("/dev/video")


class CameraSource:
    """With `compressed`, MJPG is asked for unless the mode names a format: two raw views seldom fit through USB 2."""

    def __init__(self, device: str, mode: CameraMode, *, compressed: bool = False) -> None:
        self.name = f"camera {device}"
        self._device = int(device) if device.isdecimal() else device
        self._mode = mode
        self._format = mode.pixel_format.upper().ljust(4) if mode.pixel_format else "MJPG" if compressed else None
        self._granted: str | None = None

    def captures(self) -> Generator[Capture, None, None]:
        device = cv2.VideoCapture(self._device, _DRIVER)
        try:
            if not device.isOpened():
                raise SourceLost(self._why_closed())
            self._ask(device)
            first = self._read(device)
            self._check(device, first)
            yield first
            while True:
                yield self._read(device)
        finally:
            device.release()

    def _why_closed(self) -> str:
        node = Path(self._device if isinstance(self._device, str) else f"/dev/video{self._device}")
        if not node.exists():
            return "there is no such camera (check the cable and the number)"
        if not os.access(node, os.R_OK | os.W_OK):
            return f"no permission for {node} (add the user to the group 'video')"
        return "it is busy, or gives no video (close other programs that use it, or try the next number)"

    def _ask(self, device: Any) -> None:
        # The format goes first, because the sizes and rates on offer depend on it.
        if self._format:
            device.set(cv2.CAP_PROP_FOURCC, int.from_bytes(self._format.encode(), "little"))
        if self._format == _THERMAL_FORMAT:
            device.set(cv2.CAP_PROP_CONVERT_RGB, 0)
        if size := self._mode.size or self._mode.preferred_size:
            device.set(cv2.CAP_PROP_FRAME_WIDTH, size[0])
            device.set(cv2.CAP_PROP_FRAME_HEIGHT, size[1])
        if self._mode.fps:
            device.set(cv2.CAP_PROP_FPS, self._mode.fps)

    def _read(self, device: Any) -> Capture:
        delivered, image = device.read()
        if not delivered:
            raise SourceLost("it gives no frames (check the cable, and that the USB bus has room for this mode)")
        if self._format == _THERMAL_FORMAT == _pixel_format(device):
            image = image.reshape(int(device.get(cv2.CAP_PROP_FRAME_HEIGHT)), -1).view(np.uint16)
        # Video4Linux stamps each buffer on the monotonic clock; other drivers count from elsewhere, or not at all.
        now, stamp = time.monotonic(), device.get(cv2.CAP_PROP_POS_MSEC) / 1000
        return Capture(image, stamp if 0 <= now - stamp < 1 else now)

    def _check(self, device: Any, first: Capture) -> None:
        (height, width), fps, pixel_format = first.image.shape[:2], device.get(cv2.CAP_PROP_FPS), _pixel_format(device)
        granted = f"{width}x{height} {pixel_format.strip()} at {fps:g} frames/s"
        asked = self._mode
        if asked.size and asked.size != (width, height):
            raise SourceLost(
                f"it was asked for {asked.size[0]}x{asked.size[1]} and granted {granted}"
                " (choose a `size` and a `pixel_format` that `v4l2-ctl --list-formats-ext` lists)"
            )
        if asked.pixel_format and pixel_format.strip() and pixel_format != self._format:
            raise SourceLost(f"it was asked for {asked.pixel_format} and granted {granted} (change `pixel_format`)")
        if granted != self._granted:
            self._granted = granted
            log.info("%s gives %s", self.name, granted)
            if asked.fps and fps > 0 and abs(fps / asked.fps - 1) > 0.05:
                log.warning("%s did not grant %g frames/s: try another `size` or `pixel_format`", self.name, asked.fps)


def _pixel_format(device: Any) -> str:
    code = max(0, int(device.get(cv2.CAP_PROP_FOURCC)))
    return code.to_bytes(4, "little").decode("latin-1").replace("\0", " ")
