"""The color cue: a mixture of three background colors at each pixel, and how a frame differs from them."""

from typing import Any, NamedTuple

import numpy as np

from stereofg._jit.compiling import inlined, kernel
from stereofg._jit.vectors import absolute, aligned_zeros, load, mask_bits, maximum, minimum, sqrt, store, where
from stereofg.models.blocks import BRIGHT, DARK, LUMA
from stereofg.models.fused import features as ft
from stereofg.models.fused.features import plane
from stereofg.models.fused.gate import Updates
from stereofg.models.fused.tiles import AREA, TILE, Active, corner, put, row, squashed, squashed_signed, tiled, untiled
from stereofg.parameters.arrays import Array, Bytes, Floats

SETTLED = 20  # updates of support from which a background counts as established

_MEMORY = 150  # updates over which a color's support fades
_MEAN_UPDATES = 50  # over which a color is averaged
_VARIANCE_UPDATES = 80
_MATCH = 12  # squared standard deviations within which a sample belongs to a color
_LEAST_SUPPORT, _LEAST_SHARE = 5, 0.06  # updates, and share of the main color's, from which another is background
_OVERTAKE = 4  # updates by which another color must lead to become the main one
_FAINT = 0.01  # support and variance stop fading here, short of the denormal numbers, which are slow
_FLOORS = 9.0, 5.0  # squared grey levels of noise that are always allowed for, in luma and in chroma
_FIRST_VARIANCES = 12.0, 6.0
_MOST_VARIANCES = 400.0, 100.0
_RELATIVE = 0.02  # the share by which luma may be off
_BLACK = 8  # grey levels added before a ratio is taken, which would be all noise in the dark
_CURVATURE = 0.5, 16  # the share of a change of light, and the grey levels, by which a camera may stray from a line
_BRIGHTEST = 1000.0  # a color may lie above white, so that it comes back when the light does


class Mixture(NamedTuple):
    """Frames come as (3, rows, cols) planes of blue, green and red, which are equal for a grey camera."""

    modes: Floats  # tiled (3 modes, 3 channels), the main one first
    support: Floats  # tiled (3 modes): the updates that each has matched, fading
    variance: Floats  # tiled (2): of luma and of chroma
    image: Bytes  # (3, rows, cols): the main mode
    luma: Bytes

    @classmethod
    def blank(cls, shape: tuple[int, int]) -> "Mixture":
        tiles = shape[0] * shape[1] // AREA
        modes, support, variance = (aligned_zeros((tiles, *lead, AREA), np.float32) for lead in ((3, 3), (3,), (2,)))
        return cls(modes, support, variance, np.zeros((3, *shape), np.uint8), np.zeros(shape, np.uint8))

    def start(self, planes: Bytes, support: float, where: Array | bool = True) -> None:
        """Forget all but this frame `where` it says."""
        chosen = where if isinstance(where, bool) else tiled(where)[:, None]
        np.copyto(self.modes, tiled(planes)[:, None], where=chosen if isinstance(chosen, bool) else chosen[:, None])
        np.copyto(self.support, np.array([support, _FAINT, _FAINT], np.float32)[:, None], where=chosen)
        np.copyto(self.variance, np.array(_FIRST_VARIANCES, np.float32)[:, None], where=chosen)
        self.redraw()

    def redraw(self) -> None:
        """Bring `image` and `luma` up to date with the modes."""
        _redraw(self.modes, self.image, self.luma)

    def describe(self, planes: Bytes, active: Active, noise: float, features: Bytes) -> None:
        """`noise` is the variance of luma that every pixel has."""
        _describe(planes, *self[:3], active.tiles, noise, features)

    def learn(self, planes: Bytes, updates: Updates, clear: Bytes, typical: Bytes) -> None:
        """Where the view is `clear`, move the nearest mode towards the frame, or start one in place of the weakest.

        The variance learns only where the view is `typical`.
        """
        _learn(planes, *self, updates.tiles, updates.weights, clear, typical)

    def absorb(self, planes: Bytes, where: Bytes, keep: float) -> None:
        """Make the frame the main mode `where` it says. The old one comes second, with `keep` of its support."""
        _absorb(planes, *self, where, keep)

    def relight(self, gain: Floats, offset: float, planes: Bytes, objects: Bytes) -> None:
        """Scale every mode. `planes` is the frame under the new light, and `gain` broadcasts to it."""
        gain = np.broadcast_to(gain, planes.shape)
        old = untiled(self.modes[:, 0], objects.shape)
        new = np.clip(old * gain + offset, 0, _BRIGHTEST)
        # What was saturated or black could have been anything, so only the frame can say what it is now.
        visible = objects == 0
        new = np.where(old >= BRIGHT, np.maximum(new, np.where(visible, planes, np.minimum(old, 255))), new)
        new = np.where((old <= DARK) & (gain > 1.5) & visible, planes, new)
        # No camera is linear, so after a large change the frame knows better wherever it roughly agrees.
        agrees = (np.abs(planes - new) < _CURVATURE[0] * np.abs(new - old) + _CURVATURE[1]).all(axis=0)
        new = np.where(agrees & visible & (planes < BRIGHT), planes, new)
        self.modes[...] = np.clip(self.modes * tiled(gain)[:, None] + offset, 0, _BRIGHTEST)
        self.modes[:, 0] = tiled(new)
        self.redraw()


