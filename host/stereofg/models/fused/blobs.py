"""Judging whole connected pieces of a mask: specks, patches of light, and ghosts of things that have left."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from stereofg._jit.pixelwise import above, f, inlined, kernel, square
from stereofg.models.fused.blocks import BRIGHT
from stereofg.models.fused.evidence import Cues
from stereofg.models.fused.field import UNIT, Evidence
from stereofg.models.fused.settings import Weights
from stereofg.parameters.arrays import Bytes, Doubles, Flags, Floats

Labels = NDArray[np.int32]
Sums = Doubles
_PASSING = 25  # frames for which a plain object may take to pass a pixel
_SIDES = ((0, 1), (0, -1), (1, 0), (-1, 0))


class _Pieces(NamedTuple):
    """The labelled part of a mask that is not empty. Label 0 is the background."""

    labels: Labels
    top: int
    left: int

    @classmethod
    def of(cls, mask: Bytes, connectivity: int) -> tuple["_Pieces", int]:
        x, y, width, height = cv2.boundingRect(mask)
        count, labels = cv2.connectedComponents(mask[y : y + height, x : x + width], connectivity=connectivity)
        return cls(labels, y, x), count

    def painted(self, chosen: Flags, size: tuple[int, ...]) -> Bytes | None:
        if not chosen[1:].any():
            return None
        picture = np.zeros(size, np.uint8)
        _paint(self, chosen, picture)
        return picture


def unconvincing(
    mask: Bytes, evidence: Evidence, cues: Cues, background: Bytes, scale: float, w: Weights
) -> Bytes | None:
    """The pieces with too little evidence, and those that light explains.

    These lie flat on the background, or have its distinct hue, or are darker with no sharp edge or lost texture.
    """
    if not cv2.countNonZero(mask):
        return None
    pieces, count = _Pieces.of(mask, 8)
    sums = np.zeros((8, count))
    _sum_evidence(pieces, evidence, cues, background, w.level_tint, sums)
    area, mass, nearer, level, foreign, hue, shade, sharp = sums
    weak = (area < w.least_area * scale**2) | (mass < UNIT * (w.least_mass * scale**2 + w.least_mean * area))
    light = (level > 0.25 * area) & (foreign < 0.5 * area) | (hue > 0.3 * area)
    light |= (shade > 0.85 * area) & (sharp < 1.5 * np.sqrt(area))
    return pieces.painted(weak | (nearer == 0) & light, mask.shape)


def ghosts(mask: Bytes, still: Bytes, nearer: Bytes, planes: Bytes, model: Floats, patience: int) -> Bytes | None:
    """The resting pieces whose outline is an edge in the model rather than in the frame.

    A plain case is settled at once, a fair one after `patience` frames, and a narrow one after several times that.
    """
    calm = above(still, 2) & ~above(nearer, 127)
    resting = mask & calm
    if not cv2.countNonZero(resting):
        return None
    pieces, count = _Pieces.of(resting, 4)
    sums, sides = np.zeros((3, count)), np.zeros((3, 4, count))
    _sum_outlines(pieces, mask, still, planes, model, sums, sides)
    area, rest, outline = sums
    open_outline, in_frame, in_model = sides.sum(axis=1)
    # The front of a plain object that moves off its own ghost has one side in the model too, but not all four.
    contradicted = (sides[1] > 2 * sides[2] + 0.5).any(axis=0) & (rest < _PASSING * area)
    waited = rest / np.maximum(area, 1) / patience
    ratio = np.minimum(np.minimum(0.25 + 0.5 * waited, 0.75 + 0.04 * waited), 0.95)
    judged = (area >= 12) & (open_outline >= np.maximum(8, 0.3 * outline))
    found = pieces.painted(judged & ~contradicted & (in_frame < ratio * in_model), mask.shape)
    # A ghost's corners and fringe were never in the mask, and would be left in the model.
    return None if found is None else cv2.dilate(found, square(2)) & (resting | calm & ~mask)


@kernel
def _paint(pieces: _Pieces, chosen: Flags, picture: Bytes) -> None:
    for row in range(pieces.labels.shape[0]):
        for col in range(pieces.labels.shape[1]):
            label = pieces.labels[row, col]
            if label and chosen[label]:
                picture[pieces.top + row, pieces.left + col] = 255


@kernel
def _sum_evidence(pieces: _Pieces, evidence: Evidence, cues: Cues, background: Bytes, tint: float, sums: Sums) -> None:
    for row in range(pieces.labels.shape[0]):
        for col in range(pieces.labels.shape[1]):
            label, y, x = pieces.labels[row, col], pieces.top + row, pieces.left + col
            if label:
                # Texture that appears where the model is burnt out may have been there all along.
                retextured = (cues.texture.votes[y, x] > 200) & (background[y, x] < BRIGHT - 5)
                sums[0, label] += 1
                sums[1, label] += evidence[y, x]
                sums[2, label] += cues.range.core[y, x] > 128
                sums[3, label] += cues.range.level[y, x] > 64
                sums[4, label] += (cues.color.tint[y, x] > tint) | retextured
                sums[5, label] += cues.color.hue[y, x] - 3 * (cues.color.tint[y, x] > tint)
                sums[6, label] += cues.color.shade[y, x]
                sums[7, label] += max(2 * (f(cues.texture.votes[y, x]) - 128) - f(cues.texture.added[y, x]), 0) / 255


@inlined
def _within(array: Bytes, y: int, x: int) -> bool:
    return 0 <= y < array.shape[0] and 0 <= x < array.shape[1]


@kernel
def _sum_outlines(
    pieces: _Pieces, mask: Bytes, still: Bytes, planes: Bytes, model: Floats, sums: Sums, sides: Sums
) -> None:
    """Compare a pixel just inside each step of outline with one just outside, unless an object covers that."""
    labels = pieces.labels
    for row in range(labels.shape[0]):
        for col in range(labels.shape[1]):
            label, y, x = labels[row, col], pieces.top + row, pieces.left + col
            if not label:
                continue
            sums[0, label] += 1
            sums[1, label] += still[y, x]
            for side in range(4):
                dy, dx = _SIDES[side]
                if _within(labels, row + dy, col + dx) and labels[row + dy, col + dx] == label:
                    continue
                out_y, out_x, in_y, in_x = y + 2 * dy, x + 2 * dx, y - dy, x - dx
                if not (_within(mask, out_y, out_x) and _within(mask, in_y, in_x)):
                    continue
                sums[2, label] += 1
                if mask[out_y, out_x] or not mask[in_y, in_x]:
                    continue
                now = then = f(0)
                for channel in range(3):
                    now += abs(f(planes[channel, in_y, in_x]) - f(planes[channel, out_y, out_x]))
                    then += abs(min(model[channel, in_y, in_x], f(255)) - min(model[channel, out_y, out_x], f(255)))
                sides[0, side, label] += 1
                sides[1, side, label] += now / (now + then + 12)
                sides[2, side, label] += then / (now + then + 12)
