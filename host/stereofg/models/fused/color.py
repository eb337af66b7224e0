"""The color cue: three backgrounds at each pixel, and how far a frame is from the nearest."""

from typing import Any, NamedTuple

import numpy as np

from stereofg._jit.pixelwise import f, in_bands, inlined, kernel, ramp
from stereofg.models.fused.blocks import BRIGHT, DARK
from stereofg.models.fused.lighting import Lighting
from stereofg.models.fused.settings import Weights
from stereofg.parameters.arrays import Bytes, Floats

SETTLED = 20  # frames of support from which a first mode is no longer put to the vote
_MATCH = 12  # squared standard deviations within which a color belongs to a mode
_FAINT = 0.01  # support stops fading here, short of the denormal numbers, which are slow


class Comparison(NamedTuple):
    distance: Floats  # to the nearest mode that counts as background, in standard deviations
    shade: Floats  # 0 to 1: how well less light on mode 0 explains the pixel; 0 to -1: how well more light does
    tint: Floats  # the part of the distance to mode 0 that no amount of light explains
    hue: Floats  # 0 to 1: how surely the pixel has kept a distinct hue, which an object seldom shares


class Tolerance(NamedTuple):
    noise: float  # the variance of luma that every pixel has
    doubt: float  # the share by which luma may be off, while the model recovers from a lighting event
    cast: tuple[float, float, float]  # the color that all things have under a colored lamp or infrared


class Colors(NamedTuple):
    """Frames come as (3, rows, cols) planes of blue, green and red, which are equal for a grey camera."""

    modes: Floats  # (3 modes, 3 channels, rows, cols), strongest first; a mode may lie above white
    support: Floats  # (3 modes, rows, cols): the frames that each has matched, fading
    variance: Floats  # (2, rows, cols): of luma and of chroma
    luma: Bytes  # of mode 0

    @classmethod
    def blank(cls, size: tuple[int, int]) -> "Colors":
        return cls._make([*(np.zeros((*lead, *size), f) for lead in ((3, 3), (3,), (2,))), np.zeros(size, np.uint8)])

    def start(self, planes: Bytes, support: float) -> None:
        self.modes[...] = planes
        self.support[...] = _FAINT
        self.support[0] = support
        self.variance[0], self.variance[1] = 12, 6
        _update_luma(self.modes, self.luma)

    def relight(self, light: Lighting, planes: Bytes, objects: Bytes) -> None:
        gain = np.ascontiguousarray(np.broadcast_to(light.gain, (3, light.gain.shape[1], planes.shape[2])))
        _relight(self.modes, gain, f(light.offset), planes, objects)
        _update_luma(self.modes, self.luma)

    def compare(self, planes: Bytes, edges: Bytes, tolerance: Tolerance, w: Weights) -> Comparison:
        noise, doubt, cast = tolerance
        result = Comparison(*np.empty((4, *edges.shape), f))
        in_bands(_compare, edges.shape, planes, *self[:3], edges, f(noise), f(doubt), cast, w, *result)
        return result

    def learn(self, planes: Bytes, clear: Bytes, typical: Bytes, still: Bytes, w: Weights) -> None:
        """Move the nearest mode towards the frame, or start one in place of the weakest.

        Where the view is not `clear`, only an unsettled pixel learns, and only from the first frames of each visit:
        so the background of a crowd, which keeps coming back, wins the vote, and a person who stops does not.
        The variance learns only where the view is `typical`.
        """
        # As separate arrays, which LLVM knows not to overlap.
        parts = tuple(map(tuple, self.modes)), tuple(self.support), tuple(self.variance)
        in_bands(_learn, clear.shape, planes, *parts, clear, typical, still, f(1 - 1 / w.memory))
        _update_luma(self.modes, self.luma)

    def adopt(self, planes: Bytes, where: Bytes, keep: float) -> None:
        """Make the frame the first mode `where` it says. The old one comes second, with `keep` of its support."""
        _adopt(planes, self.modes, self.support, where, f(keep))


@inlined
def _luma(blue: float, green: float, red: float) -> float:
    return f(0.114) * blue + f(0.587) * green + f(0.299) * red


@inlined
def _color(planes: Bytes, y: int, x: int) -> Any:
    return f(planes[0, y, x]), f(planes[1, y, x]), f(planes[2, y, x])


