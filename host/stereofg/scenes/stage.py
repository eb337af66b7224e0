"""A scripted scene in a room, and its rendering."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from math import cos, radians, sin
from typing import NamedTuple

import numpy as np

from stereofg.parameters.arrays import Bytes, Flags, Floats
from stereofg.parameters.limits import check_frame_size, check_integer, check_number
from stereofg.rig import Calibration, Mode
from stereofg.rig import Camera as Pinhole
from stereofg.scenes.actors import Actor, Figure
from stereofg.scenes.footage import Footage, Person, Sensor, Shot, search_range
from stereofg.scenes.light import Light, Sun
from stereofg.scenes.raycast import Camera, Surfaces, draw, shade
from stereofg.scenes.room import Room
from stereofg.scenes.solids import FOREGROUND, Mount, Rig, Solid, make_textures, pack

Place = tuple[float, float]

_TEXTURES, _SUN, _ROOM, _ACTOR, _FRAME = range(5)  # independent random streams
_FIRST_ACTOR_SWATCH = 32
_CLEAR_OF_GATE = 0.15  # metres; someone who is nearer stands on it
_VISIBLE_SHADOW = 0.05  # share of the light


class Passage(NamedTuple):
    """Someone steps onto the gate at `start`, and is clear of it on the other side at `end`."""

    start: float
    end: float
    id: int
    direction: int


@dataclass(frozen=True)
class Scene(Footage):
    """Actors in a room. The seed sets the textures, the sun, the noise and every material that is not given."""

    actors: Sequence[Actor] = ()
    _: KW_ONLY
    room: Room = field(default_factory=Room)
    light: Light = field(default_factory=Light)
    sensor: Sensor = field(default_factory=Sensor)
    mount: Mount = field(default_factory=Mount)
    shake: float = 0.0  # the most that the rig turns on a frame, in pixels
    stereo: bool = True
    size: tuple[int, int] = (320, 240)
    fps: float = 30.0
    seconds: float = 7.0
    settled: float = 0.0
    seed: int = 0
    moments: Mapping[str, float] = field(default_factory=dict)  # the times at which things happen, by name
    gate: tuple[Place, Place] = ((0, 6.0), (0, 3.0))  # a line on the floor to count at, from (x, z) to (x, z)

    def __post_init__(self) -> None:
        check_frame_size(self.size[1], self.size[0])
        check_number("fps", self.fps, 0.01, 10_000)
        check_integer("seed", self.seed, 0, 2**63)

    @cached_property
    def rig(self) -> Rig:
        return Rig.for_size(*self.size, self.mount)

    @property
    def calibration(self) -> Calibration:
        camera = Pinhole(self.rig.focal, self.rig.focal, *self.rig.centre)
        return Calibration((Mode.of_rectified(camera, camera, self.rig.baseline, self.size),))

    @property
    def line(self) -> tuple[Place, Place]:
        """The gate in pixels of the left view, for `stereofg.Tracker`."""
        start, end = (self.rig.project((x, 0, z)) for x, z in self.gate)
        return start, end

    def crossings(self) -> list[tuple[float, int, int]]:
        """The time, the identity and the direction of each true crossing of the gate, as `Tracker` defines them."""
        return sorted((passage.end, passage.id, passage.direction) for passage in self.passages())

    def passages(self) -> list[Passage]:
        times, (start, end) = np.arange(len(self)) / self.fps, np.array(self.gate)
        found = []
        for identity, figure in self._figures():
            places = np.column_stack(figure.route.at(times)[:2]) - start
            along = places @ (end - start) / np.sum((end - start) ** 2)
            across = places @ (start[1] - end[1], end[0] - start[0]) / np.linalg.norm(end - start)
            for before, after in pairwise(np.flatnonzero(np.abs(across) > _CLEAR_OF_GATE).tolist()):
                middle = (before + after) // 2
                if across[before] * across[after] < 0 and 0 <= along[middle] <= 1:
                    found.append(Passage(before / self.fps, after / self.fps, identity, int(np.sign(across[after]))))
        return found

    @cached_property
    def disparities(self) -> int:
        level, down = cos(radians(self.rig.pitch)), sin(radians(self.rig.pitch))
        solids = (solid for time in np.linspace(0, self.seconds, 15) for solid in self._solids(time))
        fronts = [self.rig.depth(solid.centre) - solid.radii[2] * level - solid.radii[1] * down for solid in solids]
        return search_range(self.rig.focal * self.rig.baseline / min([self._still_rooms[0].depth.min(), *fronts]))

    def empty(self) -> "Scene":
        """The same scene without its actors and without noise: the true background."""
        return replace(self, actors=(), sensor=replace(self.sensor, noise=0))

    def _shoot(self, index: int) -> Shot:
        time, rng = index / self.fps, self._rng(_FRAME, index)
        cameras = self._cameras(*rng.uniform(-self.shake, self.shake, 2))
        views = self._rooms(cameras) if self.shake else [room.copy() for room in self._still_rooms]
        solids = self._solids(time)
        packed, (levels, lamps) = pack(solids, _FIRST_ACTOR_SWATCH), self.light.at(time)
        maps = self._sun.cast(solids), self._sun.canopy(time) if self.light.dapple else self._sun.clear
        images, losses = [], []
        for camera, view in zip(cameras, views, strict=True):
            draw(packed, self._textures, camera, self._sun.direction, view)
            light, lost = np.empty_like(view.color), np.empty_like(view.depth)
            shade(view, camera, levels, self._sun.onto_map, maps, lamps, light, lost)
            images.append(self.sensor.record(light, rng))
            losses.append(lost)
        mask, shadows = _picture(views[0].label >= FOREGROUND), _picture(losses[0] > _VISIBLE_SHADOW)
        disparity = np.divide(self.rig.focal * self.rig.baseline, views[0].depth, dtype=np.float32)
        identities = np.maximum(views[0].label, FOREGROUND - 1) - (FOREGROUND - 1)
        right = images[1] if self.stereo else None
        return Shot(images[0], right, mask, shadows, disparity, time, index, identities, self._people(time))

    def _figures(self) -> list[tuple[int, Figure]]:
        return [(identity, actor) for identity, actor in enumerate(self.actors, 1) if isinstance(actor, Figure)]

    def _people(self, time: float) -> tuple[Person, ...]:
        return tuple(
            Person(identity, (float(x), float(z) - self.rig.z), figure.stature)
            for identity, figure in self._figures()
            for x, z, _ in [figure.route.at(time)]
        )

    def _solids(self, time: float) -> list[Solid]:
        return [
            solid._replace(label=FOREGROUND + number) if solid.label == FOREGROUND else solid
            for number, actor in enumerate(self.actors)
            for solid in actor.solids(time, self._rng(_ACTOR, number))
        ]

    def _cameras(self, dx: float = 0.0, dy: float = 0.0) -> list[Camera]:
        rig, (column, row) = self.rig, self.rig.centre
        places = (0.0, rig.baseline) if self.stereo else (0.0,)
        pose = float(rig.height), float(rig.z), radians(rig.pitch)
        return [Camera(x, *pose, rig.focal, column + float(dx), row + float(dy)) for x in places]

    def _rooms(self, cameras: list[Camera]) -> list[Surfaces]:
        packed = pack(self.room.solids(self._rng(_ROOM)), 0)[::-1].copy()  # nearest first, to texture a pixel once
        views = [Surfaces.empty(*self.size) for _ in cameras]
        for camera, view in zip(cameras, views, strict=True):
            draw(packed, self._textures, camera, self._sun.direction, view)
        return views

    @cached_property
    def _still_rooms(self) -> list[Surfaces]:
        return self._rooms(self._cameras())

    @cached_property
    def _textures(self) -> Floats:
        return make_textures(self._rng(_TEXTURES))

    @cached_property
    def _sun(self) -> Sun:
        return Sun(self._rng(_SUN))

    def _rng(self, stream: int, number: int = 0) -> np.random.Generator:
        return np.random.default_rng((self.seed, stream, number))


def _picture(where: Flags) -> Bytes:
    return where.view(np.uint8) * np.uint8(255)
