"""The cores that `stereofg build --core` places and routes alone."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from amaranth.lib import wiring

from stereofg.parameters import SimilarityParameters, StereoParameters
from stereofg.parameters.rectifier import RectifierParameters
from stereofg_hdl.similarity import SimilarityCore
from stereofg_hdl.stereo import StereoCore
from stereofg_hdl.video import VideoCore


@dataclass(frozen=True)
class Core:
    make: Callable[[], wiring.Component]
    mhz: float  # that it must reach
    placer: str | None = None  # if not nextpnr's default


# The mesh is in RAM and can be written, so the video core's logic is the same for every rig of this step and lines.
_ANY_RIG = RectifierParameters.identity(640, 400, step=16)
# 80 lanes divide both 320 and 640. It has the fewest multipliers that it can: nextpnr strands some far from their
# registers, and a full set holds the clock to 120 MHz.
_FASTEST_CORRELATOR = partial(
    SimilarityCore, SimilarityParameters(), max_width=640, lanes=80, beat_bins=8, multipliers=10
)
CORES = {
    "stereo": Core(partial(StereoCore, StereoParameters(disparities=64), max_width=640), 100),
    "stereo-128": Core(partial(StereoCore, StereoParameters(disparities=128), max_width=640), 175),
    "stereo-sgm": Core(partial(StereoCore, StereoParameters(disparities=64, aggregation="sgm"), max_width=640), 115),
    "similarity": Core(_FASTEST_CORRELATOR, 172, placer="static"),
    "video": Core(partial(VideoCore, StereoParameters(disparities=64), _ANY_RIG, lines=32), 150),
}
