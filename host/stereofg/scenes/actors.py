"""What moves in a scene. An actor gets an identically seeded generator on every frame, to draw its looks from."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from math import cos, pi, sin
from typing import Any, Protocol, Self

import numpy as np

from stereofg.scenes.solids import MOVING_BACKGROUND, Material, Solid, Vector

_STRIDE = 1.4  # metres to a cycle of both legs
_HEAD_CENTRE, _HEAD_RADIUS = 1.62, 0.135  # of a figure of 1.75 m
_SKIN = np.array([130.0, 155.0, 200.0])


class Actor(Protocol):
    def solids(self, time: float, rng: np.random.Generator) -> list[Solid]: ...


@dataclass(frozen=True)
class Route:
    """Straight walks between (time, x, z) waypoints. Before the first and after the last, it stands still."""

    waypoints: Sequence[Vector]
    repeat: bool = False  # start again, one round's time after each moment

    @classmethod
    def standing(cls, x: float, z: float) -> Self:
        return cls([(0, x, z)])

    @classmethod
    def crossing(cls, start: float, z: float, *, speed: float = 1.3, leftward: bool = False) -> Self:
        """Right across the view at one distance, from out of sight at time `start`."""
        edge = -out_of_sight(z) if leftward else out_of_sight(z)
        return cls([(start, -edge, z), (start + 2 * abs(edge) / speed, edge, z)])

    def at(self, time: Any) -> tuple[Any, Any, Any]:
        """x, z and the distance walked, at one time or at an array of them."""
        times, xs, zs = np.array(self.waypoints, float).T
        if self.repeat:
            time = times[0] + (time - times[0]) % (times[-1] - times[0])
        walked = np.append(0, np.hypot(np.diff(xs), np.diff(zs)).cumsum())
        x, z, distance = (np.interp(time, times, values) for values in (xs, zs, walked))
        return x, z, distance


def out_of_sight(z: float) -> float:
    """How far to the side a figure at this distance is outside both views."""
    return 0.56 * z + 0.8


@dataclass(frozen=True)
class Figure:
    """A person made of ellipsoids, whose limbs swing as it walks. A material left out is drawn from the seed."""

    route: Route
    _: KW_ONLY
    height: float = 1.75
    girth: float = 1.0
    shirt: Material | None = None
    trousers: Material | None = None
    skin: Material | None = None

    @property
    def stature(self) -> float:
        """The very top of its head."""
        return (_HEAD_CENTRE + _HEAD_RADIUS) * self.height / 1.75

    def solids(self, time: float, rng: np.random.Generator) -> list[Solid]:
        shirt, trousers = self.shirt or Material.random(rng), self.trousers or Material.random(rng)
        skin = self.skin or Material(tuple(_SKIN * rng.uniform(0.4, 1)), 0.06)
        x, z, walked = self.route.at(time)
        swing = 0.3 * sin(2 * pi * walked / _STRIDE)
        tall, wide = self.height / 1.75, self.girth * self.height / 1.75

        def limb(side: float, joint: float, length: float, radius: float, roll: float, material: Material) -> Solid:
            half = length * tall / 2
            centre = x + side * wide + half * sin(roll), joint * tall - half * cos(roll), z
            return Solid(centre, (radius * wide, half, radius * wide), material, roll)

        return [
            Solid((x, _HEAD_CENTRE * tall, z), (0.105 * wide, _HEAD_RADIUS * tall, 0.11 * wide), skin),
            Solid((x, 1.18 * tall, z), (0.23 * wide, 0.36 * tall, 0.16 * wide), shirt),
            Solid((x, 0.88 * tall, z), (0.2 * wide, 0.18 * tall, 0.14 * wide), trousers),
            limb(-0.085, 1.0, 1.08, 0.105, swing, trousers),
            limb(0.085, 1.0, 1.08, 0.105, -swing, trousers),
            limb(-0.17, 1.48, 0.68, 0.07, -0.18 - 0.5 * swing, shirt),
            limb(0.17, 1.48, 0.68, 0.07, 0.18 + 0.5 * swing, shirt),
        ]


@dataclass(frozen=True)
class Crate:
    """A foreground box that slides along the floor."""

    route: Route
    _: KW_ONLY
    size: Vector = (0.7, 0.7, 0.5)
    material: Material | None = None

    def solids(self, time: float, rng: np.random.Generator) -> list[Solid]:
        x, z, _ = self.route.at(time)
        width, height, depth = self.size
        material = self.material or Material.random(rng)
        return [Solid((x, height / 2, z), (width / 2, height / 2, depth / 2), material, box=True)]


@dataclass(frozen=True)
class Bush:
    """Leaves that wave in the wind. They are background."""

    centre: Vector
    _: KW_ONLY
    radius: float = 0.8
    leaves: int = 120
    sway: float = 0.1

    def solids(self, time: float, rng: np.random.Generator) -> list[Solid]:
        places = self.centre + rng.standard_normal((self.leaves, 3)) * self.radius * (0.5, 0.5, 0.15)
        phase, hertz, roll, tone = rng.uniform((0, 0.7, 0, 0.5), (2 * pi, 1.9, pi, 1.4), (self.leaves, 4)).T
        wind = 0.6 * np.sin(2 * pi * hertz * time + phase) + 0.4 * np.sin(2 * pi * 0.83 * time + places[:, 1])
        places += self.sway * wind[:, None] * (1, 0.3, 0)
        return [
            Solid(place, (0.12, 0.055, 0.02), Material((45 * t, 120 * t, 60 * t)), turn, label=MOVING_BACKGROUND)
            for place, turn, t in zip(places.tolist(), roll + 0.5 * wind, tone, strict=True)
        ]


@dataclass(frozen=True)
class Screen:
    """A panel that blinks between two pictures. It is background."""

    centre: Vector
    _: KW_ONLY
    hertz: float = 3.3

    def solids(self, time: float, rng: np.random.Generator) -> list[Solid]:
        pictures = Material.random(rng), Material.random(rng, least_value=150)
        picture = pictures[int(2 * self.hertz * time) % 2]
        return [Solid(self.centre, (0.55, 0.35, 0.03), picture, box=True, label=MOVING_BACKGROUND)]
