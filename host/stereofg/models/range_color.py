"""Background estimation and removal based on range and color (Gordon, Darrell, Harville and Woodfill, 1999)."""

from dataclasses import dataclass
from functools import partial
from math import inf, sqrt
from typing import Any

import cv2
import numpy as np
from numba import njit

from stereofg.models.clustering import COUNT, MEAN, SCATTER, add_samples, choose_modes, empty_modes
from stereofg.models.interface import Bytes, Decision, Observation, Range
from stereofg.models.static import StaticModel, StaticSettings
from stereofg.parameters.limits import check_number
from stereofg.threads import run_bands

# A mode reaches this far in each colour channel, or in range. Scaling disparity by their ratio makes it a sphere.
_MODE_LEVELS = 12.0
_MODE_PIXELS = 1.5
_COLOUR_SLOTS = 4

# No threshold falls below these, however steady a pixel was in training.
_LEAST_LEVELS = 9.0
_LEAST_PIXELS = 1.0

# The brightness ratios that count as the same surface, and the factor on the threshold.
_TIGHT = (0.92, 1.08, 0.8)
_CAUTIOUS = (0.6, 1.25, 1.0)
_RANGE_AGREES = (0.3, 1.6, 1.6)

_SMOOTH_STEP = 0.5  # pixels of disparity between neighbours on one surface
_HALO = 4  # pixels by which the correlation window fattens an outline
_LEAST_AREA = 1 / 1500  # of the frame, for a blob or a hole

# Bits of a pixel's verdict.
_NEARER, _OTHER_COLOUR, _CHANGED, _DARKER, _UNMODELLED = 1, 2, 4, 8, 16


@dataclass(frozen=True, kw_only=True)
class RangeColorSettings(StaticSettings):
    coverage: float = 0.1  # T: the share of the frames that the background's mode must hold
    deviations: float = 4.0  # k: how many standard deviations from the model make foreground

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("coverage", self.coverage, 0.04, 1)
        check_number("deviations", self.deviations, 0.5, 100)


class RangeColorModel(StaticModel):
    """At each pixel, the farthest steady mode of colour and range; or, without one, the commonest colour."""

    Settings = RangeColorSettings
    uses_range = True

    def __init__(self, settings: RangeColorSettings, shape: tuple[int, int], channels: int) -> None:
        super().__init__(settings, shape, channels)
        self._radius = _MODE_LEVELS * sqrt(channels)
        self._levels_per_pixel = self._radius / _MODE_PIXELS
        self.state |= {
            "joint_modes": empty_modes(shape, int(1 / settings.coverage) + 1, channels + 1),
            "colour_modes": empty_modes(shape, _COLOUR_SLOTS, channels),
            "unknown_count": np.zeros(shape, np.int32),
            "image": np.zeros((*shape, channels), np.float32),
            "disparity": np.zeros(shape, np.float32),
            "sigma": np.zeros(shape, np.float32),
        }

    def accumulate(self, observation: Observation) -> None:
        disparity = self._disparity(observation)
        colour = observation.image.astype(np.float32)
        joint = np.dstack([colour, disparity * np.float32(self._levels_per_pixel)])
        for name, samples in (("joint_modes", joint), ("colour_modes", colour)):
            run_bands(partial(add_samples, self.state[name], samples, self._radius), self.shape[0])
        self.state["unknown_count"] += np.isnan(disparity)

    def estimate(self) -> dict[str, Any]:
        least = max(1.0, self.settings.coverage * int(self.state["frames"]) - 1e-6)
        # Lit and shaded floor are two modes at one range, and noise must not choose between them.
        farthest = choose_modes(self.state["joint_modes"], self._radius, least, self._radius / 2)
        commonest = choose_modes(self.state["colour_modes"], self._radius, 1.0, inf)
        valid = (farthest[..., COUNT] > 0) & (farthest[..., COUNT] >= self.state["unknown_count"])
        mode = np.where(valid[..., None], farthest[..., :-1], commonest)
        return {
            "image": mode[..., MEAN:],
            "disparity": np.where(valid, farthest[..., -1] / self._levels_per_pixel, np.nan),
            "sigma": np.sqrt(mode[..., SCATTER] / (np.maximum(mode[..., COUNT] - 1, 1) * (self.channels + valid))),
        }

    def segment(self, observation: Observation) -> Decision:
        disparity, verdict = self._disparity(observation), np.empty(self.shape, np.uint8)
        model = self.state["image"], self.state["disparity"], self.state["sigma"]
        gain = self._gain(observation.image, disparity)
        scales = float(self.settings.deviations), self._levels_per_pixel, gain
        run_bands(partial(_compare, observation.image, disparity, model, scales, verdict), self.shape[0])
        _join_unmodelled(verdict, disparity)

        by_range, by_colour, changed, darker = (
            cv2.medianBlur(cv2.threshold(verdict & bit, 0, 255, cv2.THRESH_BINARY)[1], 3)
            for bit in (_NEARER, _OTHER_COLOUR, _CHANGED, _DARKER)
        )
        mask = by_range | by_colour
        if observation.from_stereo:
            mask &= changed | cv2.erode(cv2.morphologyEx(mask, cv2.MORPH_CLOSE, _disc(2)), _disc(_HALO))
        mask = _tidy(mask)
        return Decision(mask, {"range": by_range, "colour": by_colour}, shadows=darker & ~mask)

    def _conclude(self) -> None:
        super()._conclude()
        for spent in ("joint_modes", "colour_modes"):  # nine tenths of a model file, unless they are zeros
            self.state[spent][...] = 0

    def _disparity(self, observation: Observation) -> Range:
        return np.full(self.shape, np.nan, np.float32) if observation.disparity is None else observation.disparity

    def _gain(self, image: Bytes, disparity: Range) -> float:
        """The camera's gain since training, from well-exposed pixels that range does not place in front."""
        grid = np.s_[::8, ::8]
        seen, model = image[grid].max(axis=2), self.state["image"][grid].max(axis=2)
        usable = (model > 16) & (model < 250) & ~(disparity[grid] > self.state["disparity"][grid] + _LEAST_PIXELS)
        return float(np.median(seen[usable] / model[usable])) if usable.mean() > 0.1 else 1.0


