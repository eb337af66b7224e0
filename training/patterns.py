"""Random pictures and signals, of which the composites are made. Pictures are float BGR in grey levels."""

from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from stereofg.parameters.arrays import Array, Floats
from training.datasets import photographs

Shape = tuple[int, int]


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def noise(rng: Generator, shape: Shape, size: float, stretch: float = 1.0) -> Floats:
    """Smooth noise of unit variance, with blobs about `size` pixels high and `stretch` times as wide."""
    coarse = rng.standard_normal((int(shape[0] / size) + 3, int(shape[1] / size / stretch) + 3), np.float32)
    field = cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)
    return field / (field.std() + 1e-6)


def fractal(rng: Generator, shape: Shape, size: float, roughness: float = 0.6) -> Floats:
    octaves = [noise(rng, shape, max(1, size / 2**octave)) * roughness**octave for octave in range(4)]
    total = np.sum(octaves, axis=0)
    return total / (total.std() + 1e-6)


def step(values: Array, softness: float) -> Floats:
    """From 0 well below zero to 1 well above."""
    return np.clip(0.5 + values * np.float32(1 / softness), 0, 1)


def swaying(rng: Generator, frames: int, period: float) -> Floats:
    """A signal of about unit size that swings with about this period, in frames, as a branch does."""
    frequencies = 2 * np.pi / period * rng.uniform(0.5, 1.5, 5)
    return (np.sin(np.arange(frames)[:, None] * frequencies + rng.uniform(0, 7, 5)).sum(axis=1) / 1.6).astype("f4")


def color(rng: Generator, low: float = 8, high: float = 240) -> Floats:
    """Most things are nearly grey, and many are dark."""
    level = rng.uniform(low, high) if rng.random() < 0.6 else log_uniform(rng, low, high)
    return np.clip(level * np.exp(rng.normal(0, rng.choice((0.02, 0.08, 0.2, 0.5)), 3)), 0, 255).astype(np.float32)


def cropped(rng: Generator, picture: Array, shape: Shape, most_zoom: float = 2.0) -> Floats:
    """A random part of a picture, perhaps mirrored, at `shape`."""
    fits = max(shape[0] / picture.shape[0], shape[1] / picture.shape[1])
    zoom = fits * log_uniform(rng, 1, max(1.01, most_zoom / fits))
    rows, cols = (max(1, min(side, round(wanted / zoom))) for side, wanted in zip(picture.shape, shape, strict=False))
    top, left = rng.integers(0, (picture.shape[0] - rows + 1, picture.shape[1] - cols + 1))
    part = picture[top : top + rows, left : left + cols][:, :: rng.choice((-1, 1))]
    method = cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC
    return cv2.resize(np.ascontiguousarray(part), shape[::-1], interpolation=method).astype(np.float32)


def recolored(rng: Generator, picture: Floats) -> Floats:
    if rng.random() < 0.3:
        picture = picture[..., rng.permutation(3)]
    grey = picture.mean(axis=2, keepdims=True)
    return np.maximum(grey + (picture - grey) * rng.uniform(0.2, 1.3), 0) * np.exp(rng.normal(0, 0.06, 3)).astype("f4")


def cloth(rng: Generator, shape: Shape, data: Path) -> Floats:
    """Plain, creased, striped or printed."""
    base, kind = color(rng), rng.random()
    if kind < 0.15:
        return recolored(rng, cropped(rng, photographs(data)[rng.integers(len(photographs(data)))], shape))
    pattern = fractal(rng, shape, log_uniform(rng, 2, 25)) * rng.choice((0.0, 0.03, 0.08, 0.2))
    if kind < 0.3:
        rows, cols = np.indices(shape) * rng.uniform(0, 1, (2, 1, 1))
        pattern = pattern + np.sign(np.sin(rows + cols)).astype(np.float32) * rng.uniform(0.05, 0.4)
    return base * np.exp(pattern)[..., None]


def ground(rng: Generator, shape: Shape) -> Floats:
    """Asphalt, concrete, carpet or tiles, with a few lines on it."""
    grain = fractal(rng, shape, log_uniform(rng, 1.5, 12), 0.8) * log_uniform(rng, 0.003, 0.12)
    picture = color(rng, 50, 220) * np.exp(grain + noise(rng, shape, 80) * rng.uniform(0, 0.12))[..., None]
    picture = 0.5 * (picture + picture.mean(axis=2, keepdims=True))
    if rng.random() < 0.4:
        side, angle = rng.uniform(10, 45), rng.uniform(0, np.pi)
        rows, cols = np.indices(shape) / side
        u, v = rows * np.cos(angle) + cols * np.sin(angle), cols * np.cos(angle) - rows * np.sin(angle)
        shades = np.exp(rng.normal(0, rng.uniform(0, 0.12), (64, 64)))[u.astype(int) % 64, v.astype(int) % 64]
        joints = 1 - rng.uniform(0.05, 0.4) * (np.minimum(u % 1, v % 1) < 1.2 / side)
        picture *= (shades * joints)[..., None].astype(np.float32)
    for _ in range(rng.integers(0, 6)):
        ends = rng.integers(-50, max(shape) + 50, (2, 2)).tolist()
        cv2.line(picture, *ends, color(rng, 30, 250).tolist(), int(rng.integers(1, 6)))
    return cv2.GaussianBlur(picture, (0, 0), 0.6)


def card(rng: Generator, shape: Shape) -> Floats:
    """What a programmer draws for a first try: one flat color, or noise of some grain, or stripes."""
    base, kind = color(rng, 20, 235), rng.random()
    if kind < 0.25:
        return np.full((*shape, 3), base, np.float32)
    grain, strength = rng.choice((1, 1, 2, 3, 6)), log_uniform(rng, 0.04, 0.45)
    pattern = np.dstack([noise(rng, shape, grain) for _ in range(3 if rng.random() < 0.3 else 1)])
    if kind < 0.4:
        pattern += np.sign(np.sin(np.arange(shape[1], dtype=np.float32) * rng.uniform(0.3, 1.5)))[:, None]
    return np.clip(base * (1 + strength * pattern), 0, 255).astype(np.float32)
