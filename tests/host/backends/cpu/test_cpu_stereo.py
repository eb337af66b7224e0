"""The CPU kernels give the golden model's bits."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import stereofg
from stereofg._jit import threads
from stereofg.backends.cpu.stereo import match
from stereofg.backends.golden import stereo as golden
from stereofg.parameters import StereoParameters
from stereofg.parameters.stereo import AGGREGATIONS, UNKNOWN

pytestmark = pytest.mark.parametrize("aggregation", AGGREGATIONS)

NO_TESTS = {"uniqueness": 0, "max_cost": 255, "texture": 0, "tolerance": 3}
REGISTERS = {
    name: st.integers(0, 2**bits - 1) for name, bits in StereoParameters.RUN_TIME_BITS.items() if name != "disparities"
}


def views(rows, cols, *, seed=0, contrast=100, farthest=20):
    """Bands of rows at different disparities, with sensor noise, and flat where the contrast clips."""
    rng = np.random.default_rng(seed)
    left = 128 + contrast * cv2.GaussianBlur(rng.normal(size=(rows, cols)), (0, 0), 0.8)
    shifts = rng.integers(0, farthest + 1, rows // 12 + 1)
    right = np.array([np.roll(row, -shifts[y // 12]) for y, row in enumerate(left)]) + rng.normal(0, 0.5, left.shape)
    return np.clip([left, right], 0, 255).astype(np.uint8)


def assert_golden(pair, **given):
    parameters = StereoParameters(**given)
    found = match(*pair, parameters)
    np.testing.assert_array_equal(found, golden.match(*pair, parameters), strict=True)
    return found


@settings(max_examples=100)
@given(
    rows=st.integers(1, 70),
    cols=st.integers(1, 140),
    disparities=st.integers(1, 70),
    contrast=st.sampled_from([0, 3, 100, 5000]),
    thresholds=st.just(NO_TESTS) | st.fixed_dictionaries({}, optional=REGISTERS),
)
def test_any_frame_and_thresholds(aggregation, rows, cols, disparities, contrast, thresholds):
    pair = views(rows, cols, seed=rows * cols, contrast=contrast)
    assert_golden(pair, aggregation=aggregation, disparities=disparities, **thresholds)


@pytest.mark.parametrize("cols", [1, 4, 5, 28, 29, 31, 32, 33, 63, 64, 65])
def test_widths_around_a_vector_and_more_disparities_than_columns(aggregation, cols):
    assert_golden(views(33, cols), aggregation=aggregation, disparities=100, **NO_TESTS)


def test_the_dearest_paths_do_not_overflow(aggregation):
    left = views(40, 70, contrast=5000, farthest=0)[0]
    penalties = {name: 63 for name in REGISTERS if "penalty" in name}
    assert_golden((left, ~left), aggregation=aggregation, disparities=9, **NO_TESTS, **penalties)


@pytest.mark.parametrize("disparities", [256, 257, pytest.param(1024, marks=pytest.mark.full)])
def test_the_highest_disparity_can_win(aggregation, disparities):
    left = views(10, disparities + 60)[0]
    found = assert_golden((left, np.roll(left, 1 - disparities, 1)), aggregation=aggregation, disparities=disparities)
    assert (found[:, -40:] == (disparities - 1) * 16).mean() > 0.9


@pytest.mark.parametrize("count", [2, 3, 7])
def test_the_number_of_threads_changes_nothing(aggregation, count, monkeypatch):
    pair, parameters = views(250, 330), StereoParameters(aggregation=aggregation, disparities=96)
    monkeypatch.setattr(threads, "_threads", 1)
    expected = match(*pair, parameters)
    assert (expected != UNKNOWN).mean() > 0.5
    monkeypatch.setattr(threads, "_threads", count)
    with ThreadPoolExecutor(3) as callers:
        for found in callers.map(lambda _: match(*pair, parameters), range(6), timeout=120):
            np.testing.assert_array_equal(found, expected)


def test_views_may_be_read_only_and_strided(aggregation):
    pair = views(40, 120)[:, ::-1, ::2]
    pair.flags.writeable = False
    assert_golden(pair, aggregation=aggregation, disparities=16)


@pytest.mark.full
def test_a_processor_with_no_extensions_gives_the_same_bits(aggregation, tmp_path):
    pair = views(70, 150)
    np.save(tmp_path / "pair.npy", pair)
    script = (
        "import sys, numpy as np, stereofg;"
        "np.save('found.npy', stereofg.disparity(*np.load('pair.npy'), aggregation=sys.argv[1]))"
    )
    plain = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", script, aggregation], cwd=tmp_path, env=plain, check=True, timeout=600)
    expected = stereofg.disparity(*pair, aggregation=aggregation, backend="golden")
    np.testing.assert_array_equal(np.load(tmp_path / "found.npy"), expected)
