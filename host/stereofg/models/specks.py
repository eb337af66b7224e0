"""Clearing a mask of pieces and holes that are too small to be anything."""

import cv2

from stereofg.parameters.arrays import Bytes


def remove_specks(mask: Bytes, least_area: float) -> None:
    """Erase each piece of `mask` that has fewer pixels than `least_area`, and fill each such hole, in place."""
    outlines, _ = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    specks, pinholes = [], []
    for outline in outlines:
        # Outlines run through the centers of the mask's own pixels, and those of holes the other way round. Pick's
        # theorem then gives the number of pixels.
        area, rim = cv2.contourArea(outline, oriented=True), len(outline) / 2
        if area > 0 and area - rim + 1 < least_area:
            pinholes.append(outline)
        elif area <= 0 and rim - area + 1 < least_area:
            specks.append(outline)
    for small, level in (pinholes, 255), (specks, 0):
        for outline in small:
            cv2.fillPoly(mask, [outline], level)
