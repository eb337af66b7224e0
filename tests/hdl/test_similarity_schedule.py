# amaranth: UnusedElaboratable=no
import pytest

from stereofg.errors import InputError
from stereofg.parameters.similarity import BIN_OFFSETS, NEIGHBOURS, SimilarityParameters
from stereofg_hdl.similarity import SimilarityCore
from stereofg_hdl.similarity.schedule import LANE_CHOICES, SPAN, schedule


@pytest.mark.parametrize("lanes", LANE_CHOICES)
def test_every_offset_is_in_its_bin_and_no_clock_is_wasted(lanes):
    neighbours = []
    for quadrant in range(4):
        plan = schedule(quadrant, lanes // 4)
        assert plan.period == -(-(796 + 8) // lanes)
        neighbours += [step.offset for step in plan.lanes[0][:2]]
        for number, (lane, slot) in enumerate(plan.homes):
            compared = set()
            for step in plan.lanes[lane]:
                if step.slot == slot:
                    compared = {step.offset} if step.first else compared | {step.offset}
            ring, sector = divmod(number, 5)
            assert compared == set(BIN_OFFSETS[20 * ring + 5 * quadrant + sector])
        assert all(1 <= plan.age(step.offset) <= SPAN**2 for steps in plan.lanes for step in steps)
    assert sorted(neighbours) == sorted(NEIGHBOURS)


@pytest.mark.parametrize("lanes", [0, 1, 30, 36])
def test_other_numbers_of_lanes_are_refused(lanes):
    with pytest.raises(InputError, match="choose from 4, 8"):
        SimilarityCore(SimilarityParameters(), max_width=64, lanes=lanes)


@pytest.mark.parametrize(("stride", "least_fps"), [(1, 40), (4, 135)])
def test_the_stated_clocks_give_video_rate_at_100_mhz(stride, least_fps):
    assert 100e6 / SimilarityCore(SimilarityParameters(), max_width=640).frame_clocks(240, 320, stride) >= least_fps
