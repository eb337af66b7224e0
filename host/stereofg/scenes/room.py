"""The static part of a scene."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stereofg.scenes.solids import ROOM, Material, Solid, Vector

_FAR = 50.0  # the walls and the floor run on beyond any view


@dataclass(frozen=True, kw_only=True)
class Room:
    """A floor, three walls, pictures and cupboards. A material left out is drawn from the seed."""

    depth: float = 6.5
    half_width: float = 3.1
    blank: float = 0.3  # the share of the far wall, from one side, that has no texture
    furnished: bool = True
    fixtures: Sequence[tuple[Vector, Vector]] = ()  # further boxes, such as tables, each from corner to corner
    wall: Material | None = None
    floor: Material | None = None
    furniture: Material | None = None

    def solids(self, rng: np.random.Generator) -> list[Solid]:
        wall, floor = (given or Material.random(rng, 0.4, 110) for given in (self.wall, self.floor))
        side = rng.choice((-1.0, 1.0))
        edge = self.half_width * (1 - 2 * self.blank)  # the wall is blank from here to the side
        solids = [
            _box((-_FAR, -1, -1), (_FAR, 0, _FAR), floor),
            _box((-_FAR, 0, -1), (-self.half_width, _FAR, _FAR), wall),
            _box((self.half_width, 0, -1), (_FAR, _FAR, _FAR), wall),
            _box((-side * _FAR, 0, self.depth), (side * edge, _FAR, _FAR), wall),
            _box((side * edge, 0, self.depth), (side * _FAR, _FAR, _FAR), Material(wall.color, 0)),
        ]
        for slot in np.arange(-self.half_width + 0.2, edge - 1.1, 1.35) if self.furnished else ():
            width, height, depth, hook = rng.uniform((0.6, 0.5, 0.3, 1.5), (1.1, 1.3, 0.7, 2.2))
            for low, high, front in ((0, height, depth), (hook, hook + 0.7, 0.03)):
                corners = (side * slot, low, self.depth - front), (side * (slot + width), high, self.depth)
                material = self.furniture or Material.random(rng)
                if rng.random() < 0.7:
                    solids.append(_box(*corners, material))
        return solids + [_box(*corners, self.furniture or Material.random(rng)) for corners in self.fixtures]


def _box(corner: Vector, opposite: Vector, material: Material) -> Solid:
    centre, radii = np.add(corner, opposite) / 2, np.abs(np.subtract(corner, opposite)) / 2
    return Solid(tuple(centre), tuple(radii), material, box=True, label=ROOM)
