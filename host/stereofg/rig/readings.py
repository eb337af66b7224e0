"""The ways to take a calibration that leaves something open, and whether they would give the same distances."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from stereofg.parameters.limits import check_flag
from stereofg.rig.calibration import Calibration, Mode
from stereofg.rig.camera import Camera
from stereofg.rig.sizes import Size, off_centre, usual_sizes

# What may be unknown, and how the user can say it.
DOUBTS = {
    "unit": "the calibration names no unit, and may count chessboard squares: pass `load_calibration(unit=)`",
    "size": "the calibration does not name the frame size that it was made at: pass `load_calibration(size=)`",
    "fisheye": "the calibration does not say whether its lenses are fisheye or pinhole: pass `load_calibration(lens=)`",
    "rectified": "the views may be rectified already or raw: pass `rectified=True` or `rectified=False`",
    "intrinsics": "the calibration does not give the focal length of the rectified views: pass `intrinsics`",
}

_SAME_DISTANCE = 0.03  # about the error of a fair calibration
_PROBED_DISPARITY = 1 / 32  # of the width: a person a few metres away
_RECTIFIED_HANDICAP = 1.25  # a file describes raw views, so those have the benefit of the doubt
_OFF_CENTRE_HANDICAP = 10.0  # times the square of `off_centre`: 1.1 at 10%, and 1.5 at 22%


@dataclass(frozen=True)
class Reading:
    """One answer to each question that a calibration file leaves open."""

    size: Size | None = None  # that was calibrated, where the file names none
    fisheye: bool = False  # four distortion terms of no named model are those of a fisheye
    rectified: bool = False  # the views are rectified already, though the file describes raw ones

    def __post_init__(self) -> None:
        check_flag("fisheye", self.fisheye)
        check_flag("rectified", self.rectified)

    def __str__(self) -> str:
        parts = ["the views are rectified already" if self.rectified else "the views are raw"]
        parts += ["the lenses are fisheye"] * self.fisheye
        parts += [f"the calibration was made at {self.size[0]}x{self.size[1]}"] if self.size else []
        return ", and ".join(parts)


@dataclass(frozen=True)
class Readings:
    """The readings of a calibration that are open for frames of `shape`. `camera` is that of rectified views."""

    calibration: Calibration
    shape: tuple[int, int]
    camera: Camera | None
    rectified: bool | None

    def all(self) -> list[Reading]:
        """The likeliest comes first."""
        first = self.calibration.modes[0]
        sizes = [None] if first.size else first.sizes_for(self.shape)
        lenses = [False] if self.calibration.names_lens else [False, True]
        views = [False, True] if self.rectified is None else [self.rectified]
        if self.mode(Reading(sizes[0])).rectified:
            views = [False]  # the file itself says so
        readings = (Reading(size, fisheye, rectified) for rectified, size, fisheye in product(views, sizes, lenses))
        return [reading for reading in readings if not (reading.rectified and reading.fisheye)]

    def mode(self, reading: Reading) -> Mode:
        modes = tuple(replace(mode, size=mode.size or reading.size) for mode in self.calibration.modes)
        mode = replace(self.calibration, modes=modes).for_shape(self.shape)
        if reading.fisheye:
            mode = replace(mode, left=replace(mode.left, fisheye=True), right=replace(mode.right, fisheye=True))
        return mode.as_rectified(self.camera) if reading.rectified else mode

    def handicap(self, reading: Reading) -> float:
        """The factor by which a reading must fit the frames better, to make up for being the less likely one."""
        off = off_centre(self.calibration.modes[0].principal_point, reading.size) if reading.size else 0
        return (_RECTIFIED_HANDICAP if reading.rectified else 1) * (1 + _OFF_CENTRE_HANDICAP * off**2)

    def doubts(self, reading: Reading, rivals: Iterable[Reading]) -> tuple[str, ...]:
        """The keys of `DOUBTS` that stand between this reading and metres, while its `rivals` are not ruled out."""
        found = {"unit"} if not self.calibration.metric else set()
        mode = self.mode(reading)
        for rival in rivals:
            if rival != reading and not _same_distances(mode, self.mode(rival)):
                found |= {name for name, value in vars(rival).items() if value != getattr(reading, name)}
        if reading.size and reading.size not in usual_sizes(self.shape[::-1]):
            found.add("size")
        raw = self.mode(replace(reading, rectified=False))
        if reading.rectified and not (raw.rectified or raw.projections or self.camera):
            # Programs choose the focal length: the raw one, one that crops the margins, or one that keeps them.
            focals = [raw.left.fx, raw.usual_projection(0).fx, raw.usual_projection(1).fx]
            if raw.left.fisheye or not self.calibration.names_lens or np.ptp(focals) > _SAME_DISTANCE * focals[0]:
                found.add("intrinsics")
        return tuple(name for name in DOUBTS if name in found)


def _same_distances(one: Mode, other: Mode) -> bool:
    """Whether points all over the picture would be at the same depth."""
    assert one.size is not None
    left = (np.mgrid[1:6, 1:6].reshape(2, -1) / 6 * np.reshape(one.size, (2, 1))).T
    right = left.copy()
    right[:, 0] -= _PROBED_DISPARITY * one.size[0] - one.disparity(left, left)
    ours, theirs = (mode.disparity(left, right) / mode.left.fx for mode in (one, other))
    return bool(np.quantile(np.abs(theirs - ours) - _SAME_DISTANCE * np.abs(ours), 0.75) < 0)
