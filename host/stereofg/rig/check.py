"""Whether a rig's views are in the right order and line up row by row. A dense matcher never says."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stereofg.errors import InputError
from stereofg.frames import grey_bytes
from stereofg.parameters.arrays import Array, Bytes, Floats
from stereofg.rig.geometry import Geometry
from stereofg.rig.matching import match_corners

EXCHANGE_VIEWS = "exchange them, or turn the source's `swap` on or off"

_CHECK_WIDTH = 640
_LEAST_MATCHES = 24
_LEAST_CELLS = 5  # of a 4x4 grid: a clock or a lamp in a dark frame says nothing about the rig
_SWAPPED_FRAMES = 2

# Row errors are in pixels of a picture of this width, so that a verdict does not depend on the working size.
_NOMINAL_WIDTH = 320
_MOST_SCATTER = 1.0  # by which a quarter of the matches miss the common offset
_SMALL_OFFSET = 5.0  # input pixels, or the share of the height below if that is more
_SMALL_OFFSET_SHARE = 0.0125


@dataclass(frozen=True)
class Alignment:
    """What the matches say, in input pixels of the rectified views."""

    matches: int
    vertical_offset: float  # how much lower the right view is
    scatter: float  # by which a quarter of the matches miss that offset
    nearest: float  # the disparity of the nearest surface
    reversed: float  # the share of matches with a negative disparity
    forward: float  # and with a positive one


@dataclass(frozen=True)
class RigCheck:
    """The matches of the frames so far. Dark and blank frames add none."""

    geometry: Geometry  # at the size of the check, with no correction of the offset
    shifts: tuple[Floats, ...] = ()  # for each frame, the disparity and the drop of each match
    swapped_shifts: tuple[Floats, ...] = ()  # the same with the views exchanged

    @classmethod
    def of(cls, geometry: Geometry) -> Self:
        return cls(Geometry(geometry.input_shape, calibration=geometry.calibration, working_width=_CHECK_WIDTH))

    def after(self, left: Array, right: Array) -> Self:
        """This check with the matches of one more pair."""
        left, right = grey_bytes(left, right)
        swapped = self.swapped_shifts
        # A view through the other camera's calibration may show any error at all, so that order is measured too.
        if self.geometry.rectifies and len(swapped) < _SWAPPED_FRAMES:
            swapped += self._measure(right, left)
        return replace(self, shifts=self.shifts + self._measure(left, right), swapped_shifts=swapped)

    def verdict(self, correction: float = 0.0) -> Alignment | None:
        """The alignment of a usable rig, or None if no frame could tell. An unusable rig raises `InputError`.

        `correction` is the vertical offset that is corrected already.
        """
        given = _alignment(self.shifts)
        swapped = _alignment(self.swapped_shifts if self.geometry.rectifies else [-shift for shift in self.shifts])
        fault = given and self._fault(given, correction)
        if swapped and not self._fault(swapped, 0) and (not given or fault or self._clearly_better(swapped, given)):
            raise InputError(f"the views look swapped: {EXCHANGE_VIEWS}")
        if fault:
            raise InputError(f"{fault} (`check=False` goes on regardless)")
        return given

    def _measure(self, left: Bytes, right: Bytes) -> tuple[Floats, ...]:
        """The disparity and the drop of each match, as one entry, or no entry if the frame has too few."""
        ours, theirs = match_corners(self.geometry.to_working(left), self.geometry.to_working(right, "right"))
        cells = np.unique((4 * ours / self.geometry.shape[::-1]).astype(int), axis=0)
        if len(ours) < _LEAST_MATCHES or len(cells) < _LEAST_CELLS:
            return ()
        return (((theirs - ours) * (-1, 1) / self.geometry.scale).astype(np.float32),)

    @property
    def _nominal_pixel(self) -> float:
        return max(1, self.geometry.input_shape[1] / _NOMINAL_WIDTH)

    def _clearly_better(self, one: Alignment, other: Alignment) -> bool:
        ours, theirs = (abs(alignment.vertical_offset) + alignment.scatter for alignment in (one, other))
        return theirs > 2 * ours + self._nominal_pixel

    def _fault(self, alignment: Alignment, correction: float) -> str | None:
        remedy = (
            "check that the calibration is this rig's, or leave it out if the views are rectified already"
            if self.geometry.rectifies
            else "pass the rig's `calibration`, which `stereofg calibrate` makes"
        )
        offset = alignment.vertical_offset
        if alignment.scatter > _MOST_SCATTER * self._nominal_pixel:
            return (
                f"the views are not rectified (rows are {offset:.1f} px apart, give or take {alignment.scatter:.1f}):"
                f" {remedy}"
            )
        if abs(offset - correction) > max(_SMALL_OFFSET, _SMALL_OFFSET_SHARE * self.geometry.input_shape[0]):
            return (
                f"the views are not rectified (a vertical offset of {offset:.1f} px): {remedy};"
                f" or, for the offset alone, pass `vertical_offset={offset:.1f}`"
            )
        if alignment.reversed > max(0.3, alignment.forward):
            return (
                f"the views are swapped or not rectified (most disparities are negative): {EXCHANGE_VIEWS}; or {remedy}"
            )
        return None


def _alignment(shifts: Sequence[Floats]) -> Alignment | None:
    if not shifts:
        return None
    disparity, drop = np.concatenate(shifts).T
    misses = np.abs(drop - np.median(drop))
    # A rig's errors spread smoothly. Matches far beyond the rest have slipped along a repeating pattern.
    kept = misses <= 6 * np.median(misses) + 0.5
    disparity, drop = disparity[kept], drop[kept]
    offset = float(np.median(drop))
    misses = np.abs(drop - offset)
    scatter = float(np.quantile(misses, 0.75))
    on_row = np.sort(disparity[misses <= 2 * scatter + 0.5])
    nearest = float(on_row[-max(5, len(on_row) // (100 * len(shifts)))])  # a few are wrong, even on the row
    return Alignment(len(drop), offset, scatter, nearest, float(np.mean(on_row < -1)), float(np.mean(on_row > 1)))
