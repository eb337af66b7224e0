"""A scripted scene in a room, and its rendering."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property

import numpy as np

from stereofg.parameters.arrays import Bytes, Flags, Floats
from stereofg.parameters.limits import check_frame_size, check_integer, check_number
from stereofg.scenes.actors import Actor
from stereofg.scenes.footage import Footage, Sensor, Shot, search_range
from stereofg.scenes.light import Light, Sun
from stereofg.scenes.raycast import Camera, Surfaces, draw, shade
from stereofg.scenes.room import Room
from stereofg.scenes.solids import FOREGROUND, Rig, Solid, make_textures, pack

_TEXTURES, _SUN, _ROOM, _ACTOR, _FRAME = range(5)  # independent random streams
_FIRST_ACTOR_SWATCH = 32
_VISIBLE_SHADOW = 0.05  # share of the light


@dataclass(frozen=True)
class Scene(Footage):
    """Actors in a room. The seed sets the textures, the sun, the noise and every material that is not given."""

    actors: Sequence[Actor] = ()
    _: KW_ONLY
    room: Room = field(default_factory=Room)
    light: Light = field(default_factory=Light)
    sensor: Sensor = field(default_factory=Sensor)
    shake: float = 0.0  # the most that the rig turns on a frame, in pixels
    stereo: bool = True
    size: tuple[int, int] = (320, 240)
    fps: float = 30.0
    seconds: float = 7.0
    settled: float = 0.0
    seed: int = 0
    moments: Mapping[str, float] = field(default_factory=dict)  # the times at which things happen, by name

    def __post_init__(self) -> None:
        check_frame_size(self.size[1], self.size[0])
        check_number("fps", self.fps, 0.01, 10_000)
        check_integer("seed", self.seed, 0, 2**63)

    @cached_property
    def rig(self) -> Rig:
        return Rig.for_size(*self.size)

    @cached_property
    def disparities(self) -> int:
        fronts = [s.centre[2] - s.radii[2] for time in np.linspace(0, self.seconds, 15) for s in self._solids(time)]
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
        mask, shadows = _picture(views[0].label == FOREGROUND), _picture(losses[0] > _VISIBLE_SHADOW)
        disparity = np.divide(self.rig.focal * self.rig.baseline, views[0].depth, dtype=np.float32)
        return Shot(images[0], images[1] if self.stereo else None, mask, shadows, disparity, time, index)

    def _solids(self, time: float) -> list[Solid]:
        return [s for number, actor in enumerate(self.actors) for s in actor.solids(time, self._rng(_ACTOR, number))]

    def _cameras(self, dx: float = 0.0, dy: float = 0.0) -> list[Camera]:
        rig, (column, row) = self.rig, self.rig.centre
        places = (0.0, rig.baseline) if self.stereo else (0.0,)
        return [Camera(x, rig.height, rig.focal, column + float(dx), row + float(dy)) for x in places]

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
