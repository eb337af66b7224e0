"""From the odds at each pixel to a mask whose outline follows the frame's edges.

The mask nearly minimizes a Markov random field's energy: the log odds that it goes against, plus a cost for each
step of its outline that is low only on an edge which the frame has and the background has not. Min-sum belief
propagation finds it. With two labels a message is one number, and passing it on is a clamp.
"""

import cv2
import numpy as np

from stereofg._jit.pixelwise import above, f, inlined, kernel
from stereofg.models.fused.network import UNIT
from stereofg.parameters.arrays import Array, Bytes

_EDGE = 9.0  # grey levels of a new edge that halve the cost of an outline
_ON_EDGE = 0.1  # the share of the cost that the strongest edge leaves
_MARGIN = 4  # pixels around all that is likely, into which the mask may grow


def solve(odds: Array, luma: Bytes, background: Bytes, smoothness: float) -> Bytes:
    """`odds` are int16 log odds times UNIT. `smoothness` is the cost of a step of outline where there is no edge."""
    mask = above(odds, 0)
    x, y, width, height = cv2.boundingRect(mask)
    if not (width and smoothness):
        return mask
    box = np.s_[max(y - _MARGIN, 0) : y + height + _MARGIN, max(x - _MARGIN, 0) : x + width + _MARGIN]
    odds, luma, background = (np.ascontiguousarray(picture[box]) for picture in (odds, luma, background))
    turned = cv2.transpose(odds)
    by_columns, by_rows = np.empty_like(odds), np.empty_like(turned)
    cost = f(UNIT * smoothness)
    _sweep(odds, odds, luma, background, cost, np.empty_like(odds), np.zeros((2, odds.shape[1]), np.int16), by_columns)
    sideways = cv2.transpose(by_columns), turned, cv2.transpose(luma), cv2.transpose(background)
    _sweep(*sideways, cost, np.empty_like(turned), np.zeros((2, odds.shape[0]), np.int16), by_rows)
    mask[box] = above(cv2.transpose(by_rows) + by_columns, odds)
    return mask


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
