"""Segmenting a frame against a static model of range and color: two cautious tests, and their union."""

from functools import partial
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from stereofg._jit.compiling import inlined, kernel
from stereofg._jit.threads import run_bands
from stereofg.models.exposure import Exposure
from stereofg.models.interface import Decision
from stereofg.parameters.arrays import Bytes, Flags, Floats

CUES = ("range", "colour")

# No threshold falls below these, however steady a pixel was in training.
_LEAST_LEVELS = 9.0
_LEAST_PIXELS = 1.0

# The brightness ratios that count as the same surface, and the factor on the threshold.
_TIGHT = (0.92, 1.08, 0.8)
_CAUTIOUS = (0.6, 1.25, 1.0)
_RANGE_AGREES = (0.15, 3.0, 1.6)

_SATURATED = 250
_LINEAR = 0.15  # the change of gain up to which a camera is taken to be linear
_CURVE_POINTS = 12  # of a measured tone curve
_SMOOTH_STEP = 0.5  # pixels of disparity between neighbours on one surface
_HALO = 3  # pixels by which the correlation window fattens an outline
_NEIGHBOURHOOD = (15, 15)  # which speaks for a pixel that has no range of its own
_LEAST_AREA = 1 / 1500  # of the frame, for a blob or a hole
_LARGEST_HOLE = 0.05

_UNKNOWN, _AGREES, _UNMODELLED, _NEARER, _FARTHER = range(5)  # what range says
_SAME, _BRIGHTER, _DARKER, _OTHER = range(4)  # what color says


class Background(NamedTuple):
    color: Floats
    disparity: Floats
    inpainted: Floats  # the same with its holes filled
    levels: Floats  # k sigma, in color
    pixels: Floats  # and in disparity


def remove_background(image: Bytes, disparity: Floats, model: Background, *, halo: bool) -> Decision:
    by_range, by_color = np.empty((2, *disparity.shape), np.uint8)
    run_bands(partial(_compare_range, disparity, model, by_range), len(image))
    _join_unmodelled(by_range, disparity, np.empty(disparity.size, np.int32))
    nearer, agrees = _where(by_range, _NEARER), _where(by_range, _AGREES)
    surrounded = (cv2.blur(agrees, _NEIGHBOURHOOD) > 100) & (cv2.blur(nearer, _NEIGHBOURHOOD) == 0)
    lenient = (by_range == _AGREES) | (surrounded & (by_range == _UNKNOWN))
    tones = _tones(image, model.color, by_range)
    run_bands(partial(_compare_color, image, model, tones, lenient, by_color), len(image))

    other, changed = _where(by_color, _OTHER), ~_where(by_color, _SAME)
    mask = nearer | other
    if halo:
        mask &= changed | cv2.erode(_closed(mask), _disc(_HALO))
    # A surface that had range and has lost it is probably covered, even by something of its own color.
    mask = _tidy(mask, (agrees > 0) | ((changed == 0) & np.isnan(model.disparity)))
    return Decision(mask, dict(zip(CUES, (nearer, other), strict=True)), shadows=_where(by_color, _DARKER) & ~mask)


@kernel
def _compare_range(disparity: Floats, model: Background, verdict: Bytes, start: int, stop: int) -> None:
    for y in range(start, stop):
        for x in range(disparity.shape[1]):
            nearer, margin = disparity[y, x] - model.inpainted[y, x], max(model.pixels[y, x], _LEAST_PIXELS)
            if np.isnan(nearer):
                verdict[y, x] = _UNKNOWN
            elif np.isnan(model.disparity[y, x]):
                verdict[y, x] = _UNMODELLED if abs(nearer) > margin else _AGREES
            else:
                verdict[y, x] = _NEARER if nearer > margin else _FARTHER if nearer < -margin else _AGREES


@kernel
def _join_unmodelled(verdict: Bytes, disparity: Floats, stack: NDArray[np.int32]) -> None:
    """Spread foreground along smooth range into the pixels whose background has no range."""
    (rows, cols), top = verdict.shape, 0
    for y in range(rows):
        for x in range(cols):
            if verdict[y, x] == _NEARER:
                stack[top], top = y * cols + x, top + 1
    while top:
        top -= 1
        y, x = divmod(stack[top], cols)
        for v, u in ((y - 1, x), (y + 1, x), (y, x - 1), (y, x + 1)):
            waiting = 0 <= v < rows and 0 <= u < cols and verdict[v, u] == _UNMODELLED
            if waiting and abs(disparity[v, u] - disparity[y, x]) <= _SMOOTH_STEP:
                verdict[v, u] = _NEARER
                stack[top], top = v * cols + u, top + 1


