import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stereofg import InputError, Segmenter
from stereofg.media import Recording
from stereofg.models.interface import Observation
from stereofg.models.range_color import RangeColorModel, RangeColorSettings
from stereofg.models.range_color.clustering import COUNT, MEAN, SCATTER, add_samples, choose_modes, empty_modes
from stereofg.scenes import Sensor, scene

SHAPE = (40, 60)
WALL, SHIRT = (150, 110, 60), (40, 60, 190)
BOX = np.s_[10:30, 20:40]
NAN = float("nan")


def observe(color, disparity, rng=None, from_stereo=False):
    image = np.broadcast_to(np.float32(color), (*SHAPE, np.shape(color)[-1]))
    disparity = np.broadcast_to(np.float32(disparity), SHAPE)
    if rng is not None:
        image, disparity = image + rng.normal(0, 2, image.shape), disparity + rng.normal(0, 0.1, SHAPE)
    image = image.round().clip(0, 255).astype(np.uint8)
    return Observation(image, image[..., 0], disparity.astype(np.float32), None, 0.0, from_stereo)


def fitted(*processes, **settings):
    """A model of pixels that each see (frames, color, disparity) processes, shuffled and with noise."""
    rng = np.random.default_rng(0)
    samples = [(color, disparity) for frames, color, disparity in processes for _ in range(frames)]
    model = RangeColorModel(RangeColorSettings(**settings), SHAPE, np.shape(samples[0][0])[-1])
    model.fit(observe(*samples[index], rng) for index in rng.permutation(len(samples)))
    return model


def with_box(outside, inside):
    """The colors or disparities of a frame that has something in `BOX`."""
    values = np.full(SHAPE + np.shape(outside), outside, np.float32)
    values[BOX] = inside
    return values


def decide(model, color, disparity, **options):
    return model.process(observe(color, disparity, **options), learn=True)


def f_measure(masks, truths):
    masks, truths = np.array(masks) == 255, np.array(truths) == 255
    return 2 * (masks & truths).sum() / (masks.sum() + truths.sum())


@pytest.mark.parametrize(("wall", "shirt"), [(WALL, SHIRT), ((150,), (60,))], ids=["color", "grey"])
def test_a_background_seen_in_15_percent_of_frames_is_found_where_color_alone_fails(wall, shirt):
    image, disparity = fitted((9, wall, 8), (51, shirt, 20)).background()
    assert np.abs(image - np.array(wall)).max() <= 3 and np.abs(disparity - 8).max() < 0.2
    image, disparity = fitted((9, wall, NAN), (51, shirt, NAN)).background()
    assert np.abs(image - np.array(shirt)).max() <= 3 and np.isnan(disparity).all()


def test_it_is_found_behind_more_passers_by_than_there_are_slots():
    rng = np.random.default_rng(1)
    crowd = [(1, rng.uniform(0, 255, 3), rng.uniform(12, 40)) for _ in range(170)]
    assert np.abs(fitted((30, WALL, 8), *crowd).background()[1] - 8).max() < 0.2


@pytest.mark.parametrize(("frames", "expected"), [(5, 8), (6, 2)])
def test_the_farthest_mode_must_cover_a_tenth_of_the_frames(frames, expected):
    assert np.abs(fitted((frames, WALL, 2), (60 - frames, WALL, 8)).background()[1] - expected).max() < 0.3


def test_feet_do_not_bias_the_range_of_the_floor():
    # The shoes are within the floor's own reach in range: a model of range alone would say 10.4.
    assert fitted((36, WALL, 10), (24, (30, 30, 30), 11)).background()[1].mean() == pytest.approx(10, abs=0.01)


def test_a_shirt_near_the_color_of_the_wall_does_not_bias_it():
    greenish = np.add(WALL, (0, 10, 0))
    assert fitted((30, WALL, 8), (30, greenish, 20)).background()[0].mean(axis=(0, 1)) == pytest.approx(WALL, abs=0.1)
    assert fitted((30, WALL, NAN), (30, greenish, NAN)).background()[0][..., 1].mean() > WALL[1] + 4


