"""A head start from a recording."""

from collections.abc import Iterable
from copy import deepcopy

import numpy as np

from stereofg.models.fused.ranges import UNKNOWN
from stereofg.models.interface import Bytes, Observation, Range
from stereofg.models.range_color import RangeColorModel

_MOST_SAMPLES = 64
_MOST_PIXELS = 20_000_000  # in all samples together, at 13 bytes each


def spaced(observations: Iterable[Observation], shape: tuple[int, int]) -> list[Observation]:
    """Copies of evenly spaced frames from a recording of any length."""
    most = min(max(_MOST_PIXELS // (shape[0] * shape[1]), 8), _MOST_SAMPLES)
    samples: list[Observation] = []
    step = 1
    for index, observation in enumerate(observations):
        if index % step == 0:
            samples.append(deepcopy(observation))
        if len(samples) > most:
            samples, step = samples[::2], step * 2
    return samples


def first_estimate(samples: list[Observation]) -> tuple[Bytes, Range]:
    """The farthest mode of range and colour, or else the commonest colour."""
    model = RangeColorModel(RangeColorModel.Settings(), samples[0].grey.shape, samples[0].image.shape[2])
    model.fit(samples)
    image, disparity = model.background()
    return image, np.fmax(disparity, np.float32(UNKNOWN))
