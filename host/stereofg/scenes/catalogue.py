"""One named scene for each thing that a segmenter has to get right."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from stereofg.parameters.limits import check_choice, check_integer
from stereofg.scenes.actors import Bush, Crate, Figure, Route, Screen, out_of_sight
from stereofg.scenes.crowds import Crowd
from stereofg.scenes.footage import Sensor
from stereofg.scenes.light import GainStep, Lamp, Light
from stereofg.scenes.room import Room
from stereofg.scenes.solids import Material, Mount, Vector
from stereofg.scenes.stage import Scene

_ENTRY = 2.0  # seconds for which the room is empty, unless the case is about its not being so
_OVERHEAD = Mount(height=3.2, z=3.5, pitch=90, baseline=0.12, focal=0.6, rise=0)
_OBLIQUE = Mount(height=2.8, pitch=28, baseline=0.2, focal=0.8, rise=0)

Script = Callable[[Generator], Scene]
SCENES: dict[str, Script] = {}


def scene(name: str = "walking", *, seed: int = 0, **changes: Any) -> Scene:
    """A scene of `SCENES`. `changes` replace fields of `Scene`, such as `size`, `fps`, `seconds` or `stereo`."""
    check_choice("scene", name, SCENES)
    rng = np.random.default_rng((check_integer("seed", seed, 0, 2**63), *name.encode()))
    # The name goes into the scene's own seed too, so that no two cases share a room.
    return replace(SCENES[name](rng), seed=int(rng.integers(2**62)), **changes)


def _case(script: Script) -> Script:
    SCENES[script.__name__.strip("_").replace("_", "-")] = script
    return script


def _figure(rng: Generator, route: Route, **materials: Any) -> Figure:
    return Figure(route, height=rng.uniform(1.6, 1.9), girth=rng.uniform(0.95, 1.25), **materials)


def _passers_by(rng: Generator, start: float = _ENTRY, **materials: Any) -> list[Figure]:
    """Two people who cross in opposite directions, one behind the other."""
    leftward = rng.random() < 0.5
    near = Route.crossing(start, rng.uniform(3.3, 3.8), speed=rng.uniform(1.0, 1.4), leftward=leftward)
    far = Route.crossing(start + rng.random(), rng.uniform(4.3, 5), speed=rng.uniform(1.2, 1.6), leftward=not leftward)
    return [_figure(rng, route, **materials) for route in (near, far)]


def _arrival(rng: Generator, until: float) -> list[tuple[float, float, float]]:
    """Waypoints from out of sight to a spot in view, which is reached at `until`."""
    z, side = rng.uniform(3.4, 4.4), rng.choice((-1, 1))
    return [(_ENTRY, side * out_of_sight(z), z), (until, side * rng.uniform(0.2, 0.9), z)]


def _staged(actors: list[Any], **fields: Any) -> Scene:
    return Scene(actors, **{"settled": _ENTRY, **fields})


@_case
def _walking(rng: Generator) -> Scene:
    """Two people cross the room."""
    return _staged(_passers_by(rng))


@_case
def _stop(rng: Generator) -> Scene:
    """A person walks in and stands still for six seconds."""
    return _staged([_figure(rng, Route(_arrival(rng, 4)))], seconds=10, moments={"stops": 4})


@_case
def _ghost(rng: Generator) -> Scene:
    """A person who is there from the first frame walks off; later, others pass."""
    (_, edge, z), (_, x, _) = _arrival(rng, 4)
    route = Route([(2, x, z), (2 + (abs(edge) + abs(x)) / 1.3, -edge, z)])
    # One metre on, the figure is clear of its spot. A single camera then has two seconds to drop the ghost.
    moments = {"leaves": 2, "clear": 2.8}
    return Scene([_figure(rng, route), *_passers_by(rng, 5)], seconds=9, settled=4.8, moments=moments)


@_case
def _parked(rng: Generator) -> Scene:
    """A person pushes a crate in and leaves it."""
    (_, edge, z), (_, x, _) = waypoints = _arrival(rng, 4)
    behind = np.sign(edge) * 0.7
    porter = Route([(_ENTRY, edge + behind, z), (4, x + behind, z), (6, edge + behind, z)])
    crate = Crate(Route(waypoints), size=tuple(rng.uniform(0.6, 0.9, 3)))
    return _staged([crate, _figure(rng, porter)], seconds=10, moments={"parks": 4, "alone": 6})


@_case
def _gain_step(rng: Generator) -> Scene:
    """The camera's gain jumps while the room is empty, and again with people in view."""
    first, second = rng.permutation([rng.uniform(0.6, 0.75), rng.uniform(1.25, 1.4)])
    light = Light(gains=[GainStep(2.5, first), GainStep(5.5, second)])
    return _staged(_passers_by(rng, 3), light=light, seconds=8, moments={"empty": 2.5, "occupied": 5.5})


