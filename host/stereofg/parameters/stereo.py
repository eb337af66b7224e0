"""Parameters of census stereo."""

from dataclasses import dataclass
from typing import ClassVar

from stereofg.parameters.limits import MAX_DISPARITIES, check_choice, check_integer

SUBPIXEL_BITS = 4
UNKNOWN = 0xFFFF
AGGREGATIONS = ("box", "sgm")


@dataclass(frozen=True, kw_only=True)
class StereoParameters:
    disparities: int = 64
    aggregation: str = "box"

    # The fields that a core takes anew with each frame, and their widths. The others are fixed by its build.
    RUN_TIME_BITS: ClassVar[dict[str, int]] = {"disparities": 11}

    def __post_init__(self) -> None:
        check_integer("disparities", self.disparities, 1, MAX_DISPARITIES)
        check_choice("aggregation", self.aggregation, AGGREGATIONS)