@inlined
def luma_of(color: Any) -> Any:
    return LUMA[0] * color[0] + LUMA[1] * color[1] + LUMA[2] * color[2]


@inlined
def color_at(planes: Array, at: int, step: int) -> Any:
    return row(planes, at), row(planes, at + step), row(planes, at + 2 * step)


@inlined
def _mode(modes: Floats, tile: int, index: int, at: int) -> Any:
    return color_at(modes, (tile * 3 + index) * 3 * AREA + at, AREA)


@inlined
def _visible(mode: Any) -> Any:
    return minimum(mode[0], 255), minimum(mode[1], 255), minimum(mode[2], 255)


@inlined
def _differences(color: Any, mode: Any) -> Any:
    """Of luma, and of chroma along blue and along red (Y'CbCr)."""
    expected = _visible(mode)
    blue, red = color[0] - expected[0], color[2] - expected[2]
    luma = luma_of((blue, color[1] - expected[1], red))
    return luma, 0.564 * (blue - luma), 0.713 * (red - luma)


@inlined
def _errors(color: Any, mode: Any) -> Any:
    """Squared differences of luma and of chroma."""
    luma, blue, red = _differences(color, mode)
    return luma * luma, blue * blue + red * red


@inlined
def _weighed(errors: Any, weights: Any) -> Any:
    return errors[0] * weights[0] + errors[1] * weights[1]


@inlined
def _draw(mode: Any, image: Bytes, luma: Bytes, at: int) -> None:
    for channel in range(3):
        put(image, channel * luma.size + at, mode[channel])
    put(luma, at, luma_of(_visible(mode)))


@kernel
def _redraw(modes: Floats, image: Bytes, luma: Bytes) -> None:
    cols = luma.shape[1]
    for tile in range(len(modes)):
        for y in range(TILE):
            _draw(_mode(modes, tile, 0, y * TILE), image, luma, corner(tile, cols, cols) + y * cols)


@kernel
def _describe(
    planes: Bytes, modes: Floats, support: Floats, variance: Floats, tiles: Array, noise: float, features: Bytes
) -> None:
    size, cols = planes[0].size, planes.shape[2]
    for slot, tile in enumerate(tiles):
        first = corner(tile, cols, cols)
        for y in range(TILE):
            at, out = y * TILE, plane(slot, 0) + y * TILE
            color, main = color_at(planes, first + y * cols, size), _mode(modes, tile, 0, at)
            now, then = luma_of(color), luma_of(_visible(main))
            luma_variance = maximum(row(variance, tile * 2 * AREA + at), noise) + _FLOORS[0]
            chroma_variance = maximum(row(variance, (tile * 2 + 1) * AREA + at), 0.5 * noise) + _FLOORS[1]
            weights = 1 / (luma_variance + _RELATIVE**2 * then * then), 1 / chroma_variance
            nearest = to_main = _weighed(_errors(color, main), weights)
            main_support = row(support, tile * 3 * AREA + at)
            others = 0 * main_support
            for index in range(1, 3):
                held = row(support, (tile * 3 + index) * AREA + at)
                squared = _weighed(_errors(color, _mode(modes, tile, index, at)), weights)
                counts = held >= maximum(_LEAST_SHARE * main_support, _LEAST_SUPPORT)
                nearest, others = minimum(nearest, where(counts, squared, nearest)), others + held
            ratio = (now + _BLACK) / (then + _BLACK)
            _, bluer, redder = _differences(color, (main[0] * ratio, main[1] * ratio, main[2] * ratio))
            deviation = sqrt(luma_variance)
            put(features, out + ft.DISTANCE * AREA, squashed(sqrt(nearest), 4))
            put(features, out + ft.MAIN_DISTANCE * AREA, squashed(sqrt(to_main), 4))
            put(features, out + ft.TINT * AREA, squashed(sqrt((bluer * bluer + redder * redder) * weights[1]), 3))
            put(features, out + ft.BLUER * AREA, squashed_signed(bluer, 8))
            put(features, out + ft.REDDER * AREA, squashed_signed(redder, 8))
            put(features, out + ft.BRIGHTER * AREA, squashed_signed(now - then, 3 * deviation))
            put(features, out + ft.RATIO * AREA, squashed(ratio, 1))
            put(features, out + ft.FRAME_LUMA * AREA, now)
            put(features, out + ft.MODEL_LUMA * AREA, then)
            chroma = absolute(minimum(main[0], 255) - then) + absolute(minimum(main[2], 255) - then)
            put(features, out + ft.COLORFULNESS * AREA, squashed(chroma, 30))
            put(features, out + ft.DEVIATION * AREA, squashed(deviation - _FLOORS[0] ** 0.5, 4))
            put(features, out + ft.MULTIMODALITY * AREA, squashed(others, 0.2 * main_support))


