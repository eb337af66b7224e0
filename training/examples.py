"""Running the fused method over a clip, and keeping what its cues said, with the truth, for the fit."""

from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from stereofg import Segmenter
from stereofg.app.loop import FIT_FRAMES
from stereofg.models.fused.features import COUNT, Conditions
from stereofg.models.fused.network import CERTAIN, UNIT, Network
from stereofg.models.fused.settings import Rules
from stereofg.models.fused.shake import shifted
from stereofg.models.fused.tiles import AREA, TILE, Active, padded_shape, tiled
from stereofg.parameters.arrays import Array, Bytes, Floats
from stereofg.parameters.limits import MAX_SIDE
from training.clips import Clip
from training.datasets import OBJECT, SHADOW, UNKNOWN
from training.scoring import deciding_with

WINDOW = 10  # tiles along each side of an example
_EXAMPLES = {"filmed": 45, "generated": 14}  # from a clip
_USUAL_EXAMPLES = 14
_MOST_MISTAKES = 2  # in a clip
_FITTED = 0.15  # the share of clips whose model is fitted first, as `stereofg segment` does
_LONGEST_FITTED = 420  # frames


class Examples(NamedTuple):
    """Windows on the frames of one clip. Only their active tiles are kept."""

    tiles: Bytes  # (tiles, features and then labels, 256)
    slots: Array  # (examples, WINDOW, WINDOW): each tile's place in `tiles`, or -1
    conditions: Floats  # (examples, conditions)
    kind: str
    sources: set[str]
    labels_shadows: bool

    def save(self, path: Path) -> None:
        np.save(path.with_suffix(".npy"), self.tiles)
        arrays: dict[str, Any] = self._asdict() | {"tiles": 0, "sources": np.array(sorted(self.sources), str)}
        np.savez(path, **arrays)

    @classmethod
    def load(cls, path: Path) -> "Examples":
        with np.load(path) as saved:
            rest = saved["slots"], saved["conditions"], str(saved["kind"]), set(saved["sources"].tolist())
            return cls(np.load(path.with_suffix(".npy"), mmap_mode="r"), *rest, bool(saved["labels_shadows"]))


class _Mistake(NamedTuple):
    """A patch that is marked, or missed, for a while. What lies under the mask is not learned, and shows it. Without
    mistakes the network would take that for a sign of an object, and a false alarm would keep itself alive.
    """

    center: Array  # as shares of the frame's sides
    radii: Array
    start: float  # as shares of the clip
    stop: float
    odds: int

    @classmethod
    def random(cls, rng: np.random.Generator) -> "_Mistake":
        start, sign = max(rng.uniform(-0.5, 0.8), 0), rng.choice((1, 1, -1))
        return cls(rng.random(2), rng.uniform(0.04, 0.25, 2), start, start + rng.uniform(0.1, 1), sign * CERTAIN * UNIT)

    def make(self, odds: Array, progress: float) -> None:
        if self.start <= progress < self.stop:
            center, radii = (np.int32(shares * odds.shape[::-1]).tolist() for shares in (self.center, self.radii))
            cv2.ellipse(odds, center, radii, 0, 0, 360, int(self.odds), -1)


def record(clip: Clip, pilot: Network | None, rng: np.random.Generator) -> Examples:
    """The background is learned around the masks of `pilot`, with its mistakes, or else around the true ones."""
    seen: list[tuple[Bytes, Active, Conditions]] = []

    def judge(features: Bytes, active: Active, conditions: Conditions) -> tuple[Array, Bytes]:
        seen.append((features, active, conditions))
        if pilot:
            odds, shadows = pilot(features, active, conditions)
        else:
            odds = np.where(labels == OBJECT, CERTAIN * UNIT, -CERTAIN * UNIT).astype(np.int16)
            shadows = 255 * (labels == SHADOW).view(np.uint8)
        for mistake in mistakes:
            mistake.make(odds, segmenter.learned.clock.frames / clip.length)
        return odds, shadows

    mistakes = [_Mistake.random(rng) for _ in range(rng.integers(_MOST_MISTAKES + 1))]
    interval = int(rng.choice((1, 6, 6)))
    segmenter = Segmenter(backend="cpu", check=False, working_width=MAX_SIDE, shape_interval=interval, **clip.options)
    chance = _EXAMPLES.get(clip.kind.split()[0], _USUAL_EXAMPLES) / clip.length
    tiles, slots, all_conditions = [np.empty((0, COUNT + 1, AREA), np.uint8)], [], []
    with deciding_with(judge, Rules(range_prior=0)):  # the network is to learn from its own mistakes
        frames = clip.frames
        if pilot and rng.random() < _FITTED:
            frames = list(islice(frames, _LONGEST_FITTED))
            segmenter.fit_frames(frame for frame, _ in frames[:: 1 + len(frames) // FIT_FRAMES])
            chance *= clip.length / len(frames)
        for frame, given in frames:
            labels = np.full(padded_shape(given.shape), UNKNOWN, np.uint8)
            labels[: len(given), : given.shape[1]] = given
            seen.clear()
            segmenter.process(frame.image, frame.right, frame.depth, frame.timestamp)
            if not seen or rng.random() > chance or segmenter.learned.model is None:
                continue
            (features, active, conditions), (dx, dy) = seen[0], segmenter.learned.model.state["camera.shift"]
            truth = tiled(shifted(labels, dx, dy, np.full_like(labels, UNKNOWN)))[active.tiles]
            window = _window(active, truth, rng)
            if (truth[window[window >= 0]] != UNKNOWN).mean() < 0.2:
                continue
            chosen, count = window[window >= 0], sum(map(len, tiles))
            tiles.append(np.concatenate([features[chosen], truth[chosen, None]], axis=1))
            slots.append(np.where(window >= 0, count + np.cumsum(window >= 0).reshape(window.shape) - 1, -1))
            all_conditions.append(conditions)
    windows, values = np.reshape(slots, (-1, WINDOW, WINDOW)), np.array(all_conditions, np.float32)
    return Examples(np.concatenate(tiles), windows, values, clip.kind, clip.sources, clip.labels_shadows)


def _window(active: Active, truth: Bytes, rng: np.random.Generator) -> Array:
    """The slots around an active tile, which half of the time is on an object."""
    objects = np.flatnonzero((truth == OBJECT).sum(axis=1) > TILE)
    slot = rng.choice(objects) if len(objects) and rng.random() < 0.5 else rng.integers(len(truth))
    middle = np.divmod(active.tiles[slot], active.slots.shape[1])
    most = np.maximum(np.subtract(active.slots.shape, WINDOW), 0)
    top, left = np.clip(middle - rng.integers(2, WINDOW - 2, 2), 0, most)
    return np.pad(active.slots, (0, WINDOW), constant_values=-1)[top : top + WINDOW, left : left + WINDOW]
