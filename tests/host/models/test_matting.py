import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stereofg import Segmenter
from stereofg.models.matting import matte
from stereofg.rig import Calibration, Camera, Geometry, Mode


def star(shape):
    angles = np.linspace(0, 2 * np.pi, 14, endpoint=False)
    points = (np.c_[np.cos(angles), np.sin(angles)] * np.tile([[0.42], [0.2]], (7, 1)) + 0.5) * shape[::-1]
    return cv2.fillPoly(np.zeros(shape, np.uint8), [points.astype(np.int32)], 255)


@pytest.mark.parametrize("lens", [False, True])
@pytest.mark.parametrize("channels", [1, 3])
def test_the_outline_is_found_at_the_inputs_resolution(lens, channels):
    truth, camera = star((483, 641)), Camera(500, 500, 320, 240, (-0.2, 0.03, 0, 0))
    calibration = Calibration((Mode(camera, camera, (0, 0.05, 0), (-0.1, 0, 0), (641, 483)),)) if lens else None
    geometry = Geometry(truth.shape, calibration=calibration, working_width=140)
    noise = np.random.default_rng(0).normal(0, 3, (*truth.shape, channels))
    image = (np.where(truth[..., None], 150, 90) + noise).astype(np.uint8)
    mask = np.uint8(255) * (geometry.to_working(truth) > 127)
    refined = matte(mask, geometry.to_working(image), image, geometry) > 127
    assert np.sum(refined != (truth > 0)) < 0.15 * np.sum(geometry.mask_to_input(mask) != truth)


@given(st.integers(1, 50), st.integers(1, 50), st.integers(1, 50))
def test_a_full_or_empty_mask_stays_so_at_any_size(rows, cols, width):
    geometry = Geometry((rows, cols), working_width=width)
    image = np.random.default_rng(rows).integers(0, 256, (rows, cols, 3), np.uint8)
    for level in 0, 255:
        alpha = matte(np.full(geometry.shape, level, np.uint8), geometry.to_working(image), image, geometry)
        assert alpha.shape == (rows, cols)
        assert (alpha == level).all()


@pytest.mark.parametrize("width", [128, 64])
def test_alpha_is_soft_and_agrees_with_the_mask(flatland, width):
    ignore = np.zeros(flatland.size, np.uint8)
    ignore[:40] = 1
    segmenter, buffer = Segmenter(backend="cpu", working_width=width, ignore=ignore), flatland.view()
    for box in [None] * 10 + [flatland.box]:
        buffer[...] = cv2.blur(flatland.view(box), (3, 3))
        result = segmenter.process(buffer)
    buffer[...] = 0  # the matte is made later, from the segmenter's own copy
    assert result.alpha.dtype == np.uint8
    assert np.array_equal(result.alpha > 127, result.mask == 255)
    assert (result.alpha[45:65, 55:77] == 255).all()
    assert not result.alpha[:40].any()
    assert np.mean((result.alpha[45:65, 46:50] > 10) & (result.alpha[45:65, 46:50] < 245)) > 0.15
