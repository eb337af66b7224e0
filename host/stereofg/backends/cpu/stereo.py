"""Census stereo on the CPU, bit for bit as `stereofg.backends.golden.stereo` defines it."""

import numpy as np
from numpy.typing import NDArray

from stereofg.backends.cpu.census import Bytes, Pair, Sums, new_sums, padded_pair, slide_window
from stereofg.backends.cpu.compiling import kernel
from stereofg.backends.cpu.vectors import aligned_zeros
from stereofg.backends.cpu.winners import Contest, choose, new_contest
from stereofg.parameters.stereo import StereoParameters
from stereofg.threads import run_bands

_BOX = StereoParameters(aggregation="box")
_WINDOW, _SHIFT = _BOX.window, _BOX.column_shift
_LEAST_WORK = 1_000_000  # costs in a band, for it to be worth waking a thread


def match(left: Bytes, right: Bytes, parameters: StereoParameters) -> NDArray[np.uint16]:
    """Disparity of each left pixel, (rows, cols), with SUBPIXEL_BITS of fraction, or UNKNOWN."""
    pair = padded_pair(left, right, parameters.disparities)
    disparity = np.empty(left.shape, np.uint16)

    def match_band(start: int, stop: int) -> None:
        plane = aligned_zeros((pair.disparities + 2) * pair.pitch)
        _match_box(pair, new_sums(pair), new_contest(pair, parameters), plane, disparity, start, stop)

    run_bands(match_band, pair.rows, least=max(2 * _WINDOW, _LEAST_WORK // (pair.cols * pair.disparities)))
    return disparity


@kernel
def _match_box(
    pair: Pair, sums: Sums, contest: Contest, plane: Bytes, disparity: NDArray[np.uint16], start: int, stop: int
) -> None:
    for y in range(start - _WINDOW + 1, stop):
        slide_window(pair, sums, y, start, plane, pair.pitch, _WINDOW, _SHIFT, False)
        if y >= start:
            choose(pair, contest, plane, pair.pitch, disparity, y)
