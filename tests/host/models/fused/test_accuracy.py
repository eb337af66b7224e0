"""Scores on real video, and at sizes other than the working one.

The shipped weights were fitted on these sequences too, so the bounds guard against regressions. The figures for footage
that the weights never saw come from `python -m training folds`.
"""

import cv2
import numpy as np
import pytest
from training.datasets import FOLDERS, video
from training.scoring import f_measure as scored

from stereofg import Segmenter
from stereofg.evaluation.metrics import Counts, outcomes
from stereofg.scenes import scene

full = pytest.mark.full


@pytest.mark.parametrize(
    ("name", "least"),
    [
        pytest.param("highway", 0.98, marks=full),
        pytest.param("pedestrians", 0.97, marks=full),
        pytest.param("busStation", 0.93, marks=full),
        pytest.param("canoe", 0.96, marks=full),
        ("CAVIAR2", 0.96),
        ("IBMtest2", 0.975),
        ("HighwayI", 0.93),
        ("traffic", 0.93),
        ("classroom", 0.99),
    ],
)
def test_real_video(data, name, least):
    assert scored(data / FOLDERS[name]) > least


def test_a_fit_leaves_out_a_man_who_stands_for_most_of_the_recording(data):
    folder = data / "sbi" / "CaVignal"
    images, truths = (
        [cv2.imread(str(path)) for path in sorted((folder / part).iterdir())] for part in ("input", "groundtruth")
    )
    results = Segmenter(backend="cpu").fit(images).stream(images)
    pairs = zip(results, truths, strict=True)
    counts = sum((Counts.of(outcomes(result.mask, truth[..., 0].copy())) for result, truth in pairs), Counts())
    assert counts.metrics()["f_measure"] > 0.96


@full
def test_depth_costs_nothing_on_a_real_recording(data):
    folder = data / FOLDERS["classroom"]
    assert scored(folder) > scored(folder, use_range=False) - 0.005


def score_of(footage, numbers, change=lambda image: image, part=np.s_[:, :], warm_up=60):
    segmenter, counts = Segmenter(backend="cpu"), Counts()
    for number in numbers:
        mask = segmenter.process(change(footage.image(number))).mask[part]
        if number >= numbers[warm_up]:
            counts += Counts.of(outcomes(np.ascontiguousarray(mask), footage.labels(number)))
    return counts.metrics()["f_measure"]


@full
def test_a_clip_set_into_a_large_still_picture_loses_little(data):
    still = cv2.resize(cv2.imread(str(data / "middlebury/trainingQ/Playroom/im0.png")), (1920, 1080))
    footage, numbers, part = video(data, "highway"), range(550, 1000), np.s_[401:641, 700:1020]

    def set_in(image):
        still[part] = image
        return still

    assert score_of(footage, numbers, set_in, part) > score_of(footage, numbers) - 0.04


@full
def test_dim_real_video_does_as_well_as_bright(data):
    footage = video(data, "busStation")
    assert (
        score_of(footage, range(len(footage)), lambda image: cv2.convertScaleAbs(image, alpha=0.2), warm_up=300) > 0.9
    )


def boundary_counts(mask, truth, reach=2):
    """Outline pixels of each that are within `reach` of the other's outline, and all outline pixels of each."""
    found, true = (picture > cv2.erode(picture, np.ones((3, 3))) for picture in (mask, truth))
    near = [cv2.distanceTransform((~each).view(np.uint8), cv2.DIST_L2, 5) <= reach for each in (true, found)]
    return np.array([(found & near[0]).sum(), (true & near[1]).sum(), found.sum(), true.sum()])


@full
@pytest.mark.parametrize("stereo", [True, False], ids=["stereo", "one camera"])
@pytest.mark.parametrize("name", ["walking", "shadows"])
def test_outlines_are_right_to_two_pixels_in_a_large_frame(name, stereo):
    footage, segmenter = scene(name, seed=14, size=(1280, 960), fps=15, stereo=stereo), Segmenter(backend="cpu")
    counts = sum(boundary_counts(segmenter.process(shot.image, shot.right).mask, shot.mask) for shot in footage)
    precision, recall = counts[:2] / counts[2:]
    assert 2 * precision * recall / (precision + recall) > 0.94


@pytest.mark.parametrize("contrast", [-16, 16])
def test_a_distant_person_of_low_contrast_is_found(contrast):
    room, rng = scene("walking", seed=15).empty()[0].image, np.random.default_rng(0)
    segmenter, counts = Segmenter(backend="cpu"), Counts()
    for index in range(120):
        image, truth = room.astype(float), np.zeros(room.shape[:2], np.uint8)
        if index >= 40:
            box = np.s_[190:205, 2 * index : 2 * index + 5]
            image[box], truth[box] = image[box].mean(axis=(0, 1)) + contrast + rng.normal(0, 3, (15, 5, 1)), 255
        mask = segmenter.process(np.clip(image + rng.normal(0, 2, image.shape), 0, 255).astype(np.uint8)).mask
        counts += Counts.of(outcomes(mask, truth))
    assert counts.metrics()["f_measure"] > 0.8
