"""Sparse matches between two views, found without assuming that they are rectified or in the right order."""

import cv2
import numpy as np

from stereofg.parameters.arrays import Bytes, Flags, Floats

_CORNERS = 1000
_RADIUS = 6  # of a patch
_LEAST_CONTRAST = 2.0  # grey levels; below it a patch is noise
_LEAST_CORRELATION = 0.75
_AMBIGUITY = 0.6  # the best patch's distance over the next best's, above which a match is one of a repeating pattern
_NEIGHBOURS = 8


def match_corners(left: Bytes, right: Bytes) -> tuple[Floats, Floats]:
    """The (x, y) of the same points in each view, to a fraction of a pixel."""
    (ours, our_patches), (theirs, their_patches) = _corners(left), _corners(right)
    if min(len(ours), len(theirs)) <= _NEIGHBOURS:
        return ours[:0], ours[:0]
    distance = 1 - our_patches @ their_patches.T
    best = distance.argmin(axis=1)
    least, second = np.partition(distance, 1, axis=1)[:, :2].T
    mutual = distance.argmin(axis=0)[best] == np.arange(len(ours))
    sure = mutual & (least < 1 - _LEAST_CORRELATION) & (least < _AMBIGUITY * second)
    ours, theirs = ours[sure], theirs[best[sure]]
    if len(ours) <= _NEIGHBOURS:
        return ours[:0], ours[:0]
    refined, found, _ = cv2.calcOpticalFlowPyrLK(
        _local_contrast(left),
        _local_contrast(right),
        ours,
        theirs.copy(),
        winSize=(2 * _RADIUS + 1,) * 2,
        maxLevel=0,
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
    )
    kept = found.ravel().astype(bool) & (np.abs(refined - theirs).max(axis=1) < 2) & _supported(ours, refined - ours)
    ours, theirs = ours[kept], refined[kept]
    # The widest matches set the disparity range. On a repeating pattern they are wrong, and support each other.
    widest = np.argsort(-np.abs(theirs - ours)[:, 0])[: len(ours) // 8]
    repeated = [index for index in widest if _has_rival(left, right, ours[index], theirs[index])]
    return np.delete(ours, repeated, axis=0), np.delete(theirs, repeated, axis=0)


def _has_rival(left: Bytes, right: Bytes, ours: Floats, theirs: Floats) -> bool:
    """Whether another place in the match's row, corner or not, fits nearly as well."""
    side, cols = 2 * _RADIUS + 1, right.shape[1]
    row = cv2.getRectSubPix(right, (cols, side), ((cols - 1) / 2, float(theirs[1])))
    patch = cv2.getRectSubPix(left, (side, side), ours.tolist())
    distance = 1.1 - cv2.matchTemplate(row, patch, cv2.TM_CCOEFF_NORMED)[0]  # far from 0: near twins are rivals
    own = np.abs(np.arange(len(distance)) + _RADIUS - theirs[0]) < 4
    return bool(distance[own].min(initial=2) > _AMBIGUITY * distance[~own].min(initial=2))


def _corners(image: Bytes) -> tuple[Floats, Floats]:
    """Corners, and their patches with zero mean and unit length."""
    inside = np.zeros_like(image)
    inside[_RADIUS:-_RADIUS, _RADIUS:-_RADIUS] = 1
    corners = cv2.goodFeaturesToTrack(image, _CORNERS, 0.001, max(3, image.shape[1] // 100), mask=inside, blockSize=5)
    points = np.zeros((0, 2), np.float32) if corners is None else corners.reshape(-1, 2)
    x, y = points.astype(int).T[..., None, None]
    offsets = np.arange(-_RADIUS, _RADIUS + 1)
    smooth = cv2.GaussianBlur(image.astype(np.float32), (3, 3), 0)  # a corner is found only to a whole pixel
    patches = smooth[y + offsets[:, None], x + offsets].reshape(len(points), offsets.size**2)
    patches -= patches.mean(axis=1, keepdims=True)
    contrast = patches.std(axis=1)
    clear = contrast > _LEAST_CONTRAST
    return points[clear], patches[clear] / (contrast[clear, None] * offsets.size)


def _local_contrast(image: Bytes) -> Bytes:
    """The image without its local brightness and gain, in which two cameras differ."""
    detail = image - cv2.GaussianBlur(image.astype(np.float32), (0, 0), 3)
    strength = np.sqrt(cv2.GaussianBlur(detail * detail, (0, 0), 3) + _LEAST_CONTRAST**2)
    return np.clip(128 + 48 * detail / strength, 0, 255).astype(np.uint8)


def _supported(points: Floats, shifts: Floats) -> Flags:
    """Whether two of a match's neighbours move as it does, which by chance they do not."""
    apart = np.linalg.norm(points[:, None] - points, axis=2)
    nearest = np.argsort(apart, axis=1)[:, 1 : _NEIGHBOURS + 1]
    allowed = 1 + np.take_along_axis(apart, nearest, axis=1)[..., None] * (0.2, 0.1)  # slant in x, roll in y
    return (np.abs(shifts[nearest] - shifts[:, None]) < allowed).all(axis=2).sum(axis=1) >= 2
