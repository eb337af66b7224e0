"""All that the fused method knows of the scene, and the changes that touch every part of it."""

from typing import NamedTuple

import numpy as np

from stereofg.models.fused.color import SETTLED, Mixture
from stereofg.models.fused.gate import Gate
from stereofg.models.fused.histogram import Histograms
from stereofg.models.fused.history import History
from stereofg.models.fused.ranges import TRUSTED, Ranges
from stereofg.models.fused.shape import Shapes
from stereofg.models.fused.tiles import CELL, TILE, tiled, untiled
from stereofg.models.fused.view import Shift, View
from stereofg.parameters.arrays import Array, Bytes, Floats

_FIRST_DIFFERENCE = 2.0  # grey levels: a cell's usual difference, until it has been measured
_KEPT_SUPPORT = 0.25  # of a color that a ghost or a parked object replaces
_RELIT_SHARE = 0.5  # of a tile's histogram, which the background's picture replaces under a new light


class Background(NamedTuple):
    colors: Mixture
    histograms: Histograms
    ranges: Ranges
    shapes: Shapes
    history: History
    gate: Gate

    @classmethod
    def blank(cls, shape: tuple[int, int]) -> "Background":
        return cls._make(part.blank(shape) for part in (Mixture, Histograms, Ranges, Shapes, History, Gate))

    def arrays(self) -> dict[str, Array]:
        parts = self._asdict().items()
        return {f"{part}.{name}": array for part, arrays in parts for name, array in arrays._asdict().items()}

    def start(self, planes: Bytes, disparity: Floats | None, support: int) -> None:
        self.colors.start(planes, support)
        self.histograms.blend(planes, 1)
        self.ranges.start(disparity, min(support, 2 * TRUSTED))
        self.shapes.start()
        self.history.start()
        self.gate.usual[...] = _FIRST_DIFFERENCE

    def relight(self, gain: Floats, offset: float, planes: Bytes) -> None:
        self.colors.relight(gain, offset, planes, self.history.mask)
        self.histograms.blend(self.colors.image, _RELIT_SHARE)

    def absorb(self, view: View, where: Bytes, *, forget: bool) -> None:
        """Take the frame as background `where` it says. The old colors stay as a second choice, unless to `forget`."""
        if forget:
            self.colors.start(view.planes, SETTLED, where > 0)
        else:
            self.colors.absorb(view.planes, where, _KEPT_SUPPORT)
        self.shapes.usual[where[CELL // 2 :: CELL, CELL // 2 :: CELL] > 0] = 255

    def move(self, shift: Shift, view: View, shape: tuple[int, int]) -> None:
        """Follow a camera that has moved for good. `view` is not shifted; it fills in what has come into sight.

        `shape` is that of the frame without its padding.
        """
        (dx, dy), (rows, cols) = shift, view.luma.shape
        colors, history = self.colors, self.history
        for array in *colors[:3], *history[4:]:
            array[...] = tiled(np.roll(untiled(array, (rows, cols)), (dy, dx), (-2, -1)))
        for array in *history[:4], *(self.ranges if view.disparity is not None else ()):
            array[...] = np.roll(array, (dy, dx), (0, 1))
        for array, step in (
            (self.gate.usual, CELL),
            (self.histograms.shares.reshape(rows // TILE, cols // TILE, -1), TILE),
        ):
            array[...] = np.roll(array, (round(dy / step), round(dx / step)), (0, 1))
        new = np.ones((rows, cols), np.bool_)
        new[max(dy, 0) : shape[0] + min(dy, 0), max(dx, 0) : shape[1] + min(dx, 0)] = False
        colors.start(view.planes, 1, new)
        self.histograms.blend(colors.image, _RELIT_SHARE)
        self.ranges.start(view.disparity, 1, new if view.disparity is not None else True)
        self.shapes.start()
        for plane in history[:4]:
            plane[new] = 0
