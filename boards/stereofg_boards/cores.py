"""The cores that `stereofg build --core` places and routes alone."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from amaranth.lib import wiring

from stereofg.parameters import SimilarityParameters, StereoParameters
from stereofg_hdl.similarity import SimilarityCore
from stereofg_hdl.stereo import StereoCore


@dataclass(frozen=True)
class Core:
    make: Callable[[], wiring.Component]
    mhz: float  # that it must reach


CORES = {
    "stereo": Core(partial(StereoCore, StereoParameters(disparities=64), max_width=640), 100),
    "stereo-128": Core(partial(StereoCore, StereoParameters(disparities=128), max_width=640), 150),
    "stereo-sgm": Core(partial(StereoCore, StereoParameters(disparities=64, aggregation="sgm"), max_width=640), 102),
    "similarity": Core(partial(SimilarityCore, SimilarityParameters(), max_width=640, lanes=80, beat_bins=8), 150),
}
