"""What every generated sequence offers, and the camera that records it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from math import ceil

import cv2
import numpy as np

from stereofg.frames import Frame
from stereofg.parameters.arrays import Array, Bytes, Floats

_NOISE_OFFSETS = 1 << 18
_THERMAL_COUNTS = (7000, 300)  # a 16-bit sensor's black level, and the few counts that a room spans


@dataclass(frozen=True)
class Person:
    """The truth about one figure, in the terms of `stereofg.Track`."""

    id: int  # its value in `Shot.identities`
    position: tuple[float, float]  # metres to the right of and ahead of the floor under the left camera
    stature: float


@dataclass(frozen=True)
class Shot:
    """One frame and the truth about it. The truth is that of the left view."""

    image: Array
    right: Array | None
    mask: Bytes  # 255 on foreground
    shadows: Bytes  # 255 where foreground casts a shadow on background
    disparity: Floats  # pixels
    timestamp: float  # seconds
    index: int
    identities: Array | None = None  # 0 on background, and n where the scene's nth actor is foreground
    people: tuple[Person, ...] = ()  # every figure, whether it is in sight or not

    @property
    def frame(self) -> Frame:
        return Frame(self.image, self.right, timestamp=self.timestamp)


@dataclass(frozen=True, kw_only=True)
class Sensor:
    """The lens and the sensor of both cameras."""

    noise: float = 2.0  # standard deviation, in 8-bit levels
    blur: float = 0.5  # standard deviation, in pixels
    grey: bool = False
    sixteen_bit: bool = False

    def record(self, light: Floats, rng: np.random.Generator) -> Array:
        """The picture made of `light`, which is BGR in 8-bit levels."""
        if self.grey:
            light = cv2.cvtColor(light, cv2.COLOR_BGR2GRAY)
        if self.blur:
            light = cv2.GaussianBlur(light, (3, 3), self.blur)
        start = rng.integers(_NOISE_OFFSETS)
        noise = _noise_bank(light.size)[start : start + light.size].reshape(light.shape)
        black, span = _THERMAL_COUNTS if self.sixteen_bit else (0, 255)
        depth = cv2.CV_16U if self.sixteen_bit else cv2.CV_8U
        return cv2.addWeighted(light, span / 255, noise, self.noise * span / 255, black, dtype=depth)


@lru_cache(maxsize=2)
def _noise_bank(length: int) -> Floats:
    # Drawing fresh noise would take longer than rendering; a random window on one long draw serves as well.
    return np.random.default_rng(0).standard_normal(length + _NOISE_OFFSETS, np.float32)


class Footage(ABC):
    """A sequence of shots. Each depends on its index alone, so they can be taken in any order."""

    size: tuple[int, int]  # (width, height)
    fps: float
    seconds: float
    settled: float  # seconds after which a segmenter has seen enough to be scored

    @abstractmethod
    def _shoot(self, index: int) -> Shot: ...

    @property
    @abstractmethod
    def disparities(self) -> int:
        """A search range, in steps of 16, that reaches the nearest surface."""

    @property
    def scored_from(self) -> int:
        """The index of the first frame that it is fair to score."""
        return self.index_at(self.settled)

    def index_at(self, seconds: float) -> int:
        """The index of the first frame at or after a time."""
        return ceil(seconds * self.fps - 1e-9)

    def frames(self, start: int = 0, stop: int | None = None, step: int = 1) -> Iterator[Frame]:
        """The input for `Segmenter.stream`."""
        return (self[index].frame for index in range(len(self))[start:stop:step])

    def sample(self, count: int) -> Iterator[Frame]:
        """About `count` frames from across the footage, to fit on."""
        return self.frames(step=max(1, len(self) // count))

    def __len__(self) -> int:
        return self.index_at(self.seconds)

    def __getitem__(self, index: int) -> Shot:
        return self._shoot(range(len(self))[index])

    def __iter__(self) -> Iterator[Shot]:
        return map(self._shoot, range(len(self)))


def search_range(largest_disparity: float) -> int:
    return 16 * ceil((largest_disparity + 2) / 16)
