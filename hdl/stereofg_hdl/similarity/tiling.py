"""How the correlator cuts up a line: into tiles for the lanes, and into segments for its memory."""

from dataclasses import dataclass

from amaranth.lib import data

from stereofg.parameters.similarity import MARGIN, PATCH, REACH, STRIDES
from stereofg_hdl.similarity.schedule import BIN_NUMBER_BITS

# The lanes come in slices, each with one normalizer. That has time for 8 descriptors during a scan.
SLICE_BITS = 3
SLICE_LANES = 2**SLICE_BITS
# A tile starts on a pixel that every stride samples.
LANE_CHOICES = range(max(STRIDES), 128 + 1, max(STRIDES))
# The line store is a ring of 64 lines: the 37 that a scan reads, and those that come in meanwhile.
LINE_BITS = 6
# With 8 segments a line, that ring fills the 512 words of a block RAM. Longer segments would cost more LUTs.
_SEGMENTS, _LONGEST_SEGMENT = 8, 80

# A bin of one lane of a slice. Tiles take turns at the two halves of each memory that holds bins.
BIN_PLACE = data.StructLayout({"bin": BIN_NUMBER_BITS, "lane": SLICE_BITS, "half": 1})
STRIDE = range(max(STRIDES) + 1)


@dataclass(frozen=True, kw_only=True)
class Tiling:
    """A *tile* is `lanes` consecutive pixels of a line, which one scan describes. A *segment* is one or more tiles."""

    lanes: int
    max_width: int

    @property
    def columns(self) -> int:
        """How many columns the patches of a tile cover."""
        return self.lanes + PATCH - 1

    @property
    def slices(self) -> list[range]:
        return [range(first, min(first + SLICE_LANES, self.lanes)) for first in range(0, self.lanes, SLICE_LANES)]

    @property
    def segment_width(self) -> int:
        least = min(-(-self.max_width // _SEGMENTS), _LONGEST_SEGMENT)
        return -(-least // self.lanes) * self.lanes

    @property
    def segments(self) -> int:
        return -(-self.max_width // self.segment_width)

    @property
    def stored_width(self) -> int:
        """A segment is stored with the margin on both sides of it."""
        return self.segment_width + 2 * MARGIN

    @property
    def fetch(self) -> data.StructLayout:
        """`columns` pixels of the line store. They begin `shift` pixels into a stored segment."""
        shifts = self.segment_width - self.lanes + 2 * REACH + 1
        return data.StructLayout({"line": LINE_BITS, "segment": range(self.segments), "shift": range(shifts)})

    @property
    def marks(self) -> data.StructLayout:
        """What the output needs to know of a tile. `last` is the last lane that has a descriptor."""
        return data.StructLayout({"stride": STRIDE, "last": range(self.lanes), "coarse": 1, "eol": 1, "eof": 1})

    @property
    def tile(self) -> data.StructLayout:
        """`origin` is the fetch at offset (-REACH, 0). `above` and `below` count the frame's lines, up to MARGIN."""
        lines = range(MARGIN + 1)
        return data.StructLayout({"origin": self.fetch, "above": lines, "below": lines, "marks": self.marks})
