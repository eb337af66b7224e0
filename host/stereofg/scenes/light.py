"""The light in a scene: an even ambient part, a sun that casts shadows, lamps, and the camera's gain."""

from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import product
from math import cos, inf, pi, prod, sin

import cv2
import numpy as np

from stereofg.parameters.arrays import Bytes, Doubles
from stereofg.scenes.solids import FOREGROUND, Solid, Vector, smooth_noise

# Shadows are drawn on a map of the floor, onto which every point is projected along the sun's rays.
_MAP_SIDE = 512
_CELLS_PER_METRE = 40

_CUBE = np.array(list(product((-1.0, 1.0), repeat=3)))
_SPHERE = np.array([point for point in product(range(-2, 3), repeat=3) if max(map(abs, point)) == 2], float)
_SPHERE /= np.linalg.norm(_SPHERE, axis=1, keepdims=True)


@dataclass(frozen=True)
class GainStep:
    """From `time` on, the camera's gain is multiplied by `factor`."""

    time: float
    factor: float


@dataclass(frozen=True)
class Lamp:
    """A warm light that falls to half of its `strength` at `reach` metres. It casts no shadow."""

    position: Vector
    _: KW_ONLY
    strength: float = 0.9
    reach: float = 2.5
    on: float = 0.0
    off: float = inf
    flicker_hertz: float = 0.0

    def row(self, time: float, gain: float) -> tuple[float, ...]:
        strength = gain * self.strength * (1 + cos(2 * pi * self.flicker_hertz * time)) / 2
        return *self.position, self.reach, 0.75 * strength, 0.92 * strength, strength


@dataclass(frozen=True, kw_only=True)
class Light:
    """Levels are factors on the materials' colors."""

    ambient: float = 0.8
    sun: float = 0.3
    dapple: bool = False  # the sun shines through a swaying canopy
    lamps: Sequence[Lamp] = ()
    gains: Sequence[GainStep] = ()

    def at(self, time: float) -> tuple[tuple[float, float], Doubles]:
        """The levels and the lamps, as `raycast.shade` takes them."""
        gain = float(prod(step.factor for step in self.gains if step.time <= time))
        lamps = [lamp.row(time, gain) for lamp in self.lamps if lamp.on <= time < lamp.off]
        return (gain * self.ambient, gain * self.sun), np.array(lamps, float).reshape(-1, 7)


class Sun:
    """The sun's direction, which the seed sets, and the shadows that follow from it."""

    def __init__(self, rng: np.random.Generator) -> None:
        x, z = rng.choice((-1, 1)) * rng.uniform(0.4, 0.9), -rng.uniform(0.3, 0.7)
        self.direction = tuple(np.array([x, 1, z]) / np.linalg.norm([x, 1, z]))
        self.onto_map = _CELLS_PER_METRE * np.array([[1, -x, 0, _MAP_SIDE / _CELLS_PER_METRE / 2], [0, -z, 1, 0]])
        self.clear = np.zeros((_MAP_SIDE, _MAP_SIDE), np.uint8)
        self._boughs = smooth_noise(rng, 7), smooth_noise(rng, 4)

    def cast(self, solids: Iterable[Solid]) -> Bytes:
        """How far foreground hides the sun from each cell of the map."""
        cover = self.clear.copy()
        for solid in solids:
            if solid.label >= FOREGROUND:
                c, s = cos(solid.roll), sin(solid.roll)
                outline = (_CUBE if solid.box else _SPHERE) * solid.radii @ [[c, s, 0], [-s, c, 0], [0, 0, 1]]
                cells = (outline + solid.centre) @ self.onto_map[:, :3].T + self.onto_map[:, 3]
                cv2.fillConvexPoly(cover, cv2.convexHull((16 * cells).astype(np.int32)), 255, shift=4)
        return cv2.GaussianBlur(cover, (5, 5), 0)

    def canopy(self, time: float) -> Bytes:
        """The same for two layers of leaves, which sway and drift against each other."""
        shifts = (
            (round(6 * sin(2.3 * time) + 3 * time), round(9 * sin(3.1 * time))),
            (round(-8 * time), round(5 * time)),
        )
        leaves = sum(np.roll(bough, shift, (0, 1)) for bough, shift in zip(self._boughs, shifts, strict=True))
        tile = np.clip(128 + 200 * leaves, 0, 255).astype(np.uint8)
        return np.tile(tile, (_MAP_SIDE // len(tile),) * 2)
