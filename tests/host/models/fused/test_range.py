"""Range from real sensors, and from rigs that are not perfect."""

import numpy as np
import pytest

from stereofg import Frame, Segmenter
from stereofg.media import Recording
from stereofg.scenes import scene

EMPTY = np.r_[125:185, 575:627]  # frames of the overhead clip; these and the boxes below are model-labelled
OCCUPIED = np.r_[45:85, 225:275, 395:440, 485:515]


@pytest.mark.parametrize("level", [0, 3])
def test_with_the_lights_off_depth_goes_on_alone(footage, f_measure, level):
    made, shots = footage("walking")
    segmenter, dark, rng = Segmenter(backend="cpu"), made.index_at(1.5), np.random.default_rng(0)
    results = []
    for shot in shots:
        image = shot.image if shot.index < dark else rng.integers(0, level + 1, shot.image.shape, np.uint8)
        depth = made.rig.focal * made.rig.baseline / (shot.disparity + rng.normal(0, 0.05, shot.mask.shape))
        results.append(segmenter.process(image, depth=depth, timestamp=shot.timestamp))
    assert results[dark].events == ("lighting", "view_blocked")
    assert f_measure([result.mask for result in results[dark:]], [shot.mask for shot in shots[dark:]]) > 0.95
    assert not segmenter.process(shots[0].image, depth=depth).mask.any()


@pytest.mark.parametrize("seed", [1, 2, 3])
@pytest.mark.parametrize("fit", [True, False])
def test_a_right_view_that_is_a_frame_late_leaves_no_phantom(seed, fit):
    shots = list(scene("walking", seed=seed, size=(240, 180), fps=10, seconds=8))
    frames = [Frame(now.image, before.right) for before, now in zip(shots[:1] + shots, shots, strict=False)]
    segmenter = Segmenter(backend="cpu", disparities=32, fps=10)
    if fit:
        segmenter.fit_frames(frames)
    shares = [np.mean(result.mask > 0) for result in segmenter.stream(frames * 2)]
    assert max(share for share, shot in zip(shares, shots * 2, strict=True) if not shot.mask.any()) < 0.001


@pytest.fixture(scope="module")
def overhead(data):
    return data / "stereo-video" / "overhead-people"


@pytest.mark.full
@pytest.mark.parametrize("fit", [False, True])
def test_a_real_rig_marks_people_and_not_the_empty_floor(overhead, fit):
    """The clip opens burnt out."""
    recording = Recording(overhead / "left.mp4", right=overhead / "right.mp4")
    segmenter = Segmenter(calibration=overhead / "calib.json")
    if fit:
        segmenter.fit_frames(recording.sample(60))
    shares = np.array([np.mean(result.mask > 0) for result in segmenter.stream(recording)])
    assert shares[np.r_[0:10, EMPTY]].max() < 0.01
    assert shares[OCCUPIED].min() > 0.045


@pytest.mark.full
def test_depth_from_a_small_stereo_camera_marks_no_empty_floor(overhead):
    recording = Recording(overhead / "left.mp4", right=overhead / "right.mp4")
    camera, segmenter = Segmenter(calibration=overhead / "calib.json"), Segmenter()
    pairs = zip(camera.stream(recording), Recording(overhead / "left.mp4"), strict=True)
    shares = np.array([np.mean(segmenter.process(frame.image, depth=made.depth).mask > 0) for made, frame in pairs])
    assert shares[EMPTY].mean() < 0.002
    assert shares[OCCUPIED].min() > 0.045


@pytest.mark.full
def test_moving_patches_of_sun_are_not_marked_by_one_camera(overhead):
    recording = Recording(overhead / "left.mp4")
    results = Segmenter().fit_frames(recording.sample(60)).stream(recording)
    assert np.mean([np.mean(result.mask > 0) for result in results if result.index >= 590]) < 0.001
