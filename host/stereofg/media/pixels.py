"""From the pixel layouts of files to grey or BGR arrays."""

from functools import cache
from typing import Any

import cv2
import numpy as np

from stereofg.frames import check_image
from stereofg.parameters.arrays import Array

_FULL_RANGE = 2  # FFmpeg's AVCOL_RANGE_JPEG
_NO_COLOR = 2  # chroma this near to 128 is a codec's noise


def with_channels(image: Array, color: bool | None) -> Array:
    """As BGR, as grey or, with None, as grey if all three channels are the same."""
    if image.ndim == 2:
        return cv2.cvtColor(image, cv2.COLOR_GRAY2BGR) if color else image
    if color is None:
        color = not np.array_equal(image[..., 1:], image[..., :2])
    return image if color else cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)


def as_frame_image(image: Array, name: str, color: bool | None) -> Array:
    """A decoded picture, checked, and `with_channels`."""
    return with_channels(check_image(image, name), color)


class FrameConverter:
    """From decoded frames to arrays of 8 or 16 bits: BGR, grey or, with None, grey where a frame has no color."""

    def __init__(self, color: bool | None) -> None:
        from av.video.reformatter import VideoReformatter

        self._reformatter = VideoReformatter()
        self._color = color
        self._turns: int | None = None

    def __call__(self, frame: Any) -> Array:
        if self._turns is None:
            self._turns = round(frame.rotation / 90)
        image = self._pixels(frame)
        return np.ascontiguousarray(np.rot90(image, self._turns) if self._turns else image)

    def _pixels(self, frame: Any) -> Array:
        layout = frame.format
        deep = _is_deep(layout.name)
        if layout.name.startswith("grayf"):
            return frame.to_ndarray()
        if layout.name.startswith(("gray", "ya")):
            return with_channels(self._as(frame, "gray16le" if deep else "gray"), self._color)
        if not self._color and not deep and layout.is_planar and layout.name.startswith("yuv"):
            luma, *chroma = (_plane(plane) for plane in frame.planes[:3])
            if self._color is False or all(cv2.absdiff(plane, 128).max() <= _NO_COLOR for plane in chroma):
                if frame.color_range == _FULL_RANGE or layout.name.startswith("yuvj"):
                    return luma.copy()
                return cv2.addWeighted(luma, 255 / 219, luma, 0, -16 * 255 / 219)
        return with_channels(self._as(frame, "bgr48le" if deep else "bgr24"), self._color)

    def _as(self, frame: Any, layout: str) -> Array:
        converted = self._reformatter.reformat(frame, format=layout, threads=1)
        return frame.to_ndarray().copy() if converted is frame else converted.to_ndarray()  # the decoder's is in use


@cache
def _is_deep(layout: str) -> bool:
    from av import VideoFormat

    return max(component.bits for component in VideoFormat(layout).components) > 8


def _plane(plane: Any) -> Array:
    return np.frombuffer(plane, np.uint8).reshape(plane.height, -1)[:, : plane.width]
