import json
import subprocess
import sys

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

from stereofg import InputError, Segmenter
from stereofg.cli import main
from stereofg.evaluation.metrics import Counts, outcomes
from stereofg.models.interface import Observation
from stereofg.models.lss import CANDIDATES, LssModel, LssSettings
from stereofg.parameters.similarity import BINS
from stereofg.scenes import scene

BOX = np.s_[30:70, 40:80]


def texture(seed, rows=100, cols=120):
    noise = cv2.GaussianBlur(np.random.default_rng(seed).normal(0, 1, (rows, cols, 3)), (0, 0), 2)
    return np.clip(110 + 250 * noise, 0, 255).astype(np.uint8)


def with_box(image, seed=1):
    """`image` with a brighter patch of stripes in `BOX`."""
    stripes = 215 + 40 * np.sin(np.indices(image.shape[:2]).sum(axis=0) / 2 + seed)
    image = image.copy()
    image[BOX] = stripes[BOX][..., None]
    return image


def lss(**settings):
    return Segmenter("lss", backend="cpu", **settings)


def fitted_on(samples):
    """The descriptor and color that a one-pixel model learns from (descriptor, color) pairs."""
    model = LssModel(LssSettings(), (1, 1), 1)
    model.fit(
        Observation(np.full((1, 1, 1), color, np.uint8), None, None, np.full((1, 1, BINS), bins, np.uint8), 0.0)
        for bins, color in samples
    )
    return model.state["descriptors"][0, 0].tolist(), model.background()[0].item()


def test_the_most_frequent_descriptor_wins_with_its_own_color():
    samples = [(0, 10)] * 4 + [(120, 200)] * 5 + [(240, 90)] * 4
    assert fitted_on(samples) == ([120] * BINS, 200)


def test_near_descriptors_count_as_one_and_are_averaged():
    assert fitted_on([(0, 0)] * 3 + [(100, 50), (110, 60)] * 2) == ([105] * BINS, 55)


def test_a_rare_background_outlasts_any_number_of_passers_by():
    rng = np.random.default_rng(0)
    samples = [(rng.integers(0, 256, BINS), 7) for _ in range(600)]
    samples[100 :: CANDIDATES - 2] = [(33, 144)] * len(samples[100 :: CANDIDATES - 2])
    assert fitted_on(samples) == ([33] * BINS, 144)


@pytest.mark.parametrize(("stride", "bits"), [(4, 4), (2, 8), (1, 8)])
def test_an_object_is_found_with_its_outline(stride, bits):
    room = texture(0)
    segmenter = lss(stride=stride, bits=bits).fit([room, with_box(room), room])
    truth = np.zeros(room.shape[:2], np.uint8)
    truth[BOX] = 255
    assert Counts.of(outcomes(segmenter.process(with_box(room)).mask, truth)).metrics()["f_measure"] > 0.9
    assert not segmenter.process(room).mask.any()
    np.testing.assert_array_equal(segmenter.background_image, room)


def test_the_stages_are_those_of_the_paper():
    room = texture(0)
    result = lss().fit([room]).process(with_box(room))
    shape, core, border, refined = (result.cues[name] > 0 for name in ("shape", "core", "border", "refined"))
    assert shape.sum() > refined.sum() > core.sum() > 0, "shape overestimates, and color gives back part of the border"
    assert not (core & border).any()
    assert (refined & border).any()
    assert not (refined & ~(core | border)).any()
    np.testing.assert_array_equal(refined, result.mask > 0)


def test_a_change_of_light_is_no_change_of_shape():
    room = texture(0)
    assert not lss().fit([room]).process((room * 0.6).astype(np.uint8)).mask.any()


def test_grey_gives_the_masks_of_three_equal_channels():
    room, frame = texture(0)[..., 0], with_box(texture(0))[..., 0] // 2 + 55
    grey = lss().fit([room]).process(frame).mask
    assert grey.any()
    np.testing.assert_array_equal(lss().fit([np.dstack([room] * 3)]).process(np.dstack([frame] * 3)).mask, grey)


def test_masks_are_empty_during_training_and_the_model_is_static_after_it():
    room, segmenter = texture(0), lss(training_frames=3)
    assert not any(result.mask.any() for result in segmenter.stream([room, room, with_box(room)]))
    masks = [segmenter.process(with_box(room)).mask for _ in range(8)]
    assert masks[0].any()
    np.testing.assert_array_equal(masks[0], masks[-1])


