"""The video core as `stereofg export stereo --video` writes it: cameras with faults, and the registers."""

import random
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import count, cycle
from typing import Any, Self

import cocotb
import numpy as np
from cocotb.triggers import ClockCycles, RisingEdge, with_timeout
from cocotbext.axi import AxiResp, AxiStreamFrame, AxiStreamSource

from stereofg.parameters import StereoParameters
from stereofg.parameters.rectifier import VIEWS, RectifierParameters
from stereofg.parameters.stereo import UNKNOWN
from stereofg_hdl.axi import AxiVideoCore
from stereofg_hdl.video import VideoCore
from stereofg_hdl.video.register_file import WINDOW_OFFSET, WORD_BYTES, Access
from stereofg_sim.axi import axi_lite_manager, axi_sink, axi_source, start_axi
from stereofg_sim.benches.rectifier import random_rig
from stereofg_sim.camera import EOL, FAULTS, IDLE, SOF, Raster, Shot, timeline
from stereofg_sim.runner import Bench, design
from stereofg_sim.streams import PERIOD_NS, check_items, numpy_random


def _bench(name: str, stereo: StereoParameters, rig: RectifierParameters, skew: int, **options: Any) -> Bench:
    return Bench(name, __name__, partial(AxiVideoCore, partial(VideoCore, stereo, rig, skew=skew)), **options)


_RIG, _TALL_RIG = (random_rig(35, height, height + 1, step=8, reach=2) for height in (30, 60))
BENCHES = [
    _bench("video", StereoParameters(disparities=4), _RIG, 2, tests="^(?!.*long_run)"),
    _bench("video-long", StereoParameters(disparities=4), _RIG, 2, tests="long_run", full=True),
    _bench("video-sgm", StereoParameters(disparities=4, aggregation="sgm"), _TALL_RIG, 6, full=True),
    _bench(
        "video-rectified", StereoParameters(disparities=4), RectifierParameters.identity(70, 40, step=8), 4, full=True
    ),
]

_FIFO_PIXELS = 16  # between a camera that cannot wait and the core
_BLANK_LINES = 12
_RECOVERY_FRAMES = 6  # at half rate, the delay that a fault causes halves with each frame


