import pytest

from stereofg import Crossing, Track
from stereofg.scenes import Figure, Route, Scene
from stereofg.scenes.scoring import people_seen, score_tracks
from stereofg.tracking import TrackerState

SCENE = Scene([Figure(Route([(0, -1, 4), (2, 1, 4)])), Figure(Route.standing(9, 4))], size=(80, 60), fps=5, seconds=4)


def scores(identity, crossings):
    """Of tracks that are 5 cm off and 2 cm too tall, with `identity(index)`, and with crossings at these frames."""
    frames = []
    for shot in SCENE:
        walker, _ = truth = people_seen(SCENE, shot)
        (x, y), stature = walker.person.position, walker.person.stature
        tracks = (
            [Track(identity(shot.index), *walker.box, (x, y + 0.05), stature + 0.02)] if identity(shot.index) else []
        )
        counted = [Crossing("gate", 1, crossings[shot.index])] if shot.index in crossings else []
        frames.append((truth, TrackerState(tracks, counted, {})))
    return score_tracks(SCENE, frames)


def test_the_truth_scores_in_full():
    found = scores(lambda _: 5, {6: 1})
    assert (found.idf1, found.switches, found.crossings, found.counted, found.false_crossings) == (1, 0, 1, 1, 0)
    assert (found.place_errors, found.stature_errors) == (pytest.approx([0.05] * 20), pytest.approx([0.02]))


def test_each_kind_of_mistake_is_charged():
    switched, missing = (
        scores(lambda index: 1 + (index >= 15), {6: -1}),
        scores(lambda index: int(index < 10), {6: 1, 7: 1}),
    )
    assert (switched.idf1, switched.switches, switched.counted, switched.false_crossings) == (0.75, 1, 0, 1)
    assert (missing.idf1, missing.switches, missing.counted, missing.false_crossings) == (2 / 3, 0, 1, 1)
    assert (switched + missing).people == 40