@inlined
def _mode(modes: Floats, index: int, y: int, x: int) -> Any:
    return modes[index][0][y, x], modes[index][1][y, x], modes[index][2][y, x]


@inlined
def _clipped(mode: Any, gain: float) -> Any:
    return min(mode[0] * gain, f(255)), min(mode[1] * gain, f(255)), min(mode[2] * gain, f(255))


@inlined
def _errors(color: Any, mode: Any, gain: float) -> tuple[float, float]:
    """Squared differences of luma and of chroma."""
    expected = _clipped(mode, gain)
    blue, green, red = color[0] - expected[0], color[1] - expected[1], color[2] - expected[2]
    luma = _luma(blue, green, red)
    return luma * luma, f(0.32) * (blue - luma) * (blue - luma) + f(0.5) * (red - luma) * (red - luma)


@inlined
def _weighed(errors: tuple[float, float], weights: tuple[float, float]) -> float:
    return errors[0] * weights[0] + errors[1] * weights[1]


@kernel
def _update_luma(modes: Floats, luma: Bytes) -> None:
    for y in range(luma.shape[0]):
        for x in range(luma.shape[1]):
            blue, green, red = _clipped(_mode(modes, 0, y, x), f(1))
            luma[y, x] = np.int32(_luma(blue, green, red) + f(0.5))


@kernel
def _relight(modes: Floats, gain: Floats, offset: float, planes: Bytes, objects: Bytes) -> None:
    for plane in range(9):
        mode, channel = plane // 3, plane % 3
        for y in range(objects.shape[0]):
            line = min(y, gain.shape[1] - 1)
            for x in range(objects.shape[1]):
                old, seen = modes[mode, channel, y, x], f(planes[channel, y, x])
                new = min(max(old * gain[channel, line, x] + offset, f(0)), f(1000))
                # What was burnt out or black could have been anything, so only the frame can say what it is now.
                hidden = (objects[y, x] != 0) | (seen < f(0.85) * min(new, f(255)))
                brightest = old if hidden else min(seen, old)
                new = max(new, brightest) if old >= f(BRIGHT - 2) else new
                # So too where much more light burns the frame out: the gain was measured on what it does not.
                clipped = (old < f(DARK + 2)) | (seen >= f(BRIGHT)) & (new < seen)
                much_brighter = (gain[channel, line, x] > f(1.5)) | (offset > f(20))
                modes[mode, channel, y, x] = seen if clipped & much_brighter & (objects[y, x] == 0) else new


@kernel
def _compare(
    planes: Bytes,
    modes: Floats,
    support: Floats,
    variance: Floats,
    edges: Bytes,
    noise: float,
    doubt: float,
    cast: tuple[float, float, float],
    w: Weights,
    distance: Floats,
    shade: Floats,
    tint: Floats,
    hue: Floats,
    start: int,
    stop: int,
) -> None:
    for y in range(start, stop):
        for x in range(edges.shape[1]):
            color, first = _color(planes, y, x), _mode(modes, 0, y, x)
            now, then = _luma(color[0], color[1], color[2]), _luma(first[0], first[1], first[2])
            slack = (w.relative + doubt) * then + (w.jitter + doubt) * f(edges[y, x])
            luma_variance = max(variance[0][y, x], noise) + w.luma_floor * w.luma_floor + slack * slack
            chroma_variance = variance[1][y, x] + w.chroma_floor * w.chroma_floor + f(0.1) * slack * slack
            weights = f(1) / luma_variance, f(1) / chroma_variance
            nearest = _weighed(_errors(color, first, f(1)), weights)
            least_support = max(f(5), f(0.06) * support[0][y, x])
            for index in range(1, 3):
                squared = _weighed(_errors(color, _mode(modes, index, y, x), f(1)), weights) + f(1)
                nearest = min(nearest, squared if support[index][y, x] >= least_support else nearest)
            distance[y, x] = np.sqrt(nearest)

            ratio = (now + f(8)) / (then + f(8))  # a bare ratio is all noise in the dark
            sky = w.sky * (now - then)  # the light that remains in a shadow has a color of its own
            off = np.sqrt(_errors(color, first, ratio)[1] / (chroma_variance + sky * sky))
            plausible = ramp((ratio - w.darkest) * f(8)) if ratio < f(1) else -ramp(f(3) - ratio)
            tint[y, x], shade[y, x] = off, plausible * ramp(w.tint - off)
            colorful = np.sqrt(min(_errors(color, (now, now, now), f(1))[1], _errors(color, cast, now)[1]) * weights[1])
            hue[y, x] = ramp(f(0.5) * colorful - f(0.8) - off)