def test_range_is_invalid_where_unknown_samples_outnumber_the_farthest_mode():
    image, disparity = fitted((21, WALL, NAN), (20, SHIRT, 20), (19, WALL, 30)).background()
    assert np.isnan(disparity).all() and np.abs(image - np.array(WALL)).max() <= 3
    image, disparity = fitted((20, WALL, NAN), (20, SHIRT, 20), (20, WALL, 30)).background()
    assert np.abs(disparity - 20).max() < 0.2 and np.abs(image - np.array(SHIRT)).max() <= 3


def test_of_two_modes_at_one_range_the_commoner_is_the_background():
    image, _ = fitted((45, WALL, 8), (15, np.multiply(WALL, 0.5), 8)).background()
    assert np.abs(image - np.array(WALL)).max() <= 3


@given(st.lists(st.tuples(st.floats(0, 9), st.floats(0, 9)), min_size=1, max_size=40))
def test_a_mode_has_the_mean_and_scatter_of_its_samples(samples):
    samples, modes = np.float32(samples), empty_modes((1, 1), 3, 2)
    for sample in samples:
        add_samples(modes, sample.reshape(1, 1, 2), 20.0, 0, 1)
    mode = choose_modes(modes, 20.0, 1.0, np.inf)[0, 0]
    assert mode[COUNT] == len(samples) and mode[MEAN:] == pytest.approx(samples.mean(axis=0), abs=1e-3)
    assert mode[SCATTER] == pytest.approx(samples.var(axis=0).sum() * len(samples), abs=1e-2)


@given(st.permutations([0.0] * 6 + [50.0 * k for k in range(1, 15)]))
def test_a_frequent_mode_survives_any_order(values):
    modes = empty_modes((1, 1), 4, 1)
    for value in values:
        add_samples(modes, np.full((1, 1, 1), value, np.float32), 5.0, 0, 1)
    assert (modes[0, 0, :, MEAN] == 0).any()


@pytest.mark.parametrize(
    ("color", "disparity", "cue"), [(WALL, 12, "range"), (SHIRT, 8, "colour"), (SHIRT, NAN, "colour")]
)
def test_either_cue_is_enough(color, disparity, cue):
    decision = decide(fitted((20, WALL, 8)), with_box(WALL, color), with_box(8, disparity))
    assert f_measure(decision.mask, with_box(0, 255)) > 0.98
    assert [name for name, picture in decision.cues.items() if picture.any()] == [cue]


def test_thresholds_follow_the_noise_of_training():
    rng, model = np.random.default_rng(0), RangeColorModel(RangeColorSettings(), SHAPE, 3)
    model.fit(observe(WALL + rng.normal(0, 6, (*SHAPE, 3)), NAN) for _ in range(60))
    tinted = with_box(WALL, np.add(WALL, (-12, 0, 22)))
    assert decide(fitted((20, WALL, NAN)), tinted, NAN).mask.any() and not decide(model, tinted, NAN).mask.any()


def test_a_deep_shadow_is_background_where_range_agrees():
    model, shaded = fitted((20, WALL, 8)), with_box(WALL, np.multiply(WALL, 0.4))
    decision = decide(model, shaded, 8)
    assert not decision.mask.any() and f_measure(decision.shadows, with_box(0, 255)) > 0.98
    assert decide(model, shaded, NAN).mask[BOX].mean() > 250


def test_in_the_dark_only_brightness_counts():
    model = fitted((20, (9, 4, 4), NAN))
    assert not decide(model, with_box((9, 4, 4), (3, 4, 10)), NAN).mask.any()
    assert decide(model, with_box((9, 4, 4), (63, 28, 28)), NAN).mask[BOX].mean() > 250


def test_range_without_a_model_counts_only_where_it_joins_foreground():
    model = fitted((20, WALL, np.where(np.arange(60) < 30, 8, NAN)))
    disparity = with_box(8, np.linspace(15, 18, 20))
    disparity[:, 48:] = 16
    assert f_measure(decide(model, WALL, disparity).mask, with_box(0, 255)) > 0.98


def test_color_trims_the_halo_of_stereo():
    fat = cv2.dilate(with_box(8, 15), np.ones((7, 7)))
    mask = decide(fitted((20, WALL, 8)), with_box(WALL, SHIRT), fat, from_stereo=True).mask
    assert f_measure(mask, with_box(0, 255)) > 0.98


