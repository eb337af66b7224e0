"""From masks and ground truth to counts, and from counts to the seven metrics and the average rank."""

from collections.abc import Iterable, Mapping
from dataclasses import astuple, dataclass
from statistics import fmean
from typing import Self

import cv2
import numpy as np

from stereofg.parameters.arrays import Bytes

Metrics = dict[str, float | None]  # None where a metric has nothing to divide by

BACKGROUND, SHADOW, OUTSIDE, UNKNOWN, FOREGROUND = LABELS = 0, 50, 85, 170, 255
METRICS = ("recall", "specificity", "fpr", "fnr", "pbc", "precision", "f_measure")
_LOWER_IS_BETTER = ("fpr", "fnr", "pbc")

# A pixel's outcome is its truth, as one of these, plus 1 if the mask has it.
TRUE_NEGATIVE, FALSE_POSITIVE, FALSE_NEGATIVE, TRUE_POSITIVE, UNSCORED = range(5)
_TRUTH = np.full(256, TRUE_NEGATIVE, np.uint8)
_TRUTH[[OUTSIDE, UNKNOWN, FOREGROUND]] = UNSCORED, UNSCORED, FALSE_NEGATIVE


def outcomes(mask: Bytes, truth: Bytes) -> Bytes:
    """Each pixel's outcome, from a mask with 255 for foreground and the labels of the ground truth."""
    return np.minimum(cv2.LUT(truth, _TRUTH).reshape(truth.shape) + (mask == FOREGROUND), UNSCORED)


@dataclass(frozen=True)
class Counts:
    tn: int = 0
    fp: int = 0
    fn: int = 0
    tp: int = 0
    frames: int = 0

    @classmethod
    def of(cls, outcome: Bytes) -> Self:
        """The counts of one frame's `outcomes`."""
        tn, fp, fn, tp = (int(np.count_nonzero(outcome == kind)) for kind in range(UNSCORED))
        return cls(tn, fp, fn, tp, frames=1)

    def __add__(self, other: Self) -> Self:
        return type(self)(*map(sum, zip(astuple(self), astuple(other), strict=True)))

    def metrics(self) -> Metrics:
        tn, fp, fn, tp = self.tn, self.fp, self.fn, self.tp
        return {
            "recall": _ratio(tp, tp + fn),
            "specificity": _ratio(tn, tn + fp),
            "fpr": _ratio(fp, fp + tn),
            "fnr": _ratio(fn, tp + fn),
            "pbc": _ratio(100 * (fn + fp), tp + fn + fp + tn),
            "precision": _ratio(tp, tp + fp or fn),  # marking nothing must not lift a category's mean
            "f_measure": _ratio(2 * tp, 2 * tp + fp + fn),
        }


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def mean_metrics(parts: Iterable[Metrics]) -> Metrics:
    """Each metric's mean over the parts that have it."""
    parts = list(parts)
    known = {name: [value for part in parts if (value := part[name]) is not None] for name in METRICS}
    return {name: fmean(values) if values else None for name, values in known.items()}


def average_ranks(methods: Mapping[str, Metrics]) -> dict[str, float | None]:
    """Each method's place, from 1, averaged over the metrics that all of them have. Equals share their places."""
    places: dict[str, list[float]] = {method: [] for method in methods}
    for name in METRICS:
        sign = 1 if name in _LOWER_IS_BETTER else -1
        costs = {method: sign * value for method, metrics in methods.items() if (value := metrics[name]) is not None}
        if len(costs) == len(methods):
            ordered = sorted(costs.values())
            for method, cost in costs.items():
                places[method].append(ordered.index(cost) + (ordered.count(cost) + 1) / 2)
    return {method: fmean(own) if own else None for method, own in places.items()}
