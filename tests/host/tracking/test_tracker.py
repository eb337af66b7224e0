import json
from dataclasses import asdict

import pytest

from stereofg import Tracker
from stereofg.scenes import Figure, Route, Scene

SMALL = {"size": (160, 120), "fps": 10}


def test_a_walker_has_one_identity_a_place_and_a_stature(perfect):
    scene = Scene([Figure(Route.crossing(0, 4), height=1.8)], seconds=5, **SMALL)
    tracker, crossings = Tracker(lines={"door": scene.line}), []
    for shot, result in perfect(scene):
        state = tracker.update(result)
        crossings += state.crossings
        if abs(shot.people[0].position[0]) < 1.5:
            (track,) = state.tracks
            assert track.position == pytest.approx(shot.people[0].position, abs=0.07)
            assert track.stature == pytest.approx(shot.people[0].stature, abs=0.03)
            assert json.loads(json.dumps(asdict(state)))["tracks"][0]["id"] == 1
    assert [asdict(crossing) for crossing in crossings] == [{"line": "door", "id": 1, "direction": 1}]
    assert (tracker.seen, tracker.counts, state.tracks) == (1, {"door": {1: 1, -1: 0}}, [])
