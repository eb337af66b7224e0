from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stereofg._jit import threads
from stereofg.backends.smoothing import smooth
from stereofg.parameters import StereoParameters
from stereofg.parameters.stereo import AGGREGATIONS, UNKNOWN

BOX = StereoParameters(aggregation="box")


def plain_smooth(codes, parameters):
    """The same rules, by flood fill and a pixel at a time."""
    values = np.where(codes == UNKNOWN, np.nan, codes / 16).astype(np.float32)
    for x in reversed(range(min(parameters.window // 2, codes.shape[1] - 1))):
        for side in (values, values[:, ::-1]):
            side[~(abs(side[:, x] - side[:, x + 1]) <= 1), x] = np.nan
    unvisited = set(zip(*np.nonzero(np.isfinite(values)), strict=True))
    while unvisited:
        patch = [unvisited.pop()]
        for y, x in patch:
            for neighbour in unvisited & {(y - 1, x), (y + 1, x), (y, x - 1), (y, x + 1)}:
                if abs(values[neighbour] - values[y, x]) <= 1:
                    unvisited.remove(neighbour)
                    patch.append(neighbour)
        if len(patch) < parameters.island:
            values[tuple(zip(*patch, strict=True))] = np.nan
    for line in (*values, *values.T):
        for before, after in pairwise(np.flatnonzero(np.isfinite(line))):
            if after - before - 1 <= parameters.gap:
                line[before + 1 : after] = min(line[before], line[after])
    return values


def patchwork(rows, cols, seed):
    rng = np.random.default_rng(seed)
    codes = np.full((rows, cols), UNKNOWN, np.uint16)
    for _ in range(rows * cols // 60 + 1):
        y, x, height, width = rng.integers(-4, rows), rng.integers(-4, cols), *rng.integers(5, 22, 2)
        patch = codes[max(y, 0) : y + height, max(x, 0) : x + width]
        patch[:] = UNKNOWN if rng.random() < 0.3 else rng.integers(0, 6) * 24 + rng.integers(0, 24, patch.shape)
    codes[rng.random(codes.shape) < 0.05] = UNKNOWN
    return codes


@given(rows=st.integers(1, 70), cols=st.integers(1, 100), aggregation=st.sampled_from(AGGREGATIONS))
def test_the_kernels_follow_the_rules(rows, cols, aggregation):
    codes, parameters = patchwork(rows, cols, rows * cols), StereoParameters(aggregation=aggregation)
    np.testing.assert_array_equal(smooth(codes, parameters), plain_smooth(codes, parameters), strict=True)
    np.testing.assert_array_equal(codes, patchwork(rows, cols, rows * cols))


@pytest.mark.parametrize(("shape", "expected"), [((8, 8), 5), ((9, 9), 30), ((50, 2), 30)])
def test_an_island_smaller_than_the_window_gives_way_to_its_surroundings(shape, expected):
    codes = np.full((70, 60), 5 * 16, np.uint16)
    island = np.s_[10 : 10 + shape[0], 20 : 20 + shape[1]]
    codes[island] = 30 * 16
    assert (smooth(codes, BOX)[island] == expected).all()


def test_tall_strips_at_the_sides_go_unless_they_continue_a_surface():
    codes = np.full((100, 60), 80, np.uint16)
    codes[:50, :3], codes[:50, -4:] = 0, 400
    np.testing.assert_array_equal(np.isnan(smooth(codes, BOX)), codes != 80)


def test_a_wide_hole_stays_unknown():
    codes = np.full((60, 60), 80, np.uint16)
    codes[20:29, 20:29] = UNKNOWN
    np.testing.assert_array_equal(np.isnan(smooth(codes, BOX)), codes == UNKNOWN)


def test_a_checkerboard_has_as_many_runs_as_pixels():
    codes = (np.indices((40, 87)).sum(axis=0) % 2 * 1000).astype(np.uint16)
    assert np.isnan(smooth(codes, BOX)).all()


def test_the_number_of_threads_changes_nothing(monkeypatch):
    codes = patchwork(600, 80, 0)
    codes[:, 58:63] = UNKNOWN
    codes[199:280, 60] = codes[320:401, 60] = 900  # just large enough, and just reaching into a third of the rows
    monkeypatch.setattr(threads, "_threads", 3)
    np.testing.assert_array_equal(smooth(codes, BOX), plain_smooth(codes, BOX))
