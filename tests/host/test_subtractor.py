import cv2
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
    for bad in (None, flatland.view()[:0], flatland.view()[..., :2]):
        with pytest.raises(InputError):
            subtractor.apply(bad, learningRate=1)
    assert subtractor.apply(flatland.view(flatland.box)).any()


def test_frames_of_another_size_start_a_new_model(subtractor, flatland):
    assert subtractor.apply(flatland.view()[:50, :60, 0].astype(np.float32)).shape == (50, 60)


@pytest.mark.parametrize("create", [cv2.createBackgroundSubtractorMOG2, cv2.createBackgroundSubtractorKNN])
def test_it_has_every_member_and_default_of_opencv(create):
    theirs, ours = create(), BackgroundSubtractor(detectShadows=True)
    names = [name for name in dir(theirs) if not name.startswith("_")]
    assert set(names) <= set(dir(ours))
    for setter in (name for name in names if name.startswith("set")):
        ours_get, theirs_get = (getattr(one, "g" + setter[1:]) for one in (ours, theirs))
        assert ours_get() == pytest.approx(theirs_get())
        for one in ours, theirs:
            getattr(one, setter)(False if setter == "setDetectShadows" else 3)
        assert (ours_get(), type(ours_get())) == (theirs_get(), type(theirs_get()))


def tuned_program(create, frames):
    """The boxes of the last frame, as a typical MOG2 program finds them."""
    subtractor = create(200, 25, True)
    subtractor.setNMixtures(3)
    subtractor.setShadowValue(0)
    subtractor.setShadowThreshold(0.6)
    subtractor.setBackgroundRatio(0.8)
    subtractor.setVarMin(subtractor.getVarMin() * 2)
    for frame in frames:
        mask = subtractor.apply(cv2.UMat(frame), None, 0.01)
        mask = cv2.morphologyEx(mask, cv2.MORPH_CLOSE, np.ones((5, 5), np.uint8)).get()
    assert subtractor.getBackgroundImage().shape == frame.shape
    contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return [cv2.boundingRect(contour) for contour in contours if cv2.contourArea(contour) > 200]


def test_a_tuned_mog2_program_needs_only_the_other_name(flatland):
    frames = [flatland.view() for _ in range(30)] + [flatland.view(flatland.box)]
    (theirs,), (ours,) = (
        tuned_program(one, frames) for one in (cv2.createBackgroundSubtractorMOG2, BackgroundSubtractor)
    )
    assert ours == pytest.approx(theirs, abs=2)


@pytest.mark.parametrize(
    ("arguments", "keywords", "factor"),
    [
        ((500, 16), {}, 1),
        ((500, 400.0, False), {}, 1),
        ((100, 64), {}, 2),
        ((), {"history": 9, "varThreshold": 256}, 4),
        ((), {"dist2Threshold": 100}, 0.5),
    ],
)
def test_opencvs_thresholds_are_squared_distances(arguments, keywords, factor):
    made, usual = BackgroundSubtractor(*arguments, **keywords), BackgroundSubtractor()
    assert made.segmenter.config.settings.threshold == pytest.approx(factor * usual.segmenter.config.settings.threshold)


def test_a_threshold_set_in_mid_run_acts_at_once_and_keeps_the_model(subtractor, flatland):
    faint = flatland.view()
    faint[flatland.box][..., 2] += 50
    areas = []
    for value in 16, 3000, 16:
        subtractor.setVarThreshold(value)
        areas.append(np.count_nonzero(subtractor.apply(faint, learningRate=0)))
    assert areas[0] == areas[2] > 2 * areas[1]


def test_shadows_take_the_chosen_value(subtractor, flatland):
    shaded = flatland.view()
    shaded[flatland.box] = shaded[flatland.box] * 0.6
    assert not subtractor.apply(shaded, learningRate=0).any()
    subtractor.setDetectShadows(True)
    subtractor.setShadowValue(50)
    assert subtractor.apply(shaded, learningRate=0)[50, 60] == 50


def test_outputs_go_into_a_umat_and_known_foreground_is_marked(subtractor, flatland):
    mask = cv2.UMat(np.zeros(flatland.size, np.uint8))
    subtractor.apply(flatland.view(), mask, knownForegroundMask=flatland.mask())
    assert np.array_equal(mask.get(), flatland.mask())


@pytest.mark.parametrize("create", [cv2.createBackgroundSubtractorMOG2, BackgroundSubtractor])
def test_saved_parameters_are_read(create, tmp_path):
    create(77, 36, True).save(path := str(tmp_path / "parameters.yml"))
    storage, ours = cv2.FileStorage(path, cv2.FILE_STORAGE_READ), BackgroundSubtractor()
    ours.read(storage.getFirstTopLevelNode())
    assert (ours.getHistory(), ours.getVarThreshold(), ours.getDetectShadows()) == (77, 36, True)
