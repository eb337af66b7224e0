"""Background subtraction based on local shape (Jodoin, Bilodeau and Saunier, 2012)."""

import math
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from stereofg._jit.compiling import inlined, kernel
from stereofg._jit.threads import run_bands
from stereofg.models.exposure import Exposure
from stereofg.models.interface import Decision, Observation
from stereofg.models.static import StaticModel, StaticSettings
from stereofg.parameters import SimilarityParameters
from stereofg.parameters.arrays import Bytes, Floats
from stereofg.parameters.limits import check_integer, check_number
from stereofg.parameters.similarity import BINS

CANDIDATES = 6  # descriptors kept at each place during training; 720x480 at stride 1 then stays well under 1 GB
_MAX_RADIUS = 64
_MAX_AVERAGED = 64  # frames; the step of a longer running mean would be lost in its 8 bits of fraction
_CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
_STAGES = ("shape", "core", "border", "refined")
_SUMMARY = ("candidate_descriptors", "candidate_colors", "candidate_counts", "candidate_hits")


@dataclass(frozen=True, kw_only=True)
class LssSettings(StaticSettings):
    """Distances are Euclidean, between descriptors with bins from 0 to 1. Radii are in pixels."""

    stride: int = 4
    bits: int = 4
    training_distance: float = 1.0
    distance: float = 2.5
    closing: int = 3
    erosion: int = 7
    border: int = 16
    color_distance: float = 30.0
    final_erosion: int = 1
    final_closing: int = 3

    def __post_init__(self) -> None:
        super().__post_init__()
        SimilarityParameters(stride=self.stride, bits=self.bits)
        for name in ("training_distance", "distance"):
            check_number(name, getattr(self, name), 0, math.ceil(math.sqrt(BINS)))
        check_number("color_distance", self.color_distance, 0, 442)
        for name in ("closing", "erosion", "border", "final_erosion", "final_closing"):
            check_integer(name, getattr(self, name), 0, _MAX_RADIUS)