@_case
def _light_switch(rng: Generator) -> Scene:
    """A lamp at one side is switched while the room is empty, and back with people in view."""
    lamp = Lamp((rng.choice((-1, 1)) * rng.uniform(1, 2.5), 2.2, rng.uniform(4, 5.5)), strength=rng.uniform(0.8, 1.1))
    on_then_off, off_then_on = [replace(lamp, on=2.5, off=5.5)], [replace(lamp, off=2.5), replace(lamp, on=5.5)]
    light = Light(ambient=0.45, sun=0.15, lamps=on_then_off if rng.random() < 0.5 else off_then_on)
    return _staged(_passers_by(rng, 3), light=light, seconds=8, moments={"empty": 2.5, "occupied": 5.5})


@_case
def _fills_view(rng: Generator) -> Scene:
    """A large object passes close to the cameras, and stops where it hides most of the view."""
    z, side = rng.uniform(1.5, 1.8), rng.choice((-1, 1))
    route = Route([(_ENTRY, side * 2.2, z), (3.5, side * 0.1, z), (5, side * 0.1, z), (7, -side * 2.2, z)])
    return _staged([Crate(route, size=(0.85 * z, 2.25, 0.3))], moments={"fills": 3.5})


@_case
def _shadows(rng: Generator) -> Scene:
    """A strong sun casts deep shadows."""
    return _staged(_passers_by(rng), light=Light(ambient=0.5, sun=0.8))


@_case
def _dappled(rng: Generator) -> Scene:
    """Patches of sunlight move over everything."""
    return _staged(_passers_by(rng), light=Light(ambient=0.65, sun=0.6, dapple=True))


@_case
def _camouflage(rng: Generator) -> Scene:
    """People have the color and the pattern of the room."""
    cloth = replace(Material.random(rng, 0.5, 100), contrast=0.1, pattern="grain")
    room = Room(blank=0, furnished=False, wall=cloth, floor=cloth)
    figures = _passers_by(rng, shirt=cloth, trousers=cloth, skin=cloth)
    return _staged(figures, room=room, light=Light(ambient=1, sun=0))


@_case
def _blank_wall(rng: Generator) -> Scene:
    """People pass a wall that gives no range."""
    return _staged(_passers_by(rng), room=Room(depth=5.4, blank=1))


@_case
def _textureless(rng: Generator) -> Scene:
    """People in plain clothes and flat light have holes in their range."""
    shirt, trousers = (replace(Material.random(rng), contrast=0) for _ in range(2))
    figures = [replace(figure, girth=1.5) for figure in _passers_by(rng, shirt=shirt, trousers=trousers)]
    return _staged(figures, light=Light(ambient=1, sun=0))


@_case
def _waving_leaves(rng: Generator) -> Scene:
    """People pass in front of a bush in the wind."""
    bush = Bush((rng.uniform(-1.2, 1.2), rng.uniform(1.2, 1.7), 5.6))
    return Scene([*_passers_by(rng, 4), bush], seconds=9, settled=4)


