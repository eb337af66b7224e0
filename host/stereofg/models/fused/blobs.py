"""Judging connected pieces of a mask: specks, and ghosts of things that have left."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from stereofg.models.fused.pixelwise import kernel
from stereofg.models.interface import Bytes, Range


def without_specks(mask: Bytes, least_area: float) -> Bytes:
    outlines, _ = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    specks = [outline for outline in outlines if -least_area < cv2.contourArea(outline, oriented=True) <= 0]
    return cv2.drawContours(mask, specks, -1, 0, cv2.FILLED) if specks else mask


def ghosts(resting: Bytes, mask: Bytes, planes: Bytes, model: Range, least_area: float, ratio: float) -> Bytes | None:
    """The pieces of `resting` foreground whose outline is an edge in the model rather than in the frame."""
    if cv2.countNonZero(resting) < least_area:
        return None
    x, y, width, height = cv2.boundingRect(resting)
    count, labels = cv2.connectedComponents(resting[y : y + height, x : x + width], connectivity=4)
    is_ghost = _judge(labels, count, y, x, mask, planes, model, least_area, ratio)
    if not is_ghost.any():
        return None
    found = np.zeros_like(mask)
    found[y : y + height, x : x + width] = is_ghost[labels]
    return found


@kernel
def _judge(
    labels: NDArray[Any], count: int, top: int, left: int, mask: Bytes, planes: Bytes, model: Range, least_area: float, ratio: float
) -> Bytes:
    area, outline, open_outline = np.zeros(count), np.zeros(count), np.zeros(count)
    in_frame, in_model = np.zeros(count), np.zeros(count)
    rows, cols = labels.shape
    for y in range(rows):
        for x in range(cols):
            label = labels[y, x]
            if label == 0:
                continue
            area[label] += 1
            for dy, dx in ((0, 1), (0, -1), (1, 0), (-1, 0)):
                if 0 <= y + dy < rows and 0 <= x + dx < cols and labels[y + dy, x + dx] == label:
                    continue
                out_y, out_x, in_y, in_x = top + y + 2 * dy, left + x + 2 * dx, top + y - dy, left + x - dx
                if min(out_y, out_x, in_y, in_x) < 0 or max(out_y, in_y) >= mask.shape[0] or max(out_x, in_x) >= mask.shape[1]:
                    continue
                outline[label] += 1
                if mask[out_y, out_x] or not mask[in_y, in_x]:
                    continue
                open_outline[label] += 1
                frame_step = model_step = 0.0
                for channel in range(3):
                    frame_step += abs(float(planes[channel, in_y, in_x]) - float(planes[channel, out_y, out_x]))
                    model_step += abs(min(model[channel, in_y, in_x], 255) - min(model[channel, out_y, out_x], 255))
                in_frame[label] += frame_step / (frame_step + model_step + 12)
                in_model[label] += model_step / (frame_step + model_step + 12)
    is_ghost = np.zeros(count, np.uint8)
    for label in range(1, count):
        judged = area[label] >= least_area and open_outline[label] >= max(8, 0.3 * outline[label])
        if judged and in_frame[label] < ratio * in_model[label]:
            is_ghost[label] = 255
    return is_ghost
