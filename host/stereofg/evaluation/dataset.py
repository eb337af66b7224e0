"""Sequences in the layout of changedetection.net: finding them, and reading their ground truth."""

import logging
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from natsort import natsorted

from stereofg.errors import InputError
from stereofg.evaluation.metrics import FOREGROUND, LABELS
from stereofg.frames import check_image, size_text, to_grey
from stereofg.media import list_images, read_image
from stereofg.media.text import read_text
from stereofg.parameters.arrays import Bytes, Flags

log = logging.getLogger(__name__)

_DEPTH = 3  # folders above a sequence: its category, the data set, and the folder that the data set was unpacked in


@dataclass(frozen=True)
class Sequence:
    """A sequence's files by frame number, which is the last number in a file's name."""

    folder: Path
    shape: tuple[int, int]
    inputs: dict[int, Path]
    truths: dict[int, Path]  # of the frames that are scored
    lead: int  # how many frames come before the scored range
    region: Flags | None  # the pixels that are scored, unless all are

    @property
    def name(self) -> str:
        return sequence_name(self.folder)

    @property
    def files(self) -> list[Path]:
        return [*self.inputs.values(), *self.truths.values(), self.folder / "ROI.bmp", self.folder / "temporalROI.txt"]


def sequence_name(folder: Path) -> str:
    """CATEGORY/SEQUENCE, where the category is the folder above."""
    return f"{folder.parent.name or 'root'}/{folder.name}"


def find_sequences(paths: Iterable[Path]) -> list[Path]:
    """The folders of the sequences at or under `paths`, each once."""
    found: dict[str, Path] = {}
    for path in paths:
        if not path.is_dir():
            raise InputError(f"{path} is not a folder: give a sequence, a category or a data set")
        folders = list(_walk(Path(os.path.abspath(path)), _DEPTH))  # noqa: PTH100 - a link keeps its own name
        if not folders:
            raise InputError(f"there is no sequence in {path}: a sequence is a folder with input/ and groundtruth/")
        for folder in folders:
            if not (first := found.setdefault(sequence_name(folder), folder)).samefile(folder):
                raise InputError(f"{first} and {folder} have the same name and category: evaluate them apart")
    return list(found.values())


def _walk(folder: Path, depth: int) -> Iterator[Path]:
    if (folder / "input").is_dir():
        if (folder / "groundtruth").is_dir():
            yield folder
        else:
            log.warning("Skipping %s: it has no groundtruth folder", folder)
    elif depth:
        for child in natsorted(folder.glob("[!.]*/")):
            yield from _walk(child, depth - 1)


def open_sequence(folder: Path, score_from: int = 1) -> Sequence:
    """List a sequence. Frames are scored within its temporal ROI, and from its `score_from`th frame on."""
    inputs = numbered_images(folder / "input")
    numbers = list(inputs)
    if numbers != sorted(numbers):
        raise InputError(f"the names in {folder / 'input'} are not in the order of their numbers: remove stray images")
    first, last = _temporal_roi(folder / "temporalROI.txt") or (numbers[0], numbers[-1])
    wanted = [number for number in numbers[score_from - 1 :] if first <= number <= last]
    if not wanted:
        raise InputError(
            f"no frame of {folder} is left to score: it has frames {numbers[0]} to {numbers[-1]},"
            f" its temporal ROI is {first} to {last}, and `score_from` is {score_from}"
        )
    labelled = images_by_frame(folder / "groundtruth", numbers)
    truths = {number: labelled[number] for number in wanted if number in labelled}
    if not truths:
        raise InputError(f"{folder / 'groundtruth'} has no picture for any of frames {wanted[0]} to {wanted[-1]}")
    if len(truths) < len(wanted):
        log.warning("%s: only the %d of %d frames with ground truth are scored", folder, len(truths), len(wanted))
    rows, cols = read_image(inputs[numbers[0]]).shape[:2]
    region = _region(folder / "ROI.bmp", (rows, cols))
    return Sequence(folder, (rows, cols), inputs, truths, numbers.index(wanted[0]), region)


def numbered_images(folder: Path) -> dict[int, Path]:
    files: dict[int, Path] = {}
    for file in list_images(folder):
        if not (numbers := re.findall(r"\d+", file.stem)):
            raise InputError(f"{file} has no frame number in its name: rename or remove it")
        if (first := files.setdefault(int(numbers[-1]), file)) != file:
            raise InputError(f"{first} and {file.name} have the same frame number: remove one")
    return files


def images_by_frame(folder: Path, frames: list[int]) -> dict[int, Path]:
    """A folder's images by frame number. A full set that only counts from another start is taken in order."""
    files = numbered_images(folder)
    shift = frames[0] - min(files)
    if shift and sorted(number + shift for number in files) == frames:
        log.warning("%s counts from %d and the input from %d: pairing them in order", folder, min(files), frames[0])
        return {number + shift: file for number, file in files.items()}
    return files


def read_labels(path: Path, shape: tuple[int, int]) -> Bytes:
    """Ground truth or a mask, as grey bytes. A picture of only 0 and 1 has 255 for its 1."""
    labels = _grey_bytes(path)
    if labels.shape != shape:
        raise InputError(f"{path} is {size_text(labels.shape)} but the frames are {size_text(shape)}: resize it")
    return labels


def has_stray_labels(truth: Bytes) -> bool:
    return sum(int(np.count_nonzero(truth == label)) for label in LABELS) < truth.size


def _grey_bytes(path: Path) -> Bytes:
    image = read_image(path)
    image = check_image(image.view(np.uint8) if image.dtype == np.bool_ else image, str(path))
    if image.itemsize == 2:
        image = (image >> 8 if image.max() > FOREGROUND else image).astype(np.uint8)
    grey = to_grey(image)
    if path.suffix.lower() in (".jpg", ".jpeg"):  # it cannot hold labels, only light and dark
        return (grey > FOREGROUND // 2) * np.uint8(FOREGROUND)
    return grey * np.uint8(FOREGROUND) if grey.max() == 1 else grey


def _temporal_roi(path: Path) -> tuple[int, int] | None:
    if not path.exists():
        return None
    if not (match := re.fullmatch(r"\s*(\d{1,18})[\s,;]+(\d{1,18})\s*", read_text(path, "temporal ROI"))):
        raise InputError(f"{path} must hold two numbers: the first and the last frame that are scored")
    return int(match[1]), int(match[2])


def _region(path: Path, shape: tuple[int, int]) -> Flags | None:
    if not path.exists():
        return None
    region = _grey_bytes(path) > 0
    if region.all():  # whatever its size: that of the benchmark's own `traffic` is wrong
        return None
    if region.shape != shape:
        raise InputError(f"{path} is {size_text(region.shape)} but the frames are {size_text(shape)}: resize it")
    return region