@_case
def _flicker(rng: Generator) -> Scene:
    """A screen blinks and a lamp flickers."""
    side = rng.choice((-1, 1))
    screen = Screen((side * rng.uniform(0.5, 1.8), rng.uniform(1.2, 1.8), 5.7), hertz=rng.uniform(2, 5))
    lamp = Lamp((-side * 2, 1.5, 5.5), strength=0.4, reach=1.5, flicker_hertz=rng.uniform(6, 9))
    return Scene([*_passers_by(rng, 4), screen], light=Light(ambient=0.7, lamps=[lamp]), seconds=9, settled=4)


@_case
def _shake(rng: Generator) -> Scene:
    """The rig shakes by up to two pixels each way."""
    return Scene(_passers_by(rng, 4), shake=2, seconds=9, settled=4)


@_case
def _crowd(rng: Generator) -> Scene:
    """From the first frame, people hide the middle of the view most of the time."""
    figures = []
    for z in np.linspace(3.2, 5.2, 14):
        edge = 0.56 * z + 0.3
        lap = 4 * edge / rng.uniform(0.9, 1.5)
        start = -lap * rng.random()
        figures.append(
            _figure(rng, Route([(start, -edge, z), (start + lap / 2, edge, z), (start + lap, -edge, z)], True))
        )
    return Scene(figures, seconds=10, settled=5)


@_case
def _thermal(rng: Generator) -> Scene:
    """One thermal camera sees warm people in a cool room with little texture."""

    def at(level: float, contrast: float) -> Material:
        return Material((level + rng.uniform(-6, 6),) * 3, contrast)

    room = Room(wall=at(75, 0.03), floor=at(62, 0.04), furniture=at(95, 0.03))
    figures = _passers_by(rng, shirt=at(165, 0.07), trousers=at(140, 0.07), skin=at(220, 0.03))
    return _staged(figures, room=room, light=Light(ambient=1, sun=0), sensor=Sensor(blur=0.8, grey=True), stereo=False)


@_case
def _thermal_16(rng: Generator) -> Scene:
    """The same from a 16-bit sensor, whose whole picture spans under 300 counts."""
    thermal = _thermal(rng)
    return replace(thermal, sensor=replace(thermal.sensor, sixteen_bit=True))


def _peopled(rng: Generator, crowd: Crowd, **fields: Any) -> Scene:
    figures = [Figure(route, height=rng.uniform(1.5, 1.95), girth=rng.uniform(0.9, 1.15)) for route in crowd.routes]
    return _staged(figures, **fields)


def _table(x: float, z: float, width: float, depth: float) -> list[tuple[Vector, Vector]]:
    """A top on a pedestal, about the middle (x, z)."""
    top = (x - width / 2, 0.7, z - depth / 2), (x + width / 2, 0.75, z + depth / 2)
    return [top, ((x - 0.1, 0, z - 0.1), (x + 0.1, 0.7, z + 0.1))]


def _either_way(rng: Generator, *paths: list[Any]) -> list[list[Any]]:
    step = rng.choice((-1, 1))
    return [path[::step] for path in paths]