def _tones(image: Bytes, color: Floats, by_range: Bytes) -> Floats:
    """What the camera's exposure may now make of each level of the model: one or two rows of 256."""
    exposure = Exposure.between(color, image)
    grid, levels, gain = np.s_[::6, ::6], np.arange(256), exposure.luma_gain
    tones = [gain * levels + exposure.offset]
    if abs(gain - 1) > _LINEAR:
        usable = (by_range[grid] != _NEARER)[..., None] & (color[grid] <= _SATURATED)
        seen, model = image[grid][usable], color[grid][usable]
        # Cameras are not linear. A large object can bend a measured curve, so the plain gain stays beside it.
        if len(model) >= _CURVE_POINTS:
            bands = np.array_split(model.argsort(), _CURVE_POINTS)
            before, after = (np.array([np.median(values[band]) + 1 for band in bands]) for values in (model, seen))
            tones.append((levels + 1) * np.interp(levels + 1, before, after / before) - 1)
    return np.clip(tones, 0, 255).astype(np.float32)


@kernel
def _compare_color(
    image: Bytes, model: Background, tones: Floats, lenient: Flags, verdict: Bytes, start: int, stop: int
) -> None:
    channels = image.shape[2]
    for y in range(start, stop):
        for x in range(image.shape[1]):
            limit, mildest = channels * max(model.levels[y, x], _LEAST_LEVELS) ** 2, _OTHER
            for curve in range(len(tones)):
                seen_square = product = model_square = 0.0
                for c in range(channels):
                    seen, level = float(image[y, x, c]), int(model.color[y, x, c] + 0.5)
                    expected = max(tones[curve, level], seen * (level > _SATURATED))  # saturated: a lower bound
                    seen_square += seen * seen
                    product += seen * expected
                    model_square += expected * expected
                sums = seen_square, product, model_square + 1e-6
                if not _differs(sums, _TIGHT, limit):
                    mildest = _SAME
                elif not _differs(sums, _RANGE_AGREES if lenient[y, x] else _CAUTIOUS, limit):
                    mildest = min(mildest, _DARKER if product < model_square else _BRIGHTER)
            verdict[y, x] = mildest


@inlined
def _differs(sums: Any, tolerance: Any, limit: float) -> bool:
    """Whether a color is far from the model's at every allowed brightness.

    Within those ratios this compares colors normalised by luminance. In the dark, where that is unstable, the
    difference is too small to count, and the ratio alone decides.
    """
    (seen_square, product, model_square), (darkest, brightest, factor) = sums, tolerance
    ratio = min(max(product / model_square, darkest), brightest)
    return seen_square - 2 * ratio * product + ratio * ratio * model_square > limit * factor * factor


def _where(verdict: Bytes, value: int) -> Bytes:
    return cv2.medianBlur(cv2.inRange(verdict, value, value), 3)


def _disc(radius: int) -> Bytes:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1,) * 2)


def _closed(mask: Bytes) -> Bytes:
    return cv2.morphologyEx(mask, cv2.MORPH_CLOSE, _disc(2))


def _tidy(mask: Bytes, behind: Flags) -> Bytes:
    """Close cracks, drop specks, and fill the holes through which little of the background is seen."""
    least, tidy = _LEAST_AREA * mask.size, np.zeros_like(mask)
    mask = cv2.medianBlur(_closed(mask), 3)
    outlines = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    mask &= cv2.fillPoly(tidy, [outline for outline in outlines if cv2.contourArea(outline) >= least], 255)
    count, labels, stats, _ = cv2.connectedComponentsWithStats(~mask, connectivity=4)
    for label in range(1, count):
        x, y, width, height, area = stats[label]
        if area < _LARGEST_HOLE * mask.size:
            box = np.s_[y : y + height, x : x + width]
            hole = labels[box] == label
            if area < least or behind[box][hole].mean() < 0.3:
                mask[box][hole] = 255
    return mask
