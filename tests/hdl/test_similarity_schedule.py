# amaranth: UnusedElaboratable=no
from collections import defaultdict
from itertools import pairwise

import pytest

from stereofg.errors import InputError
from stereofg.parameters.similarity import BIN_OFFSETS, NEIGHBOURS, SimilarityParameters
from stereofg_hdl.similarity import SimilarityCore
from stereofg_hdl.similarity.minima import BinMinima
from stereofg_hdl.similarity.schedule import NOISE_BIN, STEPS
from stereofg_hdl.yosys import to_rtlil


def test_each_bin_gets_the_whole_patches_of_its_offsets():
    compared, run = {}, set()
    for clock, step in enumerate(STEPS):
        column = [(each.x, each.y) for each in STEPS[max(clock - 4, 0) : clock + 1]]
        whole = column == [(step.x, y) for y in range(step.y - 4, step.y + 1)]
        run = (set() if step.run_starts else run) | {(step.x, step.y - 2) if whole else None}
        if step.run_ends:
            compared[step.bin] = run | (compared[step.bin] if step.merges else set())
    assert compared.pop(NOISE_BIN) == {*NEIGHBOURS, (0, 0)}
    assert compared == dict(enumerate(map(set, BIN_OFFSETS)))


def test_a_bin_is_written_before_its_next_run_reads_it():
    ends = defaultdict(list)
    for clock, step in enumerate(STEPS):
        if step.run_ends:
            ends[step.bin].append(clock)
    assert min(b - a for clocks in ends.values() for a, b in pairwise(clocks)) >= BinMinima.WRITE_CLOCKS


@pytest.mark.parametrize(
    ("build", "message"),
    [
        *(({"lanes": lanes}, "multiple of 4 from 4 to 128") for lanes in (0, 1, 30, 132, "8")),
        ({"beat_bins": 5}, "choose from 4, 8, 16"),
        ({"lanes": 12, "multipliers": 1}, "multipliers must be a whole number from 2"),
    ],
)
def test_an_impossible_correlator_is_refused(build, message):
    with pytest.raises(InputError, match=message):
        SimilarityCore(SimilarityParameters(), max_width=64, **build)


@pytest.mark.parametrize(("allowed", "taken"), [(1, 1), (2, 2), (13, 13), (156, 42)])
def test_it_takes_no_more_multipliers_than_it_may(allowed, taken):
    core = SimilarityCore(SimilarityParameters(), max_width=1, lanes=4, multipliers=allowed)
    assert to_rtlil(core).count("cell $mul ") == taken
