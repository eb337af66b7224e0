"""Scoring weights and rules on the real sequences, as `stereofg evaluate` does."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import numpy as np

from stereofg import Segmenter
from stereofg.app.loop import no_progress
from stereofg.config import Config
from stereofg.evaluation.dataset import open_sequence
from stereofg.evaluation.methods import OwnMethod, Protocol
from stereofg.evaluation.metrics import Counts, outcomes
from stereofg.evaluation.scoring import Task, score
from stereofg.models.fused.model import FusedModel, Judge
from stereofg.models.fused.settings import Rules
from stereofg.scenes import SCENES, scene
from training.datasets import SHADOW, Video

ONE_CAMERA = ("highway", "pedestrians", "busStation", "canoe", "CAVIAR2", "IBMtest2", "HighwayI")
SCORED = {*ONE_CAMERA, "classroom"}
CATALOGUE = list(SCENES)[:18]  # the scenes that are about masks; the others are about tracks
_SBI_SCORED_FROM = 31
_DEPTH_NOISE = 0.05  # pixels of disparity, as in a structured-light sensor
_SEED = 201  # of generated scenes; the fit uses 1000 and up


@contextmanager
def deciding_with(network: Judge | None, rules: Rules | None = None) -> Iterator[None]:
    """Every fused model uses these meanwhile, in place of the shipped ones."""
    before = FusedModel.judge, FusedModel.rules
    FusedModel.judge, FusedModel.rules = network, rules or before[1]
    try:
        yield
    finally:
        FusedModel.judge, FusedModel.rules = before


def f_measure(folder: Path, **options: Any) -> float:
    sequence = open_sequence(folder, _SBI_SCORED_FROM if folder.parent.name == "sbi" else 1)
    task = Task(OwnMethod("fused", Config.of(backend="cpu", **options)), sequence, Protocol())
    return score(task, no_progress).metrics()["f_measure"] or 0.0


def generated_f_measure(name: str, source: Literal["one camera", "stereo", "depth"]) -> float:
    footage, segmenter, counts = scene(name, seed=_SEED, fps=15), Segmenter(backend="cpu"), Counts()
    rng = np.random.default_rng(_SEED)
    for shot in footage:
        right, depth = shot.right if source == "stereo" else None, None
        if source == "depth":
            depth = footage.rig.focal * footage.rig.baseline / rng.normal(shot.disparity, _DEPTH_NOISE)
        mask = segmenter.process(shot.image, right, depth=depth, timestamp=shot.timestamp).mask
        if shot.index >= footage.scored_from:
            counts += Counts.of(outcomes(mask, shot.mask))
    return counts.metrics()["f_measure"] or 0.0


def false_blobs(footage: Video) -> int:
    """The blobs of all frames that lie wholly on what is known to be background."""
    segmenter, count = Segmenter(backend="cpu"), 0
    for index in range(len(footage)):
        result = segmenter.process(footage.image(index))
        count += len(result.blobs) - len(set(np.unique(result.labels[footage.labels(index) > SHADOW])) - {0})
    return count
