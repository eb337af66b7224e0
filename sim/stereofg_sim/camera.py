"""A camera's stream clock by clock, the faults that it can have, and what the video core makes of them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from stereofg.backends.golden import stereo as golden
from stereofg.backends.golden.rectifier import rectify
from stereofg.parameters import StereoParameters
from stereofg.parameters.arrays import Bytes
from stereofg.parameters.rectifier import VIEWS, RectifierParameters
from stereofg_hdl.video.framing import CAMERA_PIXEL
from stereofg_hdl.video.rectifier import line_window

# A raster has a row for each line's time, blanking included. It holds a CAMERA_PIXEL or IDLE for each clock.
Raster = NDArray[np.int64]
IDLE = -1
SOF, EOL = (1 << CAMERA_PIXEL[flag].offset for flag in ("sof", "eol"))
# The faults that a shot can have, and the counters that each adds to on its input.
FAULTS = {
    "short line": ("short_lines",),
    "long line": ("long_lines",),
    "lost end of line": ("long_lines",),
    "missing line": ("short_frames",),
    "short frame": ("short_frames",),
    "long frame": ("long_frames",),
    "lost start of frame": ("long_frames", "missing_frames"),
    "missing frame": ("missing_frames",),
}


def raster(image: Bytes, line_clocks: int, blank_lines: int) -> Raster:
    """The pixels of `image` at the start of lines that last `line_clocks`."""
    words = image.astype(np.int64)
    words[0, 0] |= SOF
    words[:, -1] |= EOL
    return np.pad(words, ((0, blank_lines), (0, line_clocks - image.shape[1])), constant_values=IDLE)


@dataclass(frozen=True)
class Shot:
    """A raw pair. The `fault`, if any, strikes `views` at line `row`."""

    images: Sequence[Bytes]
    fault: str | None = None
    views: Sequence[str] = ()
    row: int = 0

    def raster(self, view: str, line_clocks: int, blank_lines: int) -> Raster:
        image = self.images[VIEWS.index(view)]
        words, (rows, cols) = raster(image, line_clocks, blank_lines), image.shape
        match self.fault if view in self.views else None:
            case "short line":
                words[self.row, 1] = IDLE
            case "long line":
                words[self.row, cols - 1 : cols + 1] = 0, EOL
            case "lost end of line":
                words[self.row, cols - 1] = IDLE
            case "missing line":
                words[self.row] = IDLE
            case "short frame":
                words[self.row :] = IDLE
            case "long frame":
                words[rows] = words[rows - 1]
            case "lost start of frame":
                words[0, 0] = IDLE
            case "missing frame":
                words[:] = IDLE
        return words

    @property
    def first_damaged(self) -> int | None:
        """The raw line at which the core notices the fault."""
        elsewhere = {"missing line": len(self.images[0]) - 1, "lost start of frame": 0, "missing frame": 0}
        return None if self.fault in (None, "long frame") else elsewhere.get(str(self.fault), self.row)

    @property
    def counts(self) -> list[str]:
        """The registers that this frame adds one to."""
        faults = [f"{view}_{name}" for view in self.views for name in FAULTS[str(self.fault)]]
        return ["frames", *["damaged_frames"] * (self.first_damaged is not None), *faults]

    def disparities(self, stereo: StereoParameters, rectifier: RectifierParameters) -> NDArray[np.uint16]:
        """What the video core gives for it, by the golden model."""
        pair = []
        for view, image in zip(VIEWS, self.images, strict=True):
            if self.fault == "missing line" and view in self.views:
                image = np.vstack([image[: self.row], np.roll(image[self.row :], -1, axis=0)])
            pair.append(rectify(image, rectifier, view))
            if self.first_damaged is not None:
                pair[-1][max(0, self.first_damaged - line_window(rectifier)[0]) :] = 0
        return golden.match(pair[0], pair[1], stereo)


def timeline(shots: Sequence[Shot], *, line_clocks: int, blank_lines: int, skew: int = 0) -> Raster:
    """Both cameras' words, as (clock, view). The right one is `skew` clocks behind, which may be negative."""
    views = []
    for view, late in zip(VIEWS, (max(0, -skew), max(0, skew)), strict=True):
        words = np.concatenate([shot.raster(view, line_clocks, blank_lines).ravel() for shot in shots])
        views.append(np.pad(words, (late, abs(skew) - late), constant_values=IDLE))
    return np.stack(views, axis=1)
