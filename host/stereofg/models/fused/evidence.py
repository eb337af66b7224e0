"""Weighing the cues against each other at each pixel."""

import numpy as np

from stereofg.models.fused.colour import Comparison
from stereofg.models.fused.field import UNIT, Evidence
from stereofg.models.fused.pixelwise import f, inline, kernel
from stereofg.models.fused.ranges import Verdicts
from stereofg.models.fused.settings import FusedSettings
from stereofg.models.interface import Bytes, Range


def weigh(colour: Comparison, votes: Bytes, change: Bytes, verdicts: Verdicts, last: Bytes, s: FusedSettings) -> Evidence:
    weights = np.array(
        [
            s.threshold, s.slope, s.most, s.shadow_bias, s.shadow_texture, s.light, s.texture_weight, s.persistence,
            s.shape_weight, s.range_weight, s.range_same, s.a, s.b, s.c,
        ],
        f,
    )
    evidence = np.empty(votes.shape, np.int16)
    _weigh(*colour, votes, change, *verdicts, last, weights, evidence)
    return evidence


@inline
def _ramp(value: f) -> f:
    return min(max(value, f(0)), f(1))


@kernel
def _weigh(
    distance: Range,
    shade: Range,
    tint: Range,
    votes: Bytes,
    change: Bytes,
    nearer: Bytes,
    core: Bytes,
    same: Bytes,
    farther: Bytes,
    last: Bytes,
    weights: Range,
    evidence: Evidence,
) -> None:
    threshold, slope, most, shadow_bias, shadow_texture, light, texture_weight, persistence = weights[:8]
    shape_weight, range_weight, range_same, a, b, c = weights[8:]
    for y in range(votes.shape[0]):
        for x in range(votes.shape[1]):
            colour = min(max((distance[y, x] - threshold) * slope, f(-1)), most)
            texture = (f(votes[y, x]) - f(128)) * f(1 / 127)
            shape = f(change[y, x]) * f(1 / 255)
            near, level = f(nearer[y, x]) * f(1 / 255), f(same[y, x]) * f(1 / 255)
            lit = shade[y, x] if shade[y, x] > f(0) else -shade[y, x] * light
            lit = max(lit, level * _ramp(f(3.5) - tint[y, x])) * (f(1) - near)
            as_light = min(colour, shadow_bias + shadow_texture * texture * (f(1) - level * f(0.8)) - range_same * level)
            total = colour + texture_weight * texture
            total += lit * (as_light - total)
            total += shape_weight * (f(2) * shape - f(1)) * (f(1) - lit) + persistence * f(last[y, x]) * f(1 / 255)
            total += near * (f(0.3) + _ramp(distance[y, x] - f(1.8)))
            total += range_weight * _ramp(f(core[y, x]) * f(1 / 100) - f(1.2))
            total -= f(5) * _ramp(f(farther[y, x]) * f(1 / 100) - f(1.2))
            evidence[y, x] = np.int32(total * f(UNIT))
