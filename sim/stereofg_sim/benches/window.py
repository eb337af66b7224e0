"""The line buffer and the window, against NumPy's padding."""

import random
from functools import partial
from typing import Any

import cocotb
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from stereofg_hdl.window import LineBuffer, Window
from stereofg_sim.runner import Bench, design
from stereofg_sim.streams import TRAFFIC, FrameStreams, check_items, image_items, reset

_RUNNING_SUM = partial(LineBuffer, 8, rows=4, lead=1, replicate=False, lead_in=True, max_width=11)
BENCHES = [
    Bench("window-5x7", __name__, partial(Window, 8, rows=5, cols=7, max_width=11), simulator="icarus"),
    Bench("window-3x3", __name__, partial(Window, 8, rows=3, cols=3, max_width=16), simulator="icarus", full=True),
    Bench("line-buffer", __name__, _RUNNING_SUM, simulator="icarus"),
]


def _expected(image: np.ndarray) -> list[int]:
    block = design()
    if isinstance(block, Window):
        cols, lead, mode, lead_in = block.cols, block.rows // 2, "edge", 0
    else:
        cols, lead, mode, lead_in = 1, block.lead, "edge" if block.replicate else "constant", block.lead * block.lead_in
    padded = np.pad(image, ((block.rows - 1 - lead + lead_in, lead), (cols // 2, cols // 2)), mode)  # type: ignore[call-overload]
    windows = sliding_window_view(padded, (block.rows, cols)).reshape(-1, block.rows * cols)
    values = [int.from_bytes(window.tobytes(), "little") for window in windows]
    return image_items(values, image.shape[1], 8 * block.rows * cols)


class _Harness(FrameStreams):
    def send(self, height: int, width: int) -> np.ndarray:
        image = np.frombuffer(random.randbytes(height * width), np.uint8).reshape(height, width)
        self.settings.send([{"width": width, "height": height}])
        self.source.send(image.flat)
        return image

    async def check(self, sizes: list[tuple[int, int]]) -> None:
        for image in [self.send(*size) for size in sizes]:
            expected = _expected(image)
            check_items(await self.sink.receive(len(expected)), expected, image.shape[1])
        await self.sink.expect_silence(20)


@cocotb.test
@cocotb.parametrize((("idle", "stall"), TRAFFIC))
async def sizes_change_between_frames(dut: Any, idle: float, stall: float) -> None:
    harness = await _Harness.started(dut, idle, stall)
    await harness.check([(1, 1), (7, design().max_width), (6, 1), (5, 2), (1, 9), (4, 3), (2, 4), (1, 1), (3, 5)])


@cocotb.test
async def a_reset_drops_the_frame(dut: Any) -> None:
    harness = await _Harness.started(dut, 0.2, 0.2)
    for clocks in (2, 13, 41, 66):
        harness.send(6, 8)
        await reset(dut, after=clocks)
        await harness.check([(4, 5)])


@cocotb.test
async def a_frame_takes_the_stated_clocks(dut: Any) -> None:
    harness, block = await _Harness.started(dut), design()
    height, width = 6, block.max_width
    await harness.check([(height, width)] * 2)
    taken, given = harness.source.clocks, harness.sink.clocks
    lead, clocks = (block.rows // 2, block.cols // 2 + 4) if isinstance(block, Window) else (block.lead, 3)
    assert taken[height * width - 1] - taken[0] == height * width - 1
    assert taken[height * width] - taken[0] == width * (height + lead) + 1
    assert given[-1] - taken[-1] == lead * width + clocks
