"""Backgrounds that move: foliage, water, screens, and light that comes and goes. Each paints frame `index` in place."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator

from stereofg.parameters.arrays import Floats
from training import patterns
from training.patterns import Shape, fractal, log_uniform, noise, step, swaying

Effect = Callable[[Floats, int], None]


def _wind(rng: Generator, shape: Shape, frames: int, reach: float) -> Callable[[Floats, int], Floats]:
    """Bends a picture by up to about `reach` pixels: whole boughs slowly, twigs faster, and all of it in gusts."""
    rows, cols = np.indices(shape, np.float32)
    gusts = np.exp(swaying(rng, frames, rng.uniform(80, 400)) * rng.uniform(0, 0.8))
    fields, signals = [], []
    for size, period, share in (120, rng.uniform(30, 120), 1.0), (30, rng.uniform(12, 40), 0.35), (7, 7, 0.1):
        for _ in range(2):
            fields.append(np.dstack([noise(rng, shape, size), 0.5 * noise(rng, shape, size)]))
            signals.append(swaying(rng, frames, period) * gusts * reach * share * 0.5)
    places, stacked, weights = np.dstack([cols, rows]), np.reshape(fields, (len(fields), -1)), np.array(signals, "f4").T

    def bend(picture: Floats, index: int) -> Floats:
        moved = places + (weights[index] @ stacked).reshape(places.shape)
        return cv2.remap(picture, moved, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)

    return bend


def _blend(picture: Floats, layer: Floats) -> None:
    picture += (layer[..., :3] - picture) * layer[..., 3:]


def foliage(rng: Generator, shape: Shape, frames: int) -> Effect:
    """Crowns with gaps in them, from distant shrubs to a tree that fills the view."""
    leaf, crown = log_uniform(rng, 1.5, 12), noise(rng, shape, rng.uniform(60, 200)) + rng.uniform(-0.6, 1.0)
    green = np.array([rng.uniform(0.3, 0.9), 1, rng.uniform(0.6, 1.25)], np.float32) * log_uniform(rng, 25, 150)
    reach, layers = log_uniform(rng, 1, 14), []
    for depth in 0.6, 1.0:
        leaves = fractal(rng, shape, 3 * leaf, 0.9)
        colors = green * depth * np.exp(fractal(rng, shape, 2 * leaf, 1.0) * rng.uniform(0.2, 0.6))[..., None]
        colors *= np.exp(0.1 * np.dstack([noise(rng, shape, 5 * leaf) for _ in range(3)]))
        coverage = step(np.minimum(2 * crown, rng.uniform(-0.3, 1.2)) + leaves, 0.4)
        layers.append((np.dstack([colors, coverage]), _wind(rng, shape, frames, reach)))

    def paint(picture: Floats, index: int) -> None:
        for layer, bend in layers:
            _blend(picture, bend(layer, index))

    return paint


def trembling(rng: Generator, shape: Shape, frames: int) -> Effect:
    """A part of the picture itself sways, as grass, curtains and hot air do."""
    where = step(noise(rng, shape, 100) + rng.uniform(-0.5, 1), 0.3)[..., None]
    bend = _wind(rng, shape, frames, log_uniform(rng, 0.7, 7))

    def paint(picture: Floats, index: int) -> None:
        picture += (bend(picture, index) - picture) * where

    return paint


def water(rng: Generator, shape: Shape, frames: int) -> Effect:
    """Ripples that grow towards the camera, and mirror now the sky and now the bank."""
    size, stretch, speed = log_uniform(rng, 1.2, 7), rng.uniform(1.5, 7), log_uniform(rng, 0.06, 0.9)
    shore = int(shape[0] * rng.uniform(0, 0.6))
    surface = shape[0] - shore, shape[1]
    nearness = np.linspace(0, 1, surface[0], dtype=np.float32)[:, None]
    waves = np.array(
        [
            noise(rng, surface, size, stretch) * (1 - nearness) + noise(rng, surface, 2 * size, stretch) * nearness
            for _ in range(8)
        ]
    )
    signals = np.array([swaying(rng, frames, 2 * np.pi / speed) for _ in waves]).T / np.sqrt(len(waves))
    deep, sky = patterns.color(rng, 15, 120), np.array([1, 0.94, 0.85], np.float32) * rng.uniform(110, 270)
    bias, softness, drift = (
        noise(rng, surface, 60, 3) * 0.5 + rng.uniform(-1.2, 0.8),
        rng.uniform(0.8, 6),
        rng.normal(0, 0.7),
    )

    def paint(picture: Floats, index: int) -> None:
        height = np.roll(np.tensordot(signals[index].astype("f4"), waves, 1), round(drift * index), 1)
        picture[shore:] = deep + (sky - deep) * step(height + bias, softness)[..., None]

    return paint


def screen(rng: Generator, shape: Shape, frames: int) -> Effect:
    rows, cols = rng.integers(6, 50, 2)
    top, left = rng.integers(0, (shape[0] - rows, shape[1] - cols))
    colors, period = [patterns.color(rng) for _ in range(2)], rng.uniform(2, 14)

    def paint(picture: Floats, index: int) -> None:
        picture[top : top + rows, left : left + cols] = colors[int(2 * index / period) % 2]

    return paint


def sunshine(rng: Generator, shape: Shape, frames: int, *, dappled: bool, cloudy: bool) -> Callable[[int], Floats]:
    """How much of the sun reaches each pixel, from 0 to 1."""
    lit = np.ones(shape, np.float32)
    if rng.random() < 0.5:  # the shade of buildings
        lit = step(noise(rng, shape, rng.uniform(50, 150)) + rng.uniform(0, 1.2), log_uniform(rng, 0.04, 0.4))
    leaves = [fractal(rng, shape, log_uniform(rng, 6, 30), 0.7) for _ in range(2)]
    crown, softness = noise(rng, shape, 110) * 1.5 + rng.uniform(-1, 1), rng.uniform(0.4, 1.8)
    winds = [_wind(rng, shape, frames, log_uniform(rng, 1, 16)) for _ in leaves] if dappled else []
    clouds, drift = noise(rng, (shape[0], 4 * shape[1]), rng.uniform(60, 400)), log_uniform(rng, 0.3, 6)
    # Boughs also part and close slowly, so that patches of sun open, stay for seconds, and shut.
    partings = [(noise(rng, shape, rng.uniform(15, 60)), swaying(rng, frames, rng.uniform(100, 600))) for _ in range(2)]
    cloud_edge = log_uniform(rng, 0.3, 3)

    def at(index: int) -> Floats:
        light = lit
        if dappled:
            parted = crown + sum(0.5 * field * signal[index] for field, signal in partings)
            light = light * step(parted + 0.7 * (winds[0](leaves[0], index) + winds[1](leaves[1], index)), softness)
        if cloudy:
            first = int(drift * index) % (3 * shape[1])
            light = light * step(clouds[:, first : first + shape[1]] + 0.3, cloud_edge)
        return light

    return at
