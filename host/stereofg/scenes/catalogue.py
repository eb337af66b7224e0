"""One named scene for each thing that a segmenter has to get right."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator

from stereofg.parameters.limits import check_choice, check_integer
from stereofg.scenes.actors import Bush, Crate, Figure, Route, Screen, out_of_sight
from stereofg.scenes.footage import Sensor
from stereofg.scenes.light import GainStep, Lamp, Light
from stereofg.scenes.room import Room
from stereofg.scenes.solids import Material
from stereofg.scenes.stage import Scene

_ENTRY = 2.0  # seconds for which the room is empty, unless the case is about its not being so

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
