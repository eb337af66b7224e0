"""A head start from a recording."""

from collections.abc import Iterable
from copy import deepcopy
from dataclasses import replace

import numpy as np

from stereofg.frames import to_grey
from stereofg.models.exposure import Exposure
from stereofg.models.fused.shake import find_large_shift, find_shift, shifted
from stereofg.models.fused.upsets import Likeness
from stereofg.models.interface import Observation
from stereofg.models.range_color import RangeColorModel

_MOST_SAMPLES = 64
_LEAST_SAMPLES = 16
_MOST_BYTES = 100_000_000  # in all samples together
_SAME_SCENE = 0.15  # the share of textured blocks that two frames of one scene have in common, even in a crowd
_LEAST_SHARE = 0.1  # of the samples, for a scene to be more than a title or a camera that is starting


def survey(
    observations: Iterable[Observation], shape: tuple[int, int], channels: int
) -> tuple[Observation, list[Observation]]:
    """A first background, and evenly spaced frames of it, from one pass over a recording of any length.

    That background is the farthest mode of range and color, or else the commonest color. It is that of the
    recording's first scene, where the camera first was, so that a run over the same recording can follow from there.
    """
    samples = _first_scene(_evenly_spaced(observations))
    model = RangeColorModel(RangeColorModel.Settings(), shape, channels)
    model.fit(samples)
    image, disparity = model.background()
    grey = to_grey(image if channels == 3 else image[..., 0])
    has_range = any(sample.disparity is not None for sample in samples)
    return replace(samples[0], image=image, grey=grey, disparity=disparity if has_range else None), samples


def _evenly_spaced(observations: Iterable[Observation]) -> list[Observation]:
    samples: list[Observation] = []
    step = 1
    for index, observation in enumerate(observations):
        if index % step == 0:
            samples.append(deepcopy(observation))
        size = sum(value.nbytes for value in vars(observation).values() if isinstance(value, np.ndarray))
        if len(samples) > min(max(_MOST_BYTES // size, _LEAST_SAMPLES), _MOST_SAMPLES):
            del samples[1::2]
            step *= 2
    return samples


def _first_scene(samples: list[Observation]) -> list[Observation]:
    """The samples that show what the first lasting scene shows, laid over it."""
    for first in samples[: 1 + len(samples) // 2]:
        found = [aligned for sample in samples if (aligned := _laid_over(sample, first))]
        if len(found) >= max(_LEAST_SHARE * len(samples), 2):
            return found
    return samples


def _laid_over(sample: Observation, first: Observation) -> Observation | None:
    for find in find_shift, find_large_shift:
        moved = _moved(sample, first, find(sample.grey, first.grey))
        if Likeness.of(Exposure.between(first.image, moved.image), 0.0).survival >= _SAME_SCENE:
            return moved
    return None


def _moved(sample: Observation, first: Observation, shift: tuple[int, int]) -> Observation:
    """What the sample does not show is taken from the first."""
    if not any(shift):
        return sample
    disparity = sample.disparity
    return replace(
        sample,
        image=shifted(sample.image, *shift, first.image.copy()),
        grey=shifted(sample.grey, *shift, first.grey.copy()),
        disparity=None if disparity is None else shifted(disparity, *shift, np.full_like(disparity, np.nan)),
        descriptors=None,
    )
