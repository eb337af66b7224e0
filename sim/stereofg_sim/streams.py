"""Driving and checking a design's streams from cocotb. Payloads are plain integers."""

import random
from collections import deque
from collections.abc import Iterable, Mapping
from functools import reduce
from typing import Any, Self, SupportsInt

import cocotb
import numpy as np
from amaranth.hdl import Const
from cocotb.clock import Clock
from cocotb.simtime import get_sim_time
from cocotb.triggers import ClockCycles, Event, FallingEdge, RisingEdge

from stereofg_sim.runner import design

PERIOD_NS = 10
# Shares of the clocks on which a source idles and a sink stalls: a bench runs under each pair.
TRAFFIC = [(0.0, 0.0), (0.5, 0.0), (0.0, 0.6), (0.4, 0.4)]


async def start(dut: Any) -> None:
    """Start the clock, and reset the design."""
    Clock(dut.clk, PERIOD_NS, unit="ns").start(start_high=False)
    await reset(dut)


async def reset(dut: Any, *, after: int = 0) -> None:
    """Reset the design for one clock, `after` so many. Its sources and sinks forget what they held."""
    if after:
        await ClockCycles(dut.clk, after)
    dut.rst.value = 1
    await RisingEdge(dut.clk)
    await FallingEdge(dut.clk)  # by now they have all seen it
    dut.rst.value = 0


def numpy_random() -> np.random.Generator:
    """A generator that follows the test's seed."""
    return np.random.default_rng(random.getrandbits(32))


def clock_count() -> int:
    return int(get_sim_time("ns")) // PERIOD_NS


class _Port:
    def __init__(self, dut: Any, name: str) -> None:
        self.name, self.clk, self.rst = name, dut.clk, dut.rst
        self.valid, self.ready, self.payload = (dut[f"{name}__{wire}"] for wire in ("valid", "ready", "payload"))
        self.random = random.Random(random.getrandbits(32))
        self.clocks: list[int] = []  # when each item passed


class Source(_Port):
    """Feeds the input stream `name`, idling at random on the share `idle` of the clocks, with noise on the payload."""

    def __init__(self, dut: Any, name: str, idle: float = 0.0) -> None:
        super().__init__(dut, name)
        self.idle = idle
        self.queue: deque[int] = deque()
        self.valid.value = 0
        self.payload.value = 0
        cocotb.start_soon(self._drive())

    def send(self, items: Iterable[SupportsInt | Mapping[str, int]]) -> None:
        """Queue items and return at once. An item of a stream of structures may be a mapping of its fields."""
        self.queue.extend(self._pack(item) if isinstance(item, Mapping) else int(item) for item in items)

    def _pack(self, fields: Mapping[str, int]) -> int:
        port = reduce(getattr, self.name.split("__"), design())
        return Const.cast(port.payload.shape().const(fields)).value

    async def _drive(self) -> None:
        edge, offered, bits = RisingEdge(self.clk), False, len(self.payload)
        while True:
            await edge
            if self.rst.value:
                self.queue.clear()
                self.clocks.clear()
            elif offered and self.ready.value:
                self.queue.popleft()
                self.clocks.append(clock_count())
            elif offered or not self.queue:
                continue
            offered = bool(self.queue) and self.random.random() >= self.idle
            self.valid.value = int(offered)
            self.payload.value = self.queue[0] if offered else self.random.getrandbits(bits)


class Sink(_Port):
    """Drains the output stream `name`, stalling at random on the share `stall` of the clocks.

    It checks the stream contract on every clock: an item that is offered stays, unchanged, until it is taken, and no
    bit of it is unknown. A sink that stalls at all also waits for `valid` at times, so a design whose `valid` waits
    for `ready` hangs, and `receive` says so.
    """

    def __init__(self, dut: Any, name: str, stall: float = 0.0) -> None:
        super().__init__(dut, name)
        self.stall = stall
        self.items: list[int] = []
        self._wanted, self._patience, self._done = 0, 0, Event()
        self.ready.value = 0
        cocotb.start_soon(self._drain())

    async def receive(self, count: int, *, patience: int = 5000) -> list[int]:
        """The next `count` items. Fail if `patience` clocks pass without one."""
        if len(self.items) < count:
            self._wanted, self._patience = count, patience
            self._done.clear()
            await self._done.wait()
        items, self.items = self.items[:count], self.items[count:]
        return items

    async def expect_silence(self, clocks: int = 100) -> None:
        await ClockCycles(self.clk, clocks)
        assert not self.items and not self.valid.value, f"{self.name} gave more items than it should"

    async def _drain(self) -> None:
        edge, waiting, ready, quiet, shy = RisingEdge(self.clk), None, False, 0, True
        while True:
            await edge
            if self.rst.value:
                waiting, self.items, self.clocks = None, [], []
                continue
            item = int(self.payload.value) if self.valid.value else None
            assert waiting is None or item == waiting, f"{self.name} withdrew or changed an item before it was taken"
            waiting = None if ready else item
            quiet = quiet + 1 if item is None and self._wanted else 0
            assert quiet <= self._patience, f"{self.name} stopped after {len(self.items)} of {self._wanted} items"
            if item is not None and ready:
                self._take(item)
                shy = self.random.random() < 0.1
            was_ready = ready
            ready = not self.stall or (self.random.random() >= self.stall and not (shy and waiting is None))
            if ready != was_ready:
                self.ready.value = int(ready)

    def _take(self, item: int) -> None:
        self.items.append(item)
        self.clocks.append(clock_count())
        if len(self.items) == self._wanted:
            self._wanted = 0
            self._done.set()


class FrameStreams:
    """The sources and the sink of a block with the ports `settings`, `i` and `o`."""

    def __init__(self, dut: Any, idle: float = 0.0, stall: float = 0.0) -> None:
        self.settings, self.source = Source(dut, "settings", idle), Source(dut, "i", idle)
        self.sink = Sink(dut, "o", stall)

    @classmethod
    async def started(cls, dut: Any, idle: float = 0.0, stall: float = 0.0) -> Self:
        streams = cls(dut, idle, stall)
        await start(dut)
        return streams


def image_items(values: Iterable[SupportsInt], width: int, bits: int) -> list[int]:
    """What an image stream of `bits` carries for one frame's `values`: each with its `eol` and `eof`."""
    items = [int(value) | (n % width == width - 1) << bits for n, value in enumerate(values)]
    items[-1] |= 2 << bits
    return items


def check_items(got: list[int], expected: list[int], width: int) -> None:
    """Fail with the place of the first difference."""
    wrong = [n for n, (a, b) in enumerate(zip(got, expected, strict=True)) if a != b]
    if wrong:
        row, col = divmod(wrong[0], width)
        raise AssertionError(
            f"{len(wrong)} of {len(got)} items are wrong in a frame {width} wide; the first, at row {row} and column"
            f" {col}, is {got[wrong[0]]:#x} and should be {expected[wrong[0]]:#x}"
        )
