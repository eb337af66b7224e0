"""From the odds at each pixel to a mask whose outline follows the frame's edges.

The mask nearly minimizes a Markov random field's energy: the log odds that it goes against, plus a cost for each
step of its outline that is low only on an edge which the frame has and the background has not. Min-sum belief
propagation finds it. With two labels a message is one number, and passing it on is a clamp.
"""

import cv2
import numpy as np

from stereofg._jit.pixelwise import above, f, inlined, kernel
from stereofg.models.fused.network import UNIT
from stereofg.models.fused.settings import Rules
from stereofg.models.specks import remove_specks
from stereofg.parameters.arrays import Array, Bytes

_EDGE = 9.0  # grey levels of a new edge that halve the cost of an outline
_ON_EDGE = 0.1  # the share of the cost that the strongest edge leaves
_MARGIN = 4  # pixels around all that is likely, into which the mask may grow


def solve(odds: Array, last: Bytes, luma: Bytes, background: Bytes, rules: Rules) -> Bytes:
    """`odds` are int16 log odds times UNIT. They are raised in place under the `last` mask."""
    mask, columns = np.empty(odds.shape, np.uint8), np.zeros(odds.shape[1], np.uint8)
    top, bottom, left, right = _persist(odds, last, np.int16(UNIT * rules.persistence), mask, columns)
    if bottom <= top:
        return mask
    box = np.s_[max(top - _MARGIN, 0) : bottom + _MARGIN, max(left - _MARGIN, 0) : right + _MARGIN]
    if rules.smoothness:
        odds, luma, background = (np.ascontiguousarray(picture[box]) for picture in (odds, luma, background))
        mask[box] = _smoothed(odds, luma, background, rules)
    remove_specks(mask[box], rules.least_area)
    return mask


def _smoothed(odds: Array, luma: Bytes, background: Bytes, rules: Rules) -> Bytes:
    turned = cv2.transpose(odds)
    by_columns, by_rows = np.empty_like(odds), np.empty_like(turned)
    cost = f(UNIT * rules.smoothness)
    _sweep(odds, odds, luma, background, cost, np.empty_like(odds), np.zeros((2, odds.shape[1]), np.int16), by_columns)
    sideways = cv2.transpose(by_columns), turned, cv2.transpose(luma), cv2.transpose(background)
    _sweep(*sideways, cost, np.empty_like(turned), np.zeros((2, odds.shape[0]), np.int16), by_rows)
    return above(cv2.transpose(by_rows) + by_columns, odds)


@kernel
def _persist(odds: Array, last: Bytes, bonus: np.int16, likely: Bytes, columns: Bytes) -> tuple[int, int, int, int]:
    """Mark the pixels that are `likely` with the bonus, and return the top, bottom, left and right of their box."""
    rows, cols = odds.shape
    top, bottom, left, right = rows, 0, cols, 0
    for y in range(rows):
        in_row = np.uint8(0)
        for x in range(cols):
            raised = np.int16(odds[y, x] + (bonus if last[y, x] else np.int16(0)))
            marked = np.uint8(255 if raised > 0 else 0)
            odds[y, x], likely[y, x], in_row = raised, marked, np.uint8(in_row | marked)
            columns[x] |= marked
        if in_row:
            top, bottom = min(top, y), y + 1
    for x in range(cols):
        if columns[x]:
            left, right = min(left, x), x + 1
    return top, bottom, left, right


@inlined
def _clamp(value: int, limit: np.int16) -> np.int16:
    return min(max(np.int16(value), np.int16(-limit)), limit)


@kernel
def _sweep(
    belief: Array, odds: Array, luma: Bytes, background: Bytes, most: float, costs: Array, messages: Array, total: Array
) -> None:
    """`total` becomes `odds` plus the messages from above and below, given each pixel's `belief` without them."""
    rows, cols = belief.shape
    for x in range(cols):
        total[0, x] = odds[0, x]
    for y in range(rows - 1):
        for x in range(cols):
            step = f(luma[y + 1, x]) - f(luma[y, x])
            new = min(abs(step), abs(step - f(background[y + 1, x]) + f(background[y, x]))) * f(1 / _EDGE)
            costs[y, x] = np.int32(most * (f(_ON_EDGE) + f(1 - _ON_EDGE) / (f(1) + new * new)))
        for x in range(cols):
            messages[0, x] = _clamp(messages[0, x] + belief[y, x], costs[y, x])
            total[y + 1, x] = odds[y + 1, x] + messages[0, x]
    for y in range(rows - 2, -1, -1):
        for x in range(cols):
            messages[1, x] = _clamp(messages[1, x] + belief[y + 1, x], costs[y, x])
            total[y, x] += messages[1, x]
