"""Calibrating a rig from views of a chessboard."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from stereofg.errors import InputError
from stereofg.frames import Frame, grey_bytes
from stereofg.parameters.arrays import Array, Bytes, Doubles, Floats
from stereofg.parameters.limits import check_integer, check_number
from stereofg.rig.calibration import Calibration, Mode
from stereofg.rig.camera import Camera
from stereofg.rig.check import EXCHANGE_VIEWS
from stereofg.rig.geometry import Geometry

_SEARCH_WIDTH = 1280  # the detector is slow on larger pictures, and misses their soft corners
_WINDOW = 0.3  # of the least distance between corners; a wider window reaches the next corner's edges
_LEAST_POSES = 4
_LEAST_TILT = np.radians(10)  # between two poses: parallel boards do not fix the focal length
_STILL = 0.01  # of the width, by which corners must move to make a new pose
_OUTLIER = 3.0  # times the median error, and above `_FINE` pixels
_FINE = 0.5
_STOP = (cv2.TERM_CRITERIA_COUNT + cv2.TERM_CRITERIA_EPS, 60, 1e-6)


@dataclass(frozen=True)
class Board:
    """Inner corners across and down, and the side of a square in metres."""

    cols: int
    rows: int
    square: float

    def __post_init__(self) -> None:
        for count in self.cols, self.rows:
            check_integer("a board's count of inner corners", count, 3, 100)
        check_number("the side of a square in metres (or write it as 25mm)", self.square, 1e-4, 0.5)

    @property
    def points(self) -> Floats:
        y, x, z = np.mgrid[: self.rows, : self.cols, :1]
        return (np.stack([x, y, z], axis=-1).reshape(-1, 3) * self.square).astype(np.float32)

    def find(self, image: Array) -> Floats | None:
        grey = as_bytes(image)
        shrink = max(1.0, grey.shape[1] / _SEARCH_WIDTH)
        small = cv2.resize(grey, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA)
        flags = cv2.CALIB_CB_ADAPTIVE_THRESH | cv2.CALIB_CB_NORMALIZE_IMAGE | cv2.CALIB_CB_FAST_CHECK
        found, corners = cv2.findChessboardCorners(small, (self.cols, self.rows), flags=flags)
        if not found:
            return None
        corners = (corners.reshape(self.rows, self.cols, 2) + 0.5) * shrink - 0.5
        spacing = min(np.linalg.norm(np.diff(corners, axis=axis), axis=2).min() for axis in (0, 1))
        window = (max(2, round(_WINDOW * spacing)),) * 2
        return cv2.cornerSubPix(grey, corners.reshape(-1, 1, 2), window, (-1, -1), _STOP).reshape(corners.shape)

    def find_pair(self, frame: Frame) -> tuple[Floats, Floats] | None:
        """The corners in both views, in the same order. The detector may start from any corner of the board."""
        assert frame.right is not None
        if (left := self.find(frame.image)) is None or (right := self.find(frame.right)) is None:
            return None
        turns = [turned for turn in range(4) if (turned := np.rot90(right, turn)).shape == left.shape]
        return left, np.ascontiguousarray(min(turns, key=lambda turned: np.var(turned - left, axis=(0, 1)).sum()))


@dataclass(frozen=True)
class Fit:
    mode: Mode
    error: float  # RMS over every corner of the pairs in `errors`, in pixels
    errors: dict[int, tuple[float, float]]  # of each view, by the pair's index
    passed_over: dict[int, str]  # the other pairs, and why


def as_bytes(image: Array) -> Bytes:
    return grey_bytes(image)[0]


def calibrate_rig(
    board: Board, sightings: dict[int, tuple[Floats, Floats] | None], size: tuple[int, int], *, wide: bool = False
) -> Fit:
    """Fit both cameras and their pose to what `find_pair` gave for frames of (width, height).

    `wide` takes OpenCV's rational lens model, which needs more views.
    """
    poses: dict[int, tuple[Floats, Floats]] = {}
    passed_over = {}
    for index, pair in sightings.items():
        if pair is None:
            passed_over[index] = "no board in one view or both"
        elif any(np.abs(pair[0] - seen[0]).max() < _STILL * size[0] for seen in poses.values()):
            passed_over[index] = "the same pose as an earlier pair"
        else:
            poses[index] = pair
    if len(poses) < _LEAST_POSES:
        raise InputError(
            f"both views show a board of {board.cols}x{board.rows} inner corners in {len(poses)} different poses of"
            f" {len(sightings)} pairs, and {_LEAST_POSES} are needed: `board` counts inner corners, not squares"
        )
    while True:
        mode, errors = _solve(board, list(poses.values()), size, wide)
        worst = errors.max(axis=1)
        if len(poses) == _LEAST_POSES or worst.max() <= max(_FINE, _OUTLIER * np.median(worst)):
            by_index = {index: (left, right) for index, (left, right) in zip(poses, errors.tolist(), strict=True)}
            return Fit(mode, float(np.sqrt(np.mean(errors**2))), by_index, passed_over)
        index = list(poses)[worst.argmax()]
        passed_over[index] = f"an error of {worst.max():.2f} px: blurred, or moved between the views"
        del poses[index]


def _solve(board: Board, poses: list[tuple[Floats, Floats]], size: tuple[int, int], wide: bool) -> tuple[Mode, Doubles]:
    """Each camera alone, then both together from there."""
    points = [board.points] * len(poses)
    views = [[pose[side].reshape(-1, 1, 2) for pose in poses] for side in (0, 1)]
    flags = cv2.CALIB_RATIONAL_MODEL if wide else 0
    guesses: list[Any] = []
    try:
        for view in views:
            _, matrix, distortion, turns, _ = cv2.calibrateCamera(points, view, size, None, None, flags=flags)
            guesses += [matrix, distortion]
        normals = np.array([cv2.Rodrigues(turn)[0][:, 2] for turn in turns])
        if np.abs(normals @ normals.T).min() > np.cos(_LEAST_TILT):
            raise InputError("the board faces the same way in every pair: tilt it by about 30 degrees each way")
        flags |= cv2.CALIB_USE_INTRINSIC_GUESS
        solution = cv2.stereoCalibrateExtended(points, *views, *guesses, size, None, None, flags=flags, criteria=_STOP)
    except cv2.error as error:
        raise InputError("no cameras fit these corners: take more pairs, with the board flat and tilted") from error
    left, right = Camera.from_matrix(*solution[1:3]), Camera.from_matrix(*solution[3:5])
    rotation, translation = solution[5:7]
    if translation.ravel()[0] > np.abs(translation.ravel()[1:]).max():
        raise InputError(f"the views look swapped: {EXCHANGE_VIEWS}")
    return Mode.of_pair(left, right, rotation, translation, size), solution[-1].reshape(-1, 2).astype(float)


def rectified_picture(mode: Mode, frame: Frame) -> Bytes:
    """Both views rectified, side by side, with lines along which the same points should lie."""
    assert frame.right is not None
    geometry = Geometry(frame.image.shape[:2], calibration=Calibration((mode,)))
    views = geometry.to_working(as_bytes(frame.image)), geometry.to_working(as_bytes(frame.right), "right")
    picture = cv2.cvtColor(np.hstack(views), cv2.COLOR_GRAY2BGR)
    picture[:: max(8, len(picture) // 16)] = (0, 220, 0)
    return picture
