"""Ghosts: the marks of things that the model took for background, and that have left."""

import cv2
import numpy as np

from stereofg._jit.pixelwise import above, f, inlined, kernel, square
from stereofg.parameters.arrays import Array, Bytes, Doubles

RESTING = 3  # frames for which a pixel must have kept still

_PASSING = 25  # frames for which a plain object may take to pass a pixel
_LEAST_AREA = 12  # pixels
_LEAST_OUTLINE, _LEAST_OPEN = 8, 0.3  # steps of outline, and share of all of them, that must border on background
_FAINT = 12  # grey levels, summed over the channels, of an edge that says nothing
_FRINGE = 2  # pixels around a ghost that were never in the mask, and would be left in the model
_SIDES = ((0, 1), (0, -1), (1, 0), (-1, 0))


def find_ghosts(mask: Bytes, still: Bytes, planes: Bytes, background: Bytes, patience: int) -> Bytes | None:
    """The resting pieces of `mask` whose outline is an edge in the background rather than in the frame.

    A plain case is settled at once, a fair one after `patience` frames, and a narrow one after several times that.
    """
    calm = above(still, RESTING - 1)
    resting = mask & calm
    left, top, width, height = cv2.boundingRect(resting)
    if width * height < _LEAST_AREA:
        return None
    box = np.s_[top : top + height, left : left + width]
    count, labels = cv2.connectedComponents(resting[box], connectivity=4)
    sums, sides = np.zeros((3, count)), np.zeros((3, len(_SIDES), count))
    _sum_outlines(labels, top, left, mask, still, planes, background, sums, sides)
    chosen = np.zeros(count, np.uint8)
    if not _judge(sums, sides, patience, chosen):
        return None
    found = np.zeros_like(mask)
    found[box] = chosen[labels]
    pinholes = cv2.morphologyEx(found, cv2.MORPH_CLOSE, square(1))  # noise keeps a few pixels from resting
    return pinholes | cv2.dilate(found, square(_FRINGE)) & calm


@inlined
def _within(array: Array, y: int, x: int) -> bool:
    return 0 <= y < array.shape[0] and 0 <= x < array.shape[1]


@kernel
def _sum_outlines(
    labels: Array,
    top: int,
    left: int,
    mask: Bytes,
    still: Bytes,
    planes: Bytes,
    background: Bytes,
    sums: Doubles,
    sides: Doubles,
) -> None:
    """Compare a pixel just inside each step of outline with one just outside, unless an object covers that."""
    for row in range(labels.shape[0]):
        for col in range(labels.shape[1]):
            label, y, x = labels[row, col], top + row, left + col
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
                for channel in range(len(planes)):
                    now += abs(f(planes[channel, in_y, in_x]) - f(planes[channel, out_y, out_x]))
                    then += abs(f(background[channel, in_y, in_x]) - f(background[channel, out_y, out_x]))
                sides[0, side, label] += 1
                sides[1, side, label] += now / (now + then + _FAINT)
                sides[2, side, label] += then / (now + then + _FAINT)


@kernel
def _judge(sums: Doubles, sides: Doubles, patience: int, chosen: Bytes) -> bool:
    found = False
    for label in range(1, len(chosen)):
        area, rest, outline = sums[0, label], sums[1, label], sums[2, label]
        open_outline = in_frame = in_model = 0.0
        contradicted = False
        for side in range(4):
            open_outline += sides[0, side, label]
            in_frame += sides[1, side, label]
            in_model += sides[2, side, label]
            # The front of a plain object that moves off its own ghost has one side in the model too, but not all four.
            contradicted |= sides[1, side, label] > 2 * sides[2, side, label] + 0.5 and rest < _PASSING * area
        waited = rest / area / patience
        ratio = min(0.25 + 0.5 * waited, 0.75 + 0.04 * waited, 0.95)
        judged = area >= _LEAST_AREA and open_outline >= max(_LEAST_OUTLINE, _LEAST_OPEN * outline)
        if judged and not contradicted and in_frame < ratio * in_model:
            chosen[label], found = 255, True
    return found
