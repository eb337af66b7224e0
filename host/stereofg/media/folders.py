"""Folders and globs of images."""

import glob
import logging
import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import cv2
from natsort import natsorted, ns

from stereofg.errors import InputError
from stereofg.media.overlap import codec_threads, map_ahead
from stereofg.media.pixels import as_frame_image
from stereofg.media.source import Images, Lost, Source
from stereofg.media.stills import IMAGE_SUFFIXES, PathLike, read_image
from stereofg.parameters.arrays import Array

log = logging.getLogger(__name__)


def list_images(where: PathLike) -> list[Path]:
    """The images of a folder, a glob or a `frame%04d.png` pattern, in natural order, without hidden or stray files."""
    path = Path(where)
    if path.is_file():
        return [path]
    found = list(path.iterdir()) if path.is_dir() else _matches(os.fspath(where))
    if not found and not path.is_dir():
        wild = re.search(r"[*?%]", os.fspath(where))
        raise InputError(f"no file matches {where}" if wild else f"{where} does not exist: check the path")
    images = [file for file in found if _is_image(file)]
    if not images:
        raise InputError(f"there are no images in {where}: give a folder or glob of images, or one video")
    return natsorted(sorted(images), lambda file: str(file.with_suffix("")), alg=ns.IGNORECASE)


def _is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".") and not path.is_dir()


def _matches(pattern: str) -> list[Path]:
    """Brackets are a set of characters or, if that finds nothing, part of a name. The suffix is in any letter case."""
    stem, suffix = os.path.splitext(re.sub(r"%\d*d", "[0-9]*", os.path.expanduser(pattern)))  # noqa: PTH111, PTH122
    if suffix[1:].isalnum():
        suffix = "." + "".join(f"[{letter.lower()}{letter.upper()}]" for letter in suffix[1:])
    for start in (stem, re.sub(r"\[(?!0-9\])", "[[]", stem)):
        if found := glob.glob(start + suffix, recursive=True):  # noqa: PTH207
            return list(map(Path, found))
    return []


def frame_numbers(files: Sequence[Path]) -> list[tuple[int, ...]]:
    """The numbers in each name, but for those that all names share, such as a camera's or a date."""
    numbers = [tuple(map(int, re.findall(r"\d+", file.stem))) for file in files]
    if len(set(map(len, numbers))) > 1:
        return [row[-1:] for row in numbers]
    varying = [place for place, column in enumerate(zip(*numbers, strict=True)) if len(set(column)) > 1]
    return [tuple(row[place] for place in varying) for row in numbers]


class ImageFiles(Source):
    def __init__(self, where: PathLike, *, depth: bool = False) -> None:
        self.name = os.fspath(where)
        self.files = list_images(where)
        self.count = len(self.files)
        self._depth = depth
        series = Counter(re.sub(r"\d+", "*", file.stem.lower()) for file in self.files)
        if len(series) > 1:
            (usual, _), (other, _) = series.most_common(2)
            log.warning(
                "%s holds images named %s and %s, and all count as frames: a glob picks some", where, usual, other
            )
        if self.count == 1 and self.files[0].suffix.lower().startswith(".tif") and cv2.imcount(str(self.files[0])) > 1:
            raise InputError(f"{where} is a stack of pages: save them as a folder of images")

    def read(self, indices: Sequence[int], color: bool | None) -> Images:
        return map_ahead(lambda index: self._image(index, color), indices, codec_threads())

    def _image(self, index: int, color: bool | None) -> Array | Lost:
        try:
            image = read_image(self.files[index])
            return image if self._depth else as_frame_image(image, str(self.files[index]), color)
        except InputError as error:
            return Lost(f"frame {index}: {error}")