@pytest.mark.parametrize("saved_after", [2, 5])
def test_a_saved_model_resumes_exactly(tmp_path, saved_after):
    rng, room = np.random.default_rng(0), texture(0)
    frames = [
        (with_box(room, seed) if seed > 2 else room) ^ rng.integers(0, 8, room.shape, np.uint8) for seed in range(7)
    ]
    unbroken, broken = lss(training_frames=4), lss(training_frames=4)
    expected = [result.mask for result in unbroken.stream(frames)]
    list(broken.stream(frames[:saved_after]))
    broken.save(tmp_path / "model.npz")
    loaded = Segmenter.load(tmp_path / "model.npz", backend="cpu")
    assert expected[-1].any()
    np.testing.assert_array_equal(
        [result.mask for result in loaded.stream(frames[saved_after:])], expected[saved_after:]
    )
    np.testing.assert_array_equal(loaded.background_image, unbroken.background_image)


@pytest.mark.parametrize("stride", [1, 4])
@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 1), (2, 3), (7, 30)])
def test_a_frame_smaller_than_the_window_works(shape, stride):
    room = texture(0, *shape)
    result = lss(stride=stride).fit([room]).process(room)
    assert result.mask.shape == shape
    assert not result.mask.any()
    assert {picture.shape for picture in result.cues.values()} == {shape}


def test_radii_of_zero_leave_the_shape_stage_as_it_is():
    room = texture(0)
    radii = dict.fromkeys(("closing", "erosion", "border", "final_erosion", "final_closing"), 0)
    result = lss(**radii).fit([room]).process(with_box(room))
    assert result.mask.any()
    np.testing.assert_array_equal(result.mask, result.cues["shape"])


@pytest.mark.parametrize(
    "setting", [{"distance": 30}, {"erosion": -1}, {"border": 2.5}, {"stride": 3}, {"color_distance": float("nan")}]
)
def test_a_setting_out_of_range_is_named(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        lss(**setting)


def test_the_dense_model_is_small_enough_at_720x480():
    model = LssModel(LssSettings(stride=1, bits=8), (480, 720), 3)
    assert sum(array.nbytes for array in model.state.values()) < 400e6


@pytest.mark.full
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_dense_training_on_ever_new_frames_stays_under_a_gigabyte():
    script = (
        "import numpy, stereofg; rng = numpy.random.default_rng(0);"
        "frames = (rng.integers(0, 256, (480, 720, 3), numpy.uint8) for _ in range(25));"
        "stereofg.Segmenter('lss', 'cpu', stride=1, bits=8, training_distance=0).fit(frames);"
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    assert 1024 * int(subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout) < 1e9


def test_warm_figures_are_found_in_a_generated_thermal_scene():
    footage = scene("thermal", seed=11, fps=3)
    segmenter = lss().fit_frames(footage.frames(0, footage.scored_from))
    shots = [footage[index] for index in range(footage.scored_from, len(footage))]
    counts = sum((Counts.of(outcomes(segmenter.process(shot.image).mask, shot.mask)) for shot in shots), Counts())
    assert counts.metrics()["f_measure"] > 0.9


@pytest.mark.full
def test_accuracy_on_changedetection(data):
    folders = [str(data / "cdnet" / name) for name in ("highway", "pedestrians", "busStation")]
    result = CliRunner().invoke(main, ["evaluate", *folders, "--method", "lss", "--backend", "cpu", "--json", "-"])
    scores = json.loads(result.stdout)["overall"]["lss"]
    assert scores["f_measure"] >= 0.88
    assert scores["recall"] >= 0.92


@pytest.mark.parametrize("gain", [0.6, 1.3])
def test_objects_do_not_grow_after_an_exposure_step(flatland, f_measure, gain):
    segmenter = Segmenter("lss", "cpu").fit(flatland.view() for _ in range(8))
    before, after = (segmenter.process(flatland.view(flatland.box, gain=each)).mask for each in (1, gain))
    assert f_measure(after, flatland.mask()) > f_measure(before, flatland.mask()) - 0.02 > 0.9
