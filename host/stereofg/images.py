"""Frames as users give them, and the one way in which they become the bytes that back ends take."""

from dataclasses import dataclass
from typing import Any, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from stereofg.errors import InputError
from stereofg.parameters.limits import check_frame_size

Image = NDArray[Any]


@dataclass(frozen=True)
class Frame:
    """An image, with a right view or a depth map (integer millimetres or float metres), and its time in seconds."""

    image: Image
    right: Image | None = None
    depth: Image | None = None
    timestamp: float | None = None


def size_text(shape: tuple[int, ...]) -> str:
    return f"{shape[1]}x{shape[0]}"


def check_image(image: object, name: str = "the image") -> Image:
    """Return `image` as (rows, cols) grey or (rows, cols, 3) BGR, of uint8 or uint16, or say why it is neither."""
    if image is None:
        raise InputError(f"{name} is None: check that the file or camera was read")
    if not isinstance(image, np.ndarray):
        raise InputError(f"{name} must be a NumPy array, not {type(image).__name__}")
    if image.dtype.kind != "u" or image.itemsize > 2:
        raise InputError(f"{name} must be uint8 or uint16, not {image.dtype}: scale and convert it")
    if image.ndim != 2 and (image.ndim != 3 or image.shape[2] not in (1, 3, 4)):
        raise InputError(f"{name} must be grey (rows, cols) or BGR (rows, cols, 3), not of shape {image.shape}")
    check_frame_size(*image.shape[:2])
    if image.ndim == 3:
        image = image[..., 0] if image.shape[2] == 1 else image[..., :3]
    return np.ascontiguousarray(image, image.dtype.newbyteorder("="))


def check_right(right: object, left: Image) -> Image:
    view = check_image(right, "the right view")
    if view.shape[:2] != left.shape[:2]:
        raise InputError(
            f"the views differ in size: left is {size_text(left.shape)} and right is {size_text(view.shape)}"
        )
    if view.dtype != left.dtype:
        raise InputError(f"the views differ in bit depth: left is {left.dtype} and right is {view.dtype}")
    return view


def depth_in_metres(depth: object, image: Image) -> NDArray[np.float32]:
    """A depth map as metres, with NaN for unknown."""
    if not isinstance(depth, np.ndarray) or depth.dtype.kind not in "uif" or depth.itemsize == 1:
        given = depth.dtype if isinstance(depth, np.ndarray) else type(depth).__name__
        raise InputError(f"depth must be an array of 16-bit millimetres or float metres, not {given}")
    if depth.shape not in (image.shape[:2], (*image.shape[:2], 1)):
        raise InputError(f"depth has shape {depth.shape} but the image is {image.shape[:2]}: register it to the image")
    metres = depth.reshape(image.shape[:2]).astype(np.float32, order="C")
    if depth.dtype.kind != "f":
        metres /= 1000
    metres[~((metres > 0) & (metres < np.inf))] = np.nan
    return metres


def to_grey(image: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Integer BT.601 luma."""
    return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)


@dataclass(frozen=True)
class Levels:
    """The map from 16-bit counts to bytes: round((count - offset) / step), clipped. Both views share it."""

    offset: int
    step: int

    @classmethod
    def of(cls, image: Image) -> Self:
        """Levels that spread `image` over the bytes and leave room for what is brighter or darker."""
        low, high = _extent(image)
        span = high - low
        if high < 256 or low < span:
            # Light, with its zero in reach: keep that zero, since gain and shadows act as ratios.
            return cls(0, 1 if high < 256 else min(257, -(-high * 5 // (4 * 255))))
        step = max(1, round(span / 160))
        return cls(max(0, (low + high) // 2 - 112 * step), step)

    def suit(self, image: Image) -> bool:
        """Whether the scene still lies within these levels, and fills enough of them."""
        sample = _sample(image).astype(np.int32)
        low, high = np.quantile(sample, (0.3, 0.7))
        within = self.offset <= low and high <= self.offset + 255 * self.step
        return bool(within and self.step <= 8 * self.of(image).step)

    def apply(self, image: Image) -> NDArray[np.uint8]:
        counts = np.maximum(image, self.offset).astype(np.uint32)
        counts -= np.uint32(self.offset)
        counts += self.step // 2
        counts //= self.step
        return np.minimum(counts, 255).astype(np.uint8)


def _sample(image: Image) -> Image:
    skip = max(1, min(image.shape[:2]) // 48)
    return image[::skip, ::skip]


def _extent(image: Image) -> tuple[int, int]:
    """The darkest and the brightest count, but for dead and hot pixels."""
    low, high = np.quantile(_sample(image), (0.002, 0.998))
    return int(low), int(high)
