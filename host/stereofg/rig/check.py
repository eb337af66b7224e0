"""Whether a rig's views are in the right order and line up row by row. A dense matcher never says."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stereofg.errors import InputError
from stereofg.frames import grey_bytes
from stereofg.parameters.arrays import Array, Doubles
from stereofg.rig.calibration import Mode
from stereofg.rig.geometry import Geometry
from stereofg.rig.matching import match_corners
from stereofg.rig.warps import WIDEST

EXCHANGE_VIEWS = "exchange them, or turn the source's `swap` on or off"

_CHECK_WIDTH = 640
_LEAST_MATCHES = 24
_LEAST_CELLS = 5  # of a 4x4 grid: a clock or a lamp in a dark frame says nothing about the rig
_MATCHING_NOISE = 0.05  # pixels; row errors that differ by less say nothing
_LEAST_STRETCH = 0.1  # beyond a lens's field of view, all pixels have the same ray

# Row errors are in pixels of a picture of this width, so that a verdict does not depend on the working size.
_NOMINAL_WIDTH = 320
_MOST_SCATTER = 1.0  # by which a quarter of the matches miss the common offset
_RECTIFIED_SCATTER = 0.35  # the same, in views that a good calibration has rectified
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

    @property
    def misfit(self) -> float:
        """How badly the rows line up. An offset counts for less than scatter, since a rig's drift makes one too."""
        return _MATCHING_NOISE + self.scatter + abs(self.vertical_offset) / 4


@dataclass(frozen=True)
class RigCheck:
    """The matches between the views as they were given, in the frames so far. Dark and blank frames add none."""

    geometry: Geometry  # only shrinks to the size of the check
    matches: tuple[Doubles, ...] = ()  # for each frame, the input pixels of each match: (2 views, n, 2)

    @classmethod
    def of(cls, shape: tuple[int, int]) -> Self:
        return cls(Geometry(shape, working_width=_CHECK_WIDTH))

    def after(self, left: Array, right: Array) -> Self:
        """This check with the matches of one more pair."""
        ours, theirs = match_corners(*map(self.geometry.to_working, grey_bytes(left, right)))
        cells = np.unique((4 * ours / self.geometry.shape[::-1]).astype(int), axis=0)
        if len(ours) < _LEAST_MATCHES or len(cells) < _LEAST_CELLS:
            return self
        matches = np.array([self.geometry.points_to_input(*view.T.astype(float)) for view in (ours, theirs)])
        return replace(self, matches=(*self.matches, matches.transpose(0, 2, 1)))

    def alignment(self, mode: Mode | None, *, swapped: bool = False) -> Alignment:
        """How the matches line up through one calibration, or through none. There must be some."""
        left, right = np.concatenate(self.matches, axis=1)[:: -1 if swapped else 1]
        disparity, drop, stretch = _shifts(mode, left, right)
        misses = np.abs(drop - np.median(drop)) / stretch
        # A rig's errors spread smoothly. Matches far beyond the rest have slipped along a repeating pattern.
        kept = misses <= 6 * np.median(misses) + 0.5
        offset = float(np.median(drop[kept]))
        misses = (np.abs(drop - offset) / stretch)[kept]
        scatter = float(np.quantile(misses, 0.75))
        on_row = np.sort(disparity[kept][misses <= 2 * scatter + 0.5])
        nearest = float(on_row[-max(5, len(on_row) // (100 * len(self.matches)))])  # a few are wrong, even on the row
        return Alignment(len(misses), offset, scatter, nearest, float(np.mean(on_row < -1)), float(np.mean(on_row > 1)))

    def looks_rectified(self) -> bool:
        """Whether the views line up as they are, as well as those of a rectified rig do."""
        return self.alignment(None).scatter < _RECTIFIED_SCATTER * self._nominal_pixel

    def refuse_faults(self, given: Alignment, swapped: Alignment, correction: float, remedy: str) -> None:
        """Raise `InputError` for an unusable rig. `correction` is the vertical offset that is corrected already."""
        fault = self._fault(given, correction, remedy)
        if not self._fault(swapped, 0, remedy) and (fault or self._clearly_better(swapped, given)):
            raise InputError(f"the views look swapped: {EXCHANGE_VIEWS}")
        if fault:
            raise InputError(f"{fault} (`check=False` goes on regardless)")

    @property
    def _nominal_pixel(self) -> float:
        return max(1, self.geometry.input_shape[1] / _NOMINAL_WIDTH)

    def _clearly_better(self, one: Alignment, other: Alignment) -> bool:
        ours, theirs = (abs(alignment.vertical_offset) + alignment.scatter for alignment in (one, other))
        return theirs > 2 * ours + self._nominal_pixel

    def _fault(self, alignment: Alignment, correction: float, remedy: str) -> str | None:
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


def _shifts(mode: Mode | None, left: Doubles, right: Doubles) -> tuple[Doubles, Doubles, Doubles]:
    """Each match's disparity and drop after rectifying, and by how much rectifying has stretched the rows there."""
    if mode is None or mode.rectified:
        return left[:, 0] - right[:, 0], right[:, 1] - left[:, 1], np.ones(len(left))
    ours, theirs = mode.rectify(left, "left"), mode.rectify(right, "right")
    across, down = (mode.rectify(right + step, "right")[:, 1] - theirs[:, 1] for step in np.eye(2))
    in_frame = np.abs(ours).max(axis=1) < WIDEST * mode.left.fx
    disparity = np.where(in_frame, ours[:, 0] - theirs[:, 0], 0)
    return disparity, theirs[:, 1] - ours[:, 1], np.maximum(np.hypot(across, down), _LEAST_STRETCH)
