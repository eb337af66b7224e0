from dataclasses import replace
from itertools import combinations
from math import dist

import cv2
import numpy as np
import pytest

from stereofg import InputError
from stereofg.rig import load_calibration
from stereofg.scenes import SCENES, Collage, Figure, Light, Mount, Route, Scene, Sensor, scene, write_dataset

SMALL = (96, 72)
CLEAN = Sensor(noise=0, blur=0)


def warp_error(shot, offset=0.0):
    """How far each left pixel is from the right pixel that the true disparity names."""
    rows, cols = np.indices(shot.disparity.shape, np.float32)
    seen = cv2.remap(shot.right, cols - np.nan_to_num(shot.disparity) - offset, rows, cv2.INTER_LINEAR)
    return cv2.absdiff(seen, shot.image).mean(axis=2)


def assert_true_disparity(shot, where):
    below, exact, above = (np.median(warp_error(shot, offset)[where]) for offset in (-0.4, 0, 0.4))
    assert exact < 0.8 * min(below, above)


@pytest.mark.parametrize(("shake", "pitch"), [(0, 0), (2, 0), (0, 25)])
def test_the_disparity_is_that_of_the_two_views(shake, pitch):
    shot = Scene([Figure(Route.standing(0, 3.5))], sensor=CLEAN, shake=shake, mount=Mount(pitch=pitch))[0]
    assert_true_disparity(shot, shot.mask > 0)
    assert_true_disparity(shot, (shot.mask == 0) & (np.arange(320) > 24))


def test_the_rig_gives_metres():
    staged = Scene([Figure(Route.standing(0, 4))], size=(161, 119))
    depth = staged.rig.focal * staged.rig.baseline / staged[0].disparity
    assert depth[staged[0].mask > 0].min() == pytest.approx(4 - 0.16, abs=0.01)  # the chest
    assert depth.max() == pytest.approx(staged.room.depth)


@pytest.mark.parametrize("mount", [Mount(), Mount(height=3, pitch=30, rise=0), Mount(height=4, z=4, pitch=90, rise=0)])
def test_the_true_people_are_where_the_picture_shows_them(mount):
    staged = Scene([Figure(Route.standing(-0.5, 4), height=1.5), Figure(Route.standing(0.5, 4.3))], mount=mount)
    shot, rig, pitch = staged[0], staged.rig, np.radians(mount.pitch)
    rows = np.indices(shot.mask.shape)[0]
    depth = rig.focal * rig.baseline / shot.disparity
    heights = rig.height - depth * (np.sin(pitch) + (rows - rig.centre[1]) / rig.focal * np.cos(pitch))
    assert np.array_equal(shot.identities > 0, shot.mask > 0)
    for person in shot.people:
        x, y = rig.project((person.position[0], person.stature - 0.1, person.position[1] + rig.z))
        assert shot.identities[round(y), round(x)] == person.id
        assert heights[shot.identities == person.id].max() == pytest.approx(person.stature, abs=0.015)


@pytest.mark.parametrize("name", ["door-overhead", "crowd-overhead", "door-oblique", "crowd-oblique"])
def test_people_cross_the_gate_and_do_not_walk_through_each_other(name):
    staged = scene(name, seed=2, size=SMALL, fps=1)
    crossers = [identity for _, identity, _ in replace(staged, fps=10).crossings()]
    assert len(staged.actors) - 1 <= len(crossers) == len(set(crossers))
    for shot in staged:
        places = [person.position for person in shot.people if person.id in shot.identities]
        assert all(dist(*pair) > 0.4 for pair in combinations(places, 2))


def test_mask_and_shadows_account_for_every_changed_pixel():
    staged = Scene([Figure(Route.standing(0, 4))], sensor=CLEAN, light=Light(ambient=0.4, sun=0.6))
    shot, empty = staged[0], staged.empty()[0]
    assert np.array_equal(shot.mask > 0, shot.disparity != empty.disparity)
    ratio = shot.image.sum(axis=2) / empty.image.sum(axis=2)
    assert shot.shadows.any() and not (shot.shadows & shot.mask).any()
    assert ratio[shot.shadows > 0].max() < 0.97
    assert ratio[(shot.shadows | shot.mask) == 0].min() > 0.93


