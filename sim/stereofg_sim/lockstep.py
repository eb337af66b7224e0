"""Driving a block that cannot stall, as a `LineScheduler` would."""

import random
from collections.abc import Mapping
from typing import Any

import numpy as np
from amaranth.lib import data
from cocotb.triggers import RisingEdge
from numpy.typing import ArrayLike

_LEAD_CLOCKS = 8


def pack(layout: data.StructLayout, **fields: ArrayLike) -> np.ndarray:
    """Arrays of fields as one array of words."""
    words = [(np.asarray(fields[name], np.int64) & 2**field.width - 1) << field.offset for name, field in layout]
    return np.bitwise_or.reduce(np.broadcast_arrays(*words))


def unpack(layout: data.StructLayout, words: np.ndarray, name: str) -> np.ndarray:
    return words >> layout[name].offset & 2 ** layout[name].width - 1


class Lockstep:
    """One frame's pass through a block. Some lines follow as closely as the scheduler allows, and others after a gap.

    `clocks[y, x]` is when a pixel enters. On all other clocks the ports carry noise, unless `put` is told otherwise.
    """

    def __init__(self, dut: Any, shape: tuple[int, int], *, interleave: int = 1, spacing: int = 3) -> None:
        height, width = shape
        starts = [_LEAD_CLOCKS]
        for y in range(1, height):
            slot_free = starts[y - interleave] + width * interleave if y >= interleave else 0
            soonest = max(starts[-1] + spacing, slot_free) + random.choice([0, 0, 1, 7])
            starts.append(soonest + (starts[-1] + 1 - soonest) % interleave)
        self.clocks = np.add.outer(starts, np.arange(width) * interleave)
        self.y, self.x = np.indices(shape)
        self._dut = dut
        self._inputs: list[tuple[Any, dict[int, int], int | None]] = []

    def put(self, port: str, values: ArrayLike, late: int = 0, *, between: int | None = None) -> None:
        """Give `port` a value for each pixel, `late` clocks after the pixel enters."""
        clocks, values = (self.clocks + late).ravel().tolist(), np.broadcast_to(values, self.clocks.shape)
        self._inputs.append((self._dut[port], dict(zip(clocks, map(int, values.flat), strict=True)), between))

    def put_positions(self, port: str, layout: data.StructLayout) -> None:
        x, y = self.x, self.y
        self.put(port, pack(layout, x=x, y=y, valid=1, first=x == 0, eol=x == x.max(), top=y == 0), between=0)

    async def run(self, outputs: Mapping[str, int]) -> np.ndarray:
        """What each port of `outputs` held so many clocks after each pixel entered, as (rows, cols, port)."""
        ports, trace = [self._dut[port] for port in outputs], []
        for clock in range(self.clocks.max() + max(outputs.values()) + 1):
            for port, values, between in self._inputs:
                port.value = values.get(clock, random.getrandbits(len(port)) if between is None else between)
            await RisingEdge(self._dut.clk)
            trace.append([int(port.value) for port in ports])
        return np.array(trace)[self.clocks[..., None] + list(outputs.values()), np.arange(len(ports))]
