"""Moving cut-outs pasted into a real rectified pair, so that a scene has the faults of real stereo."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np

from stereofg.errors import InputError
from stereofg.media import read_disparity, read_image
from stereofg.media.pixels import with_channels
from stereofg.parameters.arrays import Array, Bytes, Floats
from stereofg.parameters.limits import MAX_SIDE, check_integer
from stereofg.scenes.footage import Footage, Sensor, Shot, search_range


@dataclass(frozen=True)
class _Cutout:
    sprite: Floats  # BGR and coverage
    top: int
    disparity: float
    start: float  # seconds
    speed: float  # pixels a second; negative to the left


class Collage(Footage):
    """Two flat, rounded cut-outs cross a still 8-bit BGR pair, each a little nearer than all that it passes.

    `disparity` is the left view's, not finite where unknown. The cut-outs are cut from `picture`, or else from the
    left view turned upside down. A pair wider than `width` is shrunk first.
    """

    def __init__(
        self,
        left: Bytes,
        right: Bytes,
        disparity: Array,
        *,
        seed: int = 0,
        width: int | None = None,
        fps: float = 30.0,
        picture: Bytes | None = None,
    ) -> None:
        if not left.shape == right.shape == (*disparity.shape, 3) or not np.isfinite(disparity).any():
            raise InputError("a collage needs two BGR views and a disparity map with known pixels, all of one size")
        scale = 1 if width is None else min(1, check_integer("width", width, 16, MAX_SIDE) / left.shape[1])
        self.size = round(left.shape[1] * scale), round(left.shape[0] * scale)
        self.fps, self.seconds, self.settled = fps, 7.0, 2.0
        self._seed = check_integer("seed", seed, 0, 2**63)
        self._views = [self._scaled(view) for view in (left, right)]
        known = np.where(np.isfinite(disparity), disparity * scale, np.nan).astype(np.float32)
        self._disparity = cv2.resize(known, self.size, interpolation=cv2.INTER_NEAREST_EXACT)
        rng, cloth = np.random.default_rng(seed), self._scaled(left[::-1] if picture is None else picture)
        way = rng.choice((-1, 1))
        self._cutouts = sorted((self._cut(cloth, side, rng) for side in (way, -way)), key=lambda c: c.disparity)

    @classmethod
    def of_middlebury(cls, folder: str | os.PathLike[str], **options: Any) -> Self:
        """From a folder of the Middlebury stereo benchmark: im0.png, im1.png and disp0GT.pfm or disp0.pfm."""
        folder = Path(folder)
        left, right = (with_channels(read_image(folder / name), color=True) for name in ("im0.png", "im1.png"))
        truth = next(folder.glob("disp0.pfm"), folder / "disp0GT.pfm")
        return cls(left, right, read_disparity(truth), **options)

    @property
    def disparities(self) -> int:
        return search_range(max(np.nanmax(self._disparity), self._cutouts[-1].disparity))

    def _scaled(self, image: Bytes) -> Floats:
        return cv2.resize(image, self.size, interpolation=cv2.INTER_AREA).astype(np.float32)

    def _cut(self, cloth: Floats, way: int, rng: np.random.Generator) -> _Cutout:
        width, height = self.size
        cols, rows = (np.array(self.size) * rng.uniform((0.15, 0.35), (0.25, 0.55))).astype(int) + 1
        x, y, top = rng.integers(0, (width - cols + 1, height - rows + 1, height - rows + 1))
        v, u = np.meshgrid(np.linspace(-1, 1, rows), np.linspace(-1, 1, cols), indexing="ij")
        lobes = sum(0.07 * np.sin(k * np.arctan2(v, u) + rng.uniform(0, 2 * np.pi)) for k in (2, 3, 5))
        inside = np.hypot(u, v) < 0.8 + lobes
        sprite = np.dstack([cloth[y : y + rows, x : x + cols], inside]).astype(np.float32)
        sprite[..., :3] *= inside[..., None] * rng.uniform(0.7, 1.1, 3)
        disparity = np.nan_to_num(self._disparity[top : top + rows]).max() + rng.uniform(2, 5)
        speed = way * (width + cols + disparity) / rng.uniform(4, 5)
        return _Cutout(sprite, int(top), float(disparity), self.settled + rng.uniform(0, 0.5), speed)

    def _shoot(self, index: int) -> Shot:
        time, rng = index / self.fps, np.random.default_rng((self._seed, index, 1))
        (left, right), disparity = (view.copy() for view in self._views), self._disparity.copy()
        mask = np.zeros(disparity.shape, np.uint8)
        for cutout in self._cutouts:
            rows, cols = cutout.sprite.shape[:2]
            entry = -cols if cutout.speed > 0 else self.size[0] + cutout.disparity
            x = round(entry + cutout.speed * max(0, time - cutout.start))  # whole pixels keep the mask exact
            band = slice(cutout.top, cutout.top + rows)
            covered = _paste(cutout.sprite, x, left[band]) > 0.5
            _paste(cutout.sprite, x - cutout.disparity, right[band])
            mask[band][covered], disparity[band][covered] = 255, cutout.disparity
        sensor = Sensor(blur=0)
        return Shot(
            sensor.record(left, rng), sensor.record(right, rng), mask, np.zeros_like(mask), disparity, time, index
        )


def _paste(sprite: Floats, x: float, band: Floats) -> Floats:
    """Blend a sprite into the rows `band` with its left edge at `x`, and return its coverage."""
    moved = cv2.warpAffine(sprite, np.array([[1.0, 0, x], [0, 1, 0]]), band.shape[1::-1])
    band[:] = band * (1 - moved[..., 3:]) + moved[..., :3]
    return moved[..., 3]
