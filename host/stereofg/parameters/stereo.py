"""Parameters of census stereo. `stereofg.backends.golden.stereo` defines the arithmetic that they describe."""

from dataclasses import dataclass
from typing import ClassVar, cast

from stereofg.parameters.limits import MAX_DISPARITIES, check_choice, check_integer

SUBPIXEL_BITS = 4
UNKNOWN = 0xFFFF
AGGREGATIONS = ("box", "sgm")

# Bit i of a census code is set where the pixel at this (row, column) offset is brighter than the centre.
CENSUS_OFFSETS = ((-2, -2), (-2, 0), (-2, 2), (0, -2), (0, 2), (2, -2), (2, 0), (2, 2))
CENSUS_RADIUS = 2
CENSUS_BITS = len(CENSUS_OFFSETS)
GRADIENT_CAP = 7  # of one pixel's share of the texture, so that it is no wider than a Hamming distance

COST_BITS = 8
WORST_COST = 2**COST_BITS - 1  # sums saturate here, and a disparity that is not searched has this cost

# The (row, column) offset of a pixel's predecessor on each semi-global path: all that a raster scan has already seen.
PATHS = ((0, -1), (-1, -1), (-1, 0), (-1, 1))
PENALTY_BITS = 6  # with window sums of at most 50, a path cost fits 7 bits

# These two are on another scale for each aggregation. Windows of pure noise cost about 160 under `box`.
_DEFAULTS = {"box": {"max_cost": 116, "texture": 8}, "sgm": {"max_cost": 160, "texture": 1}}
_BY_AGGREGATION = cast(int, None)


@dataclass(frozen=True, kw_only=True)
class StereoParameters:
    """A disparity is known only if it passes all four tests: `uniqueness`, `max_cost`, `texture` and `tolerance`."""

    disparities: int = 64
    aggregation: str = "box"
    uniqueness: int = 2  # the least lead of the winner's cost over its rival's
    max_cost: int = _BY_AGGREGATION  # the most that the winner may cost
    texture: int = _BY_AGGREGATION  # the least window sum of the left view's horizontal gradient
    tolerance: int = 1  # pixels by which the left and the right view's winners may differ

    # `sgm` alone: what a path pays for a change of one disparity and of more, away from an edge and across one.
    step_penalty: int = 10
    jump_penalty: int = 63
    edge_step_penalty: int = 3
    edge_jump_penalty: int = 18
    edge: int = 7  # a path crosses an edge where the left view changes by more grey levels than this

    # The fields that a core takes anew with each frame, and their widths. The others are fixed by its build.
    RUN_TIME_BITS: ClassVar[dict[str, int]] = {
        "disparities": 11,
        "uniqueness": COST_BITS,
        "max_cost": COST_BITS,
        "texture": COST_BITS,
        "tolerance": 2,
        "step_penalty": PENALTY_BITS,
        "jump_penalty": PENALTY_BITS,
        "edge_step_penalty": PENALTY_BITS,
        "edge_jump_penalty": PENALTY_BITS,
        "edge": 8,
    }

    def __post_init__(self) -> None:
        check_choice("aggregation", self.aggregation, AGGREGATIONS)
        for name, bits in self.RUN_TIME_BITS.items():
            low, high = (1, MAX_DISPARITIES) if name == "disparities" else (0, 2**bits - 1)
            given = getattr(self, name)
            value = _DEFAULTS[self.aggregation].get(name) if given is None else given
            object.__setattr__(self, name, check_integer(name, value, low, high))

    @property
    def window(self) -> int:
        """Side of the square over which costs are summed."""
        return 9 if self.aggregation == "box" else 5

    @property
    def column_shift(self) -> int:
        """Low bits dropped from the sum of each column of the window, before the columns are added."""
        return 1 if self.aggregation == "box" else 2

    @property
    def island(self) -> int:
        """The least area, in pixels, of a patch of smooth disparity that the host's smoothing keeps."""
        return 81 if self.aggregation == "box" else 64

    @property
    def gap(self) -> int:
        """The longest stretch of unknown pixels that the host's smoothing fills."""
        return 8 if self.aggregation == "box" else 24
