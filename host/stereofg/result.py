"""What the segmenter says about one frame."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from stereofg.models.interface import LIGHTING, Decision
from stereofg.parameters.arrays import Bytes, Flags, Floats
from stereofg.rig import Geometry

FOREGROUND = 255
SHADOW = 127


@dataclass(frozen=True)
class Blob:
    """A connected piece of foreground: its box and area in input pixels, and its median depth in metres."""

    x: int
    y: int
    width: int
    height: int
    area: int
    distance: float | None


class Result:
    """Every picture lines up with the left input, at its size. All but the mask are made when first read."""

    def __init__(
        self,
        decision: Decision,
        geometry: Geometry,
        *,
        disparity: Floats | None,
        depth: Floats | None,
        ignore: Flags | None,
        shadows: bool,
        index: int,
        timestamp: float,
        events: tuple[str, ...],
    ) -> None:
        self.index = index
        self.timestamp = timestamp
        self.events = events
        self.mask: Bytes = geometry.mask_to_input(decision.mask)
        if shadows and decision.shadows is not None:
            self.mask = np.maximum(self.mask, geometry.mask_to_input(decision.shadows) & SHADOW)
        if ignore is not None:
            self.mask = np.where(ignore, np.uint8(0), self.mask)
        self._cues = decision.cues
        self._geometry = geometry
        self._disparity = disparity
        self._depth = depth

    @property
    def lighting_event(self) -> bool:
        return LIGHTING in self.events

    @cached_property
    def disparity(self) -> Floats | None:
        """Input pixels, NaN where unknown; None without a right view."""
        return None if self._disparity is None else input_disparity(self._disparity, self._geometry)

    @cached_property
    def depth(self) -> Floats | None:
        """Metres, NaN where unknown; None without either a depth map or a calibrated pair."""
        if self._disparity is None:
            return self._depth
        return input_depth(self._disparity, self._geometry)

    @cached_property
    def cues(self) -> dict[str, Bytes]:
        """What each cue or stage of the method saw, as masks."""
        return {name: self._geometry.mask_to_input(picture) for name, picture in self._cues.items()}

    @cached_property
    def blobs(self) -> list[Blob]:
        """The pieces of foreground, largest first."""
        count, labels, stats, _ = cv2.connectedComponentsWithStats((self.mask == FOREGROUND).view(np.uint8))
        blobs = []
        for label in range(1, count):
            x, y, width, height, area = stats[label].tolist()
            distance = None
            if self.depth is not None:
                box = np.s_[y : y + height, x : x + width]
                known = self.depth[box][(labels[box] == label) & np.isfinite(self.depth[box])]
                distance = float(np.median(known)) if known.size else None
            blobs.append(Blob(x, y, width, height, area, distance))
        return sorted(blobs, key=lambda blob: -blob.area)

    def __repr__(self) -> str:
        return f"<Result {self.index} at {self.timestamp:.3f} s, {np.mean(self.mask == FOREGROUND):.1%} foreground>"


def input_disparity(working: Floats, geometry: Geometry) -> Floats:
    return working if geometry.identity else geometry.values_to_input(working / np.float32(geometry.scale))


def input_depth(working: Floats, geometry: Geometry) -> Floats | None:
    metres = geometry.metres(working)
    return None if metres is None else geometry.values_to_input(metres)
