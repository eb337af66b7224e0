"""The colour cue: several backgrounds at each pixel, and how far a frame is from the nearest."""

from typing import Any, NamedTuple

import numpy as np

from stereofg.models.fused.lighting import Lighting
from stereofg.models.fused.pixelwise import f, inline, kernel
from stereofg.models.fused.settings import FusedSettings
from stereofg.models.interface import Bytes, Range

_SETTLED = 20  # frames of support from which a first mode is no longer put to the vote
_GREY = 8  # added to both sides of a ratio of lumas, which is all noise in the dark


class Colours(NamedTuple):
    modes: Range  # (3 modes, 3 channels, rows, cols); mode 0 is the background that users see
    support: Range  # (3 modes, rows, cols): the frames that each has matched, fading
    variance: Range  # (2, rows, cols): of luma and of chroma
    luma: Bytes  # of mode 0

    @classmethod
    def blank(cls, shape: tuple[int, int]) -> "Colours":
        planes = [np.zeros((*lead, *shape), f) for lead in ((3, 3), (3,), (2,))]
        return cls(planes[0], planes[1], planes[2], np.zeros(shape, np.uint8))

    def start(self, planes: Bytes, support: float) -> None:
        self.modes[...] = planes
        self.support[...] = 0
        self.support[0] = support
        self.variance[...] = np.array([12, 6], f)[:, None, None]
        _luma_of(self.modes[0], self.luma)

    def relight(self, light: Lighting, planes: Bytes, objects: Bytes) -> None:
        gain = light.gain if light.gain.ndim == 3 else np.repeat(light.gain, self.luma.shape[1]).reshape(3, 1, -1)
        _relight(self.modes, gain, f(light.offset), planes, objects)
        _luma_of(self.modes[0], self.luma)


class Comparison(NamedTuple):
    distance: Range  # to the nearest mode that counts as background, in standard deviations
    shade: Range  # 0 to 1: how well less light on mode 0 explains the pixel; 0 to -1: how well more light does
    tint: Range  # the part of the distance to mode 0 that no amount of light explains


def compare(colours: Colours, planes: Bytes, edges: Bytes, noise: float, doubt: float, s: FusedSettings) -> Comparison:
    result = Comparison(*np.empty((3, *edges.shape), f))
    tolerance = f(s.luma_floor**2), f(s.chroma_floor**2), f(s.relative + doubt), f(s.jitter + doubt), f(noise)
    _compare(planes, *colours[:3], edges, *tolerance, f(s.shadow_low), f(s.shadow_tint), *result)
    return result


@inline
def _luma(blue: f, green: f, red: f) -> f:
    return f(0.114) * blue + f(0.587) * green + f(0.299) * red


@inline
def _ramp(value: f) -> f:
    return min(max(value, f(0)), f(1))


@inline
def _errors(blue: f, green: f, red: f, mode_blue: f, mode_green: f, mode_red: f) -> tuple[f, f]:
    """Squared differences of luma and of chroma. A mode may lie above white, where the camera clips."""
    blue, green, red = blue - min(mode_blue, f(255)), green - min(mode_green, f(255)), red - min(mode_red, f(255))
    luma = _luma(blue, green, red)
    return luma * luma, f(0.32) * (blue - luma) * (blue - luma) + f(0.5) * (red - luma) * (red - luma)


@kernel
def luma(planes: Any, out: Bytes) -> None:
    for y in range(out.shape[0]):
        for x in range(out.shape[1]):
            blue, green, red = f(planes[0, y, x]), f(planes[1, y, x]), f(planes[2, y, x])
            out[y, x] = np.int32(_luma(min(blue, f(255)), min(green, f(255)), min(red, f(255))) + f(0.5))


_luma_of = luma


