"""Parameters of the local self-similarity descriptor. Offsets are (x, y), with y pointing down."""

import math
from dataclasses import dataclass
from itertools import product
from typing import ClassVar

from stereofg.parameters.limits import check_choice

Offset = tuple[int, int]

STRIDES = (1, 2, 4)
BIN_BITS = (4, 8)

PATCH = 5  # side of the patches that are compared
RINGS = 4
SECTORS = 20
BINS = RINGS * SECTORS
REACH = 16  # no offset goes farther along either axis
MARGIN = REACH + PATCH // 2  # a descriptor depends on pixels up to this far away
NEIGHBOURS: tuple[Offset, ...] = tuple((x, y) for y, x in product((-1, 0, 1), repeat=2) if x or y)

SSD_BITS = (PATCH * PATCH * 255**2).bit_length()
NOISE_FLOOR = 1000

# index = (ssd * (SCALE_NUMERATOR // noise)) >> SCALE_SHIFT counts ssd / noise in steps of INDEX_STEP / 4096.
# A step of 17, not 16, keeps the quotient within the 18 bits of an FPGA's multiplier.
INDEX_STEP = 17
SCALE_NUMERATOR = 2**32 // INDEX_STEP
SCALE_SHIFT = 20
SCALE_BITS = (SCALE_NUMERATOR // NOISE_FLOOR).bit_length()
INDEX_BITS = 11
# The byte is 0 from ssd = SSD_LIMIT * noise on. Clamping there keeps the product within 31 bits.
SSD_LIMIT = 7


def _bin_of(x: int, y: int) -> int:
    ring = round(7 * math.log(math.hypot(x, y)) / math.log(20)) - 3
    degrees = round(math.degrees(math.atan2(y, x)) % 360)
    return SECTORS * ring + (degrees + 9) % 360 // 18


def _exponential(index: int) -> int:
    """255 exp(-t) as (1 - u + u^2 / 2)^16 with u = t / 16, in steps that 16-bit vector lanes can follow."""
    one_less_u = 0xFFF7 - INDEX_STEP * index  # half a step on, since the index was rounded down
    power = 0x8000 + (one_less_u * one_less_u >> 17)
    for _ in range(4):
        power = power * power >> 16
    return power >> 8


_BIN_OF = {(x, y): _bin_of(x, y) for y, x in product(range(-REACH, REACH + 1), repeat=2) if x or y}

BIN_OFFSETS: tuple[tuple[Offset, ...], ...] = tuple(
    tuple(offset for offset, its_bin in _BIN_OF.items() if its_bin == number) for number in range(BINS)
)
EXPONENTIAL: tuple[int, ...] = tuple(_exponential(index) for index in range(2**INDEX_BITS))


@dataclass(frozen=True, kw_only=True)
class SimilarityParameters:
    """Describe every `stride`-th pixel of every `stride`-th row, and keep the top `bits` of each bin."""

    stride: int = 1
    bits: int = 8

    # The fields that a core takes anew with each frame, and their widths. The others are fixed by its build.
    RUN_TIME_BITS: ClassVar[dict[str, int]] = {"stride": 3, "bits": 4}

    def __post_init__(self) -> None:
        for name, choices in (("stride", STRIDES), ("bits", BIN_BITS)):
            check_choice(name, getattr(self, name), choices)
            object.__setattr__(self, name, int(getattr(self, name)))  # 4.0 and NumPy's integers pass the check

    @property
    def bin_mask(self) -> int:
        """The bits of a bin's byte that are kept."""
        return 0xFF00 >> self.bits & 0xFF

    def shape(self, rows: int, cols: int) -> tuple[int, int, int]:
        """The shape of a frame's descriptors."""
        return -(-rows // self.stride), -(-cols // self.stride), BINS