@inlined
def _updated(mode: Any, support: float, color: Any, hit: bool) -> Any:
    """A mode and its support, after a frame that it has matched or not."""
    support += f(1) if hit else f(0)
    rate = f(1) / min(max(support, f(1)), f(50)) if hit else f(0)
    blue, green, red = mode
    mode = blue + rate * (color[0] - blue), green + rate * (color[1] - green), red + rate * (color[2] - red)
    return mode, support


@inlined
def _store(modes: Floats, support: Floats, index: int, y: int, x: int, mode: Any) -> None:
    modes[index][0][y, x], modes[index][1][y, x], modes[index][2][y, x] = mode[0]
    support[index][y, x] = max(mode[1], f(_FAINT))


@kernel
def _learn(
    planes: Bytes,
    modes: Floats,
    support: Floats,
    variance: Floats,
    clear: Bytes,
    typical: Bytes,
    still: Bytes,
    fade: float,
    start: int,
    stop: int,
) -> None:
    for y in range(start, stop):
        for x in range(clear.shape[1]):
            color = _color(planes, y, x)
            m0, m1, m2 = _mode(modes, 0, y, x), _mode(modes, 1, y, x), _mode(modes, 2, y, x)
            e0, e1, e2 = _errors(color, m0, f(1)), _errors(color, m1, f(1)), _errors(color, m2, f(1))
            luma_variance, chroma_variance = variance[0][y, x], variance[1][y, x]
            weights = f(1) / (luma_variance + f(9)), f(1) / (chroma_variance + f(4))
            z1, z2 = _weighed(e1, weights), _weighed(e2, weights)
            first = _weighed(e0, weights) < f(_MATCH)
            second = ~first & (z1 < f(_MATCH)) & (z1 <= z2)
            third = ~first & ~second & (z2 < f(_MATCH))
            seen = clear[y, x] != 0
            voting = seen | ((support[0][y, x] < f(SETTLED)) & (still[y, x] < 3))
            fresh = ~first & ~second & ~third & voting

            decay = fade if seen else f(1)
            u0 = _updated(m0, support[0][y, x] * decay, color, first & voting)
            u1 = _updated(m1, support[1][y, x] * decay, color, second & voting)
            u2 = _updated(m2, support[2][y, x] * (f(0) if fresh else decay), color, (third & voting) | fresh)

            # An outlier widens the variance only so much, or a missed object would teach the pixel to miss it again.
            rate = f(1) / min(u0[1] + u1[1] + u2[1] + f(2), f(80)) if typical[y, x] else f(0)
            errors = e1 if second else e2 if third else e0
            luma_variance += rate * (min(errors[0], f(9) * luma_variance + f(36)) - luma_variance)
            chroma_variance += rate * (min(errors[1], f(9) * chroma_variance + f(18)) - chroma_variance)
            variance[0][y, x] = min(max(luma_variance, f(_FAINT)), f(400))
            variance[1][y, x] = min(max(chroma_variance, f(_FAINT)), f(100))

            if u2[1] > u1[1]:
                u1, u2 = u2, u1
            if u1[1] > u0[1] + f(4):
                u0, u1 = u1, u0
            _store(modes, support, 0, y, x, u0)
            _store(modes, support, 1, y, x, u1)
            _store(modes, support, 2, y, x, u2)


@kernel
def _adopt(planes: Bytes, modes: Floats, support: Floats, where: Bytes, keep: float) -> None:
    for y in range(where.shape[0]):
        for x in range(where.shape[1]):
            if where[y, x]:
                second, third = support[0][y, x] * keep, support[1][y, x]
                _store(modes, support, 2, y, x, (_mode(modes, 1, y, x), third))
                _store(modes, support, 1, y, x, (_mode(modes, 0, y, x), second))
                _store(modes, support, 0, y, x, (_color(planes, y, x), max(second, third, f(8))))