@kernel
def _relight(modes: Range, gain: Range, offset: f, planes: Bytes, objects: Bytes) -> None:
    for mode in range(3):
        for channel in range(3):
            for y in range(objects.shape[0]):
                line = min(y, gain.shape[1] - 1)
                for x in range(objects.shape[1]):
                    old, seen = modes[mode, channel, y, x], f(planes[channel, y, x])
                    new = min(max(old * gain[channel, line, x] + offset, f(0)), f(1000))
                    # What was burnt out may have been any amount brighter, so only the frame can say what it is now.
                    burnt = (old >= f(248)) & (objects[y, x] == 0)
                    modes[mode, channel, y, x] = max(new, min(seen, old)) if burnt else new


@kernel
def _compare(
    planes: Bytes,
    modes: Range,
    support: Range,
    variance: Range,
    edges: Bytes,
    luma_floor: f,
    chroma_floor: f,
    relative: f,
    jitter: f,
    noise: f,
    darkest: f,
    sky: f,
    distance: Range,
    shade: Range,
    tint: Range,
) -> None:
    for y in range(edges.shape[0]):
        for x in range(edges.shape[1]):
            blue, green, red = f(planes[0, y, x]), f(planes[1, y, x]), f(planes[2, y, x])
            mode_blue, mode_green, mode_red = modes[0, 0, y, x], modes[0, 1, y, x], modes[0, 2, y, x]
            now, then = _luma(blue, green, red), _luma(mode_blue, mode_green, mode_red)
            slack = relative * then + jitter * f(edges[y, x])
            luma_weight = f(1) / (max(variance[0, y, x], noise) + luma_floor + slack * slack)
            chroma_variance = variance[1, y, x] + chroma_floor + f(0.1) * slack * slack
            chroma_weight = f(1) / chroma_variance
            luma_error, chroma_error = _errors(blue, green, red, mode_blue, mode_green, mode_red)
            nearest = luma_error * luma_weight + chroma_error * chroma_weight
            least_support = max(f(5), f(0.06) * support[0, y, x])
            for mode in range(1, 3):
                luma_error, chroma_error = _errors(
                    blue, green, red, modes[mode, 0, y, x], modes[mode, 1, y, x], modes[mode, 2, y, x]
                )
                squared = luma_error * luma_weight + chroma_error * chroma_weight + f(1)
                nearest = min(nearest, squared if support[mode, y, x] >= least_support else nearest)
            distance[y, x] = np.sqrt(nearest)

            ratio = (now + f(_GREY)) / (then + f(_GREY))
            _, chroma_error = _errors(blue, green, red, mode_blue * ratio, mode_green * ratio, mode_red * ratio)
            # The light that remains in a shadow has a colour of its own.
            cast = sky * abs(now - then)
            off = np.sqrt(chroma_error / (chroma_variance + cast * cast))
            tint[y, x] = off
            plausible = _ramp((ratio - darkest) * f(8)) if ratio < f(1) else -_ramp(f(3) - ratio)
            shade[y, x] = plausible * _ramp(f(2.5) - off)


