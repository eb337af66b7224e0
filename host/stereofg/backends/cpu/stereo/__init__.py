"""Census stereo on the CPU, bit for bit as `stereofg.backends.golden.stereo` defines it."""

import numpy as np
from numpy.typing import NDArray

from stereofg.backends.cpu.stereo.box import match_box
from stereofg.backends.cpu.stereo.census import padded_pair
from stereofg.backends.cpu.stereo.semi_global import match_semi_global
from stereofg.parameters.arrays import Bytes
from stereofg.parameters.stereo import StereoParameters

_MATCHERS = {"box": match_box, "sgm": match_semi_global}


def match(left: Bytes, right: Bytes, parameters: StereoParameters) -> NDArray[np.uint16]:
    """Disparity of each left pixel, (rows, cols), with SUBPIXEL_BITS of fraction, or UNKNOWN."""
    disparity = np.empty(left.shape, np.uint16)
    _MATCHERS[parameters.aggregation](padded_pair(left, right, parameters.disparities), parameters, disparity)
    return disparity
