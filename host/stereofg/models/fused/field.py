"""From evidence at each pixel to a mask whose outline follows the frame's edges.

The mask nearly minimises a Markov random field's energy: the evidence that it goes against, plus a cost for each
step of its outline that is low only on an edge which the frame has and the model has not. Min-sum belief
propagation finds it. With two labels a message is one number, and passing it on is a clamp.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from stereofg.models.fused.pixelwise import f, inline, kernel
from stereofg.models.fused.settings import FusedSettings
from stereofg.models.interface import Bytes

UNIT = 32  # evidence is fixed-point
Evidence = NDArray[np.int16]


def solve(evidence: Evidence, grey: Bytes, background: Bytes, scale: float, settings: FusedSettings) -> Bytes:
    costs = f(UNIT * scale * settings.least_smoothness), f(UNIT * scale * settings.smoothness), f(settings.edge)
    vertical = _cut_costs(grey, background, *costs)
    horizontal = _cut_costs(cv2.transpose(grey), cv2.transpose(background), *costs)
    turned = cv2.transpose(evidence)
    belief = evidence
    for _ in range(2):
        belief = cv2.transpose(_sweep(belief, evidence, vertical))
        last = belief
        belief = cv2.transpose(_sweep(belief, turned, horizontal))
    return cv2.compare(cv2.subtract(cv2.add(belief, cv2.transpose(last)), evidence), 0, cv2.CMP_GT)


@kernel
def _cut_costs(grey: Bytes, background: Bytes, least: f, most: f, edge: f) -> Evidence:
    """The cost of an outline between each pixel and the one below it."""
    costs = np.empty(grey.shape, np.int16)
    scale = f(1) / (edge * edge)
    for y in range(grey.shape[0] - 1):
        for x in range(grey.shape[1]):
            step = f(grey[y + 1, x]) - f(grey[y, x])
            new = min(abs(step), abs(step - f(background[y + 1, x]) + f(background[y, x])))
            costs[y, x] = np.int32(least + (most - least) / (f(1) + new * new * scale))
    return costs


@inline
def _clamp(value: np.int16, limit: np.int16) -> np.int16:
    return min(max(np.int16(value), np.int16(-limit)), limit)


@kernel
def _sweep(belief: Evidence, evidence: Evidence, costs: Evidence) -> Evidence:
    """`evidence` plus the messages from above and below, given each pixel's `belief` without them."""
    rows, cols = belief.shape
    out = np.empty_like(belief)
    message = np.zeros(cols, np.int16)
    for x in range(cols):
        out[0, x] = evidence[0, x]
    for y in range(rows - 1):
        for x in range(cols):
            message[x] = _clamp(message[x] + belief[y, x], costs[y, x])
            out[y + 1, x] = evidence[y + 1, x] + message[x]
    message[:] = 0
    for step in range(1, rows):
        y = np.uint32(rows - 1 - step)
        for x in range(cols):
            message[x] = _clamp(message[x] + belief[y + np.uint32(1), x], costs[y, x])
            out[y, x] += message[x]
    return out
