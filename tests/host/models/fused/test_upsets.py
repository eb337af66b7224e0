"""From three seconds after an upset the masks are right again, and the events say what happened."""

from functools import cache

import cv2
import numpy as np
import pytest

from stereofg import Segmenter
from stereofg.evaluation.metrics import Counts, outcomes
from stereofg.scenes import scene

RECOVERY = 3  # seconds


class Clip:
    """Frames with their labels. The upset comes at `middle`, and people pass for a while after `RECOVERY`."""

    def __init__(self, images, truths, fps, middle, other):
        self.images, self.truths, self.fps, self.middle, self.other = list(images), list(truths), fps, middle, other

    def replaced(self, start, stop, change, labels=lambda truth: truth):
        images, truths = list(self.images), list(self.truths)
        for index in range(len(images))[start:stop]:
            images[index], truths[index] = change(images[index], index), labels(truths[index])
        return Clip(images, truths, self.fps, self.middle, self.other)

    def run(self, fit=False):
        segmenter = Segmenter(backend="cpu", fps=self.fps)
        if fit:
            segmenter.fit(self.images[::3])
        self.results = list(segmenter.stream(self.images))
        self.events = {event for result in self.results for event in result.events}
        self.background = segmenter.background_image
        return self

    def score(self, start, stop=None):
        pairs = zip(self.results[start:stop], self.truths[start:stop], strict=True)
        return sum((Counts.of(outcomes(result.mask, truth)) for result, truth in pairs), Counts()).metrics()[
            "f_measure"
        ]

    def recovered(self, upset):
        return self.score(upset + RECOVERY * self.fps)


@cache
def generated():
    shots = list(scene("walking", seed=12, size=(240, 180), fps=10, stereo=False))
    other = scene("walking", seed=13, size=(240, 180), fps=10, stereo=False)
    return Clip(
        [shot.image for shot in shots * 2],
        [shot.mask for shot in shots * 2],
        10,
        60,
        lambda index: other[index % 15].image,
    )


@cache
def real(data):
    def read(folder, pattern, number):
        return cv2.imread(str(data / "cdnet" / folder / (pattern % number)), int("input" in pattern))

    numbers = range(700, 950)
    images, truths = (
        [read("highway", each, n) for n in numbers] for each in ("input/in%06d.jpg", "groundtruth/gt%06d.png")
    )
    return Clip(images, truths, 30, 90, lambda index: read("pedestrians", "input/in%06d.jpg", index + 1)[:, :320])


@pytest.fixture(params=["generated", "real"])
def clip(request):
    return generated() if request.param == "generated" else real(request.getfixturevalue("data"))


def grainy(level, index, shape):
    return np.clip(np.random.default_rng(index).normal(level, 1.5, shape), 0, 255).astype(np.uint8)


@pytest.mark.parametrize("color", [(128, 128, 128), (0, 135, 0), (0, 0, 0)])
@pytest.mark.parametrize("seconds", [0, 2])
def test_flat_first_frames(clip, color, seconds):
    end = 1 + seconds * clip.fps
    upset = clip.replaced(0, end, lambda image, _: np.full_like(image, color)).run()
    assert upset.recovered(end) > 0.9
    assert "scene_changed" in upset.results[end].events


@pytest.mark.parametrize("level", [4, 40, 130])
def test_a_covered_lens(clip, level):
    start = clip.middle - 2 * clip.fps
    upset = clip.replaced(start, clip.middle, lambda image, index: grainy(level, index, image.shape)).run()
    assert all("view_blocked" in result.events for result in upset.results[start : clip.middle])
    assert not any(result.mask.any() for result in upset.results[start : clip.middle])
    assert upset.score(clip.middle) > 0.9


def test_a_cut_to_another_view(clip):
    upset = clip.replaced(0, clip.middle, lambda _, index: clip.other(index)).run()
    assert upset.recovered(clip.middle) > 0.9
    assert "scene_changed" in upset.events


def test_the_scene_is_known_again_after_something_else_was_shown(clip):
    upset = clip.replaced(clip.middle - 3 * clip.fps // 2, clip.middle, lambda _, index: clip.other(index)).run()
    assert upset.results[clip.middle].events == ("scene_changed",)
    assert upset.score(clip.middle + 1) > 0.9


def knocked(clip, dx, dy, degrees=0.0):
    """The view is a part of the clip's, and from the middle on another part."""
    rows, cols = clip.truths[0].shape
    size, turn = (cols - 44, rows - 24), cv2.getRotationMatrix2D((cols / 2, rows / 2), degrees, 1)

    def seen(matrix):
        return (
            lambda image, _: cv2.warpAffine(image, matrix, size, borderMode=cv2.BORDER_REFLECT),
            lambda truth: cv2.warpAffine(truth, matrix, size, flags=cv2.INTER_NEAREST, borderValue=170),
        )

    before = clip.replaced(0, clip.middle, *seen(np.eye(2, 3)))
    return before.replaced(clip.middle, None, *seen(turn - [[0, 0, dx], [0, 0, dy]]))


@pytest.mark.parametrize("knock", [(40, 0), (33.5, 20.4), (4, 0), (30, 10, 1.0), (20, 12, 5.0)])
def test_a_knock(clip, knock):
    upset = knocked(clip, *knock).run()
    assert upset.recovered(clip.middle) > 0.9
    assert upset.events & ({"camera_moved"} if len(knock) == 2 else {"camera_moved", "scene_changed"})
    assert not any(result.events for result in upset.results[clip.middle + RECOVERY * clip.fps :])


def test_a_knock_does_not_spoil_the_fit_for_the_frames_before_it(clip):
    upset = knocked(clip, 40, 0).run(fit=True)
    assert upset.score(0, clip.middle) > 0.9
    assert upset.recovered(clip.middle) > 0.9


@pytest.mark.parametrize("from_the_start", [True, False])
def test_dim_video(clip, from_the_start):
    start = 0 if from_the_start else clip.middle
    upset = clip.replaced(start, None, lambda image, _: cv2.convertScaleAbs(image, alpha=0.2)).run()
    assert upset.recovered(start) > 0.9
    assert upset.events == (set() if from_the_start else {"lighting"})


@pytest.mark.parametrize("radians", [np.pi, 2.1, 0.6])
def test_flicker_leaves_the_background_as_it_is(clip, radians):
    gains = 1 + 0.12 * np.cos(radians * np.arange(len(clip.images))[::-1])
    upset = clip.replaced(0, None, lambda image, index: cv2.convertScaleAbs(image, alpha=gains[index])).run()
    assert upset.recovered(0) > 0.9
    steady = cv2.convertScaleAbs(clip.run().background, alpha=gains[-1])
    assert np.mean(cv2.absdiff(upset.background, steady)) < 2
