import numpy as np
import pytest

import stereofg
from stereofg.frames import Levels


def test_features_are_disparity_and_self_similarity(flatland):
    left, right = flatland.pair(flatland.box)
    disparity, descriptors = stereofg.features(left, right, stride=4, bits=4)
    assert disparity.dtype == np.float32
    assert np.array_equal(disparity, stereofg.disparity(left, right), equal_nan=True)
    assert np.nanmedian(disparity[flatland.box]) == pytest.approx(12, abs=0.1)
    assert np.array_equal(descriptors, stereofg.self_similarity(left)[::4, ::4] & 0xF0)


@pytest.mark.parametrize(("gain", "offset"), [(1, 0), (1, 30000), (16, 0), (257, 0)])
def test_sixteen_bit_views_match_like_their_bytes(flatland, gain, offset):
    pair = flatland.pair(flatland.box)
    wide = stereofg.disparity(*(view.astype(np.uint16) * gain + offset for view in pair))
    assert np.mean(np.abs(wide - stereofg.disparity(*pair)) < 0.5) > 0.85


@pytest.mark.parametrize(("low", "high"), [(0, 200), (50, 4000), (0, 65535), (29000, 29300), (65000, 65535)])
def test_levels_spread_a_scene_without_clipping_it(low, high):
    image = np.linspace(low, high, 96 * 96).astype(np.uint16).reshape(96, 96)
    levels = Levels.of(image)
    assert levels.following(image) is levels
    assert np.bincount(levels.apply(image).ravel()).max() < image.size / 120


def test_a_missing_view_is_named(flatland):
    with pytest.raises(stereofg.InputError, match="the right view is None"):
        stereofg.disparity(flatland.view(), None)
