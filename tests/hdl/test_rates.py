# amaranth: UnusedElaboratable=no
import pytest

from stereofg_boards.cores import CORES
from stereofg_boards.harness import frames_per_second


@pytest.mark.parametrize(
    ("name", "work", "least"),
    [
        ("similarity", "dense", 185),
        ("similarity", "stride-4", 600),
        ("stereo-128", "disparity", 500),
        ("stereo-sgm", "disparity", 2 * 175),
    ],
)
def test_a_core_is_fast_enough_at_the_clock_that_its_build_must_reach(name, work, least):
    assert frames_per_second(CORES[name].make(), CORES[name].mhz)[work] >= least