class LssModel(StaticModel):
    """The most frequent descriptor at each place, and the colors that were seen with it."""

    Settings = LssSettings
    uses_range = False

    def __init__(self, settings: LssSettings, shape: tuple[int, int], channels: int) -> None:
        super().__init__(settings, shape, channels)
        parameters = self.similarity(settings)
        self._stride, self._grid = parameters.stride, parameters.shape(*shape)[:2]
        # The descriptor that stands for each row and each column: the nearest one.
        self._nearest = tuple(
            np.minimum((np.arange(side) + self._stride // 2) // self._stride, places - 1)
            for side, places in zip(shape, self._grid, strict=True)
        )
        self.state |= {
            "descriptors": np.zeros((*self._grid, BINS), np.uint8),
            "image": np.zeros((*shape, channels), np.uint8),
            "candidate_descriptors": np.zeros((CANDIDATES, *self._grid, BINS), np.uint16),  # 8 bits of fraction
            "candidate_colors": np.zeros((CANDIDATES, *shape, channels), np.uint16),  # likewise
            "candidate_counts": np.zeros((CANDIDATES, *self._grid), np.uint32),  # with those of the ones it replaced
            "candidate_hits": np.zeros((CANDIDATES, *self._grid), np.uint32),  # its own frames alone
        }

    @staticmethod
    def similarity(settings: LssSettings) -> SimilarityParameters:
        return SimilarityParameters(stride=settings.stride, bits=settings.bits)

    def cue_names(self, observation: Observation) -> tuple[str, ...]:
        return _STAGES

    def accumulate(self, observation: Observation) -> None:
        means, colors, counts, hits = (self.state[name] for name in _SUMMARY)
        chosen = np.empty(self._grid, np.uint8)
        limit = (255 * self.settings.training_distance) ** 2
        run_bands(lambda *band: _count(observation.descriptors, limit, means, counts, hits, chosen, *band), len(chosen))
        _average_colors(observation.image, *self._nearest, chosen, hits, colors)

    def estimate(self) -> dict[str, Any]:
        winners = self.state["candidate_hits"].argmax(axis=0)
        model = {
            "descriptors": _pick(self.state["candidate_descriptors"], winners),
            "image": _pick(self.state["candidate_colors"], winners[np.ix_(*self._nearest)]),
        }
        return model | dict.fromkeys(_SUMMARY, 0)

    def segment(self, observation: Observation) -> Decision:
        settings = self.settings
        shape = (self._distances(observation.descriptors) > settings.distance) * np.uint8(255)
        core = _erode(_close(shape, settings.closing), settings.erosion)
        border = _dilate(core, settings.border) & ~core
        differs = np.empty(self.shape, np.uint8)
        tones = Exposure.between(self.state["image"], observation.image).tones(self.channels)
        background = cv2.LUT(self.state["image"], np.rint(tones[None]).astype(np.uint8)).reshape(
            observation.image.shape
        )
        _compare_colors(observation.image, background, float(settings.color_distance) ** 2, differs)
        mask = _close(_erode(core | border & differs, settings.final_erosion), settings.final_closing)
        return Decision(mask, dict(zip(_STAGES, (shape, core, border, mask), strict=True)))

    def _distances(self, descriptors: Bytes | None) -> Floats:
        """Each pixel's distance from the model, interpolated between the pixels that are described."""
        distances = np.empty(self._grid, np.float32)
        run_bands(lambda *band: _measure(descriptors, self.state["descriptors"], distances, *band), len(distances))
        if self._stride == 1:
            return distances
        enlarge = np.eye(2, 3) * self._stride
        return cv2.warpAffine(distances, enlarge, self.shape[::-1], borderMode=cv2.BORDER_REPLICATE)


def _pick(candidates: NDArray[np.uint16], winners: NDArray[np.intp]) -> Bytes:
    return ((candidates[winners, *np.indices(winners.shape, sparse=True)] + 128) >> 8).astype(np.uint8)


def _by_octagon(operation: int, mask: Bytes, radius: int) -> Bytes:
    """Erode or dilate by a regular octagon: a square and then a diamond, which cost far less than a disc."""
    square = round(radius * (math.sqrt(2) - 1))
    mask = cv2.morphologyEx(mask, operation, np.ones((2 * square + 1,) * 2, np.uint8))
    return cv2.morphologyEx(mask, operation, _CROSS, iterations=radius - square)


def _dilate(mask: Bytes, radius: int) -> Bytes:
    return _by_octagon(cv2.MORPH_DILATE, mask, radius)


def _erode(mask: Bytes, radius: int) -> Bytes:
    return _by_octagon(cv2.MORPH_ERODE, mask, radius)


def _close(mask: Bytes, radius: int) -> Bytes:
    return _erode(_dilate(mask, radius), radius)


@inlined
def _squared_distance(sample: Bytes, model: Any, fraction_bits: int) -> np.int32:
    total = np.int32(0)
    for index in range(len(sample)):
        difference = np.int16(sample[index] - np.int16(model[index] >> fraction_bits))
        total = np.int32(total + difference * difference)
    return total


@inlined
def _average(mean: NDArray[np.uint16], sample: Bytes, hits: int) -> None:
    weight = np.float32(1 / min(hits, _MAX_AVERAGED))
    for index in range(len(mean)):
        old = np.float32(mean[index])
        mean[index] = np.int32(old + (np.float32(sample[index]) * np.float32(256) - old) * weight + np.float32(0.5))


@kernel
def _count(
    descriptors: Bytes, limit: float, means: Any, counts: Any, hits: Any, chosen: Bytes, start: int, stop: int
) -> None:
    """One step of the Space-Saving summary: count the nearest candidate, or replace the one that is counted least."""
    for y in range(start, stop):
        for x in range(descriptors.shape[1]):
            nearest, least, rarest = -1, limit, 0
            for candidate in range(CANDIDATES):
                if counts[candidate, y, x] < counts[rarest, y, x]:
                    rarest = candidate
                if counts[candidate, y, x]:
                    distance = _squared_distance(descriptors[y, x], means[candidate, y, x], 8)
                    if distance <= least:
                        nearest, least = candidate, distance
            if nearest < 0:
                nearest = rarest
                hits[nearest, y, x] = 0
            counts[nearest, y, x] += 1
            hits[nearest, y, x] += 1
            _average(means[nearest, y, x], descriptors[y, x], hits[nearest, y, x])
            chosen[y, x] = nearest


@kernel
def _average_colors(image: Bytes, rows: Any, cols: Any, chosen: Bytes, hits: Any, colors: Any) -> None:
    for y in range(len(rows)):
        for x in range(len(cols)):
            candidate = chosen[rows[y], cols[x]]
            _average(colors[candidate, y, x], image[y, x], hits[candidate, rows[y], cols[x]])


@kernel
def _measure(descriptors: Bytes, model: Bytes, distances: Floats, start: int, stop: int) -> None:
    for y in range(start, stop):
        for x in range(distances.shape[1]):
            distances[y, x] = math.sqrt(_squared_distance(descriptors[y, x], model[y, x], 0)) / 255


@kernel
def _compare_colors(image: Bytes, model: Bytes, limit: float, differs: Bytes) -> None:
    weight = 3 // image.shape[2]  # grey counts as three equal channels
    for y in range(image.shape[0]):
        for x in range(image.shape[1]):
            differs[y, x] = 255 if weight * _squared_distance(image[y, x], model[y, x], 0) > limit else 0
