"""The PCIe transport and the real driver class, against a stand-in for LitePCIe's kernel driver and DMA engines.

The stand-in follows the driver's main.c, and the gateware behind it is the real one, compiled. Its node is a plain
file, so that opening and mapping are real; ioctl and poll are its own. Simulated time passes only inside poll.
"""

import errno
import math
import mmap
import struct
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from amaranth.hdl import Cat, Module, Mux
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from stereofg.backends import selection
from stereofg.backends.device import litepcie, pcie
from stereofg.backends.device.driver import DeviceBackend
from stereofg.backends.device.pcie_format import IDENTITY, REGISTERS
from stereofg.backends.device.selftest import VIDEO, textured_request
from stereofg.backends.device.transport import NoDevice
from stereofg.backends.software import SoftwareBackend
from stereofg.errors import DeviceError
from stereofg.parameters import SimilarityParameters, StereoParameters
from stereofg_boards import litefury
from stereofg_boards.rates import frames_per_second
from stereofg_hdl.device import Device, DeviceConfig
from stereofg_hdl.dma import DmaDevice
from stereofg_hdl.yosys import to_rtlil
from stereofg_sim.compiled import CompiledDesign

STEREO = StereoParameters(disparities=4)
SMALL = DeviceConfig(stereo=STEREO, max_width=256, word_bits=128, packed=False)
SIZE, COUNT, PER_IRQ = 8192, 256, 32
RING = SIZE * COUNT
WORD, CONTROL = 0, 1


class Card(wiring.Component):
    """The gateware with its registers reached through the two streams that a compiled design has."""

    i: In(stream.Signature(data.StructLayout({"word": 128, "kind": 8})))
    o: Out(stream.Signature(128))

    def __init__(self, config, cores):
        self.device = DmaDevice(config, **{f"{name}_domain": name for name in cores})
        super().__init__()

    def elaborate(self, platform):
        m = Module()
        m.submodules.device = device = self.device
        control = self.i.valid & (self.i.p.kind == CONTROL)
        with m.If(control):
            m.d.sync += Cat(device.consumed, device.enable).eq(self.i.p.word)
        m.d.comb += [
            device.s_axis_tdata.eq(self.i.p.word),
            device.s_axis_tvalid.eq(self.i.valid & ~control),
            self.i.ready.eq(control | device.s_axis_tready),
            self.o.payload.eq(Mux(control, device.accepted, device.m_axis_tdata)),
            self.o.valid.eq(control | device.m_axis_tvalid),
            device.m_axis_tready.eq(~control),
        ]
        return m


@cache
def card_rtlil(config, cores):
    return to_rtlil(Card(config, cores))


