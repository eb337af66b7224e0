import logging
from dataclasses import replace

import numpy as np
import pytest

from stereofg import Segmenter, Tracker
from stereofg.scenes import Figure, Material, Mount, Room, Route, Scene
from stereofg.scenes.solids import Solid

SMALL = {"size": (160, 120), "fps": 10, "seconds": 1.5}
TABLE = [((-3, 0.7, 1), (0.9, 0.75, 6))]  # it hides most of the floor
WALL_BELOW = [((-5, 0, 2), (5, 3, 2.6))]  # at the bottom of an overhead picture, where a level camera has the floor


@pytest.mark.parametrize(
    ("mount", "room", "place"),
    [
        (Mount(), Room(), (0, 4)),
        (Mount(height=1.2, rise=0, focal=0.7), Room(depth=4.2), (0, 2.8)),
        (Mount(height=2.6, pitch=40, rise=0), Room(fixtures=TABLE), (1.3, 3.2)),
        (Mount(height=3, z=3.5, pitch=90, rise=0, focal=0.6), Room(fixtures=WALL_BELOW), (0.3, 3.6)),
        (Mount(height=3, z=3.5, pitch=90, rise=0, focal=0.5), Room(fixtures=TABLE), (1.2, 3.5)),
        (Mount(height=6, z=3, pitch=80, rise=0), Room(), (0, 4)),
    ],
    ids=["level", "low before a wall", "over a table", "above a door", "above a table", "high"],
)
def test_the_floor_is_told_from_walls_and_tables(perfect, mount, room, place):
    tracker = Tracker()
    footage = Scene([Figure(Route.standing(*place))], room=room, mount=mount, **SMALL)
    *_, state = (tracker.update(result) for _, result in perfect(footage))
    assert tracker.floor.height == pytest.approx(mount.height, abs=0.02)
    assert tracker.floor.pitch == pytest.approx(mount.pitch, abs=0.5)
    assert state.tracks[0].position == pytest.approx(footage[0].people[0].position, abs=0.1)


def test_a_wall_alone_is_no_floor_and_the_log_says_why(perfect, caplog):
    mount = Mount(height=1.5, rise=0, focal=2.5)
    tracker = Tracker()
    for _, result in perfect(Scene([Figure(Route.standing(0, 3.5))], room=Room(furnished=False), mount=mount, **SMALL)):
        result.working = replace(result.working, background=result.working.background.clip(max=400 * 0.2 / 6.5))
        state = tracker.update(result)
    assert [(track.position, track.stature) for track in state.tracks] == [(None, None)]
    assert tracker.floor is None and "does not stand on any plane" in caplog.text


def test_a_background_without_range_or_metres(perfect, caplog):
    footage = Scene([Figure(Route.standing(0, 4))], **SMALL)
    uncalibrated, blind = Tracker(), Tracker()
    for _, result in perfect(footage, calibrated=False):
        uncalibrated.update(result)
    nothing = np.full((120, 160), np.nan, np.float32)
    for _, result in perfect(footage):
        result.working = replace(result.working, background=nothing, disparity=nothing)
        blind.update(result)
    assert (uncalibrated.seen, uncalibrated.floor, blind.seen, blind.floor) == (1, None, 1, None)
    assert caplog.text.count("`calibration` that gives metres") == caplog.text.count("no plane that could be") == 1


def test_a_camera_that_is_moved_gets_its_new_floor(perfect, caplog):
    caplog.set_level(logging.INFO)
    tracker, geometry = Tracker(), None
    for start, mount in (0, Mount(height=2.5, pitch=20)), (1.5, Mount(height=3, pitch=35)):
        for _, result in perfect(Scene([Figure(Route.standing(0, 3.5))], mount=mount, **SMALL)):
            geometry = geometry or result.working.geometry
            result.working, result.timestamp = replace(result.working, geometry=geometry), result.timestamp + start
            tracker.update(result)
    assert [record.args for record in caplog.records] == [
        pytest.approx((2.5, 20), rel=0.02),
        pytest.approx((3, 35), rel=0.02),
    ]


@pytest.mark.parametrize("method", ["fused", "range-color", "lss"])
def test_depth_maps_give_the_floor_with_every_method(method, caplog):
    footage = Scene([Figure(Route([(0.5, -3, 4), (2, 0, 4)]))], size=(160, 120), fps=4, seconds=3)
    rig = footage.rig
    for intrinsics in (rig.focal, rig.focal, *rig.centre), None:
        segmenter, tracker = Segmenter(method, "cpu", intrinsics=intrinsics, training_frames=3), Tracker()
        for shot in footage:
            depth = rig.focal * rig.baseline / shot.disparity
            state = tracker.update(segmenter.process(shot.image, depth=depth, timestamp=shot.timestamp))
        assert state.tracks[0].position == (intrinsics and pytest.approx((0, 4), abs=0.1))
    assert "the camera's `intrinsics`" in caplog.text


def test_a_floor_that_was_given_up_for_something_afloat_is_taken_again(perfect):
    class Balloon:
        def solids(self, time, rng):
            return [Solid((0, 2.55, 4), (0.5, 0.2, 0.3), Material((90, 90, 90)))] * (time < 3)

    walker = Figure(Route([(3, -4, 4), (3.1, 0, 4)]))
    tracker = Tracker()
    footage = Scene([Balloon(), walker], room=Room(furnished=False), size=(160, 120), fps=4, seconds=12)
    floors = [tracker.update(result) and tracker.floor for _, result in perfect(footage)]
    assert floors[10] is None
    assert floors[-1].height == pytest.approx(2, abs=0.02)
