"""The training mix. Each clip follows from its kind and its number alone."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator

from stereofg import Frame
from stereofg.parameters.arrays import Array, Bytes
from stereofg.scenes import Collage, Footage, scene
from training import cards, composites
from training.datasets import LABELS_SHADOWS, OBJECT, SHADOW, UNKNOWN, video
from training.patterns import log_uniform
from training.scoring import CATALOGUE
from training.sensors import Camera

FILMED = ("highway", "pedestrians", "busStation", "canoe", "traffic", "CAVIAR2", "IBMtest2", "HighwayI", "classroom")
_FIRST_SEED = 1000  # of generated scenes; tests and scores use lower ones
_LONGEST = 420  # frames


@dataclass(frozen=True)
class Clip:
    kind: str
    frames: Iterable[tuple[Frame, Bytes]]  # with their labels
    length: int
    sources: set[str] = field(default_factory=set)  # the real sequences that it draws on
    labels_shadows: bool = True
    options: dict[str, Any] = field(default_factory=dict)  # of the segmenter


def make_clip(data: Path, kind: str, number: int, seed: int) -> Clip:
    rng = np.random.default_rng((seed, number, *kind.encode()))
    if kind == "filmed":
        return _filmed(rng, data, FILMED[number % len(FILMED)], plain=number < len(FILMED))
    if kind == "generated":
        return _generated(rng, data, number)
    if kind == "cards":
        return Clip(kind, cards.frames(rng), cards.LENGTH)
    made = composites.Composite(rng, data, composites.THEMES.get(kind, composites.Theme()), real=kind != "drawn")
    group = "composite" if kind in ("sunlit", "tinted") else kind
    return Clip(
        f"{group} {made.kind}", made, made.length, made.sources, options={"disparities": composites.DISPARITIES}
    )


def _filmed(rng: Generator, data: Path, name: str, *, plain: bool) -> Clip:
    """A real sequence: as it is, or scaled, turned, recolored, reversed, sped up and filmed again."""
    footage = video(data, name)
    step = 1 if plain or len(footage) < 200 else int(rng.choice((1, 1, 2, 3)))
    last = 1072 if name == "canoe" else len(footage)  # its masks end there
    count = last if plain else min(_LONGEST, last // step)
    first = last - count * step if name == "canoe" else int(rng.integers(last - count * step + 1))
    numbers = range(first, first + count * step, step)[:: 1 if plain or name == "canoe" else rng.choice((1, 1, -1))]
    scale = 1.0 if plain else log_uniform(rng, 0.3, 2.2) * 240 / footage.shape[0]
    rows, cols = (round(side * scale) for side in footage.shape)
    top, left = rng.integers(0, (max(rows - 288, 0) + 1, max(cols - 384, 0) + 1))
    box = np.s_[:, :] if plain else np.s_[top : top + 288, left : left + 384]
    mirror, turned = rng.random(2) < (0.5 * (not plain), 0.12 * (not plain))
    order = rng.permutation(3) if not plain and rng.random() < 0.25 else np.arange(3)
    with_depth = bool(footage.depths) and (plain or rng.random() < 0.7)

    def shown(picture: Array, method: int) -> Array:
        picture = cv2.resize(picture, (cols, rows), interpolation=method)[box][:, :: -1 if mirror else 1]
        return np.ascontiguousarray(picture.swapaxes(0, 1) if turned else picture)

    def frames() -> Iterator[tuple[Frame, Bytes]]:
        shape = shown(footage.labels(0), cv2.INTER_NEAREST).shape
        camera = Camera(rng, (shape[0], shape[1]), count, grey=rng.random() < 0.15, gentle=True)
        for index, number in enumerate(numbers):
            image = shown(footage.image(number)[..., order], cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)
            labels = shown(footage.labels(number), cv2.INTER_NEAREST_EXACT)
            depth = shown(footage.depth(number), cv2.INTER_NEAREST_EXACT) if with_depth else None
            if not plain:
                image, labels = camera(image.astype(np.float32), index), camera.shaken(labels, index, cv2.INTER_NEAREST)
                depth = None if depth is None else camera.shaken(depth, index, cv2.INTER_NEAREST)
            yield Frame(image, depth=depth), labels

    return Clip(f"filmed {name}", frames(), count, {name}, name in LABELS_SHADOWS, {"fps": 4 if footage.depths else 30})


def _generated(rng: Generator, data: Path, number: int) -> Clip:
    seed, fps = _FIRST_SEED + number, float(rng.choice((10, 15, 20)))
    names = CATALOGUE
    footage: Footage
    if (place := number % (len(names) + 2)) >= len(names):
        folders = sorted((data / "middlebury/trainingQ").iterdir())
        footage = Collage.of_middlebury(folders[rng.integers(len(folders))], seed=seed, width=320, fps=fps)
    else:
        width = int(rng.choice((160, 240, 320, 320, 320, 480)))
        made = scene(names[place], seed=seed, size=(width, width * 3 // 4), fps=fps)
        footage = replace(made, stereo=made.stereo and (rng.random() < 0.6 or names[place] == "camouflage"))

    def frames() -> Iterator[tuple[Frame, Bytes]]:
        for shot in footage:
            labels = np.where(shot.mask > 0, OBJECT, shot.shadows & SHADOW).astype(np.uint8)
            yield shot.frame, labels if shot.index >= footage.scored_from else np.full_like(labels, UNKNOWN)

    return Clip("generated", frames(), len(footage), options={"disparities": footage.disparities})