class Kernel:
    def __init__(self, node, config, core_mhz):
        node.write_bytes(np.random.default_rng(0).bytes(2 * RING))
        with node.open("r+b") as file:
            self.memory = mmap.mmap(file.fileno(), 0)
        self.node, self.trailer_cycles = node, []
        self.card = CompiledDesign(card_rtlil(config, tuple(core_mhz)), {"sync": litefury.LINK_MHZ, **core_mhz})
        self.identity, self.locked, self.buffer_size, self.loopback = IDENTITY, False, SIZE, True
        self.calls, self.consumed = [], 0
        self.enabled = {"DMA_READER": False, "DMA_WRITER": False}
        self.lateness = 0  # buffers that pass before an interrupt is served
        self.switch("DMA_WRITER", False)

    def ioctl(self, file, code, argument):
        name = next(name for name, ioctl in litepcie.IOCTLS.items() if ioctl.code == code)
        layout = litepcie.IOCTLS[name].layout
        fields = list(struct.unpack(layout, argument))
        self.calls.append((name, *fields))
        match name, fields:
            case "REG", [address, _, 0]:
                fields[1] = {REGISTERS["identity"]: self.identity, REGISTERS["accepted"]: self.control()}[address]
            case "REG", [address, value, 1]:
                assert address == REGISTERS["consumed"]
                self.consumed = value
                self.control()
            case "DMA", [enable]:
                self.loopback = enable
            case "LOCK", _:
                fields[4:] = [not self.locked] * 2
            case "MMAP_DMA_INFO", _:
                fields = [0, self.buffer_size, COUNT, RING, self.buffer_size, COUNT]
            case "MMAP_DMA_WRITER_UPDATE", [count]:
                self.sw_count = count
            case _, [enable, _, _]:
                if enable != self.enabled[name]:
                    self.switch(name, enable)
                fields[1:] = self.hw_count, self.sw_count
        return struct.pack(layout, *fields)

    def switch(self, engine, enable):
        self.enabled[engine] = enable
        self.hw_count = self.sw_count = self.written = self.fetched = 0
        self.prefetched = b""
        self.control()
        self.card.run(b"", 8)

    def control(self):
        word = self.consumed | all(self.enabled.values()) << 32
        return int.from_bytes(self.card.run(word.to_bytes(16, "little") + bytes([CONTROL]), 1)[1], "little")

    def poll(self, milliseconds):
        """A timeout is three laps of the ring in which the card writes nothing."""
        quiet = 0
        while self.hw_count - self.sw_count <= 2 and quiet < 3 * COUNT:
            quiet = 0 if self.run_buffer() else quiet + 1
        return [(0, 1)] * (self.hw_count - self.sw_count > 2)

    def run_buffer(self):
        """Let the engines run for one buffer's time. The reader is always a buffer or two ahead of the card."""
        assert not self.loopback
        while len(self.prefetched) < 2 * 17 * SIZE // 16:
            start = self.fetched % COUNT * SIZE
            words = np.frombuffer(self.memory[start : start + SIZE], np.uint8).reshape(-1, 16)
            self.prefetched += np.insert(words, 16, WORD, axis=1).tobytes()
            self.fetched += 1
        taken, output = self.card.run(self.prefetched, SIZE // 16)
        self.prefetched = self.prefetched[taken:]
        self.trailer_cycles += [self.card.cycles] * output.count(b"SFGt")
        before = self.written // SIZE
        for part in (output[: RING - self.written % RING], output[RING - self.written % RING :]):
            self.memory[RING + self.written % RING : RING + self.written % RING + len(part)] = part
            self.written += len(part)
        if before < self.written // SIZE and before % PER_IRQ == 0:
            for _ in range(self.lateness):
                self.run_buffer()
            self.hw_count = self.written // SIZE - 1  # the index of the last descriptor that was executed
        return bool(output)


@pytest.fixture
def kernel(request, tmp_path, monkeypatch):
    kernel = Kernel(tmp_path / "litepcie0", *getattr(request, "param", (SMALL, {"stereo": 175})))
    poller = SimpleNamespace(register=lambda file, events: None, poll=kernel.poll)
    monkeypatch.setattr(litepcie, "fcntl", kernel)
    monkeypatch.setattr(litepcie, "select", SimpleNamespace(poll=lambda: poller, POLLIN=1))
    monkeypatch.setattr(pcie, "NODES", tmp_path)
    monkeypatch.setattr(pcie.PcieTransport, "patience", math.inf)
    monkeypatch.setattr(selection, "SEARCHED_LINKS", [link for link in selection.SEARCHED_LINKS if link != "usb"])
    return kernel


def check(reply, request):
    expected = SoftwareBackend("golden").run(request)
    np.testing.assert_array_equal(reply.disparity, expected.disparity)
    np.testing.assert_array_equal(reply.descriptors, expected.descriptors)


@pytest.mark.parametrize("lateness", [0, 30])
def test_frames_in_flight(kernel, lateness):
    kernel.lateness = lateness
    requests = [textured_request(rows, cols, STEREO, None) for rows, cols in [(1, 1), (40, 201), (9, 256)]]
    with DeviceBackend(pcie.PcieTransport()) as device:
        for request in requests:
            device.submit(request)
        for request in requests:
            check(device.collect(), request)
        assert device.faults == 0


@pytest.mark.full
def test_a_frame_larger_than_both_rings_waits_for_a_slow_host(kernel):
    request = textured_request(5000, 256, STEREO, None)
    with DeviceBackend(pcie.PcieTransport()) as device:
        device.submit(request)
        while kernel.written < RING + kernel.consumed * SIZE:
            kernel.run_buffer()
        assert not any(kernel.run_buffer() for _ in range(50))
        check(device.collect(), request)
        assert device.faults == 0


@pytest.mark.full
@pytest.mark.parametrize(
    "kernel",
    [(DeviceConfig(stereo=STEREO, similarity=SimilarityParameters(), max_width=32, lanes=4, word_bits=128), {})],
    indirect=True,
)
def test_both_pipelines(kernel):
    request = textured_request(9, 31, STEREO, VIDEO)
    with DeviceBackend(pcie.PcieTransport()) as device:
        check(device.run(request), request)
        assert device.faults == 0


@pytest.mark.full
@pytest.mark.parametrize("kernel", [(litefury.CONFIG, litefury.SIZES.core_clocks)], indirect=True)
def test_the_litefury_gives_its_reported_rate_at_its_dma_ports(kernel):
    request = textured_request(480, 640, litefury.CONFIG.stereo, None)
    with DeviceBackend(pcie.PcieTransport()) as device:
        for _ in range(device.capacity):
            device.submit(request)
        device.collect()
        device.submit(request)
        for _ in range(device.capacity):
            reply = device.collect()
        assert device.faults == 0
        described = textured_request(40, 640, litefury.CONFIG.stereo, VIDEO)
        check(device.run(described), described)
    check(reply, request)
    _, first, _, _, fourth, *_ = kernel.trailer_cycles
    rate = 3 * litefury.LINK_MHZ * 1e6 / (fourth - first)
    mhz = {"link": litefury.LINK_MHZ, **litefury.SIZES.core_clocks}
    reported = frames_per_second(Device(litefury.CONFIG), mhz, "pcie")["disparity"]
    print(f"{rate:.1f} frames/s, and {reported:.1f} reported")
    assert rate >= 500 and rate == pytest.approx(reported, rel=0.01)


@pytest.mark.parametrize("offset", [0, 4, 400], ids=["number", "length", "pixel"])
def test_a_damaged_upload_is_sent_again(kernel, offset):
    request = textured_request(8, 64, STEREO, None)
    with DeviceBackend(pcie.PcieTransport()) as device:
        device.submit(request)
        kernel.memory[SIZE + offset] ^= 0x40
        check(device.collect(), request)
        assert device.faults == 1


def test_the_next_process_finds_a_clean_card(kernel):
    request = textured_request(60, 256, STEREO, None)
    with DeviceBackend(pcie.PcieTransport()) as abandoned:
        abandoned.submit(request)
        while kernel.control() < 2:
            kernel.run_buffer()
    with DeviceBackend(pcie.PcieTransport()) as device:
        check(device.run(request), request)
        assert device.faults == 0


def test_auto_takes_the_card_and_goes_on_in_software_when_it_dies(kernel, caplog):
    request = textured_request(8, 64, STEREO, None)
    with selection.open_backend("auto", request) as backend:
        assert backend.name == "pcie"
        kernel.identity = 0xFFFFFFFF  # as every read does once the link is down
        kernel.run_buffer = lambda: False
        check(backend.run(request), request)
    assert "left the PCIe bus" in caplog.text


def test_another_design_is_only_read(kernel):
    kernel.identity = 0
    before = kernel.memory[:]
    with pytest.raises(NoDevice, match="other gateware"):
        pcie.PcieTransport()
    assert kernel.calls == [("REG", REGISTERS["identity"], 0, 0)]
    assert kernel.memory[:] == before


@pytest.mark.parametrize(
    ("fault", "value", "cause"), [("locked", True, "another program"), ("buffer_size", 4096, "other buffers")]
)
def test_a_card_that_cannot_be_used_is_named_and_closed(kernel, fault, value, cause):
    def handles():
        return [path for path in Path("/dev/fd").iterdir() if path.resolve() == kernel.node.resolve()]

    setattr(kernel, fault, value)
    before = handles()
    with pytest.raises(DeviceError, match=cause) as raised:
        pcie.PcieTransport()
    assert not isinstance(raised.value, NoDevice)
    assert handles() == before


def test_a_missing_node_is_no_device(tmp_path, monkeypatch):
    monkeypatch.setattr(pcie, "NODES", tmp_path)
    for path in (None, str(tmp_path / "litepcie3")):
        with pytest.raises(NoDevice, match="load the driver"):
            pcie.PcieTransport(path)


def test_a_plain_file_is_refused_and_left_alone(tmp_path):
    (path := tmp_path / "notes.txt").write_text("notes")
    with pytest.raises(DeviceError, match="cannot be used as a LitePCIe device"):
        pcie.PcieTransport(str(path))
    assert path.read_text() == "notes"


def test_no_permission_names_the_rule(tmp_path, monkeypatch):
    def refuse(path):
        raise PermissionError(errno.EACCES, "Permission denied")

    monkeypatch.setattr(pcie, "Channel", refuse)
    with pytest.raises(DeviceError, match=r"no permission.*udev rule"):
        pcie.PcieTransport(str(tmp_path / "litepcie0"))
