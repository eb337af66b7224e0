"""What a video and a folder of images have in common."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from stereofg.parameters.arrays import Array

MOST_SKEW = 0.6  # frame periods between the views of a pair: free-running cameras always have a partner within a half
_PAUSE = 10  # usual frame periods, beyond which a gap says nothing of the rate


@dataclass(frozen=True)
class Lost:
    """Takes the place of a picture that cannot be had. With no `cause` nothing is amiss: the file shows none there."""

    cause: str | None = None


Images = Generator[Array | Lost, None, None]


class Source(ABC):
    """Images in order, of which any can be picked."""

    name: str
    files: list[Path]
    count: int
    times: Sequence[float] | None = None  # seconds, where the file has a clock
    damage: str | None = None  # why it has fewer frames than it should

    @abstractmethod
    def read(self, indices: Sequence[int], color: bool | None) -> Images:
        """The images at these rising indices: as BGR, as grey or, with None, as grey where a frame has no color."""

    def spread(self, stretch: range, count: int) -> Sequence[int]:
        """At most `count` indices, evenly across the stretch."""
        if len(stretch) <= count:
            return stretch
        return [stretch[(2 * part + 1) * len(stretch) // (2 * count)] for part in range(count)]


def usual_rate(times: Sequence[float] | None) -> float:
    """Frames a second, leaving out pauses; 30 where the times do not tell."""
    steps = np.diff(times or [0])
    steps = steps[steps > 0]
    return round(1 / float(steps[steps <= _PAUSE * np.median(steps)].mean()), 6) if steps.size else 30.0
