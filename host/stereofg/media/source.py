"""What a video and a folder of images have in common."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from pathlib import Path

from stereofg.parameters.arrays import Array

Images = Generator[Array, None, None]


class Source(ABC):
    """Images in order, of which any can be picked."""

    name: str
    files: list[Path]
    count: int
    times: Sequence[float] | None = None  # seconds from the first frame, where the file has a clock
    damage: str | None = None  # why it has fewer frames than it should

    @abstractmethod
    def read(self, indices: Sequence[int], color: bool | None) -> Images:
        """The images at these rising indices: as BGR, as grey or, with None, as grey where a frame has no color."""

    def spread(self, stretch: range, count: int) -> Sequence[int]:
        """At most `count` indices, evenly across the stretch."""
        if len(stretch) <= count:
            return stretch
        return [stretch[(2 * part + 1) * len(stretch) // (2 * count)] for part in range(count)]
