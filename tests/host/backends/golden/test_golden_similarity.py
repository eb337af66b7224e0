import math

import numpy as np
import pytest

from stereofg.backends.golden.similarity import describe, normalise
from stereofg.errors import InputError
from stereofg.parameters.similarity import (
    BIN_OFFSETS,
    NOISE_FLOOR,
    SCALE_NUMERATOR,
    SCALE_SHIFT,
    SSD_LIMIT,
    SimilarityParameters,
)

LARGEST_SSD = 25 * 255**2


def literal_descriptor(image, row, col):
    """The real-valued definition at one pixel, sharing nothing with the product."""

    def patch(y, x):
        ys, xs = np.arange(y - 2, y + 3), np.arange(x - 2, x + 3)
        return image[np.ix_(ys.clip(0, image.shape[0] - 1), xs.clip(0, image.shape[1] - 1))].astype(float)

    def ssd(x, y):
        return ((patch(row, col) - patch(row + y, col + x)) ** 2).sum()

    noise = max(1000, *(ssd(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1)))
    least = [math.inf] * 80
    for y in range(-20, 21):
        for x in range(-20, 21):
            ring = round(7 * math.log(math.hypot(x, y), 20)) if x or y else 0
            if 3 <= ring <= 6:
                sector = ((round(math.degrees(math.atan2(y, x)) % 360) + 9) % 360) // 18
                number = 20 * (ring - 3) + sector
                least[number] = min(least[number], ssd(x, y))
    return np.exp(-np.array(least) / noise)


def pictures():
    rng = np.random.default_rng(3)
    y, x = np.mgrid[:41, :43]
    return {
        "noise": rng.integers(0, 256, (41, 43)),
        "faint noise": rng.integers(120, 132, (41, 43)),
        "saturated": 255 * rng.integers(0, 2, (41, 43)),
        "waves": 128 + 120 * np.sin(x / 3 + y / 7) * np.cos(y / 4),
        "smaller than a patch": rng.integers(0, 256, (2, 3)),
    }


@pytest.mark.parametrize("name", pictures())
def test_bytes_are_within_two_of_the_literal_definition(name):
    image = pictures()[name].astype(np.uint8)
    rows, cols = image.shape
    descriptors = describe(image, SimilarityParameters())
    for row, col in [(0, 0), (rows - 1, cols - 1), (rows // 2, cols // 2), (1, cols - 2)]:
        assert np.abs(descriptors[row, col] - 255 * literal_descriptor(image, row, col)).max() <= 2


@pytest.mark.parametrize("every", [41, pytest.param(1, marks=pytest.mark.full)])
def test_normalisation_is_within_two_for_any_ssd_and_noise(every):
    """The error is monotonic while the scale and the index stay the same, so the ends of those runs cover all."""
    noises = np.arange(NOISE_FLOOR, LARGEST_SSD + 1)
    steps = np.flatnonzero(np.diff(SCALE_NUMERATOR // noises))
    ends = noises[np.unique([0, *steps, *(steps + 1), -1])]
    for noise in np.union1d(ends[::every], ends[-100:]):
        firsts = -(-(np.arange(2049) << SCALE_SHIFT) // (SCALE_NUMERATOR // noise))
        ssd = np.concatenate([firsts, firsts - 1]).clip(0, LARGEST_SSD)
        assert np.abs(normalise(ssd, noise) - 255 * np.exp(-ssd / noise)).max() <= 2


def test_clamping_the_ssd_changes_no_byte_and_fits_31_bits():
    noise = np.arange(NOISE_FLOOR, LARGEST_SSD + 1)
    assert not normalise(SSD_LIMIT * noise, noise).any()
    assert SSD_LIMIT * SCALE_NUMERATOR < 2**31


def test_bins_hold_796_offsets():
    sizes = [len(offsets) for offsets in BIN_OFFSETS]
    assert (len(sizes), sum(sizes), min(sizes), max(sizes)) == (80, 796, 1, 26)


@pytest.mark.parametrize("stride", [2, 4])
def test_stride_samples_and_four_bits_keep_the_top_half(stride):
    image = pictures()["waves"].astype(np.uint8)[:9, :14]
    parameters = SimilarityParameters(stride=stride, bits=4)
    sparse = describe(image, parameters)
    assert sparse.shape == parameters.shape(9, 14)
    np.testing.assert_array_equal(sparse, describe(image, SimilarityParameters())[::stride, ::stride] & 0xF0)


def test_a_single_pixel_is_like_everything_around_it():
    assert describe(np.full((1, 1), 7, np.uint8), SimilarityParameters()).tolist() == [[[255] * 80]]


@pytest.mark.parametrize("fields", [{"stride": 3}, {"stride": 0}, {"bits": 5}, {"bits": None}])
def test_other_strides_and_widths_are_refused(fields):
    with pytest.raises(InputError, match="choose from"):
        SimilarityParameters(**fields)
