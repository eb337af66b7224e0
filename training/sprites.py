"""Things to paste into composites: real cut-outs, and drawn people, vehicles and lumps."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from stereofg.parameters.arrays import Bytes, Floats
from training import patterns
from training.datasets import OBJECT, UNKNOWN, video

CUT_FROM = ("highway", "pedestrians", "busStation", "traffic", "IBMtest2", "HighwayI", "CAVIAR2")
_VEHICLES = ("highway", "traffic", "HighwayI")
_POSES = 12
_LEAST_HEIGHT = 28  # pixels of a cut-out
_DRAWN = 128  # pixels high


@dataclass(frozen=True)
class Sprite:
    poses: list[Floats]  # BGR and coverage, standing on the middle of the last row
    vehicle: bool = False
    exact: bool = True  # a cut-out's outline is known only to a pixel or two


@cache
def _cutouts(data: Path, name: str) -> list[list[Bytes]]:
    """Short tracks of whole objects, as BGRA."""
    footage, tracks = video(data, name), []
    for first in range(0, len(footage) - _POSES, max(6, len(footage) // 60)):
        track: list[Bytes] = []
        place = None
        for index in range(first, first + _POSES):
            labels = footage.labels(index)
            _, pieces, stats, centers = cv2.connectedComponentsWithStats((labels == OBJECT).view(np.uint8))
            left, top, width, height = stats[:, :4].T
            inside = (left > 2) & (top > 2) & (left + width < labels.shape[1] - 2) & (top + height < len(labels) - 2)
            whole = np.flatnonzero(inside & (height >= _LEAST_HEIGHT))
            if not len(whole):
                break
            nearness = height[whole] if place is None else -np.linalg.norm(centers[whole] - place, axis=1)
            piece = whole[nearness.argmax()]
            if place is not None and -nearness.max() > 0.4 * height[piece]:
                break
            place, (x, y, w, h) = centers[piece], stats[piece, :4]
            own = (pieces == piece).view(np.uint8)
            coverage = cv2.dilate(own, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))) & (labels >= UNKNOWN)
            track.append(np.dstack([footage.image(index), 255 * coverage])[y - 2 : y + h + 2, x - 2 : x + w + 2])
        if len(track) >= 3:
            tracks.append(track)
    return tracks


def cutout(rng: Generator, data: Path, name: str) -> Sprite:
    tracks = _cutouts(data, name)
    track, mirror = tracks[rng.integers(len(tracks))], rng.choice((-1, 1))
    gain, order = patterns.log_uniform(rng, 0.4, 1.5), rng.permutation(3) if rng.random() < 0.4 else np.arange(3)
    poses = []
    for pose in track + track[-2:0:-1]:
        colors, coverage = pose[:, ::mirror, order] * np.float32(gain), pose[:, ::mirror, 3] / np.float32(255)
        poses.append(np.dstack([colors, cv2.GaussianBlur(coverage, (3, 3), 0.6)]))
    return Sprite(poses, name in _VEHICLES, exact=False)


def _painted(parts: Bytes, materials: list[Floats], shading: float) -> Floats:
    """`parts` numbers each pixel's material from 1. Surfaces darken towards their outlines, as round things do."""
    colors = np.choose(np.maximum(parts, 1)[..., None] - 1, materials)
    roundness = cv2.GaussianBlur((parts > 0).astype(np.float32), (0, 0), 3)
    light = 1 + shading * (np.roll(roundness, (-2, -3), (0, 1)) - 0.8)
    return np.dstack([colors * light[..., None], cv2.GaussianBlur((parts > 0).astype(np.float32), (3, 3), 0.5)])


