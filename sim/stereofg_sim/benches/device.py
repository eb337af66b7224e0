"""The whole device against the golden model, through the host's own encoder and decoder."""

import random
from dataclasses import replace
from functools import partial
from typing import Any

import cocotb
import numpy as np
from cocotb.triggers import ClockCycles

from stereofg.backends.device import protocol
from stereofg.backends.device.capabilities import Capabilities
from stereofg.backends.device.messages import Exchange, encode_query
from stereofg.backends.device.packets import PacketReader, Trailer
from stereofg.backends.device.protocol import CONTROL_BYTES, PACKET_BYTES, PREFIX_BYTES, Status, Tag
from stereofg.backends.interface import Request
from stereofg.backends.software import SoftwareBackend
from stereofg.parameters import SimilarityParameters, StereoParameters
from stereofg_hdl.device import Device, DeviceConfig
from stereofg_sim.runner import Bench, design
from stereofg_sim.streams import TRAFFIC, Sink, Source, reset, start

_STEREO = DeviceConfig(stereo=StereoParameters(disparities=4), max_width=48)
_BOTH = replace(_STEREO, similarity=SimilarityParameters(), lanes=4)
_BOARD = DeviceConfig(stereo=StereoParameters(), similarity=SimilarityParameters(), lanes=28, word_bits=8)

_PATIENCE = 40_000  # clocks for which a sound device may be silent

BENCHES = [
    Bench("device", __name__, partial(Device, replace(_BOTH, queued_pixels=50))),
    Bench("device-128", __name__, partial(Device, replace(_STEREO, word_bits=128))),
    Bench("device-16", __name__, partial(Device, replace(_STEREO, word_bits=16, packed=False)), full=True),
    Bench("device-64", __name__, partial(Device, replace(_BOTH, stereo=None, word_bits=64)), full=True),
    Bench("device-board", __name__, partial(Device, _BOARD), full=True),
]


