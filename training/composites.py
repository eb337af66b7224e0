"""Clips made by pasting things, with their shadows and reflections, over still or moving backgrounds."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

import stereofg
from stereofg import Frame
from stereofg.parameters.arrays import Bytes, Doubles, Floats
from training import patterns, sprites, weather
from training.buildings import Building
from training.datasets import OBJECT, SHADOW, UNKNOWN, photographs, video
from training.patterns import log_uniform
from training.sensors import Camera, depth_sensor
from training.walkers import SHAPE, Walker, in_lanes, random_walker

DISPARITIES = 48
STILLS_FROM = ("highway", "pedestrians", "busStation", "traffic", "CAVIAR2", "IBMtest2", "HighwayI", "classroom")
MOVING_FROM = {"canoe": 800, "WavingTrees": 200, "highway": 1700}  # with the frames that have labels
_RANGE_SOURCES = "none", "stereo", "depth", "matched"
# Each kind's share of the clips. Those that are named like a function of `weather` have its effect.
_KINDS = {
    "plain": 0.19,
    "simple": 0.09,  # test cards
    "busy": 0.10,
    "foliage": 0.15,
    "water": 0.08,
    "dappled": 0.13,
    "cloudy": 0.08,
    "trembling": 0.06,
    "filmed": 0.12,  # over real water or trees
}


@dataclass(frozen=True)
class Theme:
    """A case that chance would make too rare. Its numbers are chances."""

    kinds: tuple[str, ...] = ()  # to draw from, in place of all
    ranges: tuple[float, ...] = (0.58, 0.24, 0.13, 0.05)  # of each of _RANGE_SOURCES
    distant: float = 0.2  # that a clip's things are small
    faint: float = 0.4  # that a small thing is faint too
    tinted: float = 0.0  # that a thing differs from its background in hue alone, where that is more than usual
    sunlit: bool = False  # hard shadows on burnt-out ground, under a small and noisy stereo rig
    built: bool = False  # before a `Building`


THEMES = {
    "sunlit": Theme(("plain", "plain", "dappled"), distant=0, sunlit=True),
    "tinted": Theme(("simple", "simple", "plain"), tinted=0.7),
    "distant": Theme(("plain", "plain", "busy"), distant=1, faint=0.8),
    "built": Theme(("plain",), ranges=(0.85, 0.1, 0.05, 0), distant=0.1, built=True),
}
_DRAWINGS: list[Callable[[Generator, Path], sprites.Sprite]] = [sprites.person, sprites.vehicle, sprites.lump]
_VISIBLE_SHADOW = 0.1  # the share of the light


def _warped(picture: Floats, matrix: Doubles, margin: int = 1) -> tuple[tuple[slice, slice], Floats] | None:
    """A picture under an affine map, and the part of the frame that it falls in."""
    rows, cols = picture.shape[:2]
    corners = matrix @ [[0, cols, 0, cols], [0, 0, rows, rows], [1, 1, 1, 1]]
    left, top = np.maximum(corners.min(axis=1) - margin, 0).astype(int)
    right, bottom = np.minimum(corners.max(axis=1) + margin + 1, SHAPE[::-1]).astype(int)
    if right <= left or bottom <= top:
        return None
    moved = matrix - [[0, 0, left], [0, 0, top]]
    return np.s_[top:bottom, left:right], cv2.warpAffine(picture, moved, (right - left, bottom - top))


def _backdrop(rng: Generator, data: Path, source: str | None, moving: bool) -> Callable[[int], tuple[Floats, Bytes]]:
    """For each frame, the background and the labels of what it shows already."""
    empty = np.zeros(SHAPE, np.uint8)
    if source and moving:
        footage, seed, step = video(data, source), rng.integers(2**32), int(rng.choice((1, 1, 2)))
        count, first = MOVING_FROM[source], int(rng.integers(MOVING_FROM[source]))

        def shown(index: int) -> tuple[Floats, Bytes]:
            number = abs((first + step * index + count - 1) % (2 * count - 2) - count + 1)  # back and forth
            labels = footage.labels(number)
            both = np.dstack([footage.image(number), labels, 255 * (labels == UNKNOWN).view(np.uint8)])
            parts = [
                patterns.cropped(np.random.default_rng(seed), part, SHAPE, 3) for part in (both[..., :3], both[..., 2:])
            ]
            known = np.where(parts[1][..., 1] > 245, OBJECT, np.where(parts[1][..., 1] > SHADOW + 5, UNKNOWN, 0))
            return parts[0], np.where(parts[1][..., 2] > 10, UNKNOWN, known).astype(np.uint8)

        return shown
    if source:
        still = patterns.recolored(rng, patterns.cropped(rng, video(data, source).still, SHAPE))
    else:
        still = patterns.recolored(
            rng, patterns.cropped(rng, photographs(data)[rng.integers(len(photographs(data)))], SHAPE, 1)
        )
        horizon = rng.choice((0, 0, int(rng.integers(SHAPE[0] // 2)), SHAPE[0]))
        still[horizon:] = patterns.ground(rng, SHAPE)[horizon:]
    return lambda _: (still.copy(), empty.copy())


class Composite:
    """`sources` names the real sequences that it draws on."""

    def __init__(self, rng: Generator, data: Path, theme: Theme, *, real: bool) -> None:
        self.kind = str(rng.choice(theme.kinds) if theme.kinds else rng.choice(list(_KINDS), p=list(_KINDS.values())))
        self._theme = theme
        filmed = self.kind == "filmed" and real
        backdrop = (
            str(rng.choice(list(MOVING_FROM) if filmed else STILLS_FROM))
            if filmed or (real and rng.random() < 0.45)
            else None
        )
        cut_from = str(rng.choice(sprites.CUT_FROM)) if real and rng.random() < 0.55 else None
        self.sources = {name for name in (backdrop, cut_from) if name}
        self.length = frames = (
            70 if self.kind == "simple" else 110 if self.kind == "plain" else int(rng.choice((130, 260)))
        )
        self._rng, self._backdrop = rng, _backdrop(rng, data, backdrop, filmed)
        if self.kind == "simple":
            still, self.sources = patterns.card(rng, SHAPE), set()
            self._backdrop, cut_from = lambda _: (still.copy(), np.zeros(SHAPE, np.uint8)), None
        self._effects = [getattr(weather, self.kind)(rng, SHAPE, frames)] if hasattr(weather, self.kind) else []
        if rng.random() < 0.08:
            self._effects.append(weather.screen(rng, SHAPE, frames))
        self.range_source = rng.choice(_RANGE_SOURCES, p=theme.ranges)
        if self._theme.sunlit:
            self.range_source = rng.choice(("stereo", "matched"), p=(0.8, 0.2))
        seen_from_above, grey = (
            (0.7, 0.7) if self._theme.sunlit else (0.12, 0.18) if self.range_source == "none" else (0.4, 0.4)
        )
        self._overhead = overhead = rng.random() < seen_from_above
        self._grey = rng.random() < grey and not theme.tinted
        self._light(rng, frames, filmed)
        self._people(rng, data, cut_from, frames, overhead)
        self._camera = Camera(rng, SHAPE, frames, grey=self._grey, gentle=filmed or self.kind == "simple")
        near = rng.uniform(4, 10) if self._theme.sunlit else rng.uniform(5, 18)
        rows = np.linspace(0, 1, SHAPE[0], dtype=np.float32)[:, None] + np.zeros(SHAPE, np.float32)
        floor = near * (
            1 + rng.uniform(-0.1, 0.1) * rows if overhead else np.maximum(0.3 + rows, rng.uniform(0.3, 0.9))
        )
        self._floor = (floor + 0.3 * patterns.noise(rng, SHAPE, 40) * rng.random()).astype(np.float32)
        # Where only depth shows a thing, no method can know a better outline than the sensor's.
        exact = rng.random() < 0.3 or any(walker.faintness == 1 for walker in self._walkers)
        self._sensor, self._late = depth_sensor(rng, SHAPE, exact_edges=exact), rng.random() < (0 if exact else 0.15)
        self._matching_error = rng.uniform(0.08, 0.4) if self._theme.sunlit else 0.0  # pixels
        self._building = Building(rng, data, frames) if theme.built else None

    def _light(self, rng: Generator, frames: int, filmed: bool) -> None:
        """The sun's share of the light, and the shadows and reflections that things make."""
        dappled, cloudy = self.kind == "dappled", self.kind == "cloudy"
        self._sun = weather.sunshine(rng, SHAPE, frames, dappled=dappled, cloudy=cloudy)
        # In harsh light the sun burns the ground out, and the shade is nearly black.
        harsh = not filmed and rng.random() < (0.6 if dappled else 0.08 if self.range_source == "none" else 0.3)
        harsh |= self._theme.sunlit
        self._sunny = not filmed and (dappled or cloudy or harsh or rng.random() < 0.2)
        sky = np.exp(np.array([1, 0, -1], np.float32) * rng.choice((0, rng.uniform(-0.05, 0.22))))
        self._shade = np.minimum(np.float32(log_uniform(rng, 0.05, 0.3) if harsh else rng.uniform(0.18, 0.85)) * sky, 1)
        self._exposure = log_uniform(rng, 1.2, 4.5) if harsh or rng.random() < 0.05 else 1.0
        angle, length = rng.uniform(0, 7), log_uniform(rng, 0.35, 2.2)
        along = length * np.array([np.cos(angle), 0.45 * np.sin(angle)])
        across = rng.uniform(0.4, 1.1) * np.array([-np.sin(angle), 0.45 * np.cos(angle)]) * np.sign(-np.sin(angle))
        self._casting = np.c_[np.add(across, (0.15, 0)), -along] if rng.random() < 0.8 or self._theme.sunlit else None
        self._penumbra = log_uniform(rng, 0.4, 1.5) if rng.random() < 0.55 else log_uniform(rng, 1.5, 9)
        self._contact = rng.uniform(0, 0.45) * (rng.random() < 0.6)
        self._gloss = rng.uniform(0.08, 0.45) if rng.random() < 0.25 or self.kind == "water" else 0.0
        if self.kind == "simple":
            self._sunny, self._exposure, self._contact, self._gloss = False, 1.0, 0.0, 0.0
            self._casting = self._casting if rng.random() < 0.3 else None
        self._haze = int(rng.integers(1, 6)), int(rng.integers(1, 15))

    def _people(self, rng: Generator, data: Path, cut_from: str | None, frames: int, overhead: bool) -> None:
        distant, drawn = rng.random() < self._theme.distant, rng.choice(3, p=(0.5, 0.3, 0.2))
        height = log_uniform(rng, 8, 24) if distant else log_uniform(rng, 55 if self._theme.sunlit else 16, 200)
        count = int(rng.integers(3, 9) if distant else rng.integers(1, 7 if height < 60 else 4))
        busy, self._walkers = self.kind == "busy", []
        if busy:  # traffic or a crowd, from the first frame on
            drawn, count = int(rng.integers(2)), int(rng.integers(5, 13))
            height = height if distant else log_uniform(rng, 20, 80)
        for _ in range(count):
            draw = _DRAWINGS[drawn if rng.random() < 0.8 else rng.integers(3)]
            draw = sprites.card if self.kind == "simple" else draw
            sprite = sprites.cutout(rng, data, cut_from) if cut_from else draw(rng, data)
            own = min(height * log_uniform(rng, 0.7, 1.4), 3.5 * len(sprite.poses[0]), 110 if sprite.vehicle else 260)
            start = int(rng.integers(2, frames * 2 // 3))
            walker = random_walker(rng, sprite, own, frames, 0 if busy else start, overhead)
            if distant and rng.random() < self._theme.faint:
                walker = replace(walker, faintness=rng.uniform(0.5, 0.85))
            invisible = self.range_source == "depth" and rng.random() < 0.15
            if not self._grey and rng.random() < (self._theme.tinted or (0.2 if self.kind == "simple" else 0.02)):
                hue = np.roll(np.array([1, -0.5, -0.5], np.float32), rng.integers(3))
                tint = hue * rng.choice((-1, 1)) * rng.uniform(22, 60)
                walker = replace(walker, tint=(tint + rng.normal(0, 12)).astype(np.float32))
            self._walkers.append(replace(walker, faintness=1) if invisible else walker)
        if busy:
            self._walkers = in_lanes(rng, self._walkers, height, frames)

    def __iter__(self) -> Iterator[tuple[Frame, Bytes]]:
        earlier = None
        for index in range(self.length):
            left, right, disparity, labels = self._render(index)
            ranged = right, disparity
            right, disparity = earlier if self._late and earlier else ranged
            earlier = ranged
            image, labels = self._camera(left, index), self._camera.shaken(labels, index, cv2.INTER_NEAREST)
            if self.range_source == "none":
                yield Frame(image), labels
            elif self.range_source == "depth":
                yield Frame(image, depth=self._sensor(self._camera.shaken(disparity, index, cv2.INTER_NEAREST))), labels
            elif self.range_source == "stereo":
                yield Frame(image, self._camera(right, index)), labels
            else:  # a stereo camera that gives depth maps
                matched = stereofg.disparity(image, self._camera(right, index), DISPARITIES)
                yield Frame(image, depth=16 / np.maximum(matched, 0.1)), labels

    def _render(self, index: int) -> tuple[Floats, Floats, Floats, Bytes]:
        """The left and the right view, the true disparity and the labels."""
        picture, labels = self._backdrop(index)
        for effect in self._effects:
            effect(picture, index)
        walkers = sorted(self._walkers, key=lambda walker: walker.feet[index, 1])
        sun = self._sun(index) if self._sunny else np.ones(SHAPE, np.float32)
        cast, dimmed = np.zeros((2, *SHAPE), np.float32)
        visible = [walker for walker in walkers if walker.faintness < 1]
        for walker in visible:
            self._mark_floor(walker, index, picture, cast, dimmed)
        if self._building:
            self._building.glaze(picture, visible, index)
            self._building.shade(cast, visible, index, self._penumbra)
        unshaded = self._shade + (1 - self._shade) * sun[..., None]
        light = (self._shade + (1 - self._shade) * (sun * (1 - cast))[..., None]) * (1 - dimmed[..., None])
        labels[(labels == 0) & (light[..., 1] < (1 - _VISIBLE_SHADOW) * unshaded[..., 1])] = SHADOW
        left = picture * light * np.float32(self._exposure)
        right, disparity = left, self._floor.copy()
        two_views = self.range_source in ("stereo", "matched")
        if two_views:
            rows, cols = np.indices(SHAPE, np.float32)
            right = cv2.remap(left, cols + self._floor, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
        for walker in walkers:
            pose, matrix = walker.placing(index, walker.turn)
            if not (placed := _warped(pose, matrix)):
                continue
            box, layer = placed
            behind = left[box].mean(axis=(0, 1))
            gain = (0.35 * unshaded[box].mean(axis=(0, 1)) + 0.65 * self._shade) * self._exposure if self._sunny else 1
            x, y = np.clip(walker.feet[index], 0, np.subtract(SHAPE[::-1], 1)).astype(int)
            at_feet = self._floor[y, x] + 0.1
            if not self._overhead:  # it stands clear of the wall, and the floor goes on below the picture
                at_feet = max(at_feet, walker.clearance * self._floor[0, x]) * max(walker.feet[index, 1] / SHAPE[0], 1)
            slope = at_feet * (1 - walker.rise) / len(pose)  # disparity for each row of the sprite
            shear = np.array([[0, slope, at_feet * walker.rise], [0, 0, 0]])
            for view, each in ((left, placed), (right, _warped(pose, matrix - shear) if two_views else None)):
                if each:
                    if walker.faintness == 1:  # only depth shows it
                        continue
                    colors = each[1][..., :3] * gain * (1 - walker.faintness) + walker.faintness * behind
                    colors = colors if walker.tint is None else view[each[0]] + walker.tint
                    view[each[0]] += (colors - view[each[0]]) * each[1][..., 3:]
            inside = layer[..., 3] > 0.5
            if not walker.sprite.exact:
                labels[box][(layer[..., 3] > 0.05) & (labels[box] != OBJECT)] = UNKNOWN
            labels[box][inside if walker.sprite.exact else layer[..., 3] > 0.9] = OBJECT
            rows, cols = np.mgrid[box]
            sprite_rows = cv2.invertAffineTransform(matrix)[1] @ np.array(
                [cols[inside], rows[inside], np.ones(inside.sum())]
            )
            disparity[box][inside] = slope * sprite_rows + shear[0, 2]
        if self._theme.sunlit:  # a small rig's matches are off by a good part of a pixel
            error = self._matching_error * patterns.noise(self._rng, SHAPE, 10)
            right = cv2.remap(
                right, *(np.indices(SHAPE, np.float32)[::-1] + error), cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT
            )
        return left, right, disparity, labels

    def _mark_floor(self, walker: Walker, index: int, picture: Floats, cast: Floats, dimmed: Floats) -> None:
        """Add what it hides of the sun to `cast`, and of the sky to `dimmed`, and its reflection to `picture`."""

        def darken(layer: Floats, linear: Doubles, blur: float, depth: float, drop: float = 0.0) -> None:
            pose, matrix = walker.placing(index, linear)
            matrix[1, 2] += drop * len(pose)
            if placed := _warped(pose[..., 3], matrix, int(3 * blur) + 1):
                np.maximum(layer[placed[0]], depth * cv2.GaussianBlur(placed[1], (0, 0), blur), out=layer[placed[0]])

        height = len(walker.poses[0])
        if self._casting is not None:
            darken(cast, self._casting, self._penumbra, 1, -0.1 * walker.sprite.vehicle)
        if walker.sprite.vehicle:
            darken(dimmed, np.diag((1.03, 0.35)), 0.4 + height / 60, 0.35 + self._contact, 0.06)
        elif self._contact:
            darken(dimmed, walker.turn @ np.diag((1.6, 0.3)), 1 + height / 14, self._contact, 0.08)
        if self._gloss and (placed := _warped(*walker.placing(index, walker.turn @ np.diag((1, -1))), 8)):
            layer = cv2.blur(placed[1], self._haze)
            colors = layer[..., :3] if walker.faintness == 0 else picture[placed[0]]
            picture[placed[0]] += (colors - picture[placed[0]]) * layer[..., 3:] * self._gloss