@kernel
def learn(planes: Bytes, modes: Range, support: Range, variance: Range, clear: Bytes, still: Bytes, memory: f) -> None:
    """Move the nearest mode towards the frame, or start one in place of the weakest, and keep the strongest first.

    Where the view is not `clear`, only an unsettled pixel learns, and only from the first frames of each visit: so
    the background of a crowd, which keeps coming back, wins the vote, and a person who stops does not.
    """
    fade = f(1) - f(1) / memory
    for y in range(clear.shape[0]):
        for x in range(clear.shape[1]):
            blue, green, red = f(planes[0, y, x]), f(planes[1, y, x]), f(planes[2, y, x])
            b0, g0, r0, w0 = modes[0, 0, y, x], modes[0, 1, y, x], modes[0, 2, y, x], support[0, y, x]
            b1, g1, r1, w1 = modes[1, 0, y, x], modes[1, 1, y, x], modes[1, 2, y, x], support[1, y, x]
            b2, g2, r2, w2 = modes[2, 0, y, x], modes[2, 1, y, x], modes[2, 2, y, x], support[2, y, x]
            luma_variance, chroma_variance = variance[0, y, x], variance[1, y, x]
            luma_weight, chroma_weight = f(1) / (luma_variance + f(9)), f(1) / (chroma_variance + f(4))
            l0, c0 = _errors(blue, green, red, b0, g0, r0)
            l1, c1 = _errors(blue, green, red, b1, g1, r1)
            l2, c2 = _errors(blue, green, red, b2, g2, r2)
            z0 = l0 * luma_weight + c0 * chroma_weight
            z1 = l1 * luma_weight + c1 * chroma_weight
            z2 = l2 * luma_weight + c2 * chroma_weight
            seen = clear[y, x] != 0
            voting = seen | ((w0 < f(_SETTLED)) & (still[y, x] < 3))
            first = z0 < f(12)
            second = ~first & (z1 < f(12)) & (z1 <= z2)
            third = ~first & ~second & (z2 < f(12))
            fresh = ~first & ~second & ~third & voting

            decay = fade if seen else f(1)
            hit0, hit1 = f(1) if first & voting else f(0), f(1) if second & voting else f(0)
            hit2 = f(1) if (third & voting) | fresh else f(0)
            w0, w1, w2 = w0 * decay + hit0, w1 * decay + hit1, (f(0) if fresh else w2 * decay) + hit2
            rate0, rate1 = hit0 / min(max(w0, f(1)), f(50)), hit1 / min(max(w1, f(1)), f(50))
            rate2 = hit2 / min(max(w2, f(1)), f(50))
            b0, g0, r0 = b0 + rate0 * (blue - b0), g0 + rate0 * (green - g0), r0 + rate0 * (red - r0)
            b1, g1, r1 = b1 + rate1 * (blue - b1), g1 + rate1 * (green - g1), r1 + rate1 * (red - r1)
            b2, g2, r2 = b2 + rate2 * (blue - b2), g2 + rate2 * (green - g2), r2 + rate2 * (red - r2)

            rate = f(1) / min(w0 + w1 + w2 + f(2), f(80)) if seen else f(0)
            luma_error = min(l0 if first else l1 if second else l2 if third else l0, f(9) * luma_variance + f(36))
            chroma_error = min(c0 if first else c1 if second else c2 if third else c0, f(9) * chroma_variance + f(16))
            variance[0, y, x] = min(luma_variance + rate * (luma_error - luma_variance), f(400)) + f(1e-6)
            variance[1, y, x] = min(chroma_variance + rate * (chroma_error - chroma_variance), f(100)) + f(1e-6)

            if w2 > w1:
                b1, g1, r1, w1, b2, g2, r2, w2 = b2, g2, r2, w2, b1, g1, r1, w1
            if w1 > w0 + f(4):
                b0, g0, r0, w0, b1, g1, r1, w1 = b1, g1, r1, w1, b0, g0, r0, w0
            # Support never fades into denormal numbers, which are slow.
            modes[0, 0, y, x], modes[0, 1, y, x], modes[0, 2, y, x], support[0, y, x] = b0, g0, r0, max(w0, f(0.01))
            modes[1, 0, y, x], modes[1, 1, y, x], modes[1, 2, y, x], support[1, y, x] = b1, g1, r1, max(w1, f(0.01))
            modes[2, 0, y, x], modes[2, 1, y, x], modes[2, 2, y, x], support[2, y, x] = b2, g2, r2, max(w2, f(0.01))


@kernel
def adopt(planes: Bytes, modes: Range, support: Range, where: Bytes) -> None:
    """Make the frame the first mode `where` it says, and keep the old one as the second."""
    for y in range(where.shape[0]):
        for x in range(where.shape[1]):
            if where[y, x]:
                for channel in range(3):
                    modes[1, channel, y, x] = modes[0, channel, y, x]
                    modes[0, channel, y, x] = planes[channel, y, x]
                support[1, y, x] = support[0, y, x] * f(0.25)
                support[0, y, x] = max(support[1, y, x], f(8))
                support[2, y, x] = f(0.01)