def test_a_frame_depends_on_seed_and_index_alone():
    first, again, other = (scene("shake", seed=seed, size=SMALL) for seed in (1, 1, 2))
    first[200]
    assert np.array_equal(first[180].image, again[180].image)
    assert not np.array_equal(first[180].mask, other[180].mask)
    assert cv2.absdiff(first[0].image, other[0].image).mean() > 10


def test_noise_has_the_stated_strength_and_is_new_in_each_view_and_frame():
    staged = Scene(sensor=Sensor(noise=3))
    clean = staged.empty()[0]
    noises = [
        staged[0].image - 1.0 * clean.image,
        staged[1].image - 1.0 * clean.image,
        staged[0].right - 1.0 * clean.right,
    ]
    assert np.cov([noise.ravel() for noise in noises]) == pytest.approx(9 * np.eye(3), abs=0.4)


@pytest.mark.parametrize("name", SCENES)
def test_every_case_has_foreground_to_score_within_its_search_range(name):
    staged = scene(name, seed=3, size=SMALL, fps=2)
    shots = list(staged)
    assert shots[0].mask.any() == (name in ("ghost", "crowd"))
    assert np.mean([shot.mask.mean() / 255 for shot in shots[staged.scored_from :]]) > 0.02
    assert max(shot.disparity.max() for shot in shots) < staged.disparities - 1


def test_the_cases_are_as_hard_as_they_say():
    def at(name, moment, before=0):
        staged = scene(name, size=SMALL)
        return staged[staged.index_at(staged.moments[moment]) - before]

    assert at("fills-view", "fills").mask.mean() > 0.6 * 255
    assert not (at("ghost", "leaves").mask & at("ghost", "clear").mask).any()
    gain, lamp = (at(name, "empty").image / at(name, "empty", 1).image for name in ("gain-step", "light-switch"))
    assert abs(np.median(gain) - 1) > 0.2 and not at("gain-step", "empty").mask.any()
    assert lamp.mean(axis=(0, 2)).max() > 1.3 * lamp.mean(axis=(0, 2)).min()
    hidden = np.mean([shot.mask > 0 for shot in scene("crowd", size=SMALL, fps=3)], axis=0)
    assert (hidden > 0.5).mean() > 0.2
    counts = scene("thermal-16", size=SMALL)[120].image
    assert counts.dtype == np.uint16 and counts.ndim == 2 and 100 < np.ptp(counts) < 300


@pytest.mark.parametrize("name", ["dappled", "waving-leaves", "flicker", "shake"])
def test_a_moving_background_moves_and_is_not_in_the_mask(name):
    staged = scene(name, size=SMALL, sensor=CLEAN)
    shots = [staged[index] for index in range(0, 12, 2)]
    assert (np.ptp([shot.image for shot in shots], axis=0) > 15).mean() > 0.01
    assert not any(shot.mask.any() for shot in shots)


def test_a_collage_pastes_cut_outs_at_their_stated_disparity():
    still = Scene(sensor=CLEAN)[0]
    truth = np.where(np.arange(320) < 8, np.inf, still.disparity)
    collage = Collage(still.image, still.right, truth, seed=1, width=240)
    shot = collage[110]
    assert shot.image.shape == (180, 240, 3) and not collage[collage.scored_from].mask.any()
    assert (shot.disparity > collage[0].disparity + 1)[:, 8:][shot.mask[:, 8:] > 0].all()
    errors = [warp_error(shot, offset)[shot.mask > 0].mean() for offset in (-1, 0, 1)]
    assert np.argmin(errors) == 1
    with pytest.raises(InputError, match="all of one size"):
        Collage(still.image, still.right[1:], truth)


def test_a_dataset_is_written_in_the_benchmark_layout(tmp_path):
    staged = replace(scene("shadows", size=SMALL), fps=1)
    folder = write_dataset(staged, tmp_path / "scène 1")
    assert (folder / "temporalROI.txt").read_text().split() == ["3", "7"]
    assert np.array_equal(cv2.imread(str(folder / "right" / "in000005.png")), staged[4].right)
    assert set(np.unique(cv2.imread(str(folder / "groundtruth" / "gt000005.png")))) == {0, 50, 255}
    assert load_calibration(folder / "calib.txt").modes[0].left.matrix == pytest.approx(
        staged.calibration.modes[0].left.matrix
    )
    with pytest.raises(InputError, match="not empty"):
        write_dataset(staged, folder)


def test_a_misspelt_scene_is_named():
    with pytest.raises(InputError, match="did you mean 'crowd'"):
        scene("crowed")