@_case
def _door_overhead(rng: Generator) -> Scene:
    """From above, people pass a door alone, side by side and in file; one lingers in it, and one turns back."""
    crowd, middle = Crowd(rng, _ENTRY, 20), _OVERHEAD.z

    def across(z: float, lead: float = 0) -> list[Any]:
        return [(lead - 4.2, z), (lead + 4.2, z)]

    def lane() -> float:
        return middle + rng.uniform(-0.45, 0.45)

    def lingering() -> list[list[Any]]:
        z = middle + rng.choice((-0.4, 0.4))
        sway = [(side * rng.uniform(0.03, 0.08), z, 0.4) for side in (1, -1, 1, -1)]
        return _either_way(rng, [(-3.4, z), *sway, (3.4, z)])

    crowd.add(lingering)
    crowd.add(lambda: [[(side := rng.choice((-3.4, 3.4)), lane()), (side / 7, lane(), 0.5), (side, lane())]])
    for _ in range(2):
        crowd.add(lambda: _either_way(rng, across(middle - 0.25), across(middle + 0.25, rng.uniform(-0.15, 0.15))))
        crowd.add(lambda: _either_way(rng, across(z := lane(), -0.35), across(z, 0.35)))
    for _ in range(4):
        crowd.add(lambda: _either_way(rng, across(lane())))
    jambs = [((-0.08, 0, middle + side * 0.9), (0.08, 2.1, middle + side * 3)) for side in (-1, 1)]
    room = Room(half_width=5, fixtures=[*jambs, *_table(rng.choice((-1.1, 1.1)), middle + 1.3, 1.2, 0.7)])
    return _peopled(rng, crowd, room=room, mount=_OVERHEAD, seconds=20, gate=((0, middle + 0.9), (0, middle - 0.9)))


@_case
def _crowd_overhead(rng: Generator) -> Scene:
    """From above, up to thirty people cross a hall in all directions, and brush past each other."""
    crowd, middle = Crowd(rng, _ENTRY, 16), _OVERHEAD.z

    def path() -> list[list[Any]]:
        bend = rng.uniform(-0.9, 0.9), middle + rng.uniform(-0.8, 0.8)
        return _either_way(rng, [(-3.5, middle + rng.uniform(-2, 2)), bend, (3.5, middle + rng.uniform(-2, 2))])

    for _ in range(30):
        crowd.add(path)
    mount, gate = replace(_OVERHEAD, height=3.4, focal=0.65), ((0, middle + 2), (0, middle - 2))
    return _peopled(rng, crowd, room=Room(half_width=5), mount=mount, seconds=16, gate=gate)


@_case
def _door_oblique(rng: Generator) -> Scene:
    """From high on a wall, people come and go through a door, and walk between two tables."""
    crowd, wall = Crowd(rng, _ENTRY, 24), 5.0

    def path(way: int) -> list[list[Any]]:
        x = way * rng.uniform(0.2, 0.45)  # each direction keeps to its side of the door
        hidden, near = (rng.choice((-2.4, 2.4)), wall + 0.9), (rng.choice((-3.2, 3.2)), rng.uniform(1.9, 2.4))
        return [[hidden, (x, wall + 0.8), (x, wall - 0.6), (x + rng.uniform(-0.1, 0.1), 2.6), near][::way]]

    for _ in range(12):
        crowd.add(partial(path, rng.choice((-1, 1))))
    partition = [((side * 0.8, 0, wall), (side * 5, 3, wall + 0.1)) for side in (-1, 1)]
    room = Room(
        half_width=5, furnished=False, fixtures=[*partition, *_table(-1.7, 3.8, 1.4, 1.2), *_table(1.7, 4, 1.4, 0.9)]
    )
    return _peopled(rng, crowd, room=room, mount=_OBLIQUE, seconds=24, gate=((-1, wall - 0.8), (1, wall - 0.8)))


@_case
def _crowd_oblique(rng: Generator) -> Scene:
    """From high on a wall, up to twenty people cross a hall and hide each other; some stop for a while."""
    crowd = Crowd(rng, _ENTRY, 18)

    def path() -> list[list[Any]]:
        left, right = rng.uniform(2.4, 5.4, 2)
        bend = rng.choice((-1, 1)) * rng.uniform(0.4, 1.2), rng.uniform(2.6, 5.2), rng.choice((0, 0, 1.5))
        return _either_way(rng, [(-0.63 * left - 1.6, left), bend, (0.63 * right + 1.6, right)])

    for _ in range(20):
        crowd.add(path)
    return _peopled(rng, crowd, room=Room(half_width=6), mount=_OBLIQUE, seconds=18, gate=((0, 6), (0, 2.2)))
