"""What cameras and depth sensors do to a scene."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator

from stereofg.parameters.arrays import Array, Bytes, Floats
from training.patterns import Shape, log_uniform, noise, swaying


class Camera:
    """Exposure that drifts and steps, a tone curve, blur, sharpening, noise, shake and compression."""

    def __init__(self, rng: Generator, shape: Shape, frames: int, *, grey: bool, gentle: bool = False) -> None:
        """A `gentle` camera adds little, for footage that has been through a real one."""
        self._rng, self._grey, chance = rng, grey, 0.3 if gentle else 1.0
        level = log_uniform(rng, 0.15, 0.5) if rng.random() < 0.1 else rng.uniform(0.8, 1.25)
        self._gains = level * np.exp(swaying(rng, frames, rng.uniform(60, 300)) * rng.choice((0, 0.02, 0.12)))
        if rng.random() < 0.15:
            self._gains[rng.integers(frames) :] *= log_uniform(rng, 0.6, 1.5)
        if rng.random() < 0.07:
            self._gains *= 1 + rng.uniform(0.03, 0.13) * np.sin(np.arange(frames) * rng.uniform(0.5, 3))
        self._black, gamma = rng.choice((0, 0, rng.uniform(-12, 25))) * chance, np.exp(rng.normal(0, 0.12))
        self._curve = (255 * (np.arange(256) / 255) ** gamma).round().astype(np.uint8)
        self._blur = rng.uniform(0.3, 1.3) if rng.random() < 0.6 * chance else 0
        self._sharpening = rng.uniform(0.3, 1.2) if rng.random() < 0.3 * chance else 0
        self._noise = log_uniform(rng, 0.3, 7) * (0.5 if level < 0.5 else 1) * (rng.random() < max(chance, 0.4))
        grain = np.dstack([noise(rng, (2 * shape[0], 2 * shape[1]), rng.choice((1, 1, 1.6))) for _ in range(4)])
        self._grain = grain[..., :3] * rng.uniform(0.2, 1) + grain[..., 3:] * 0.7
        self._quality = int(rng.uniform(30, 95)) if rng.random() < 0.65 * chance else 0
        self._tint = np.diag(rng.uniform(0.4, 1, 3)) @ np.ones((3, 3)) / 3 if rng.random() < 0.05 else None
        self._shakes = rng.normal(0, rng.choice((0.15, 0.4, 1.5)), (frames, 2)) * (rng.random() < 0.18)

    def shaken(self, picture: Array, index: int, method: int = cv2.INTER_LINEAR) -> Array:
        if not self._shakes[index].any():
            return picture
        matrix = np.c_[np.eye(2), self._shakes[index]]
        return cv2.warpAffine(picture, matrix, picture.shape[1::-1], flags=method, borderMode=cv2.BORDER_REPLICATE)

    def __call__(self, light: Floats, index: int) -> Bytes:
        rows, cols = light.shape[:2]
        light = self.shaken(light, index)
        if self._tint is not None:  # light of one color, as from a sodium lamp or in infrared
            light = cv2.transform(light, self._tint)
        if self._blur:
            light = cv2.GaussianBlur(light, (5, 5), self._blur)
        if self._sharpening:
            light = cv2.addWeighted(light, 1 + self._sharpening, cv2.blur(light, (3, 3)), -self._sharpening, 0)
        top, left = self._rng.integers(0, (rows, cols))
        grain = self._grain[top : top + rows, left : left + cols]
        image = cv2.addWeighted(light, float(self._gains[index]), grain, self._noise, self._black, dtype=cv2.CV_8U)
        image = cv2.LUT(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) if self._grey else image, self._curve)
        if self._quality:
            coded = cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, self._quality))[1]
            image = cv2.imdecode(coded, cv2.IMREAD_UNCHANGED)
        return image


def depth_sensor(rng: Generator, shape: Shape, *, exact_edges: bool) -> Callable[[Floats], Floats]:
    """From true disparities to metres, as structured light or time of flight gives them.

    Without `exact_edges`, objects are ragged, fattened, a little out of register, and have holes beside them.
    """
    metres = rng.uniform(25, 70)  # at a disparity of 1
    scatter, levels = log_uniform(rng, 0.005, 0.2), rng.choice((0, 4, 8, 16))
    blind, dropped = noise(rng, shape, 25) + rng.uniform(-3, -0.8), rng.choice((0, rng.uniform(0, 0.1)))
    offset, fattening = rng.integers(-2, 3, 2) * (rng.random() < 0.5), int(rng.choice((1, 1, 3, 5)))
    grain, shadow = rng.choice((1, 3, 8)), int(rng.integers(1, 8))

    def measure(disparity: Floats) -> Floats:
        ragged = noise(rng, shape, 4)
        holes = (blind + 0.25 * ragged > 0) | (rng.random(shape, np.float32) < dropped)
        if not exact_edges:
            disparity = cv2.dilate(np.roll(disparity, offset, (0, 1)), np.ones((fattening,) * 2))
            holes |= cv2.dilate(disparity, np.ones((1, shadow)), anchor=(0, 0)) - disparity > 1
            disparity = np.where(ragged > 0.7, cv2.dilate(disparity, np.ones((3, 3))), disparity)
        disparity = disparity + scatter * noise(rng, shape, grain)
        disparity = np.round(disparity * levels) / levels if levels else disparity
        return np.where(holes, 0, metres / np.maximum(disparity, 0.1)).astype(np.float32)

    return measure