@njit(nogil=True, cache=True, error_model="numpy")
def _compare(image: Bytes, disparity: Range, model: Any, scales: Any, verdict: Bytes, start: int, stop: int) -> None:
    """Test range and colour against the model, and set the bits of `verdict`."""
    (colours, ranges, sigmas), (deviations, levels_per_pixel, gain) = model, scales
    channels = image.shape[2]
    for y in range(start, stop):
        for x in range(image.shape[1]):
            reach = deviations * sigmas[y, x]
            seen_square = product = model_square = 0.0
            for c in range(channels):
                seen, expected = float(image[y, x, c]), min(gain * colours[y, x, c], 255.0)
                if colours[y, x, c] > 250:  # a saturated model is only a lower bound
                    expected = max(expected, seen)
                seen_square += seen * seen
                product += seen * expected
                model_square += expected * expected
            sums = seen_square, product, model_square + 1e-6
            limit = channels * max(reach, _LEAST_LEVELS) ** 2
            nearer, margin = disparity[y, x] - ranges[y, x], max(reach / levels_per_pixel, _LEAST_PIXELS)
            changed = _differs(sums, _TIGHT, limit)
            verdict[y, x] = (
                _NEARER * (nearer > margin)
                + _OTHER_COLOUR
                * (changed and _differs(sums, _RANGE_AGREES if abs(nearer) <= margin else _CAUTIOUS, limit))
                + _CHANGED * changed
                + _DARKER * (changed and product < _TIGHT[0] * model_square)
                + _UNMODELLED * (np.isnan(ranges[y, x]) and not np.isnan(disparity[y, x]))
            )


@njit(nogil=True, cache=True, error_model="numpy")
def _differs(sums: Any, tolerance: Any, limit: float) -> bool:
    """Whether a colour is far from the model's at every allowed brightness.

    Within those ratios this compares colours normalised by luminance. In the dark, where that is unstable, the
    difference is too small to count, and the ratio alone decides.
    """
    (seen_square, product, model_square), (darkest, brightest, factor) = sums, tolerance
    ratio = min(max(product / model_square, darkest), brightest)
    return seen_square - 2 * ratio * product + ratio * ratio * model_square > limit * factor * factor


@njit(nogil=True, cache=True)
def _join_unmodelled(verdict: Bytes, disparity: Range) -> None:
    """Spread `_NEARER` along smooth range into the pixels whose background has no range."""
    rows, cols = verdict.shape
    stack, top = np.empty(rows * cols, np.int32), 0
    for y in range(rows):
        for x in range(cols):
            if verdict[y, x] & _NEARER:
                stack[top], top = y * cols + x, top + 1
    while top:
        top -= 1
        y, x = divmod(stack[top], cols)
        for v, u in ((y - 1, x), (y + 1, x), (y, x - 1), (y, x + 1)):
            waiting = 0 <= v < rows and 0 <= u < cols and verdict[v, u] & (_UNMODELLED | _NEARER) == _UNMODELLED
            if waiting and abs(disparity[v, u] - disparity[y, x]) <= _SMOOTH_STEP:
                verdict[v, u] |= _NEARER
                stack[top], top = v * cols + u, top + 1


def _disc(radius: int) -> Bytes:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1,) * 2)


def _tidy(mask: Bytes) -> Bytes:
    """Close cracks, drop specks and fill pinholes."""
    least = _LEAST_AREA * mask.size
    mask = _without_specks(cv2.medianBlur(cv2.morphologyEx(mask, cv2.MORPH_CLOSE, _disc(2)), 3), least)
    return ~_without_specks(~mask, least)


def _without_specks(mask: Bytes, least: float) -> Bytes:
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask)
    return mask & np.where(stats[:, cv2.CC_STAT_AREA] >= least, np.uint8(255), np.uint8(0)).take(labels)
