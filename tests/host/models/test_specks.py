import cv2
import numpy as np
import pytest

from stereofg.models.specks import remove_specks


def areas(mask, connectivity):
    """Of the piece that each pixel is in."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask, connectivity=connectivity)
    return stats[labels, cv2.CC_STAT_AREA]


@pytest.mark.parametrize("seed", range(20))
def test_small_pieces_and_holes_go_and_all_else_stays(seed):
    rng = np.random.default_rng(seed)
    field = cv2.GaussianBlur(rng.normal(size=(60, 80)), (0, 0), 1.2)
    mask, least = np.pad(255 * (field > 0).view(np.uint8), 1), rng.integers(3, 8)
    expected = np.where((mask == 0) & (areas(~mask, 4) < least), np.uint8(255), mask)
    expected[areas(expected, 8) < least] = 0
    assert (expected != mask).any()
    remove_specks(mask, least)
    np.testing.assert_array_equal(mask, expected)