class _Host:
    def __init__(self, dut: Any, idle: float = 0.0, stall: float = 0.0) -> None:
        self.config: DeviceConfig = design().config
        self.source, self.sink = Source(dut, "i", idle), Sink(dut, "o", stall)
        self.word_bytes = self.config.word_bits // 8
        self.reader = PacketReader()
        self.pixels = np.random.default_rng(random.getrandbits(32))

    def exchange(self, rows: int, cols: int, *, level: int | None = None, on: str = "both", **fields: int) -> Exchange:
        """A request for those of the pipelines `on` that the device has, or else for the one that it has."""
        left = self.pixels.integers(256, size=(rows, cols), dtype=np.uint8)
        if level is not None:
            left[:] = level
        stereo, similarity = self.config.stereo, self.config.similarity
        if stereo and similarity:
            stereo, similarity = None if on == "similarity" else stereo, None if on == "stereo" else similarity
        stereo = stereo and replace(stereo, disparities=random.randint(3, stereo.disparities))
        similarity = similarity and SimilarityParameters(**{"stride": 4, "bits": 4} | fields)
        request = Request(left, np.roll(left, -1, axis=1) if stereo else None, stereo, similarity)
        return Exchange(request, random.getrandbits(32), self.config.disparity_bits)

    def send(self, data: bytes) -> None:
        starts = range(0, len(data), self.word_bytes)
        self.source.send(int.from_bytes(data[start : start + self.word_bytes], "little") for start in starts)

    def as_bytes(self, words: list[int]) -> bytes:
        return b"".join((word % 2**self.config.word_bits).to_bytes(self.word_bytes, "little") for word in words)

    async def receive_packet(self) -> bytes:
        words = await self.sink.receive(PREFIX_BYTES // self.word_bytes, patience=_PATIENCE)
        prefix = protocol.unpack(protocol.PREFIX, int.from_bytes(self.as_bytes(words), "little"))
        size = CONTROL_BYTES if prefix["tag"] == Tag.TRAILER else PREFIX_BYTES + prefix["length"]
        words += await self.sink.receive((size - PREFIX_BYTES) // self.word_bytes)
        marks = [word >> self.config.word_bits for word in words]
        assert marks == [0] * (len(words) - 1) + [size < PACKET_BYTES], "`last` is misplaced"
        return self.as_bytes(words)

    async def run(self, *exchanges: Exchange) -> list[Trailer]:
        """Send all at once, and check each reply. Returns the trailers in the order in which they came."""
        for exchange in exchanges:
            self.send(exchange.upload)
        by_sequence, received = {exchange.sequence: exchange for exchange in exchanges}, b""
        while any(exchange.missing for exchange in exchanges):
            received += (packet := await self.receive_packet())
            (packets,) = self.reader.feed(packet)
            by_sequence[packets.sequence].take(packets)
        assert len(received) == sum(exchange.reply_bytes for exchange in exchanges)
        for exchange in exchanges:
            np.testing.assert_equal(vars(exchange.reply()), vars(SoftwareBackend("golden").run(exchange.request)))
        return [packets for packets in self.reader.feed(received) if isinstance(packets, Trailer)]


@cocotb.test()
@cocotb.parametrize(traffic=TRAFFIC)
async def frames_back_to_back(dut: Any, traffic: tuple[float, float]) -> None:
    """Odd sizes, with the size, the settings and the pipelines changing at each frame."""
    host = _Host(dut, *traffic)
    await start(dut)
    await host.run(
        host.exchange(7, 19),
        host.exchange(30, 48, on="stereo"),  # its pixels and its disparities exactly fill their packets
        host.exchange(1, 1, bits=8),
        host.exchange(3, 5, on="similarity", stride=2, bits=8),
    )
    await host.sink.expect_silence()


@cocotb.test()
async def flat_and_saturated_frames(dut: Any) -> None:
    """White would look like a reset, but for the packets' prefixes."""
    host = _Host(dut)
    await start(dut)
    await host.run(
        host.exchange(31, 47, level=255, on="stereo"), host.exchange(4, 6, level=0), host.exchange(2, 3, stride=1)
    )


@cocotb.test()
async def stereo_does_not_wait_for_the_descriptors_before_it(dut: Any) -> None:
    host = _Host(dut)
    await start(dut)
    first, second = host.exchange(8, 12, stride=2), host.exchange(8, 12, on="stereo")
    *_, final = await host.run(first, second)
    assert final.sequence == (first if len(first.streams) == 2 else second).sequence


@cocotb.test()
async def a_word_passes_each_clock(dut: Any) -> None:
    """Within a packet, whatever the width."""
    host = _Host(dut)
    await start(dut)
    await host.run(host.exchange(2, 3))
    words = CONTROL_BYTES // host.word_bytes
    header, trailer = host.source.clocks[words // 2 : words], host.sink.clocks[-words : -words // 2]
    assert [max(np.diff(clocks)) for clocks in (header, trailer)] == [1, 1]


@cocotb.test()
async def bad_headers_are_turned_down(dut: Any) -> None:
    host = _Host(dut)
    await start(dut)
    exchange = host.exchange(2, 4)
    pixels = exchange.upload[CONTROL_BYTES:]
    header = protocol.unpack(protocol.HEADER, int.from_bytes(exchange.upload[:CONTROL_BYTES], "little"))
    changes = [{"version": 99}, {"width": 0}, {"width": host.config.max_width + 1}, {"height": 0}, {"height": 2**15}]
    changes += [{"stereo": 1, "stereo_settings": protocol.pack_settings(StereoParameters(disparities=65))}]
    changes += [{"similarity": 1, "similarity_settings": 0}]
    cases = [(protocol.control_packet(protocol.HEADER, header | change), Status.REFUSED) for change in changes]
    cases += [(exchange.upload[:40] + b"\1" + exchange.upload[41:CONTROL_BYTES], Status.DAMAGED)]
    for packet, status in cases:
        host.send(packet + pixels)
        trailer = Trailer(await host.receive_packet())
        assert protocol.crc_matches(trailer.packet)
        assert (trailer.fields["status"], trailer.fields["version"], trailer.stream) == (status, protocol.VERSION, 0)
        assert Capabilities.of(trailer.fields) == host.config.capabilities
    await host.run(exchange)


@cocotb.test()
@cocotb.parametrize(in_band=[True, False])
async def reset_mid_frame(dut: Any, in_band: bool) -> None:
    host = _Host(dut, stall=0.3)
    await start(dut)
    host.send(host.exchange(24, 24).upload[: 2 * CONTROL_BYTES + 48])
    await ClockCycles(dut.clk, 700)
    if in_band:
        host.send(protocol.RESET + encode_query(7))
        mark = int(Tag.TRAILER).to_bytes(4, "little") + (7).to_bytes(4, "little")
        seen = b""
        while not seen[-CONTROL_BYTES:].startswith(mark) or len(seen) < CONTROL_BYTES:
            seen += host.as_bytes(await host.sink.receive(1, patience=_PATIENCE))
        assert protocol.crc_matches(seen[-CONTROL_BYTES:])
    else:
        await reset(dut)
    await host.run(host.exchange(5, 11))
