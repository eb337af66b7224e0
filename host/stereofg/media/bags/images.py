"""From `sensor_msgs/Image` and `CompressedImage` to arrays."""

import re
import struct
from typing import Any

import cv2
import numpy as np

from stereofg.errors import InputError
from stereofg.media.stills import decode_image
from stereofg.parameters.arrays import Array
from stereofg.parameters.limits import check_frame_size

# For each encoding: the type of a value, the values in a pixel, and OpenCV's conversion to BGR.
_LAYOUTS: dict[str, tuple[str, int, int | None]] = {
    "32FC1": ("f4", 1, None),
    **dict.fromkeys(("yuv422", "uyvy"), ("u1", 2, cv2.COLOR_YUV2BGR_UYVY)),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), ("u1", 2, cv2.COLOR_YUV2BGR_YUYV)),
}
for _bits, _type in (8, "u1"), (16, "u2"):
    _LAYOUTS |= {
        f"mono{_bits}": (_type, 1, None),
        f"{_bits}UC1": (_type, 1, None),
        f"bgr{_bits}": (_type, 3, None),
        f"{_bits}UC3": (_type, 3, None),
        f"rgb{_bits}": (_type, 3, cv2.COLOR_RGB2BGR),
        f"bgra{_bits}": (_type, 4, cv2.COLOR_BGRA2BGR),
        f"{_bits}UC4": (_type, 4, cv2.COLOR_BGRA2BGR),
        f"rgba{_bits}": (_type, 4, cv2.COLOR_RGBA2BGR),
    }
    for _tile in "rggb", "bggr", "gbrg", "grbg":
        _LAYOUTS[f"bayer_{_tile}{_bits}"] = _type, 1, getattr(cv2, f"COLOR_Bayer{_tile.upper()}2BGR")

_DEPTH_HEADER = struct.Struct("<iff")  # of compressedDepth: its format, and the two numbers of its inverse depth


def encoding_of(message: Any) -> str:
    """An image's encoding, or a compressed one's format, such as "rgb8; jpeg compressed bgr8"."""
    return message.encoding if hasattr(message, "encoding") else message.format


def message_image(message: Any) -> Array:
    """Grey, BGR or depth, as `read_image` gives them."""
    if hasattr(message, "encoding"):
        return _raw(message)
    if re.search(r"rvl|h26[45]|hevc", message.format):
        raise InputError(f"the format {message.format!r} is not supported: record raw, JPEG or PNG images")
    original = message.format.partition(";")[0].strip()
    if "compressedDepth" in message.format:
        return _compressed_depth(message.data.tobytes(), original)
    image = decode_image(message.data.tobytes(), "the image")
    if original.startswith("bayer") and original in _LAYOUTS and image.ndim == 2:
        return cv2.cvtColor(image, _LAYOUTS[original][2])
    return image[..., ::-1] if image.ndim == 3 and "compressed rgb" in message.format else image


def _raw(message: Any) -> Array:
    if message.encoding not in _LAYOUTS:
        raise InputError(f"the encoding {message.encoding!r} is not supported: record mono, RGB, Bayer or YUV 4:2:2")
    kind, channels, conversion = _LAYOUTS[message.encoding]
    rows, cols, stored = message.height, message.width, np.dtype("<>"[bool(message.is_bigendian)] + kind)
    check_frame_size(rows, cols)
    row_bytes = cols * channels * stored.itemsize
    if len(message.data) < rows * row_bytes or (channels == 2 and cols % 2):
        raise InputError(f"{len(message.data)} bytes are no {cols}x{rows} image in {message.encoding}")
    # Rows may be padded. Some drivers give `step` in pixels, or not at all.
    step = message.step if row_bytes <= message.step <= len(message.data) // rows else row_bytes
    values = message.data[: rows * step].reshape(rows, step)[:, :row_bytes].copy().view(stored).astype(kind, copy=False)
    image = values.reshape(rows, cols, channels) if channels > 1 else values
    return image if conversion is None else cv2.cvtColor(image, conversion)


def _compressed_depth(content: bytes, original: str) -> Array:
    header = b"" if content.startswith(b"\x89PNG") else content[: _DEPTH_HEADER.size]
    values = decode_image(content[len(header) :], "the depth map")
    if original != "32FC1" or not header:
        return values
    _, scale, offset = _DEPTH_HEADER.unpack(header)
    return np.where(values > 0, scale / (values - np.float32(offset)), np.nan).astype(np.float32)