def person(rng: Generator, data: Path) -> Sprite:
    shape, girth, stride = (_DRAWN, 80), rng.uniform(0.8, 1.5), rng.uniform(0.05, 0.45)
    shirt, trousers, shoes, hair, bag = (patterns.cloth(rng, shape, data) for _ in range(5))
    skin = np.full((*shape, 3), np.array([0.62, 0.74, 1], np.float32) * rng.uniform(70, 230), np.float32)
    materials = [shirt, trousers, shoes * (0.25 if rng.random() < 0.7 else 1), hair * 0.4, bag, skin]
    shorts, sleeves, has_bag = rng.random(3) < (0.25, 0.6, 0.25)
    shading, poses = rng.uniform(0, 0.9), []
    for phase in np.linspace(0, 2 * np.pi, _POSES, endpoint=False):
        parts = np.zeros(shape, np.uint8)
        for side in -1, 1:
            swing, hip = side * stride * np.sin(phase), round(40 + side * 4 * girth)
            knee, foot = (round(hip + 30 * swing), 94), (round(hip + 50 * swing), 121)
            cv2.line(parts, knee, foot, 6 if shorts else 2, round(7 * girth))
            cv2.line(parts, (hip, 66), knee, 2, round(10 * girth))
            cv2.ellipse(parts, (foot[0] + 2, 123), (7, 4), 0, 0, 360, 3, -1)
            shoulder = round(40 + side * 10 * girth)
            hand = round(shoulder + side * 4 - 35 * swing), 64
            cv2.line(parts, (shoulder, 27), hand, 1 if sleeves else 6, round(5 * girth))
            cv2.circle(parts, hand, 3, 6, -1)
        cv2.ellipse(parts, (40, 45), (round(11 * girth), 27), 0, 0, 360, 1, -1)
        if has_bag:
            cv2.rectangle(parts, (48, 35), (62, 62), 5, -1)
        cv2.ellipse(parts, (40, 11), (7, 9), 0, 0, 360, 6, -1)
        cv2.ellipse(parts, (40, 9), (7, 7), 0, 160, 380, 4, -1)
        poses.append(_painted(parts, materials, shading))
    return Sprite(poses)


def vehicle(rng: Generator, data: Path) -> Sprite:
    """From the front, the back or the side: a body, a cabin with glass, wheels, lamps and trim."""
    rows, cols = shape = _DRAWN, int(_DRAWN * rng.choice((rng.uniform(0.9, 1.4), rng.uniform(1.8, 2.8))))
    paint = (
        patterns.color(rng, 15, 250) * np.exp(patterns.noise(rng, shape, 25, 4) * rng.uniform(0.03, 0.25))[..., None]
    )
    glass = patterns.color(rng, 10, 110) * np.exp(patterns.fractal(rng, shape, 20) * 0.25)[..., None]
    dark, bright = (np.full((*shape, 3), patterns.color(rng, *levels)) for levels in ((4, 35), (120, 255)))
    parts, waist, inset = np.zeros(shape, np.uint8), rng.uniform(0.35, 0.55), rng.uniform(0.1, 0.28)

    def fill(part: int, *corners: tuple[float, float]) -> None:
        cv2.fillConvexPoly(parts, np.int32(np.array(corners) * (cols, rows)), part)

    def box(part: int, left: float, top: float, right: float, bottom: float) -> None:
        fill(part, (left, top), (right, top), (right, bottom), (left, bottom))

    for left in 0.08, 0.76:
        box(3, left, 0.75, left + 0.16, 0.99)
    box(3, 0.08, 0.8, 0.92, rng.uniform(0.88, 0.98))
    fill(1, (inset, 0.02), (1 - inset, 0.02), (0.97, waist), (0.98, 0.85), (0.02, 0.85), (0.03, waist))
    roof = rng.uniform(0.07, 0.25)
    fill(2, (inset + 0.02, roof), (0.98 - inset, roof), (0.88, waist), (0.12, waist))
    box(3, 0.3, waist + 0.2, 0.7, waist + rng.uniform(0.22, 0.32))
    for left in 0.07, 0.79:
        box(4, left, waist + 0.17, left + 0.14, waist + rng.uniform(0.19, 0.26))
    box(int(rng.choice((3, 4))), 0.04, 0.78, 0.96, 0.8)
    return Sprite([_painted(parts, [paint, glass, dark, bright], rng.uniform(0.1, 0.8))], vehicle=True)


def lump(rng: Generator, data: Path) -> Sprite:
    """A box, a bag or an animal."""
    rows, cols = shape = _DRAWN, int(_DRAWN * patterns.log_uniform(rng, 0.4, 2.5))
    v, u = np.meshgrid(np.linspace(-1, 1, rows), np.linspace(-1, 1, cols), indexing="ij")
    if rng.random() < 0.5:
        inside = np.maximum(abs(u), abs(v)) < 0.97
    else:
        inside = np.hypot(u, v) < 0.85 + 0.12 * patterns.noise(rng, shape, 40)
    parts = inside * (1 + (patterns.noise(rng, shape, 50) > rng.uniform(0, 3)))
    materials = [patterns.cloth(rng, shape, data) for _ in range(2)]
    return Sprite([_painted(parts.astype(np.uint8), materials, rng.choice((0, rng.uniform(0, 0.8))))])


def card(rng: Generator, _: Path) -> Sprite:
    """A rectangle of a test card."""
    shape = 48, int(48 * patterns.log_uniform(rng, 0.4, 1.6))
    return Sprite([np.dstack([patterns.card(rng, shape), np.ones(shape, np.float32)])])
