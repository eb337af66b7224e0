"""Parameters of the local self-similarity descriptor."""

from dataclasses import dataclass
from typing import ClassVar

from stereofg.parameters.limits import check_choice


@dataclass(frozen=True, kw_only=True)
class SimilarityParameters:
    stride: int = 1
    bits: int = 8

    # The fields that a core takes anew with each frame, and their widths. The others are fixed by its build.
    RUN_TIME_BITS: ClassVar[dict[str, int]] = {"stride": 3, "bits": 4}

    def __post_init__(self) -> None:
        check_choice("stride", self.stride, (1, 2, 4))
        check_choice("bits", self.bits, (4, 8))
