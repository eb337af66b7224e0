"""The public footage, as pictures with labels. Labels are those of changedetection.net."""

from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import cv2
import numpy as np

from stereofg.evaluation.dataset import images_by_frame, numbered_images, read_labels
from stereofg.media import list_images, read_image
from stereofg.parameters.arrays import Array, Bytes

OBJECT, SHADOW, UNKNOWN = 255, 50, 170

FOLDERS = {
    **{name: f"cdnet/{name}" for name in ("highway", "pedestrians", "busStation", "canoe", "traffic")},
    **{name: f"sbi/{name}" for name in ("CAVIAR2", "IBMtest2", "HighwayI")},
    "classroom": "rgbd/classroom",
    "WavingTrees": "wallflower/WavingTrees",
}
LABELS_SHADOWS = ("highway", "busStation", "traffic")
_EMPTY_FRAMES = {"canoe": 800, "WavingTrees": 200}  # that open the sequence, and have no masks


@dataclass(frozen=True)
class Video:
    name: str
    images: list[Path]
    truths: list[Path | None]
    depths: list[Path]

    def __len__(self) -> int:
        return len(self.images)

    def image(self, index: int) -> Bytes:
        return cv2.imread(str(self.images[index]))

    def depth(self, index: int) -> Array:
        return read_image(self.depths[index])

    def labels(self, index: int) -> Bytes:
        if path := self.truths[index]:
            labels = read_labels(path, self.shape)
            return np.where(np.isin(labels, (0, SHADOW, OBJECT)), labels, np.uint8(UNKNOWN))
        return np.full(self.shape, 0 if index < _EMPTY_FRAMES.get(self.name, 0) else UNKNOWN, np.uint8)

    @cached_property
    def shape(self) -> tuple[int, int]:
        rows, cols = self.image(0).shape[:2]
        return rows, cols

    @cached_property
    def still(self) -> Bytes:
        """The median of frames from across it."""
        frames = [self.image(index) for index in np.linspace(0, len(self) - 1, 15).astype(int)]
        return np.median(frames, axis=0).astype(np.uint8)


@cache
def video(data: Path, name: str) -> Video:
    folder = data / FOLDERS[name]
    if not (folder / "input").is_dir():
        images = sorted(folder.glob("b*.bmp"))[: _EMPTY_FRAMES[name]]
        return Video(name, images, [None] * len(images), [])
    inputs = numbered_images(folder / "input")
    truths = images_by_frame(folder / "groundtruth", list(inputs))
    depths = list_images(folder / "depth") if (folder / "depth").is_dir() else []
    return Video(name, list(inputs.values()), [truths.get(number) for number in inputs], depths)


@cache
def photographs(data: Path) -> list[Bytes]:
    """The left views of the Middlebury pairs."""
    return [cv2.imread(str(path)) for path in sorted(data.glob("middlebury/trainingQ/*/im0.png"))]
