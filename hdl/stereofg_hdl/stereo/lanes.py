"""The arrangement of the matcher: one lane of logic for each disparity."""

from dataclasses import dataclass

from amaranth.hdl import Const, Module, Mux, Value

from stereofg_hdl.pipeline import delay, register

_SLICE_BITS = 4
SLICE_LANES = 2**_SLICE_BITS


@dataclass(frozen=True, kw_only=True)
class Lanes:
    """`count` lanes, in slices of 16, through which `interleave` lines run in turn (see `LineScheduler`).

    Each slice works `skew` clocks after the one before it. With a skew of 1, every signal that the lanes share passes
    through a register from slice to slice, so no net spans the chip. A block's latency is that of its first slice.
    """

    count: int
    interleave: int = 1
    skew: int = 0

    @property
    def slices(self) -> list[range]:
        return [range(first, min(first + SLICE_LANES, self.count)) for first in range(0, self.count, SLICE_LANES)]

    def late(self, lane: int) -> int:
        """Clocks by which a lane follows lane 0."""
        return lane // SLICE_LANES * self.skew

    def spread(self, m: Module, value: Value, name: str) -> list[Value]:
        """`value`, which is in step with the first slice, in step with each slice."""
        values = [value]
        for n in range(1, len(self.slices)):
            values.append(delay(m, values[-1], self.skew, f"{name}_{n}"))
        return values

    def beyond(self, m: Module, count: Value, name: str) -> list[Value]:
        """For each lane, a clock later, whether it is not among the first `count`."""
        flags, ones = [], Const(2**SLICE_LANES - 1)
        for n, (lanes, held) in enumerate(zip(self.slices, self.spread(m, count, f"{name}_count"), strict=True)):
            whole, part = held[_SLICE_BITS:], held[:_SLICE_BITS]
            thermometer = Mux(whole == n, (ones << part)[:SLICE_LANES], (whole < n).replicate(SLICE_LANES))
            flags += list(register(m, thermometer, f"{name}_{n}", bits=len(lanes)))
        return flags
