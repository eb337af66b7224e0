"""Box matching, in one band of rows for each thread."""

import numpy as np
from numpy.typing import NDArray

from stereofg._jit.compiling import kernel
from stereofg._jit.threads import run_bands
from stereofg._jit.vectors import aligned_zeros
from stereofg.backends.cpu.stereo.census import Pair, Sums, new_sums, slide_window
from stereofg.backends.cpu.stereo.winners import WinnerTakeAll, choose, new_search
from stereofg.parameters.arrays import Bytes
from stereofg.parameters.stereo import StereoParameters

_BOX = StereoParameters(aggregation="box")
_WINDOW, _SHIFT = _BOX.window, _BOX.column_shift
_LEAST_WORK = 1_000_000  # costs in a band, for it to be worth waking a thread


def match_box(pair: Pair, parameters: StereoParameters, disparity: NDArray[np.uint16]) -> None:
    def match_band(start: int, stop: int) -> None:
        plane = aligned_zeros((pair.disparities + 2) * pair.pitch)
        _match_rows(pair, new_sums(pair), new_search(pair, parameters), plane, disparity, start, stop)

    run_bands(match_band, pair.rows, least=max(2 * _WINDOW, _LEAST_WORK // (pair.cols * pair.disparities)))


@kernel
def _match_rows(
    pair: Pair, sums: Sums, search: WinnerTakeAll, plane: Bytes, disparity: NDArray[np.uint16], start: int, stop: int
) -> None:
    for y in range(max(start - _WINDOW + 1, -(_WINDOW // 2)), stop):
        slide_window(pair, sums, y, start, plane, pair.pitch, _WINDOW, _SHIFT, False)
        if y >= start:
            choose(pair, search, plane, plane, pair.pitch, disparity, y)
