import cv2
import numpy as np
import pytest

from stereofg import InputError
from stereofg.rig import Calibration, Camera, Geometry, Mode

SHAPE = 301, 483
BARREL = Camera(400, 402, 250, 141, (-0.3, 0.1, 0.001, -0.002, 0))
RIG = Calibration((Mode(BARREL, BARREL, (0.02, 0.05, -0.03), (-0.1, 0.004, 0.002), SHAPE[::-1]),))
EVERY_KIND = pytest.mark.parametrize(
    "options", [{"working_width": 200}, {"calibration": RIG}, {"calibration": RIG, "working_width": 110}]
)


def test_the_lens_model_is_opencvs_with_all_fourteen_terms():
    terms = (-0.2, 0.05, 0.002, -0.001, 0.01, 0.1, 0.02, 0.001, 0.003, -0.001, 0.002, 0.001, 0.02, -0.03)
    camera = Camera(500, 505, 320, 240, terms)
    x, y = np.random.default_rng(0).uniform(-0.6, 0.6, (2, 100))
    rays = np.c_[x, y, np.ones(100)]
    expected = cv2.projectPoints(rays, np.zeros(3), np.zeros(3), camera.matrix, np.array(terms))[0].reshape(-1, 2).T
    np.testing.assert_allclose(camera.project(x, y), expected, atol=1e-3)
    np.testing.assert_allclose(camera.unproject(*expected), (x, y), atol=1e-6)


def test_a_pole_of_the_lens_model_tears_no_ring():
    camera = Camera(800, 800, 640, 400, (-1 / 0.599, 0, 0, 0, 0, -1 / 0.6, 0, 0))
    x = np.linspace(0, 0.95, 2000)
    assert np.abs(camera.project(x, 0 * x)[0] - (640 + 800 * x)).max() < 8


def test_nothing_to_do_returns_the_same_arrays():
    geometry, image = Geometry(SHAPE, working_width=4000), np.zeros(SHAPE, np.uint8)
    assert geometry.identity
    assert geometry.to_working(image, "right") is geometry.mask_to_input(image) is image
    assert geometry.metres(image) is None


@EVERY_KIND
def test_a_mask_comes_back_where_it_was(options):
    geometry = Geometry(SHAPE, **options)
    mask = np.zeros(SHAPE, np.uint8)
    for centre in (30, 30), (240, 150), (460, 280):
        cv2.circle(mask, centre, 45, 255, -1)
    back = geometry.mask_to_input(np.where(geometry.to_working(mask) > 127, 255, 0).astype(np.uint8))
    assert set(np.unique(back)) == {0, 255}
    assert np.mean(back != mask) < 0.05 * np.mean(mask > 0)
    np.testing.assert_allclose(np.argwhere(back[75:225]).mean(axis=0), np.argwhere(mask[75:225]).mean(axis=0), atol=1.5)


@EVERY_KIND
def test_the_working_frame_covers_the_whole_input(options):
    geometry = Geometry(SHAPE, **options)
    assert geometry.image_to_input(np.full((*geometry.shape, 3), 200, np.uint8)).min() == 200
    assert np.isfinite(geometry.values_to_input(np.ones(geometry.shape, np.float32))).all()


@EVERY_KIND
def test_values_go_there_and_back_unmixed(options):
    geometry = Geometry(SHAPE, **options)
    for places in np.indices(SHAPE, np.float32):
        back = geometry.values_to_input(geometry.values_to_working(places))
        assert (back == back.round()).all()
        assert np.abs(back - places).max() <= 1 + 0.6 / geometry.scale
        assert abs(np.mean(back - places)) < 0.1


@pytest.mark.parametrize("width", [97, 130, 170, 241])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_shrinking_does_not_alias(width, dtype):
    stripes = np.zeros(SHAPE, dtype)
    stripes[:, ::2] = 200
    small = Geometry(SHAPE, working_width=width).to_working(stripes)
    assert small.dtype == dtype
    assert small[:, 2:-2].std() < 8


def test_a_vertical_offset_lifts_the_right_view_alone():
    ramp = np.indices(SHAPE, np.uint16)[0] * 100
    geometry = Geometry(SHAPE, vertical_offset=2.5)
    assert geometry.to_working(ramp) is ramp
    np.testing.assert_allclose(geometry.to_working(ramp, "right")[:-3], ramp[:-3] + 250, atol=1)


def test_what_a_fisheye_sees_beyond_the_working_frame_is_unknown():
    lens = Camera(150, 150, 241, 150, (0, 0, 0, 0), fisheye=True)
    geometry = Geometry(SHAPE, calibration=Calibration((Mode(lens, lens, (0, 0, 0), (-0.1, 0, 0), SHAPE[::-1]),)))
    values = geometry.values_to_input(np.ones(geometry.shape, np.float32))
    assert np.isnan(values[150, :70]).all()
    assert np.isfinite(values[150, 90:390]).all()


def test_sizes_past_the_limit_are_refused():
    with pytest.raises(InputError, match="over the limit"):
        Geometry((20000, 20000))
