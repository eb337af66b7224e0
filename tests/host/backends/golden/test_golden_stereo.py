"""What the definition must do, on pairs whose true disparity is known."""

import cv2
import numpy as np
import pytest

from stereofg.backends.golden.stereo import census, match, rival_cost, subpixel
from stereofg.parameters import StereoParameters
from stereofg.parameters.stereo import AGGREGATIONS, UNKNOWN

each_aggregation = pytest.mark.parametrize("aggregation", AGGREGATIONS)


def texture(seed=0, shape=(40, 96)):
    noise = np.random.default_rng(seed).normal(0, 150, shape)
    return np.clip(128 + cv2.GaussianBlur(noise, (0, 0), 1), 0, 255).astype(np.uint8)


def seen_from_right(left, disparity):
    shift = np.float32([[1, 0, -disparity], [0, 1, 0]])
    return cv2.warpAffine(left, shift, left.shape[::-1], borderMode=cv2.BORDER_REFLECT)


def pixels(left, right, **given):
    codes = match(left, right, StereoParameters(**{"disparities": 24} | given))
    return np.where(codes == UNKNOWN, np.nan, codes / 16)


def test_census_sets_a_bit_for_each_brighter_tap():
    image = np.full((5, 5), 9, np.uint8)
    image[0, 2] = image[4, 4] = image[1, 1] = 10
    image[2, 0] = 8
    assert census(image)[2, 2] == 0b1000_0010


@each_aggregation
def test_a_shift_is_found_from_the_first_column_that_shows_it_to_the_last(aggregation):
    found = pixels(texture(), seen_from_right(texture(), 5), aggregation=aggregation)
    assert (abs(found[:, 9:] - 5) <= 0.5).mean() > 0.99


@each_aggregation
@pytest.mark.parametrize("shift", [6.25, 6.5, 6.75])
def test_fractions_of_a_pixel_are_resolved(aggregation, shift):
    found = pixels(texture(), seen_from_right(texture(), shift), aggregation=aggregation)
    assert np.nanmean(found[:, 16:-8]) == pytest.approx(shift, abs=0.12)


@each_aggregation
def test_gain_and_offset_between_the_views_do_not_matter(aggregation):
    left = texture() // 2
    right = seen_from_right(left, 4)
    np.testing.assert_array_equal(*(pixels(left, view, aggregation=aggregation) for view in (right, right * 2 + 1)))


@each_aggregation
def test_a_saturated_patch_is_unknown(aggregation):
    left = texture()
    left[10:30, 40:70] = 255
    assert np.isnan(pixels(left, seen_from_right(left, 4), aggregation=aggregation)[14:26, 46:64]).all()


def test_repeating_texture_fails_the_uniqueness_test():
    left = np.tile(texture()[:, :7], 14)
    right = np.roll(left, -3, axis=1)
    assert np.isnan(pixels(left, right)[:, 30:-10]).all()
    assert np.isfinite(pixels(left, right, uniqueness=0)[:, 30:-10]).all()


def test_what_the_right_view_cannot_see_fails_the_left_right_check():
    wall, post = texture(1), texture(2, (40, 30))
    left, right = wall.copy(), seen_from_right(wall, 2)
    left[:, 50:80], right[:, 34:64] = post, post
    hidden = pixels(left, right, uniqueness=0, max_cost=255)[:, 39:46]
    assert np.isnan(hidden).mean() > 0.9


def test_paths_carry_a_disparity_across_horizontal_stripes_that_a_box_cannot_place():
    left = texture()
    left[:, 40:80] = left[:, 40:41]
    box, sgm = (pixels(left, seen_from_right(left, 6), aggregation=name, texture=0) for name in AGGREGATIONS)
    assert np.isnan(box[:, 54:66]).all()
    assert (abs(sgm[:, 54:66] - 6) < 0.5).mean() > 0.9


@pytest.mark.parametrize(
    ("costs", "rival"), [([50, 11, 10, 12, 40, 90], 40), ([50, 30, 10, 32, 40, 20], 20), ([10], 255), ([10, 10], 255)]
)
def test_the_rival_is_never_a_neighbour(costs, rival):
    assert rival_cost(np.array([costs]), np.argmin([costs], axis=1)) == rival


def test_the_fit_finds_the_tip_of_a_v():
    tips = np.arange(-7, 9)
    assert list(subpixel(*(20 + 5 * abs(at - tips) for at in (-16, 0, 16)))) == list(tips)
