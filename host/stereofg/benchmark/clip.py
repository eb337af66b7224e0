"""The generated input of one size: in memory, as two videos, and with a calibration."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, cycle, islice
from pathlib import Path

import numpy as np

from stereofg.media import VideoWriter
from stereofg.parameters.arrays import Bytes
from stereofg.rig import Camera, Mode
from stereofg.rig.formats import opencv
from stereofg.scenes import scene

Pair = tuple[Bytes, Bytes]

EMPTY = 8  # frames of the empty room, with which a clip starts
_BUSY = 16  # frames of people walking, which then play back and forth
_BUSY_FROM = 4.0  # seconds into the scene
_VIDEO_PIXELS = 240 * 320 * 240


@dataclass(frozen=True)
class Clip:
    folder: Path
    size: tuple[int, int]  # (width, height)

    @property
    def length(self) -> int:
        """Frames in each video."""
        return min(max(_VIDEO_PIXELS // (self.size[0] * self.size[1]), 32), 360)

    @property
    def mode(self) -> Mode:
        width, height = self.size
        camera = Camera(width, width, width / 2, height / 2, (-0.1, 0.02, 0.0, 0.0))
        return Mode(camera, camera, (0.0, 0.0, 0.0), (-0.1, 0.0, 0.0), self.size)

    def path(self, name: str) -> Path:
        return self.folder / f"{self.size[0]}x{self.size[1]}-{name}"

    def create(self) -> None:
        footage = scene("walking", size=self.size)
        first = footage.index_at(_BUSY_FROM)
        shots = [footage[index] for index in (*range(EMPTY), *range(first, first + _BUSY))]
        np.save(self.path("views.npy"), np.array([(shot.image, shot.right) for shot in shots]))
        np.save(self.path("mask.npy"), shots[-1].mask)
        opencv.write(self.path("rig.yml"), self.mode)
        with VideoWriter(self.path("left.mp4")) as lefts, VideoWriter(self.path("right.mp4")) as rights:
            for left, right in self.pairs(self.length):
                lefts.write(left)
                rights.write(right)

    def pairs(self, count: int | None = None) -> Iterator[Pair]:
        """The first `count` BGR pairs, or pairs without end."""
        busy = range(EMPTY, EMPTY + _BUSY)
        indices = islice(chain(range(EMPTY), cycle([*busy, *busy[-2:0:-1]])), count)
        return ((self._views[index, 0], self._views[index, 1]) for index in indices)

    @cached_property
    def _views(self) -> Bytes:
        return np.load(self.path("views.npy"), mmap_mode="c").view(np.ndarray)  # only what is used takes memory
