"""A fused model of format 1, whose decision was a formula, as the state of today's."""

import cv2
import numpy as np

from stereofg.models.fused.model import FusedModel
from stereofg.models.fused.settings import FusedSettings
from stereofg.models.fused.tiles import CELL, padded_shape, tiled
from stereofg.parameters.arrays import Array

_MEAN_DEVIATION = 0.8  # the mean absolute value of a normal variable


def from_format_1(old: dict[str, Array]) -> dict[str, Array]:
    """Every array is padded to whole tiles. What format 1 did not keep is estimated from what it did."""
    if not old["age"]:
        return {name: np.zeros((), array.dtype) for name, array in FusedModel(FusedSettings(), (1, 1), 1).state.items()}
    rows, cols = old["colors.support"].shape[1:]
    model, shape = FusedModel(FusedSettings(), (rows, cols), 3), padded_shape((rows, cols))
    state, scene = model.state, model.scene

    def padded(name: str, *lead: int) -> Array:
        planes = np.broadcast_to(old[name], (*lead, rows, cols))  # an array of zeros was saved as one
        return np.pad(planes, [*[(0, 0)] * len(lead), (0, shape[0] - rows), (0, shape[1] - cols)], "edge")

    for name, lead in ("colors.modes", (3, 3)), ("colors.support", (3,)), ("colors.variance", (2,)):
        state[name][...] = tiled(padded(name, *lead))
    for name in "disparity", "variance", "support", "former", "former_support", "farther_for":
        state[f"ranges.{name}"][...] = padded(f"ranges.{name}")
    for name in "mask", "anchor", "still", "covered":
        state[f"history.{name}"][...] = padded(f"history.{name}")
    scene.ranges.inpainted[...] = padded("ranges.guess")
    scene.colors.redraw()
    scene.histograms.blend(scene.colors.image, 1)
    scene.history.differs[...] = tiled(padded("history.differs") > 0)
    scene.history.blinks[...] = tiled(np.maximum(padded("history.flicker"), 0))
    scene.history.usual_edge_change[...] = tiled(255 * padded("textures.unreliable"))
    scene.history.usual_distance[...] = 255 * scene.colors.support[:, 1:].sum(axis=1) / scene.colors.support.sum(axis=1)
    deviation = np.sqrt(padded("colors.variance", 2)[0])
    scene.gate.usual[...] = _MEAN_DEVIATION * cv2.resize(deviation, scene.gate.usual.shape[::-1])
    scene.shapes.start()
    cells = np.s_[: -(-rows // CELL), : -(-cols // CELL)]
    scene.shapes.descriptors[cells], scene.shapes.usual[cells] = old["shapes.descriptors"], old["shapes.usual"]
    state["camera.light"][:3] = 1
    for name in "age", "noise", "shaking":
        state[f"camera.{name}"][...] = old[name]
    state["frames"][...], state["time"][...] = old["age"], old["time"]
    return state
