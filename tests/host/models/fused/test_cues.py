"""Each cue by itself: what it tells the network, and that its switch removes it."""

import cv2
import numpy as np
import pytest

from stereofg import Segmenter
from stereofg.models.fused import features as ft
from stereofg.models.fused.gate import updates
from stereofg.models.fused.model import FusedModel
from stereofg.models.fused.network import shipped_network
from stereofg.models.fused.tiles import AREA, Active, tiled, untiled

INSIDE = np.s_[36:64, 56:76]  # of Flatland's box, clear of its outline


@pytest.fixture
def told(monkeypatch, flatland):
    """Learn from some frames, and give the features of one more as (features, rows, cols), with NaN in quiet tiles."""
    calls = []

    def judge(features, active, conditions):
        calls.append((features, active, conditions))
        return shipped_network()(features, active, conditions)

    def run(frames, image, depth=None, **settings):
        segmenter = Segmenter(backend="cpu", shape_interval=1, **settings)
        for frame in frames:
            segmenter.process(*frame)
        calls.clear()
        run.result = segmenter.process(image, depth=depth)
        planes = np.full((flatland.size[0] * flatland.size[1] // AREA, ft.COUNT, AREA), np.nan)
        for features, active, run.conditions in calls:
            planes[active.tiles] = features
        return untiled(planes, flatland.size)

    monkeypatch.setattr(FusedModel, "judge", judge)
    return run


def empty(flatland, count=25, depth=lambda: None):
    return [(flatland.view(), None, depth()) for _ in range(count)]


def changed(flatland, change):
    image = flatland.view()
    image[flatland.box] = np.clip(change(image[flatland.box].astype(float)), 0, 255)
    return image


def test_only_tiles_near_a_change_are_looked_at(told, flatland):
    assert np.isnan(told(empty(flatland), flatland.view())).all()
    looked = np.isfinite(told(empty(flatland), flatland.view(flatland.box))[0])
    assert looked[flatland.box].all()
    assert not looked[:, :32].any()


def test_a_shadow_keeps_tint_and_texture(told, flatland):
    planes = told(empty(flatland), changed(flatland, lambda part: 0.6 * part))[:, *INSIDE].mean(axis=(1, 2))
    assert planes[ft.RATIO] == pytest.approx(255 * 0.625 / 1.625, abs=3)
    assert planes[ft.DISTANCE] > 150
    assert max(planes[ft.TINT], planes[ft.EDGE_CHANGE]) < 80


def test_an_object_changes_tint_texture_and_shape(told, flatland):
    planes = told(empty(flatland), flatland.view(flatland.box))[:, *INSIDE].mean(axis=(1, 2))
    assert min(planes[[ft.DISTANCE, ft.TINT, ft.REDDER, ft.EDGE_CHANGE, ft.SHAPE_CHANGE]]) > 160
    assert planes[ft.FAMILIARITY] < 10
    assert all(cue[INSIDE].mean() > 150 for cue in told.result.cues.values())


def test_shape_is_spared_by_a_gain(told, flatland):
    planes = told(empty(flatland), changed(flatland, lambda part: 0.75 * part))
    assert planes[ft.SHAPE_CHANGE, 48:52, 64:68].mean() < 170


def test_a_color_that_keeps_coming_back_is_background(told, flatland):
    def screen(index):
        return changed(flatland, lambda part: part + 25 * (index % 3 == 0))

    planes = told([(screen(index),) for index in range(1, 60)], screen(0))[:, *INSIDE].mean(axis=(1, 2))
    assert planes[ft.DISTANCE] < 70
    assert min(planes[[ft.MULTIMODALITY, ft.BLINKING]]) > 60
    assert not told.result.mask.any()


@pytest.mark.parametrize("scatter", [0.003, 0.03])
def test_range_is_judged_against_the_sensors_own_noise(told, flatland, scatter):
    def depth(deviations=0):
        return 3 + scatter * (flatland.rng.normal(0, 1, flatland.size) - deviations * (flatland.mask() > 0))

    frames, image = empty(flatland, depth=depth), flatland.view(flatland.box)
    deviations = 0.08 / scatter
    nearer = told(frames, image, depth(deviations))[ft.NEARER][INSIDE].mean()
    assert (nearer > 191) == (deviations > 10)


def test_range_tells_where_it_is_missing(told, flatland):
    known = np.where(np.arange(128) < 66, 3.0, 0) + np.zeros(flatland.size)
    planes = told(empty(flatland, depth=lambda: np.full(flatland.size, 3.0)), flatland.view(flatland.box), known)
    assert (planes[ft.HAS_RANGE, 50, [60, 70]] == (255, 0)).all()


@pytest.mark.parametrize("cue", ft.PLANES)
def test_a_switch_blanks_its_cue_and_no_other(told, flatland, cue):
    depth = np.full(flatland.size, 3.0)
    frames, nearer = empty(flatland, depth=lambda: depth), depth - (flatland.mask() > 0)
    planes = told(frames, flatland.view(flatland.box), nearer, **{f"use_{cue}": False})
    assert {name for name, part in ft.PLANES.items() if not np.nansum(planes[part])} == {cue}
    assert not getattr(told.conditions, cue)
    assert told.result.mask[INSIDE].all()


def test_without_color_a_change_of_color_alone_is_not_seen(flatland):
    def recolored():
        luma, *chroma = cv2.split(cv2.cvtColor(flatland.view(), cv2.COLOR_BGR2YCrCb))
        chroma[0][flatland.box] += 30
        return cv2.cvtColor(cv2.merge([luma, *chroma]), cv2.COLOR_YCrCb2BGR)

    frames = [flatland.view() for _ in range(20)] + [recolored() for _ in range(3)]
    with_color, without = (list(Segmenter(backend="cpu", use_color=on).stream(frames))[-1].mask for on in (True, False))
    assert with_color[INSIDE].all()
    assert not without.any()


def test_with_range_alone_the_picture_has_no_say(flatland):
    def masks(pictured):
        segmenter = Segmenter(backend="cpu", use_color=False, use_texture=False, use_shape=False)
        depths = [3.0 - (flatland.mask() > 0) * (index > 9) for index in range(13)]
        images = [flatland.view(np.s_[10:40, 5:45] if pictured and index > 9 else None) for index in range(13)]
        return np.array(
            [segmenter.process(image, depth=depth).mask for image, depth in zip(images, depths, strict=True)]
        )

    assert masks(False)[-1][INSIDE].all()
    assert np.array_equal(masks(True), masks(False))


def test_every_tile_has_its_turn_but_in_no_period():
    slots = np.array([[0, -1]])
    turns = np.array(
        [
            np.bincount(updates(Active(slots[0, :1], slots), age, every_tile=False).tiles, minlength=2)
            for age in range(800)
        ]
    )
    assert turns.sum(axis=0).tolist() == [400, 100]
    for period in 2, 4, 8:
        assert turns.reshape(-1, period, 2).sum(axis=0).min() > 0


def test_tiling_is_undone():
    planes = np.arange(2 * 3 * 32 * 48).reshape(2, 3, 32, 48)
    assert np.array_equal(tiled(planes)[4, 1, 2].reshape(16, 16), planes[1, 2, 16:, 16:32])
    assert np.array_equal(untiled(tiled(planes), (32, 48)), planes)
