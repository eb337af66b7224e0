"""The texture cue: whether the model's gradients are still in the frame. It tells a shadow from a dark object."""

from typing import NamedTuple

import cv2
import numpy as np

from stereofg._jit.pixelwise import f, in_bands, inlined, kernel, ramp, square
from stereofg.models.fused.settings import Weights
from stereofg.parameters.arrays import Bytes, Floats


class Gradients(NamedTuple):
    edges: Bytes  # how far the model's luma would move if the view slipped
    votes: Bytes  # 0: the texture is kept, whatever the light; 128: there is none; 255: it is replaced
    added: Bytes  # the part of `votes` that is due to soft new edges at the rim of a change, which a shadow has too


class Textures(NamedTuple):
    unreliable: Floats  # 0 to 1: how far each pixel votes against its own background, as leaves do

    @classmethod
    def blank(cls, size: tuple[int, int]) -> "Textures":
        return cls(np.zeros(size, f))

    def learn(self, gradients: Gradients, clear: Bytes, rate: float) -> None:
        _learn(gradients.votes, clear, f(rate), self.unreliable)


def compare_gradients(grey: Bytes, background: Bytes, noise: float, shaking: float, w: Weights) -> Gradients:
    """`shaking` is how many pixels the camera has lately moved by."""
    edges, votes, added = np.empty((3, *grey.shape), np.uint8)
    padded = [cv2.copyMakeBorder(image, 1, 1, 1, 1, cv2.BORDER_REPLICATE) for image in (grey, background)]
    faint = f((w.texture_noise + 2 * noise**0.5) * (1 + shaking))
    change = cv2.absdiff(grey, background)
    least_change, most_change = cv2.erode(change, square(2)), cv2.dilate(change, square(2))
    in_bands(_compare, grey.shape, *padded, least_change, most_change, faint, w, edges, votes, added)
    if shaking >= 1:
        edges = cv2.morphologyEx(background, cv2.MORPH_GRADIENT, square(1 + int(shaking / 3)))
    return Gradients(edges, cv2.blur(votes, (3, 3)), cv2.blur(added, (3, 3)))


@inlined
def _cross(padded: Bytes, y: int, x: int) -> tuple[float, float, float]:
    """The gradient across, the gradient down, and the sum of the four pixels that give them."""
    west, east, north, south = (
        f(padded[y + 1, x]),
        f(padded[y + 1, x + 2]),
        f(padded[y, x + 1]),
        f(padded[y + 2, x + 1]),
    )
    return east - west, south - north, west + east + north + south


@kernel
def _compare(
    grey: Bytes,
    background: Bytes,
    least_change: Bytes,
    most_change: Bytes,
    faint: float,
    w: Weights,
    edges: Bytes,
    votes: Bytes,
    added: Bytes,
    start: int,
    stop: int,
) -> None:
    unit = f(1) / faint
    for y in range(start, stop):
        for x in range(edges.shape[1]):
            across, down, light = _cross(grey, y, x)
            old_across, old_down, old_light = _cross(background, y, x)
            edges[y, x] = np.int32((abs(old_across) + abs(old_down)) * f(0.5))
            gain = min((light + f(16)) / (old_light + f(16)), f(2))
            old_across, old_down = old_across * gain, old_down * gain
            now, then = abs(across) + abs(down), abs(old_across) + abs(old_down)
            differs = abs(across - old_across) + abs(down - old_down)
            agrees = now + then - differs
            replaced = ramp((differs - w.texture_share * agrees) * unit - f(1))
            votes[y, x] = np.int32(f(128) + f(127) * (replaced - ramp((agrees - differs) * f(0.5) * unit)))
            rim = ramp(f(2) - f(least_change[y, x]) / (w.rim * f(0.25) * old_light + f(2)))
            # A shadow has a penumbra: its edge does not take the whole step at once.
            steepness = max(abs(across - old_across), abs(down - old_down)) / (f(most_change[y, x]) + f(1))
            rim *= ramp((w.penumbra - steepness) * f(8))
            added[y, x] = np.int32(f(255) * replaced * rim if now > f(2) * then else f(0))


@kernel
def _learn(votes: Bytes, clear: Bytes, rate: float, unreliable: Floats) -> None:
    for y in range(votes.shape[0]):
        for x in range(votes.shape[1]):
            against = max(f(votes[y, x]) - f(128), f(0.01)) * f(1 / 127)
            unreliable[y, x] += (rate if clear[y, x] else f(0)) * (against - unreliable[y, x])
