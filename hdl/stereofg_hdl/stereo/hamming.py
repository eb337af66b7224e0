"""Hamming distances between the census codes of the two views."""

from amaranth.hdl import Module, Mux, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from stereofg.parameters.stereo import CENSUS_BITS
from stereofg_hdl.pipeline import delay, register
from stereofg_hdl.stereo.lanes import Lanes


def _count_ones(m: Module, bits: Value, name: str) -> Value:
    """Two clocks later."""
    nibbles = [bits[first : first + 4] for first in range(0, len(bits), 4)]
    counts = [register(m, _count_nibble(*nibble), f"{name}_nibble_{n}", bits=3) for n, nibble in enumerate(nibbles)]
    return register(m, sum(counts[1:], counts[0]), name, bits=len(bits).bit_length())


def _count_nibble(a: Value, b: Value, c: Value, d: Value) -> Value:
    return (a + b) + (c + d)


class HammingDistances(wiring.Component):
    """In lane d, the distance between left pixel x and right pixel x - d. Left of the line, right codes are 0.

    Ports
        first: marks the first pixel of a line.
        left, right: census codes.
        distance: one for each of `lanes`.

    Latency: 3 clocks. It takes a pixel on every clock, and cannot stall.
    """

    latency = 3

    def __init__(self, lanes: Lanes) -> None:
        self.lanes = lanes
        ports = {"first": In(1), "left": In(CENSUS_BITS), "right": In(CENSUS_BITS)}
        super().__init__({**ports, "distance": Out(range(CENSUS_BITS + 1)).array(lanes.count)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        lanes = self.lanes
        firsts = lanes.spread(m, self.first, "first")
        lefts = lanes.spread(m, register(m, self.left, "left_0"), "left")
        right = register(m, self.right, "right_0")
        for n, disparities in enumerate(lanes.slices):
            for d in disparities:
                if d:
                    behind = lanes.interleave - 1 + lanes.late(d) - lanes.late(d - 1)
                    right = register(m, Mux(firsts[n], 0, delay(m, right, behind, f"passing_{d}")), f"right_{d}")
                m.d.comb += self.distance[d].eq(_count_ones(m, lefts[n] ^ right, f"ones_{d}"))
        return m
