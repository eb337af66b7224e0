"""From evidence at each pixel to a mask whose outline follows the frame's edges.

The mask nearly minimises a Markov random field's energy: the evidence that it goes against, plus a cost for each
step of its outline that is low only on an edge which the frame has and the model has not. Min-sum belief
propagation finds it. With two labels a message is one number, and passing it on is a clamp.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from stereofg._jit.pixelwise import above, f, inlined, kernel
from stereofg.models.fused.settings import Weights
from stereofg.parameters.arrays import Bytes

UNIT = 32  # evidence is fixed-point
Evidence = NDArray[np.int16]


def solve(evidence: Evidence, grey: Bytes, background: Bytes, scale: float, w: Weights) -> Bytes:
    """`scale` is the frame's side over that of 320x240."""
    least, most = f(UNIT * scale * w.least_smoothness), f(UNIT * scale * w.smoothness)
    turned = cv2.transpose(evidence)
    column_costs, row_costs = np.empty_like(evidence), np.empty_like(turned)
    _cut_costs(grey, background, least, most, w.edge, column_costs)
    _cut_costs(cv2.transpose(grey), cv2.transpose(background), least, most, w.edge, row_costs)
    by_rows = evidence
    for _ in range(2):
        by_columns = _swept(by_rows, evidence, column_costs)
        by_rows = cv2.transpose(_swept(cv2.transpose(by_columns), turned, row_costs))
    return cv2.medianBlur(above(by_rows + by_columns, evidence), 3)


def _swept(belief: Evidence, evidence: Evidence, costs: Evidence) -> Evidence:
    """`evidence` plus the messages from above and below, given each pixel's `belief` without them."""
    total = evidence.copy()
    _sweep(belief, costs, *np.zeros((2, belief.shape[1]), np.int16), total)
    return total


@kernel
def _cut_costs(grey: Bytes, background: Bytes, least: float, most: float, edge: float, costs: Evidence) -> None:
    """The cost of an outline between each pixel and the one below it."""
    unit = f(1) / (edge * edge)
    for y in range(grey.shape[0] - 1):
        for x in range(grey.shape[1]):
            step = f(grey[y + 1, x]) - f(grey[y, x])
            new = min(abs(step), abs(step - f(background[y + 1, x]) + f(background[y, x])))
            costs[y, x] = np.int32(least + (most - least) / (f(1) + new * new * unit))


@inlined
def _clamp(value: int, limit: np.int16) -> np.int16:
    return min(max(np.int16(value), np.int16(-limit)), limit)


@kernel
def _sweep(belief: Evidence, costs: Evidence, downward: Evidence, upward: Evidence, total: Evidence) -> None:
    rows, cols = belief.shape
    for y in range(rows - 1):
        for x in range(cols):
            downward[x] = _clamp(downward[x] + belief[y, x], costs[y, x])
            total[y + 1, x] += downward[x]
    for y in range(rows - 2, -1, -1):
        for x in range(cols):
            upward[x] = _clamp(upward[x] + belief[y + 1, x], costs[y, x])
            total[y, x] += upward[x]
