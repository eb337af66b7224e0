"""What scenes are built from. Lengths are metres: x to the right of the left camera, y above the floor, z ahead."""

import colorsys
from collections.abc import Sequence
from dataclasses import dataclass
from math import cos, radians, sin
from typing import NamedTuple, Self

import cv2
import numpy as np

from stereofg.parameters.arrays import Doubles, Floats

Vector = tuple[float, float, float]

PATTERNS = ("grain", "patches", "tiles", "stripes")
TEXTURE_SIDE = 256

# What a pixel shows. In a rendered view, each actor's foreground adds the actor's number.
ROOM, MOVING_BACKGROUND, FOREGROUND = range(3)


@dataclass(frozen=True, kw_only=True)
class Mount:
    """Where a rig hangs, and how wide it sees. The default looks level, with its principal point high in the frame."""

    height: float = 2.0
    z: float = 0.0
    pitch: float = 0.0  # degrees below level; at 90 it looks straight down
    baseline: float = 0.2
    focal: float = 0.9  # frame widths
    rise: float = 0.21  # frame widths by which the principal point is above the centre


@dataclass(frozen=True)
class Rig:
    """A rectified pair at one frame size."""

    focal: float  # pixels
    centre: tuple[float, float]  # principal point (x, y), the same in both views
    baseline: float = Mount.baseline
    height: float = Mount.height
    z: float = Mount.z
    pitch: float = Mount.pitch

    @classmethod
    def for_size(cls, width: int, height: int, mount: Mount = Mount()) -> Self:
        centre = (width - 1) / 2, (height - 1) / 2 - mount.rise * width
        return cls(mount.focal * width, centre, mount.baseline, mount.height, mount.z, mount.pitch)

    def depth(self, point: Vector) -> float:
        """Along the optical axis."""
        return (point[2] - self.z) * cos(radians(self.pitch)) + (self.height - point[1]) * sin(radians(self.pitch))

    def project(self, point: Vector) -> tuple[float, float]:
        """The (x, y) of a point in the left view."""
        down = (self.height - point[1]) * cos(radians(self.pitch)) - (point[2] - self.z) * sin(radians(self.pitch))
        scale = self.focal / self.depth(point)
        return self.centre[0] + scale * point[0], self.centre[1] + scale * down


@dataclass(frozen=True)
class Material:
    """A surface's color and texture."""

    color: Vector  # blue, green, red, from 0 to 255
    contrast: float = 0.15  # the texture's standard deviation over the color; 0 is blank
    pattern: str = "grain"

    @classmethod
    def random(cls, rng: np.random.Generator, saturation: float = 0.8, least_value: float = 50) -> Self:
        hue, depth, value, contrast, pattern = rng.random(5)
        color = colorsys.hsv_to_rgb(hue, saturation * (0.2 + 0.8 * depth), least_value + value * (190 - least_value))
        return cls(color, 0.08 + 0.12 * contrast, PATTERNS[int(pattern * len(PATTERNS))])


class Solid(NamedTuple):
    """An ellipsoid or a box, turned by `roll` radians about the z axis."""

    centre: Vector
    radii: Vector
    material: Material
    roll: float = 0.0
    box: bool = False
    label: int = FOREGROUND


def pack(solids: Sequence[Solid], swatch: int) -> Doubles:
    """One row a solid, as `raycast.draw` reads it. Each takes its own swatch of the texture, counted from `swatch`."""
    rows = [
        (*s.centre, *s.radii, s.roll, s.box, s.label, *m.color, m.contrast, PATTERNS.index(m.pattern), number)
        for number, s in enumerate(solids, swatch)
        for m in [s.material]
    ]
    return np.array(rows, np.float64).reshape(-1, 15)


def smooth_noise(rng: np.random.Generator, sigma: float) -> Floats:
    """A square of blurred noise that tiles, with unit variance."""
    frequency = np.hypot(np.fft.fftfreq(TEXTURE_SIDE)[:, None], np.fft.rfftfreq(TEXTURE_SIDE))
    spectrum = np.fft.rfft2(rng.standard_normal((TEXTURE_SIDE, TEXTURE_SIDE)))
    noise = np.fft.irfft2(spectrum * np.exp(-2 * (np.pi * sigma * frequency) ** 2))
    return ((noise - noise.mean()) / noise.std()).astype(np.float32)


def make_textures(rng: np.random.Generator) -> Floats:
    """(pattern, row, column, BGR), with zero mean and about unit variance."""
    fine, medium, coarse = (smooth_noise(rng, sigma * rng.uniform(0.9, 1.3)) for sigma in (0.8, 2.5, 7))
    tiles = rng.standard_normal((rng.integers(8, 20), rng.integers(6, 14)))
    rows, cols = np.mgrid[:TEXTURE_SIDE, :TEXTURE_SIDE] * (2 * np.pi / TEXTURE_SIDE)
    layers = [
        0.7 * medium + 0.5 * coarse,
        np.tanh(4 * (coarse + 0.3 * medium)),
        cv2.resize(tiles, fine.shape, interpolation=cv2.INTER_NEAREST),
        np.tanh(3 * np.sin(rng.integers(10, 24) * rows + rng.integers(-8, 9) * cols + 0.5 * coarse)),
    ]
    tint = 0.2 * np.dstack([medium.T, coarse.T, -medium.T])
    return np.array([(0.8 * layer + 0.6 * fine)[..., None] + tint for layer in layers], np.float32)
