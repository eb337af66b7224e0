"""Stereo accuracy on the training pairs of Middlebury 2014, beside OpenCV's."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import stereofg
from stereofg.benchmark import peers
from stereofg.errors import InputError
from stereofg.frames import to_grey
from stereofg.media import read_disparity, read_image
from stereofg.media.text import read_values
from stereofg.parameters.arrays import Bytes, Flags, Floats
from stereofg.parameters.stereo import AGGREGATIONS

_TOLERANCE = 2  # pixels
_UNOCCLUDED = 255


@dataclass(frozen=True)
class Accuracy:
    """Percentages of unoccluded pixels, as means over the scenes."""

    matcher: str
    scenes: int
    bad: float  # missing, or over 2 pixels wrong
    wrong_among_valid: float


def find_scenes(folder: Path) -> list[Path]:
    scenes = sorted(truth.parent for depth in ("", "*/", "*/*/") for truth in folder.glob(depth + "disp0GT.pfm"))
    if not scenes:
        raise InputError(f"{folder} holds no Middlebury scene with a disp0GT.pfm: give a folder such as trainingQ")
    return scenes


def errors(found: Floats, truth: Floats, scored: Flags) -> tuple[float, float]:
    """Percent bad, and percent wrong among the valid."""
    valid, wrong = (scored & np.isfinite(found)).sum(), (scored & (abs(found - truth) > _TOLERANCE)).sum()
    return 100 * (1 - (valid - wrong) / max(scored.sum(), 1)), 100 * wrong / max(valid, 1)


def score(scenes: Sequence[Path]) -> list[Accuracy]:
    scores: dict[str, list[tuple[float, float]]] = {}
    for scene in scenes:
        left, right, labels = (to_grey(read_image(scene / name)) for name in ("im0.png", "im1.png", "mask0nocc.png"))
        truth = read_disparity(scene / "disp0GT.pfm")
        if not left.shape == right.shape == labels.shape == truth.shape:
            raise InputError(f"the pictures in {scene} differ in size: take them all from one resolution")
        for name, found in _matches(left, right, _disparities(scene / "calib.txt")):
            scores.setdefault(name, []).append(errors(found, truth, labels == _UNOCCLUDED))
    return [Accuracy(name, len(scenes), *np.mean(each, axis=0).tolist()) for name, each in scores.items()]


def _disparities(calibration: Path) -> int:
    given = str(read_values(calibration, "calibration").get("ndisp"))
    if not given.isdecimal():
        raise InputError(f"{calibration} gives no search range: it needs a line such as ndisp=70")
    return -(-int(given) // 16) * 16


def _matches(left: Bytes, right: Bytes, disparities: int) -> Iterator[tuple[str, Floats]]:
    for aggregation in AGGREGATIONS:
        yield aggregation, stereofg.disparity(left, right, disparities, aggregation)
        sixteenths = peers.matcher(aggregation, disparities, padded=True)(left, right)
        yield peers.MATCHER_NAMES[aggregation], np.where(sixteenths < 0, np.nan, sixteenths / 16).astype(np.float32)