class _Harness:
    def __init__(self, dut: Any, stall: float, pause: float) -> None:
        self.dut, self.core = dut, design().core
        self.stereo, self.rig = self.core.stereo.parameters, self.core.rectifier.parameters
        self.offsets = self.core.register_map.offsets
        self.bus = axi_lite_manager(dut, "s_axi", dut.aclk, pause)
        self.sink = axi_sink(dut, "m_axis", dut.aclk, stall)

    @classmethod
    async def started(cls, dut: Any, stall: float = 0.0, pause: float = 0.0) -> Self:
        for wire in ("s_axis_left_tvalid", "s_axis_right_tvalid", "s_axi_awvalid", "s_axi_arvalid"):
            dut[wire].value = 0
        await start_axi(dut)
        return cls(dut, stall, pause)

    def shot(self, fault: str | None = None, views: Sequence[str] = ()) -> Shot:
        images = numpy_random().integers(0, 256, (len(VIEWS), self.rig.height, self.rig.width), np.uint8)
        return Shot(list(images), fault, views, random.randrange(1, self.rig.height - 1))

    def timeline(self, shots: Sequence[Shot], skew_lines: float = 0, clocks_per_pixel: int = 2) -> Raster:
        line_clocks = clocks_per_pixel * self.rig.width
        return timeline(shots, line_clocks=line_clocks, blank_lines=_BLANK_LINES, skew=round(skew_lines * line_clocks))

    async def play(self, words: Raster, *, fifo: float = _FIFO_PIXELS) -> int:
        """Play both cameras through FIFOs that drop what does not fit. Returns how many pixels they dropped."""
        wires = ("tvalid", "tready", "tdata", "tuser", "tlast")
        ports = [[self.dut[f"s_axis_{view}_{wire}"] for wire in wires] for view in VIEWS]
        queues: list[deque[int]] = [deque() for _ in VIEWS]
        clocks, edge, lost = deque(words.tolist()), RisingEdge(self.dut.aclk), 0
        while clocks or any(queues):
            await edge
            arriving = clocks.popleft() if clocks else [IDLE] * len(VIEWS)
            for word, queue, (valid, ready, data, user, last) in zip(arriving, queues, ports, strict=True):
                was_offering = bool(queue)
                if queue and ready.value:
                    queue.popleft()
                if word != IDLE and len(queue) < fifo:
                    queue.append(word)
                elif word != IDLE:
                    lost += 1
                if queue:
                    data.value, user.value, last.value = queue[0] & 0xFF, bool(queue[0] & SOF), bool(queue[0] & EOL)
                if bool(queue) != was_offering:
                    valid.value = bool(queue)
        return lost

    def queue(self, shots: Sequence[Shot], view: str, idle: float = 0.0) -> AxiStreamSource:
        """Send a view from a source that can wait, with no blanking."""
        source = axi_source(self.dut, f"s_axis_{view}", self.dut.aclk, idle)
        for line in (line[line != IDLE] for shot in shots for line in shot.raster(view, self.rig.width + 1, 0)):
            if line.size:
                source.send_nowait(AxiStreamFrame(bytes((line & 0xFF).tolist()), tuser=(line // SOF % 2).tolist()))
        return source

    async def receive(self) -> np.ndarray:
        """The next frame, which must have the right size and markers."""
        lines = []
        for number in range(self.rig.output_height):
            line = await with_timeout(self.sink.recv(compact=False), 50_000 * PERIOD_NS, "ns")
            assert line.tuser[:: self.sink.byte_lanes] == [number == 0] + [0] * (self.rig.width - 1)
            lines.append(np.frombuffer(line.tdata, "<u2"))
        return np.array(lines)

    def check(self, frame: np.ndarray, shot: Shot) -> None:
        expected = shot.disparities(self.stereo, self.rig)
        assert shot.fault or (expected != UNKNOWN).any()
        check_items(frame.ravel().tolist(), expected.ravel().tolist(), self.rig.width)

    async def expect(self, shots: Sequence[Shot]) -> None:
        """Exactly these frames come out, and they are all that has been counted."""
        for shot in shots:
            self.dut._log.info("%s %s at line %d", shot.fault or "no fault", shot.views, shot.row)
            self.check(await self.receive(), shot)
        await ClockCycles(self.dut.aclk, 100)
        counters = [each.name for each in self.core.register_map.registers if each.access is Access.COUNTER]
        counted = Counter({name: await self.read(name) for name in counters})
        assert counted == Counter(name for shot in shots for name in shot.counts)
        assert self.sink.empty() and not await self.read("busy")

    async def read(self, name: str) -> int:
        reply = await self.bus.read(self.offsets[name], WORD_BYTES)
        assert reply.resp == AxiResp.OKAY
        return int.from_bytes(reply.data, "little")

    async def write(self, register: str | int, value: int) -> bool:
        """Whether the core accepted it."""
        reply = await self.bus.write(self.offsets.get(register, register), value.to_bytes(WORD_BYTES, "little"))
        return reply.resp == AxiResp.OKAY

    async def stop(self) -> None:
        assert await self.write("enable", 0)
        for _ in range(self.rig.width * self.rig.output_height):
            if not await self.read("busy"):
                return
        raise AssertionError("the core stays busy")


async def _faults_in_real_time(
    dut: Any, faults: list[tuple[str, Sequence[str]]], skew_lines: float, **fifo: float
) -> None:
    harness = await _Harness.started(dut)
    shots = [shot for fault in faults for shot in (harness.shot(), harness.shot(*fault))] + [harness.shot()]
    assert await harness.play(harness.timeline(shots, skew_lines), **fifo) == 0
    await harness.expect(shots)


@cocotb.test
async def each_fault_spoils_its_own_frame_and_is_counted(dut: Any) -> None:
    await _faults_in_real_time(dut, [(fault, [VIEWS[n % 2]]) for n, fault in enumerate(FAULTS)], skew_lines=1.5)


@cocotb.test
@cocotb.parametrize(view=VIEWS, skew=(-1, 0, 1))
async def long_run_of_each_fault_on_either_input_at_any_skew(dut: Any, view: str, skew: int) -> None:
    # A lost line puts its input one further behind. Past the skew, the core gives the frame up before its end.
    behind = skew == (1 if view == "right" else -1)
    await _faults_in_real_time(dut, [(fault, [view]) for fault in FAULTS], skew * (design().core.skew - behind))


@cocotb.test
async def long_run_of_faults_on_both_inputs(dut: Any) -> None:
    faults = ("short line", "long line", "lost end of line", "missing line", "long frame")
    await _faults_in_real_time(dut, [(fault, VIEWS) for fault in faults], skew_lines=0)


@cocotb.test
async def long_run_of_short_frames_on_both_inputs_which_must_wait(dut: Any) -> None:
    await _faults_in_real_time(dut, [("short frame", VIEWS)] * 4, skew_lines=0, fifo=np.inf)


@cocotb.test
async def sources_that_can_wait_need_no_blanking(dut: Any) -> None:
    harness = await _Harness.started(dut, stall=0.3)
    faults: list[tuple[str | None, Sequence[str]]] = [("short line", ["left"]), ("long line", ["left"])]
    faults += [("short frame", ["right"]), (None, []), ("short frame", VIEWS)]
    shots = [*(harness.shot(*fault) for fault in faults), harness.shot()]
    harness.queue(shots, "left", idle=0.4)
    harness.queue(shots, "right")
    await harness.expect(shots)


@cocotb.test
async def a_fast_source_stays_paired_through_two_faulty_frames(dut: Any) -> None:
    harness = await _Harness.started(dut)
    faults = [("short frame", harness.rig.height - 2), ("short line", 1)]
    shots = [*(replace(harness.shot(fault, ["right"]), row=row) for fault, row in faults), harness.shot()]
    harness.queue(shots, "left").set_pause_generator(cycle([False] + [True] * 7))
    harness.queue(shots, "right")
    await harness.expect(shots)


@cocotb.test
async def cameras_at_full_rate_never_wait(dut: Any) -> None:
    harness = await _Harness.started(dut)
    shots, line_clocks = [harness.shot() for _ in range(3)], harness.rig.width + 2
    blank_lines = harness.rig.output_height + 10 - harness.rig.height  # the least that the manual allows
    words = timeline(shots, line_clocks=line_clocks, blank_lines=blank_lines, skew=harness.core.skew * line_clocks)
    assert await harness.play(words, fifo=2) == 0
    await harness.expect(shots)


async def _expect_recovery(harness: _Harness, shots: list[Shot], words: Raster, fifo: int = _FIFO_PIXELS) -> None:
    """The cameras cannot wait, so whatever holds them up causes further faults. Those must die out."""
    await harness.play(words, fifo=fifo)
    await ClockCycles(harness.dut.aclk, len(words) // len(shots) // 2)
    frames = [await harness.receive() for _ in range(harness.sink.count() // harness.rig.output_height)]
    for frame, shot in zip(frames[-2:], shots[-2:], strict=True):
        harness.check(frame, shot)
    assert harness.sink.empty()


@cocotb.test
async def a_false_start_does_not_leave_a_camera_a_frame_ahead(dut: Any) -> None:
    harness = await _Harness.started(dut)
    shots = [harness.shot() for _ in range(_RECOVERY_FRAMES + 2)]
    words = harness.timeline(shots)
    words[len(words) // len(shots) // 4, 0] = SOF
    await _expect_recovery(harness, shots, words)


@cocotb.test
async def long_run_of_chaos(dut: Any) -> None:
    harness = await _Harness.started(dut)
    for _ in range(20):
        shots = [harness.shot() for _ in range(_RECOVERY_FRAMES + 2)]
        words = harness.timeline(shots, random.uniform(-1, 1) * harness.core.skew, random.choice([2, 2, 5]))
        frame_clocks = len(words) // len(shots)
        for _ in range(random.randint(1, 4)):
            view, at = random.randrange(len(VIEWS)), random.randrange(frame_clocks)
            words[at : random.randint(at, frame_clocks), view] = IDLE
            words[random.randrange(frame_clocks), view] = random.choice([0, SOF, SOF, EOL])
        stall = range(*sorted(random.choices(range(frame_clocks), k=2)))
        harness.sink.set_pause_generator(map(stall.__contains__, count()))
        await _expect_recovery(harness, shots, words, fifo=random.choice([_FIFO_PIXELS, 3 * harness.rig.width]))


@cocotb.test
async def a_frame_that_starts_too_late_is_not_paired_with_the_next(dut: Any) -> None:
    harness = await _Harness.started(dut)
    late, following = harness.shot(), harness.shot()
    await harness.play(harness.timeline([late], harness.core.skew + 3), fifo=np.inf)
    await harness.play(harness.timeline([following]))
    await harness.expect([replace(late, fault="missing frame", views=["right"]), following])


@cocotb.test
async def registers_keep_to_their_definition(dut: Any) -> None:
    harness = await _Harness.started(dut, pause=0.5)
    registers = harness.core.register_map.registers
    for each in registers:
        if each.access is not Access.SETTING:
            assert not await harness.write(each.name, each.reset)
        assert await harness.read(each.name) == each.reset
    assert not await harness.write(WINDOW_OFFSET, 0)

    await harness.stop()
    for each in (each for each in registers if each.limits and each.name != "enable"):
        low, high = each.limits
        for value in (low, high):
            assert await harness.write(each.name, value) and await harness.read(each.name) == value
        for value in ((low - 1) % 2**32, high + 1, 2**31 + low):
            assert not await harness.write(each.name, value)
        assert (await harness.bus.write(harness.offsets[each.name], bytes([low]))).resp == AxiResp.SLVERR
        assert await harness.read(each.name) == high

    past_registers = WORD_BYTES * len(registers)
    past_knot_row = WINDOW_OFFSET + WORD_BYTES * len(VIEWS) * harness.rig.mesh.shape[2]
    past_mesh = WINDOW_OFFSET + WORD_BYTES * harness.core.register_map.window_words
    for offset in (each for each in (past_registers, past_knot_row, past_mesh) if each < harness.bus.size):
        assert not await harness.write(offset, 0)
        assert (await harness.bus.read(offset, WORD_BYTES)).resp == AxiResp.SLVERR


@cocotb.test
async def settings_wait_for_the_next_frame(dut: Any) -> None:
    harness = await _Harness.started(dut)
    shots = [harness.shot(), harness.shot()]
    cocotb.start_soon(harness.play(harness.timeline(shots)))
    await ClockCycles(dut.aclk, harness.rig.width * harness.rig.height)
    changes: dict[str, Any] = {"disparities": 3, "uniqueness": 0, "max_cost": 200, "texture": 3, "tolerance": 0}
    for name, value in changes.items():
        assert await harness.write(name, value)
    harness.check(await harness.receive(), shots[0])
    harness.stereo = replace(harness.stereo, **changes)
    harness.check(await harness.receive(), shots[1])


@cocotb.test
async def another_calibration_is_loaded_after_a_stop_in_mid_frame(dut: Any) -> None:
    harness = await _Harness.started(dut)
    built, words = harness.rig, harness.timeline([harness.shot()])
    words[:, 1] = IDLE
    await harness.play(words[: built.width])
    await harness.stop()
    assert (await harness.receive() == UNKNOWN).all()

    mesh = built.mesh[::-1, :-1] // 2
    mesh[..., 0] += 100
    other = replace(
        built, width=built.width - 1, height=built.height - 3, output_height=built.output_height - 8, mesh=mesh
    )
    for rig in (other, built):  # the mesh outlasts a reset, so the tests that follow need it back
        await harness.stop()
        for offset, value in VideoCore(harness.stereo, rig).register_map.calibration_writes():
            assert await harness.write(offset, value)
        assert await harness.write("enable", 1)
        harness.rig = rig
        await harness.play(harness.timeline([shot := harness.shot()]))
        harness.check(await harness.receive(), shot)
