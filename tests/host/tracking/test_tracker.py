import json
import logging
from dataclasses import asdict, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stereofg import InputError, Segmenter, Tracker
from stereofg.media import Recording
from stereofg.scenes import Crate, Figure, Route, Scene, Sensor, scene
from stereofg.scenes.scoring import TrackScores, people_seen, score_tracks

SMALL = {"size": (160, 120), "fps": 10}


def scored(footage, results):
    tracker = Tracker(lines={"gate": footage.line})
    return score_tracks(footage, [(people_seen(footage, shot), tracker.update(result)) for shot, result in results])


def segmented(footage):
    segmenter = Segmenter(backend="cpu", calibration=footage.calibration).fit_frames(footage.sample(60))
    return ((shot, segmenter.process(shot.image, shot.right, timestamp=shot.timestamp)) for shot in footage)


def test_a_walker_has_one_identity_a_place_and_a_stature(perfect):
    footage = Scene([Figure(Route.crossing(0, 4), height=1.8)], seconds=5, **SMALL)
    tracker, crossings = Tracker(lines={"door": footage.line}), []
    for shot, result in perfect(footage):
        state = tracker.update(result)
        crossings += state.crossings
        if abs(shot.people[0].position[0]) < 1.5:
            (track,), (blob,) = state.tracks, result.blobs
            assert track.position == pytest.approx(shot.people[0].position, abs=0.07)
            assert track.stature == pytest.approx(shot.people[0].stature, abs=0.03)
            assert (track.x, track.y, track.width, track.height) == pytest.approx(tuple(vars(blob).values())[:4], abs=4)
            assert json.loads(json.dumps(asdict(state)))["tracks"][0]["id"] == 1
    assert [asdict(crossing) for crossing in crossings] == [{"line": "door", "id": 1, "direction": 1}]
    assert (tracker.seen, tracker.counts, state.tracks) == (1, {"door": {1: 1, -1: 0}}, [])


@pytest.mark.parametrize(("name", "fps"), [("door-overhead", 4), ("crowd-oblique", 8)])
def test_people_who_touch_and_hide_each_other_keep_their_identities(perfect, name, fps):
    footage = scene(name, seed=7, size=(160, 120), fps=fps)
    scores = scored(footage, perfect(footage))
    assert scores.counted == scores.crossings > 8
    assert (scores.false_crossings, scores.switches) == (0, 0)
    assert scores.idf1 > 0.9
    assert np.abs(scores.stature_errors).max() < 0.03
    assert np.mean(scores.place_errors) < 0.1


def test_with_one_camera_two_who_pass_keep_their_boxes(perfect, caplog):
    caplog.set_level(logging.INFO)
    footage = scene("walking", seed=1, stereo=False, **SMALL)
    scores = scored(footage, perfect(footage))
    assert (scores.counted, scores.false_crossings, scores.switches, scores.place_errors) == (2, 0, 0, [])
    assert scores.idf1 > 0.85
    assert caplog.text.count("no right view or depth map") == 1


def test_a_shoe_is_nobody_and_a_large_object_is_one(perfect):
    def identities(size):
        tracker = Tracker()
        for _, result in perfect(Scene([Crate(Route([(0, -1, 4), (2, 1, 4)]), size=size)], seconds=2, **SMALL)):
            tracker.update(result)
        return tracker.seen

    assert [identities(size) for size in ((0.3, 0.12, 0.3), (0.08, 0.9, 0.08), (1.8, 1.2, 0.8))] == [0, 0, 1]


def test_someone_who_steps_out_of_sight_comes_back_as_themselves_and_a_stranger_does_not(perfect):
    def identities(*figures):
        tracker = Tracker()
        for _, result in perfect(Scene(figures, seconds=4.5, **SMALL)):
            tracker.update(result)
        return tracker.seen

    out, back = [(0, 1, 4), (1.5, 2.9, 4)], [(2.5, 2.9, 4), (4, 1, 4)]
    assert identities(Figure(Route(out + back))) == 1
    assert identities(Figure(Route(out)), Figure(Route(back), height=1.6)) == 2


def test_a_head_above_the_picture_gives_no_stature(perfect):
    footage = Scene([Figure(Route.standing(0, 3), height=2.9)], seconds=1, **SMALL)
    tracker = Tracker()
    *_, state = (tracker.update(result) for _, result in perfect(footage))
    assert state.tracks[0].position and state.tracks[0].stature is None