def test_a_change_of_exposure_is_not_foreground():
    assert not decide(fitted((20, WALL, NAN)), np.multiply(WALL, 1.6), NAN).mask.any()


@pytest.mark.parametrize("sensor", [Sensor(), Sensor(grey=True)], ids=["color", "grey"])
def test_a_crowd_is_segmented_from_real_census_range(sensor):
    crowd = scene("crowd", seed=1, sensor=sensor)
    segmenter = Segmenter("range-color", "cpu", crowd.disparities).fit_frames(crowd.frames(step=5))
    wrong = np.atleast_3d(cv2.absdiff(segmenter.background_image, crowd.empty()[0].image)).max(axis=2) > 25
    color_only = Segmenter("range-color", "cpu").fit(shot.image for shot in map(crowd.__getitem__, range(0, 300, 5)))
    wrong_by_color = np.atleast_3d(cv2.absdiff(color_only.background_image, crowd.empty()[0].image)).max(axis=2) > 25
    assert wrong.mean() < wrong_by_color.mean()
    shots = [crowd[index] for index in (52, 153, 254)]
    assert f_measure([segmenter.process(s.image, s.right).mask for s in shots], [s.mask for s in shots]) > 0.85


def test_training_frames_are_empty_and_a_model_saved_among_them_resumes_exactly(tmp_path):
    frames = list(scene("crowd", size=(80, 60), fps=1).frames())
    whole, first = (Segmenter("range-color", "cpu", 16, training_frames=6) for _ in range(2))
    expected = [result.mask for result in whole.stream(frames)]
    assert [mask.any() for mask in expected] == [False] * 6 + [True] * 4
    list(first.stream(frames[:3]))
    assert first.background_image.any()
    first.save(tmp_path / "model.npz")
    resumed = Segmenter.load(tmp_path / "model.npz", "cpu")
    assert np.array_equal([result.mask for result in resumed.stream(frames[3:])], expected[3:])


def test_a_model_learns_nothing_while_frozen_or_once_trained():
    for model, learn in ((RangeColorModel(RangeColorSettings(), SHAPE, 3), False), (fitted((3, WALL, 8)), True)):
        before = {name: array.tobytes() for name, array in model.state.items()}
        model.process(observe(SHIRT, 20), learn=learn)
        assert {name: array.tobytes() for name, array in model.state.items()} == before


@pytest.mark.parametrize("setting", [{"coverage": 10}, {"deviations": -1}, {"training_frames": 0}])
def test_a_setting_out_of_range_is_named(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        Segmenter("range-color", **setting)


def test_a_shadow_on_a_floor_too_bright_for_range_is_background():
    floor = fitted((20, with_box((120,), (255,)), with_box(8, NAN)))
    assert not decide(floor, with_box((120,), (60,)), 8).mask.any()
    assert decide(floor, with_box((120,), (60,)), with_box(8, 14)).mask[BOX].mean() > 250


def test_an_exposure_that_is_not_a_plain_gain_is_followed():
    ramp = np.linspace(5, 240, 60)[:, None]
    assert not decide(fitted((20, ramp, NAN)), 255 * (ramp / 255) ** 0.35, NAN).mask.any()


@pytest.mark.parametrize(("inside", "filled"), [(NAN, True), (8, False)])
def test_a_hole_is_filled_unless_range_shows_the_background_through_it(inside, filled):
    disparity = with_box(8, 15)
    disparity[16:24, 26:34] = inside
    assert decide(fitted((20, WALL, 8)), WALL, disparity).mask[20, 30] == 255 * filled


@pytest.mark.full
def test_people_under_a_real_rig_are_found_and_the_empty_floor_is_not(data):
    folder = data / "stereo-video" / "overhead-people"
    frames = list(Recording(folder / "left.mp4", folder / "right.mp4", stretch=slice(120, 350, 10)))
    segmenter = Segmenter("range-color", "cpu", calibration=folder / "calib.json", working_width=352)
    shares = [result.mask.mean() / 255 for result in segmenter.fit_frames(frames).stream(frames)]
    assert max(shares[2:6]) < 0.01 and all(0.04 < share < 0.1 for share in shares[11:16])
