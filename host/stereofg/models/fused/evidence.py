"""Weighing the cues against each other at each pixel."""

from typing import NamedTuple

import numpy as np

from stereofg._jit.pixelwise import f, in_bands, kernel, ramp, share
from stereofg.models.fused.color import Comparison
from stereofg.models.fused.field import UNIT, Evidence
from stereofg.models.fused.ranges import Verdicts
from stereofg.models.fused.settings import Weights
from stereofg.models.fused.texture import Gradients
from stereofg.parameters.arrays import Bytes, Floats


class Cues(NamedTuple):
    color: Comparison
    texture: Gradients
    shape: Bytes
    range: Verdicts
    burnt: Bytes  # white on white, where only the range around can tell


def weigh(cues: Cues, unreliable: Floats, last: Bytes, w: Weights) -> tuple[Evidence, Bytes]:
    """The evidence for an object at each pixel, and where less light explains the change instead."""
    evidence, shadows = np.empty(last.shape, np.int16), np.empty_like(last)
    in_bands(_weigh, last.shape, *cues, unreliable, last, w, evidence, shadows)
    return evidence, shadows


@kernel
def _weigh(
    color: Comparison,
    texture: Gradients,
    shape: Bytes,
    ranges: Verdicts,
    burnt: Bytes,
    unreliable: Floats,
    last: Bytes,
    w: Weights,
    evidence: Evidence,
    shadows: Bytes,
    start: int,
    stop: int,
) -> None:
    for y in range(start, stop):
        for x in range(last.shape[1]):
            distance, shade, hue = color.distance[y, x], color.shade[y, x], color.hue[y, x]
            nearer, level = share(ranges.nearer[y, x]), share(ranges.level[y, x])
            vote, reliable = (f(texture.votes[y, x]) - f(128)) * f(1 / 127), ramp(f(1.1) - f(2) * unreliable[y, x])
            replaced, kept, added = max(vote, f(0)) * reliable, max(-vote, f(0)), share(texture.added[y, x]) * reliable

            # The picture's own evidence. Texture is judged in a window, so color has to mark where it applies.
            total = min(max((distance - w.threshold) * w.slope, -w.least), w.most)
            total += (w.replaced * replaced - w.added * added) * ramp(distance - w.texture_gate) - w.kept * kept

            # As far as light could explain the color, only texture that was lost counts.
            brighter = -shade * max(w.light, ramp(f(4) * kept), hue)
            lit = max(shade, brighter, level * ramp(w.level_tint - color.tint[y, x]))
            lit *= f(1) - nearer * ramp(f(1) - w.halo_texture * kept)  # a shadow may lie within an object's halo
            lost = (max(replaced - w.shadow_edge * added, f(0)) * (f(1) - w.hue * hue) - kept) * (f(1) - f(0.8) * level)
            textured = ramp(f(0.2) + f(0.4) * f(texture.edges[y, x]))  # on a blank model, the outline decides
            total += lit * min(w.shadow_bias * textured + w.shadow_texture * lost - w.level * level - total, f(0))
            shadows[y, x] = 255 if (lit > f(0.5)) & (shade >= f(0)) & (distance > w.threshold) else 0

            total += w.shape_weight * share(shape[y, x]) + w.persistence * share(last[y, x])
            total = -w.burnt - w.level * level if burnt[y, x] else total
            # Range draws the outline only of an object that color cannot see. Otherwise color trims its halo.
            unseen = ramp(w.camouflage * share(ranges.camouflaged[y, x]) - f(0.4))
            unseen = f(1) if burnt[y, x] else unseen
            halo = w.near_bias * unseen + ramp(distance - w.near_gate)
            total += nearer * (f(1) - lit * ramp(distance - w.threshold)) * halo
            total += (
                w.core * ramp(f(2.5) * share(ranges.core[y, x]) - f(1.2)) * max(unseen, f(1) - w.halo_texture * kept)
            )
            total -= f(5) * ramp(f(2.5) * share(ranges.farther[y, x]) - f(1.2))
            evidence[y, x] = np.int32(total * f(UNIT))
