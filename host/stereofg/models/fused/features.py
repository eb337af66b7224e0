"""What the cues tell the network: a byte for each pixel of each active tile, and a few numbers for the whole frame."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from stereofg._jit.compiling import inlined
from stereofg._jit.pixelwise import above
from stereofg.models.fused.tiles import AREA, TILE, Active, untiled
from stereofg.parameters.arrays import Bytes

# Color
DISTANCE = 0  # to the nearest background color, in standard deviations
MAIN_DISTANCE = 1  # to the main one
TINT = 2  # the part of that which no amount of light explains
BLUER = 3  # the same with its sign, along blue; skylight turns shadows blue
REDDER = 4
BRIGHTER = 5  # the difference of luma, in standard deviations
RATIO = 6  # the ratio of luma
FRAME_LUMA = 7
MODEL_LUMA = 8
COLORFULNESS = 9  # of the background; an object seldom shares a distinct hue
DEVIATION = 10  # the pixel's standard deviation of luma
MULTIMODALITY = 11  # the share of the time in which it shows its other colors
USUAL_DISTANCE = 12  # the running mean of MAIN_DISTANCE
BLINKING = 13  # how often it goes on and off the background
FAMILIARITY = 14  # how common the color is in the background of the tile
# Texture
FRAME_EDGE = 15
MODEL_EDGE = 16  # as it would be under the frame's light
EDGE_CHANGE = 17
DETAIL_CHANGE = 18  # of the Laplacian, which the soft rim of a shadow hardly has
USUAL_EDGE_CHANGE = 19
# Shape
SHAPE_CHANGE = 20
# Range. It comes last, so that a frame without it can leave these out.
NEARER = 21  # in standard deviations
RISE = 22  # as a share of the background's disparity
HAS_RANGE = 23  # 0: the frame has none; 128: only the frame has; 255: both have
RANGE_SUPPORT = 24
RANGE_DEVIATION = 25
USUAL_RISE = 26
COUNT = 27

PLANES = {
    "color": slice(DISTANCE, FRAME_EDGE),
    "texture": slice(FRAME_EDGE, SHAPE_CHANGE),
    "shape": slice(SHAPE_CHANGE, NEARER),
    "range": slice(NEARER, COUNT),
}
# For `Result.cues`: the plane that stands for each cue, and the byte above which it has seen a change.
PICTURES = {
    "colour": (DISTANCE, 117),
    "texture": (EDGE_CHANGE, 150),
    "shape": (SHAPE_CHANGE, 170),
    "range": (NEARER, 191),
}


class Conditions(NamedTuple):
    """Each is from 0 to 1. The planes of a cue that is absent are 0."""

    color: float
    texture: float
    shape: float
    range: float
    stereo: float  # the range is from our own matcher
    shape_age: float  # how stale the descriptors are
    youth: float  # how little the model has seen
    grey: float
    shaking: float

    @property
    def picture(self) -> bool:
        """Whether any cue reads the picture."""
        return bool(self.color or self.texture or self.shape)


@inlined
def plane(slot: int, feature: int) -> int:
    """The flat index of a plane of an active tile."""
    return (slot * COUNT + feature) * AREA


def exceeding(features: Bytes, active: Active, feature: int, level: int) -> Bytes:
    """A mask of the padded frame: the pixels of the active tiles where a feature is above `level`."""
    down, across = active.slots.shape
    tiles = np.zeros((down * across, AREA), np.uint8)
    tiles[active.tiles] = above(features[:, feature], level)
    return untiled(tiles, (down * TILE, across * TILE))


class CuePictures(Mapping[str, Bytes]):
    """Each cue as a mask, drawn only if it is asked for."""

    def __init__(
        self, names: tuple[str, ...], features: Bytes, active: Active, to_frame: Callable[[Bytes], Bytes]
    ) -> None:
        self._names, self._features, self._active, self._to_frame = names, features, active, to_frame

    def __getitem__(self, name: str) -> Bytes:
        feature, level = {each: PICTURES[each] for each in self._names}[name]
        return self._to_frame(exceeding(self._features, self._active, feature, level))

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)
