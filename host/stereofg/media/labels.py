"""Writing users' names onto pictures, in any script that the system has a font for."""

import shutil
import subprocess
from functools import lru_cache
from typing import Any

import cv2

from stereofg.parameters.arrays import Bytes

Color = tuple[int, int, int]

_FONT = cv2.FONT_HERSHEY_SIMPLEX
_MARGIN = 0.25  # of the letters' height, around them


def put_label(picture: Bytes, text: str, corner: tuple[int, int], height: int, color: Color) -> None:
    """Black letters about `height` pixels high on a plate of `color`, with its upper left near `corner`."""
    face, scale = _system_font(text), cv2.getFontScaleFromHeight(_FONT, height)
    width = (
        cv2.getTextSize((0, 0), text, (0, 0), face, height)[2] if face else cv2.getTextSize(text, _FONT, scale, 1)[0][0]
    )
    margin = round(_MARGIN * height)
    plate = width + 2 * margin, height + 2 * margin
    x, y = (max(0, min(at, side - size)) for at, side, size in zip(corner, picture.shape[1::-1], plate, strict=True))
    cv2.rectangle(picture, (x, y, *plate), color, cv2.FILLED)
    baseline = x + margin, y + height
    if face:
        cv2.putText(picture, text, baseline, (0, 0, 0), face, height)
    else:
        cv2.putText(picture, text, baseline, _FONT, scale, (0, 0, 0), 1, cv2.LINE_AA)


def _system_font(text: str) -> Any:
    """A font that has all of these letters, or None for OpenCV's own. Before version 5, OpenCV takes no other."""
    if text.isascii() or not hasattr(cv2, "FontFace"):
        return None
    # Counts come and go beside a name, so the font is chosen for all digits at once.
    return _font_with(frozenset(text + "0123456789"))


@lru_cache(256)
def _font_with(letters: frozenset[str]) -> Any:
    if not shutil.which("fc-list"):
        return None
    pattern = ":scalable=true:charset=" + " ".join(f"{ord(letter):x}" for letter in letters)
    listing = subprocess.run(["fc-list", "--format", "%{file}\n", pattern], capture_output=True, text=True)
    files = [file for file in listing.stdout.splitlines() if file.lower().endswith((".ttf", ".otf", ".ttc"))]
    return cv2.FontFace(min(files, key=len)) if files else None  # the shortest name is that of a regular style
