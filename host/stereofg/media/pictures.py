"""Pictures for people to look at. Each is 8-bit BGR."""

import cv2
import numpy as np

from stereofg.frames import Levels
from stereofg.media.pixels import with_channels
from stereofg.parameters.arrays import Array, Bytes, Floats

# Rows make blue, green and red from (blue, green, red, 1).
_FOREGROUND_TINT = np.c_[0.55 * np.eye(3), [20, 20, 115]]
_SHADOW_TINT = np.c_[0.6 * np.eye(3), [100, 50, 0]]
_OUTLINE = (0, 230, 255)


class Display:
    """Turns the frames of one camera into bytes. 16-bit levels hold while they suit, so that nothing flickers."""

    def __init__(self) -> None:
        self._levels: Levels | None = None

    def __call__(self, image: Array) -> Bytes:
        if image.dtype == np.uint8:
            return image
        self._levels = self._levels.following(image) if self._levels else Levels.of(image)
        return self._levels.apply(image)


def overlay(image: Bytes, mask: Bytes) -> Bytes:
    """A copy of the image with foreground (255) red and outlined, and shadows (127) blue."""
    picture = with_channels(image, color=True) if image.ndim == 2 else image.copy()
    x, y, width, height = cv2.boundingRect(mask)
    if width:
        labels, part = mask[y : y + height, x : x + width], picture[y : y + height, x : x + width]
        foreground, shadows = cv2.inRange(labels, 255, 255), cv2.inRange(labels, 1, 254)
        for chosen, tint in (foreground, _FOREGROUND_TINT), (shadows, _SHADOW_TINT):
            if cv2.countNonZero(chosen):
                cv2.copyTo(cv2.transform(part, tint), chosen, part)
        outlines = cv2.findContours(foreground, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
        cv2.drawContours(part, outlines, -1, _OUTLINE, 1 + mask.shape[1] // 1000)
    return picture


def disparity_picture(disparity: Floats, largest: float | None = None, smallest: float = 0) -> Bytes:
    """From blue (far) to red (near), and black where unknown. Without `largest`, the scale is the map's own."""
    known = np.isfinite(disparity)
    low, high = smallest, largest or 1.0
    if largest is None and known.any():
        low, high = np.quantile(disparity[known], (0.01, 0.99))
    share = np.clip((np.where(known, disparity, low) - low) / max(high - low, 1e-6), 0, 1)
    picture = cv2.applyColorMap((16 + 224 * share).astype(np.uint8), cv2.COLORMAP_TURBO)
    picture[~known] = 0
    return picture