def test_ignored_pixels_are_not_tracked(perfect):
    footage, tracker = (
        Scene([Figure(Route.standing(-1, 4)), Figure(Route.standing(1, 4))], seconds=1, **SMALL),
        Tracker(),
    )
    *_, state = (tracker.update(result) for _, result in perfect(footage, ignore=np.indices((120, 160))[1] < 80))
    assert [round(track.position[0]) for track in state.tracks] == [1]


@pytest.mark.parametrize("jump", [-100, 100])
def test_a_jump_in_time_ends_the_tracks_and_counts_nothing(perfect, jump):
    tracker = Tracker(lines={"door": ((80, 0), (80, 120))})
    footage = Scene([Figure(Route([(0.55, -0.3, 4), (0.56, 0.3, 4)]))], seconds=1.2, **SMALL)
    for _, result in perfect(footage):
        result.timestamp += jump * (result.timestamp > 0.55)
        state = tracker.update(result)
    assert ([track.id for track in state.tracks], tracker.counts) == ([2], {"door": {1: 0, -1: 0}})


def test_memory_stays_bounded(perfect):
    footage = Scene([Figure(Route.standing(0.5, 4))], seconds=0.1, sensor=Sensor(grey=True), **SMALL)
    ((_, person),), ((_, nobody),) = perfect(footage), perfect(footage.empty())
    nobody.working = replace(person.working, mask=nobody.mask)
    tracker = Tracker(lines={"door": footage.line})
    for index in range(2000):
        result = person if index % 20 < 4 else nobody
        result.timestamp = index / 4
        tracker.update(result)
    assert tracker.seen == 100
    assert len(tracker._roster.tracks) <= 1 and len(tracker._lines["door"]._passages) <= 2


@given(st.integers(1, 200), st.integers(2, 200), st.booleans(), st.floats(0, 1), st.floats(0, 2))
def test_any_frames_give_boxes_inside_them(perfect, rows, cols, stereo, share, interval):
    ((_, result),) = perfect(Scene(size=(cols, rows), seconds=0.1, fps=10, stereo=stereo))
    rng, tracker, first = (
        np.random.default_rng(rows),
        Tracker(zones={"all": [(0, 0), (999, 0), (0, 999)]}),
        result.working,
    )
    for index in range(6):
        mask = np.where(rng.random((rows, cols)) < share, np.uint8(255), np.uint8(0))
        wild = rng.choice(np.float32([np.nan, 0, 1, 1.5, 3, 900]), (rows, cols), p=[0.1, 0.05, 0.1, 0.6, 0.1, 0.05])
        result.working = replace(first, mask=mask, disparity=first.disparity * wild if stereo else None)
        result.timestamp = index * interval
        state = tracker.update(result)
        json.dumps(asdict(state), allow_nan=False)
        assert all(0 <= t.x < t.x + t.width <= cols and 0 <= t.y < t.y + t.height <= rows for t in state.tracks)


def test_only_results_are_taken():
    with pytest.raises(InputError, match="results of a segmenter, not ndarray"):
        Tracker().update(np.zeros((9, 9), np.uint8))


@pytest.mark.full
def test_generated_scenes_through_the_segmenter():
    names = "door-overhead", "crowd-overhead", "door-oblique", "crowd-oblique"
    scenes = [scene(name, seed=seed, fps=15) for name in names for seed in (200, 201)]
    scores = sum((scored(footage, segmented(footage)) for footage in scenes), TrackScores())
    assert scores.counted >= 0.98 * scores.crossings and scores.false_crossings <= 0.02 * scores.crossings
    assert scores.idf1 >= 0.9
    assert np.mean(np.abs(scores.stature_errors)) < 0.03 and np.mean(scores.place_errors) < 0.1


@pytest.mark.full
@pytest.mark.parametrize("fit", [True, False])
def test_the_overhead_clip_has_two_people_who_cross_twice_each(data, fit):
    clip = data / "stereo-video/overhead-people"
    recording = Recording(clip / "left.mp4", clip / "right.mp4")
    segmenter = Segmenter(backend="cpu", calibration=clip / "calib.json")
    if fit:
        segmenter.fit_frames(recording.sample(60))
    tracker = Tracker(lines={"door": ((640, 0), (640, 800))})
    states = [tracker.update(result) for result in segmenter.stream(recording)]
    statures = {track.id: track.stature for state in states for track in state.tracks}
    crossings = [crossing for state in states for crossing in state.crossings]
    assert [crossing.direction for crossing in crossings] == [-1, 1, -1, -1]
    first, second, third, fourth = (statures[crossing.id] for crossing in crossings)
    assert (first, second) == pytest.approx((third, fourth), abs=0.04)
