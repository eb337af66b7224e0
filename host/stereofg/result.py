"""What the segmenter says about one frame."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from stereofg._jit.pixelwise import above
from stereofg.models.intake import through_nominal_rig
from stereofg.models.interface import LIGHTING, Decision
from stereofg.models.matting import matte
from stereofg.models.specks import remove_specks
from stereofg.parameters.arrays import Array, Bytes, Flags, Floats
from stereofg.rig import Geometry

FOREGROUND = 255
SHADOW = 127
_FEATHER = 0.55  # pixels, as a standard deviation
_HALF = 127  # the alpha above which a pixel is foreground
_SPECK = 6  # working pixels; the vote leaves smaller pieces beside an outline, where the background has its color


@dataclass(frozen=True)
class Blob:
    """A connected piece of foreground: its box, area and centroid in input pixels, and its median depth in metres."""

    x: int
    y: int
    width: int
    height: int
    area: int
    distance: float | None
    centroid: tuple[float, float]  # (x, y)


@dataclass(frozen=True)
class WorkingFrame:
    """A frame as the model saw it: rectified, and at the working size. Later stages are quicker here."""

    geometry: Geometry
    mask: Bytes
    image: Bytes  # (rows, cols, 1 or 3)
    disparity: Floats | None  # NaN where unknown; a depth map is here as the disparity of a nominal rig
    background: Floats | None  # the background's disparity; the same array for as long as it is not renewed
    from_stereo: bool

    def metres(self, disparity: Floats) -> Floats | None:
        """The depth that these disparities stand for; None if that is not known."""
        return self.geometry.metres(disparity) if self.from_stereo else through_nominal_rig(disparity)


class Result:
    """Every picture lines up with the left input, at its size. All but the mask are made when first read."""

    def __init__(
        self,
        decision: Decision,
        working: WorkingFrame,
        *,
        image: Bytes,
        depth: Floats | None,
        ignore: Flags | None,
        shadows: bool,
        index: int,
        timestamp: float,
        events: tuple[str, ...],
    ) -> None:
        geometry = working.geometry
        self.working = working
        self.ignore = ignore
        self.index = index
        self.timestamp = timestamp
        self.events = events
        self._alpha = None if geometry.left_as_given else matte(decision.mask, working.image, image, geometry)
        self.mask: Bytes = decision.mask
        if self._alpha is not None:
            self.mask = above(self._alpha, _HALF)
            remove_specks(self.mask, _SPECK / geometry.scale**2)
        if shadows and decision.shadows is not None:
            self.mask = np.maximum(self.mask, geometry.mask_to_input(decision.shadows) & SHADOW)
        if ignore is not None:
            self.mask = np.where(ignore, np.uint8(0), self.mask)
        self._cues = decision.cues
        self._geometry = geometry
        self._disparity = working.disparity if working.from_stereo else None
        self._depth = depth

    @property
    def lighting_event(self) -> bool:
        return LIGHTING in self.events

    @cached_property
    def alpha(self) -> Bytes:
        """A soft matte, from 0 to 255. It is over 127 exactly where the mask has foreground."""
        alpha = self._alpha
        if alpha is None:  # at the input's own size, each pixel outvotes its neighbors and leaves a hard edge
            working = self.working
            alpha = cv2.GaussianBlur(
                matte(working.mask, working.image, working.image, self._geometry), (3, 3), _FEATHER
            )
        alpha = np.where(self.mask == FOREGROUND, np.maximum(alpha, _HALF + 1), np.minimum(alpha, _HALF))
        return alpha if self.ignore is None else np.where(self.ignore, np.uint8(0), alpha)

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
    def points(self) -> Floats | None:
        """(rows, cols, 3) metres in the left camera's frame, NaN where unknown; None without depth or a camera.

        x is to the right, y down and z forward.
        """
        return None if self.depth is None else self._geometry.points(self.depth, rectified=self.working.from_stereo)

    @cached_property
    def cues(self) -> dict[str, Bytes]:
        """What each cue or stage of the method saw, as masks."""
        return {name: self._geometry.mask_to_input(picture) for name, picture in self._cues.items()}

    @cached_property
    def blobs(self) -> list[Blob]:
        """The pieces of foreground, largest first."""
        labels, stats, centroids, order = self._components
        blobs = []
        for label in order:
            x, y, width, height, area = stats[label].tolist()
            distance = None
            if self.depth is not None:
                box = np.s_[y : y + height, x : x + width]
                known = self.depth[box][(labels[box] == label) & np.isfinite(self.depth[box])]
                distance = float(np.median(known)) if known.size else None
            blobs.append(Blob(x, y, width, height, area, distance, tuple(centroids[label].tolist())))
        return blobs

    @cached_property
    def labels(self) -> NDArray[np.int32]:
        """0 for the background, and n for the pixels of `blobs[n - 1]`."""
        labels, _, _, order = self._components
        ranks = np.zeros(len(order) + 1, np.int32)
        ranks[order] = np.arange(1, len(ranks))
        return ranks[labels]

    @cached_property
    def _components(self) -> tuple[Array, Array, Array, Array]:
        """OpenCV's labels, statistics and centroids, and its labels of foreground in order of falling area."""
        _, labels, stats, centroids = cv2.connectedComponentsWithStats((self.mask == FOREGROUND).view(np.uint8))
        return labels, stats, centroids, 1 + np.argsort(-stats[1:, cv2.CC_STAT_AREA], kind="stable")

    def __repr__(self) -> str:
        return f"<Result {self.index} at {self.timestamp:.3f} s, {np.mean(self.mask == FOREGROUND):.1%} foreground>"


def input_disparity(working: Floats, geometry: Geometry) -> Floats:
    return working if geometry.identity else geometry.values_to_input(working / np.float32(geometry.scale))


def input_depth(working: Floats, geometry: Geometry) -> Floats | None:
    metres = geometry.metres(working)
    return None if metres is None else geometry.values_to_input(metres)
