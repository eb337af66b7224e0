"""The things that move through a composite clip, and their paths."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.random import Generator

from stereofg.parameters.arrays import Doubles, Floats
from training import sprites
from training.patterns import log_uniform

SHAPE = 192, 256  # of a composite clip


@dataclass(frozen=True)
class Walker:
    """A sprite on its way across the picture."""

    poses: list[Floats]
    sprite: sprites.Sprite
    feet: Doubles  # (frames, 2)
    pose_numbers: Doubles
    turn: Doubles  # 2x2, from the sprite's axes to the picture's
    faintness: float  # how far it is blended with what is behind it
    rise: float  # the disparity of its head over that of its feet
    clearance: float  # its least disparity over that of the far wall
    tint: Floats | None = None  # it is like colored glass, which adds this to what is behind it

    def placing(self, index: int, linear: Doubles) -> tuple[Floats, Doubles]:
        """Its picture, and the affine map that puts it on its feet."""
        pose = self.poses[int(self.pose_numbers[index]) % len(self.poses)]
        return pose, np.c_[linear, self.feet[index] - linear @ (pose.shape[1] / 2, len(pose) - 1)]


def random_walker(
    rng: Generator, sprite: sprites.Sprite, height: float, frames: int, start: int, overhead: bool
) -> Walker:
    scale = height / len(sprite.poses[0])
    method = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    sizes = [np.maximum(np.round(np.multiply(pose.shape[1::-1], scale)), 2).astype(int) for pose in sprite.poses]
    poses = [cv2.resize(pose, size, interpolation=method) for pose, size in zip(sprite.poses, sizes, strict=True)]
    heading = rng.uniform(0, 7) if overhead or rng.random() < 0.4 else rng.choice((0, np.pi)) + rng.normal(0, 0.2)
    speed = np.full(frames, log_uniform(rng, 0.7, 7) * (height / 50) ** 0.4)
    reach = 0.5 * SHAPE[1] + 0.6 * height
    if speed[0] > 3 and rng.random() < 0.4:
        poses = [cv2.blur(pose, (int(speed[0] * 0.7), 1)) for pose in poses]
    head_start = rng.uniform(0.3, 1.0) * reach  # no cue looks at the frame before, so it may appear in mid-view
    if rng.random() < 0.25:  # it stops for a while
        stop = start + int((reach - head_start) / speed[0] + rng.uniform(0, 15))
        speed[stop : stop + rng.integers(20, frames)] = 0
    speed[:start] = 0
    travelled = np.cumsum(speed) + head_start
    along = travelled % (2 * reach * rng.uniform(1, 1.2)) - reach
    middle = rng.uniform(0.25, 0.75, 2) * SHAPE[::-1] + (0, 0.4 * height * (not overhead))
    feet = middle + along[:, None] * (np.cos(heading), np.sin(heading))
    feet[:start] = -1000
    angle = rng.uniform(0, 7) if overhead else rng.normal(0, 0.05)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    faintness = rng.uniform(0.4, 0.88) if rng.random() < 0.2 else 0.0
    rise = rng.uniform(1.3, 2.4) if overhead else rng.uniform(1, 1.15)
    return Walker(poses, sprite, feet, travelled * 8 / height, turn, faintness, rise, log_uniform(rng, 1.08, 1.8))


def in_lanes(rng: Generator, walkers: list[Walker], height: float, frames: int) -> list[Walker]:
    """The same things, passing again and again along a few lanes."""
    heading, speed, lanes = rng.uniform(0, 7), log_uniform(rng, 0.04, 0.3) * height, rng.integers(1, 4)
    forward, aside = np.array([(np.cos(heading), np.sin(heading)), (-np.sin(heading), np.cos(heading))])
    lap, placed = 1.3 * SHAPE[1] + 2 * height, []
    for walker in walkers:
        along = (np.arange(frames) * speed * rng.uniform(0.8, 1.2) + rng.uniform(0, lap)) % lap - lap / 2
        across = (rng.integers(lanes) - (lanes - 1) / 2 + rng.normal(0, 0.12)) * 1.4 * height
        feet = (SHAPE[1] / 2, (SHAPE[0] + height) / 2) + along[:, None] * forward + across * aside
        placed.append(replace(walker, feet=feet))
    return placed
