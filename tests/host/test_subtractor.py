import numpy as np
import pytest

from stereofg import BackgroundSubtractor, InputError


@pytest.fixture
def subtractor(flatland):
    made = BackgroundSubtractor(backend="cpu", hold=0.2)
    for _ in range(10):
        made.apply(flatland.view())
    return made


def test_apply_fills_the_mask_that_it_is_given(subtractor, flatland, f_measure):
    mask = np.zeros(flatland.size, np.uint8)
    assert subtractor.apply(flatland.view(flatland.box), mask, -1) is mask
    assert f_measure(mask, flatland.mask()) > 0.97
    assert np.abs(subtractor.getBackgroundImage() - flatland.wall[:, :128]).mean() < 2


@pytest.mark.parametrize(("rate", "marked"), [(0, 20), (0.01, 7), (1, 0)])
def test_the_learning_rate_freezes_and_restarts(subtractor, flatland, rate, marked):
    found = [subtractor.apply(flatland.view(flatland.box), learningRate=rate) for _ in range(20)]
    assert sum(mask.any() for mask in found) == marked


def test_a_bad_frame_does_not_cost_the_model(subtractor, flatland):
    for bad in (None, flatland.view()[:9]):
        with pytest.raises(InputError):
            subtractor.apply(bad, learningRate=1)
    assert subtractor.apply(flatland.view(flatland.box)).any()
