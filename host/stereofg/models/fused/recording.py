"""A head start from a recording."""

from collections.abc import Iterable, Iterator
from copy import deepcopy

import numpy as np

from stereofg.models.fused.ranges import UNKNOWN
from stereofg.models.interface import Observation
from stereofg.models.range_color import RangeColorModel
from stereofg.parameters.arrays import Bytes, Floats

_MOST_SAMPLES = 64
_MOST_PIXELS = 5_000_000  # in all samples together, at 13 bytes each


def survey(
    observations: Iterable[Observation], shape: tuple[int, int], channels: int
) -> tuple[Bytes, Floats, list[Observation]]:
    """A first background, and copies of evenly spaced frames, from one pass over a recording of any length.

    That background is the farthest mode of range and color, or else the commonest color.
    """
    most = min(max(_MOST_PIXELS // (shape[0] * shape[1]), 16), _MOST_SAMPLES)
    samples: list[Observation] = []

    def sampling() -> Iterator[Observation]:
        step = 1
        for index, observation in enumerate(observations):
            if index % step == 0:
                samples.append(deepcopy(observation))
            if len(samples) > most:
                del samples[1::2]
                step *= 2
            yield observation

    model = RangeColorModel(RangeColorModel.Settings(), shape, channels)
    model.fit(sampling())
    image, disparity = model.background()
    return image, np.fmax(disparity, np.float32(UNKNOWN)), samples
