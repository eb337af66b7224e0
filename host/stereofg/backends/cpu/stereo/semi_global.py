"""Semi-global matching, in blocks of rows that threads take in turn.

Only the downward paths tie a block to the one above. While one thread carries them through its block, the others
compute their costs and their path from the left, or choose their winners.
"""

from concurrent.futures import Future
from itertools import count

import numpy as np
from numpy.typing import NDArray

from stereofg._jit.compiling import kernel
from stereofg._jit.threads import run_bands
from stereofg._jit.vectors import LANES
from stereofg.backends.cpu.stereo.census import Pair, Sums, new_sums, slide_window
from stereofg.backends.cpu.stereo.paths import (
    Block,
    Penalties,
    add_downward_paths,
    new_block,
    new_downward_paths,
    plane_index,
    start_totals_from_left,
)
from stereofg.backends.cpu.stereo.winners import WinnerTakeAll, choose, new_search
from stereofg.parameters.stereo import StereoParameters

_SGM = StereoParameters(aggregation="sgm")
_WINDOW, _SHIFT = _SGM.window, _SGM.column_shift
_MOST_THREADS = 4  # the downward paths are a quarter of the work


def match_semi_global(pair: Pair, parameters: StereoParameters, disparity: NDArray[np.uint16]) -> None:
    penalties = Penalties._make(getattr(parameters, name) for name in Penalties._fields)
    paths = new_downward_paths(pair)
    carried: list[Future[None]] = [Future() for _ in range(0, pair.rows, LANES)]
    numbers = count()  # a block is waited for only once a running thread has it, so a busy pool cannot deadlock

    def take_blocks(*_: int) -> None:
        sums, block, search = new_sums(pair), new_block(pair), new_search(pair, parameters)
        first = following = 0
        for number in numbers:
            if number >= len(carried):
                return
            top = number * LANES
            try:
                if top != following:
                    first = top
                    sums.columns.fill(0)
                _fill_costs(pair, sums, block, first, top)
                start_totals_from_left(pair, penalties, block, top)
                if number:
                    carried[number - 1].result()
                add_downward_paths(pair, penalties, block, paths, top)
            finally:
                carried[number].set_result(None)
            _choose_rows(pair, search, block, disparity, top)
            following = top + LANES

    run_bands(take_blocks, min(len(carried), _MOST_THREADS), least=1)


@kernel
def _fill_costs(pair: Pair, sums: Sums, block: Block, first: int, top: int) -> None:
    """`first` is the row from which this thread's window has slid without a break."""
    for y in range(top - _WINDOW + 1 if top == first else top, min(top + LANES, pair.rows)):
        slide_window(
            pair, sums, y, first, block.costs, plane_index(pair, block, max(y - top, 0)), _WINDOW, _SHIFT, True
        )


@kernel
def _choose_rows(pair: Pair, search: WinnerTakeAll, block: Block, disparity: NDArray[np.uint16], top: int) -> None:
    for y in range(top, min(top + LANES, pair.rows)):
        choose(pair, search, block.totals, block.costs, plane_index(pair, block, y - top), disparity, y)
