import numpy as np
import pytest

from stereofg import InputError, Tracker
from stereofg.scenes import Figure, Route, Scene
from stereofg.tracking.counting import Line


def directions(ends, *feet):
    """A metre is 100 pixels."""
    line = Line(*ends)
    return [way for foot in feet if (way := line.step(1, feet[0], foot, (100, 0), (0, 100)))]


def test_the_direction_follows_the_order_of_the_ends():
    down, across = ((50, 0), (50, 100)), ((0, 50), (100, 50))
    assert directions(down, (0, 50), (99, 50), (0, 50)) == [1, -1]
    assert directions(down[::-1], (0, 50), (99, 50)) == [-1]
    assert directions(across, (50, 99), (50, 0)) == [1]


def test_swaying_on_a_line_counts_once_and_turning_back_on_it_not_at_all():
    sway = [(x, 50) for x in (0, 60, 40, 65, 38, 55)]
    assert directions(((50, 0), (50, 100)), *sway, (99, 50)) == [1]
    assert directions(((50, 0), (50, 100)), *sway, (0, 50)) == []


def test_going_round_an_end_is_no_crossing():
    assert directions(((50, 0), (50, 100)), (0, 90), (40, 120), (60, 120), (99, 90), (0, 90)) == [-1]


def test_a_zone_holds_those_whose_feet_are_in_it(perfect):
    footage = Scene([Figure(Route.standing(0, 3.5)), Figure(Route.standing(0.5, 5))], size=(160, 120), fps=5, seconds=1)
    corners = [footage.rig.project((x, 0, z)) for x, z in ((-1, 4.5), (1, 4.5), (1, 6), (-1, 6))]
    tracker = Tracker(zones={"<far> & away": corners, "ceiling": [(0, 0), (159, 0), (80, 9)]})
    *_, state = (tracker.update(result) for _, result in perfect(footage))
    far = max(state.tracks, key=lambda track: track.position[1])
    assert len(state.tracks) == 2 and state.zones == {"<far> & away": [far.id], "ceiling": []}


@pytest.mark.parametrize(
    ("shapes", "cause"),
    [
        ({"lines": [((0, 0), (1, 1))]}, "dictionary"),
        ({"lines": {3: ((0, 0), (1, 1))}}, "must be text"),
        ({"lines": {"a": (0, 0, 1, 1)}}, r"\(x, y\) points"),
        ({"lines": {"a": ((0, 0), (1, np.nan))}}, r"\(x, y\) points"),
        ({"lines": {"a": ((0, 0), (1,))}}, r"\(x, y\) points"),
        ({"lines": {"a": ((1, 1), (1, 1))}}, "two different points"),
        ({"zones": {"a": ((0, 0), (1, 1))}}, "3 to"),
        ({"zones": {"a": ((0, 0), (1, 1), (5, 5))}}, "not all in a line"),
    ],
)
def test_a_bad_shape_is_named(shapes, cause):
    with pytest.raises(InputError, match=cause):
        Tracker(**shapes)