@inlined
def _chosen(first: Any, one: Any, other: Any) -> Any:
    """Either of two modes with their support."""
    return (
        where(first, one[0], other[0]),
        where(first, one[1], other[1]),
        where(first, one[2], other[2]),
        where(first, one[3], other[3]),
    )


@inlined
def _updated(mode: Any, support: Any, color: Any, weight: Any) -> Any:
    """A mode with its support, after a sample of `weight`, which is 0 if it has not matched."""
    support += weight
    rate = weight / minimum(maximum(support, 1), _MEAN_UPDATES)
    blue, green, red = mode
    return blue + rate * (color[0] - blue), green + rate * (color[1] - green), red + rate * (color[2] - red), support


@inlined
def _store(modes: Floats, support: Floats, tile: int, index: int, at: int, mode: Any) -> None:
    for channel in range(3):
        store(modes, ((tile * 3 + index) * 3 + channel) * AREA + at, mode[channel])
    store(support, (tile * 3 + index) * AREA + at, maximum(mode[3], _FAINT))


@kernel
def _learn(
    planes: Bytes,
    modes: Floats,
    support: Floats,
    variance: Floats,
    image: Bytes,
    luma: Bytes,
    tiles: Array,
    weights: Floats,
    clear: Bytes,
    typical: Bytes,
) -> None:
    cols = luma.shape[1]
    for number, tile in enumerate(tiles):
        weight = weights[number]
        for y in range(TILE):
            at, pixel = y * TILE, corner(tile, cols, cols) + y * cols
            color = color_at(planes, pixel, luma.size)
            m0, m1, m2 = _mode(modes, tile, 0, at), _mode(modes, tile, 1, at), _mode(modes, tile, 2, at)
            s0, s1, s2 = color_at(support, tile * 3 * AREA + at, AREA)
            e0, e1, e2 = _errors(color, m0), _errors(color, m1), _errors(color, m2)
            spread = row(variance, tile * 2 * AREA + at), row(variance, (tile * 2 + 1) * AREA + at)
            inverse = 1 / (spread[0] + _FLOORS[0]), 1 / (spread[1] + _FLOORS[1])
            z0, z1, z2 = _weighed(e0, inverse), _weighed(e1, inverse), _weighed(e2, inverse)
            first, other = z0 < _MATCH, z0 >= _MATCH
            second, third = other & (z1 < _MATCH) & (z1 <= z2), other & (z2 < _MATCH) & (z2 < z1)
            seen = load(clear, pixel, TILE) != 0
            fresh = other & (minimum(z1, z2) >= _MATCH) & seen

            counted, decay = where(seen, weight, 0 * s0), where(seen, 1 - weight / _MEMORY, 0 * s0 + 1)
            u0 = _updated(m0, s0 * decay, color, where(first, counted, 0))
            u1 = _updated(m1, s1 * decay, color, where(second, counted, 0))
            u2 = _updated(m2, where(fresh, 0, s2 * decay), color, where(third | fresh, counted, 0))

            rate = weight / minimum(u0[3] + u1[3] + u2[3] + 2 * weight, _VARIANCE_UPDATES)
            rate = where(load(typical, pixel, TILE) != 0, rate, 0)
            for part in range(2):
                # An outlier counts as three deviations, or a missed object would teach the pixel to miss it again.
                error = where(second, e1[part], where(third, e2[part], e0[part]))
                error = minimum(error, 9 * spread[part] + 4 * _FLOORS[part])
                moved = minimum(maximum(spread[part] + rate * (error - spread[part]), _FAINT), _MOST_VARIANCES[part])
                store(variance, (tile * 2 + part) * AREA + at, moved)

            ahead = u2[3] > u1[3]
            u1, u2 = _chosen(ahead, u2, u1), _chosen(ahead, u1, u2)
            ahead = u1[3] > u0[3] + _OVERTAKE
            u0, u1 = _chosen(ahead, u1, u0), _chosen(ahead, u0, u1)
            for index, mode in enumerate((u0, u1, u2)):
                _store(modes, support, tile, index, at, mode)
            _draw(u0, image, luma, pixel)


@kernel
def _absorb(
    planes: Bytes, modes: Floats, support: Floats, _: Floats, image: Bytes, luma: Bytes, chosen: Bytes, keep: float
) -> None:
    cols = luma.shape[1]
    for tile in range(len(modes)):
        for y in range(TILE):
            at, pixel = y * TILE, corner(tile, cols, cols) + y * cols
            taken = load(chosen, pixel, TILE) != 0
            if not mask_bits(taken):
                continue
            s0, s1, s2 = color_at(support, tile * 3 * AREA + at, AREA)
            m0, m1 = _mode(modes, tile, 0, at), _mode(modes, tile, 1, at)
            lead = maximum(maximum(s0 * keep, s1), 2 * _OVERTAKE)
            main = _chosen(taken, (*color_at(planes, pixel, luma.size), lead), (*m0, s0))
            _store(modes, support, tile, 2, at, _chosen(taken, (*m1, s1), (*_mode(modes, tile, 2, at), s2)))
            _store(modes, support, tile, 1, at, _chosen(taken, (*m0, s0 * keep), (*m1, s1)))
            _store(modes, support, tile, 0, at, main)
            _draw(main, image, luma, pixel)
