import numpy as np

from stereofg.backends.golden.similarity import patch_ssd
from stereofg.benchmark.plain_similarity import plain_minima
from stereofg.parameters.similarity import BIN_OFFSETS, MARGIN


def test_the_peer_finds_the_same_minima():
    grey = np.random.default_rng(0).integers(0, 256, (21, 34), np.uint8)
    padded = np.pad(grey, MARGIN, mode="edge").astype(np.int32)
    expected = [np.min([patch_ssd(padded, offset, 1) for offset in offsets], axis=0) for offsets in BIN_OFFSETS]
    np.testing.assert_array_equal(plain_minima(grey), expected)
