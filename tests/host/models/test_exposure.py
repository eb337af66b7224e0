import numpy as np
import pytest

from stereofg.models.exposure import Exposure


def exposed(image, gain, offset=0):
    return np.clip(image * np.array(gain) + offset + 0.5, 0, 255).astype(np.uint8)


@pytest.mark.parametrize("gain", [(1, 1, 1), (0.3, 0.3, 0.3), (1.6, 1.6, 1.6), (0.8, 1, 1.2)])
def test_the_gain_is_measured_past_an_object_that_fills_most_of_the_view(flatland, gain):
    frame = exposed(flatland.view(np.s_[10:96, 0:110]), gain)
    exposure = Exposure.between(flatland.view(), frame)
    assert exposure.gain == pytest.approx(gain, rel=0.02)
    assert exposure.offset == 0


def test_an_offset_is_told_from_a_gain(flatland):
    ramp = np.linspace(0.3, 1.3, 128)[:, None]
    background, frame = (exposed(flatland.view(), ramp) for _ in range(2))
    exposure = Exposure.between(background, exposed(frame, 0.8, 30))
    assert (exposure.luma_gain, exposure.offset) == (pytest.approx(0.8, abs=0.03), pytest.approx(30, abs=3))


def test_noise_is_measured(flatland):
    clean = flatland.wall[:, :128, 1:2]
    frame = exposed(clean + flatland.rng.normal(0, 4, clean.shape), 1)
    assert Exposure.between(clean, frame).noise ** 0.5 == pytest.approx(4, rel=0.15)


@pytest.mark.parametrize("level", [0, 255])
def test_a_frame_that_shows_nothing_leaves_the_last_exposure(flatland, level):
    exposure = Exposure.between(flatland.view(), np.full((96, 128, 3), level, np.uint8), np.full(3, 0.7), 2.0)
    assert (exposure.luma_gain, exposure.offset) == pytest.approx((0.7, 2))
