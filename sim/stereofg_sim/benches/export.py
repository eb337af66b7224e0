"""The cores as `stereofg export` writes them, driven by cocotbext-axi."""

from functools import partial
from typing import Any

import cocotb
import numpy as np
from amaranth.hdl import Const
from cocotb.triggers import ClockCycles, with_timeout

from stereofg.backends.device.selftest import textured_request
from stereofg.backends.software import SoftwareBackend
from stereofg.parameters import SimilarityParameters, StereoParameters
from stereofg_hdl.axi import AxiCore
from stereofg_hdl.similarity import SimilarityCore
from stereofg_hdl.stereo import StereoCore
from stereofg_sim.axi import axi_sink, axi_source, start_axi
from stereofg_sim.runner import Bench, design
from stereofg_sim.streams import PERIOD_NS, TRAFFIC

_STEREO = partial(StereoCore, StereoParameters(disparities=8), max_width=24)
_SIMILARITY = partial(SimilarityCore, SimilarityParameters(stride=4), max_width=24, lanes=4)
BENCHES = [
    Bench("export-stereo", __name__, partial(AxiCore, _STEREO)),
    Bench("export-similarity", __name__, partial(AxiCore, _SIMILARITY), tests="idle=0.4"),
]


@cocotb.test
@cocotb.parametrize((("idle", "stall"), TRAFFIC))
async def frames_come_out_as_lines(dut: Any, idle: float, stall: float) -> None:
    await start_axi(dut)
    settings, pixels = (axi_source(dut, name, dut.aclk, idle) for name in ("s_axis_settings", "s_axis"))
    results = axi_sink(dut, "m_axis", dut.aclk, stall)

    core, frames = design().core, []
    is_stereo = isinstance(core, StereoCore)
    for rows, cols in [(7, 21), (2, 5)]:
        request = textured_request(rows, cols, *((core.parameters, None) if is_stereo else (None, core.parameters)))
        fields = {name: getattr(core.parameters, name) for name in core.parameters.RUN_TIME_BITS}
        word = Const.cast(core.settings.payload.shape().const({"width": cols, "height": rows, **fields})).value
        settings.send_nowait(word.to_bytes(settings.byte_lanes, "little"))
        pixels.send_nowait((np.dstack([request.left, request.right]) if is_stereo else request.left).tobytes())  # type: ignore[list-item]
        reply = SoftwareBackend("golden").run(request)
        frames.append(np.asarray(reply.disparity if is_stereo else reply.descriptors))

    for frame in frames:
        for number, line in enumerate(frame):
            got = await with_timeout(results.recv(compact=False), 20_000 * PERIOD_NS, "ns")
            assert got.tdata == line.tobytes()
            starts = got.tuser[:: results.byte_lanes]
            assert starts == [number == 0] + [0] * (len(starts) - 1)
    await ClockCycles(dut.aclk, 100)
    assert results.empty()
