# amaranth: UnusedElaboratable=no
from functools import partial

import pytest

from stereofg.parameters import StereoParameters
from stereofg_hdl.stereo import StereoCore
from stereofg_hdl.window import LineBuffer, Window
from stereofg_hdl.yosys import to_rtlil


@pytest.mark.parametrize(
    ("block", "message"),
    [
        (partial(Window, 8, rows=4, cols=3, max_width=8), "odd"),
        (partial(LineBuffer, 8, rows=3, lead=3, max_width=8), "lead"),
        (partial(StereoCore, StereoParameters(), max_width=0), "max_width"),
    ],
)
def test_an_impossible_block_is_refused(block, message):
    with pytest.raises(ValueError, match=message):
        block()


@pytest.mark.parametrize("aggregation", ["box", "sgm"])
def test_the_smallest_core_builds_the_same_each_time(aggregation):
    core = partial(StereoCore, StereoParameters(disparities=1, aggregation=aggregation), max_width=1)
    assert to_rtlil(core()) == to_rtlil(core())
