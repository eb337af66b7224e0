import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stereofg._jit import threads
from stereofg.backends.cpu.similarity import describe
from stereofg.backends.cpu.similarity.bins import BIN_WORDS, SLOTS, normalise
from stereofg.backends.cpu.similarity.strips import LANES, MAX_STRIP
from stereofg.backends.golden import similarity as golden
from stereofg.parameters.similarity import BINS, NOISE_FLOOR, SimilarityParameters

STRIDES = pytest.mark.parametrize("stride", [1, 2, 4])


def picture(rows, cols, contrast=12, seed=0):
    """Noise over a slope, so that the bins take all sorts of values."""
    slope = np.add.outer(np.arange(rows), 2 * np.arange(cols)) % 200
    return np.clip(slope + np.random.default_rng(seed).normal(0, contrast, (rows, cols)), 0, 255).astype(np.uint8)


def check(image, **parameters):
    parameters = SimilarityParameters(**parameters)
    np.testing.assert_array_equal(describe(image, parameters), golden.describe(image, parameters), strict=True)


@given(
    rows=st.integers(1, 45),
    cols=st.integers(1, 70),
    contrast=st.sampled_from([0, 3, 12, 60, 5000]),
    seed=st.integers(0, 1000),
    stride=st.sampled_from([1, 2, 4]),
    bits=st.sampled_from([4, 8]),
)
def test_any_frame_matches_the_golden_model(rows, cols, contrast, seed, stride, bits):
    check(picture(rows, cols, contrast, seed), stride=stride, bits=bits)


@STRIDES
@pytest.mark.parametrize("cols", [LANES * MAX_STRIP, LANES * MAX_STRIP + 1, 2 * LANES * MAX_STRIP + 13])
def test_tiles_join_without_seams(stride, cols):
    check(picture(6, cols), stride=stride)


@STRIDES
def test_bands_join_without_seams(stride, monkeypatch):
    monkeypatch.setattr(threads, "_threads", 3)
    check(picture(149, 41), stride=stride)


@STRIDES
def test_the_largest_ssd_does_not_overflow(stride):
    check((np.indices((30, 30)).sum(axis=0) % 2 * 255).astype(np.uint8), stride=stride)
    check(np.kron(np.eye(4, dtype=np.uint8), np.full((8, 8), 255, np.uint8)), stride=stride)


@pytest.mark.parametrize("noise", [NOISE_FLOOR, 1777, 65_537, 25 * 255**2])
def test_every_ratio_is_normalised_as_in_the_golden_model(noise):
    points = MAX_STRIP
    minima = np.full((SLOTS, points, LANES), noise, np.int32)
    minima[:BINS] = np.linspace(0, min(8 * noise, 25 * 255**2), BINS * points * LANES).reshape(BINS, points, LANES)
    expected = golden.normalise(minima[:BINS].T.reshape(-1, BINS), np.int32(noise))
    out = np.empty((points * LANES, BIN_WORDS), np.int32)
    starts = np.arange(SLOTS, dtype=np.int32) * points * LANES
    normalise(minima.ravel(), starts, points, 0xFF, np.empty(minima.size, np.int32), out)
    np.testing.assert_array_equal(out.view(np.uint8), expected)


def test_a_read_only_view_is_taken_as_it_is():
    view = picture(40, 60)[::-1, ::2]
    view.flags.writeable = False
    check(view, stride=4)


def test_threads_may_describe_at_once():
    images, parameters = [picture(120, 160, seed=seed) for seed in range(6)], SimilarityParameters(stride=4)
    with ThreadPoolExecutor(3) as pool:
        together = list(pool.map(lambda image: describe(image, parameters), images))
    np.testing.assert_array_equal(together, [describe(image, parameters) for image in images])


@pytest.mark.full
def test_a_processor_with_narrow_registers_gives_the_same_bits(tmp_path):
    np.save(tmp_path / "image.npy", image := picture(30, 8 * MAX_STRIP + 5))
    script = (
        "import numpy as np, stereofg;"
        "np.savez('found', *(stereofg.self_similarity(np.load('image.npy'), stride) for stride in (1, 4)))"
    )
    plain = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=plain, check=True, timeout=600)
    for stride, found in zip((1, 4), np.load(tmp_path / "found.npz").values(), strict=True):
        np.testing.assert_array_equal(found, golden.describe(image, SimilarityParameters(stride=stride)))
