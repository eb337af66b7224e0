"""Each core with what it needs around it: clock crossings, settings from the header, and its output packed into words.

Only the core and a gearbox on each side of it run in the domain "core". The rest runs in "sync", with the link.
"""

from abc import abstractmethod
from typing import Any, ClassVar

from amaranth import Cat, DomainRenamer, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from stereofg.backends.device.protocol import DISPARITY_GROUP, Tag
from stereofg.parameters import SimilarityParameters, StereoParameters
from stereofg_hdl.crossing import Crossing
from stereofg_hdl.device.config import DeviceConfig
from stereofg_hdl.device.receiver import HEADER, PIXEL_BYTE, pixel_word, settings
from stereofg_hdl.device.words import BitPacker, Gearbox, Padder, chain, forward, word
from stereofg_hdl.memories import Fifo
from stereofg_hdl.similarity import SimilarityCore
from stereofg_hdl.stereo import StereoCore
from stereofg_hdl.streams import SkidBuffer

_in_core_domain = DomainRenamer("core")
_SETTINGS_DEPTH = 4


class Pipeline(wiring.Component):
    """Ports, all in "sync":

    header: a request's header.
    start: stream without a payload, whose item begins a frame with the settings in `header`.
    i: stream of the frame's pixels, as the Receiver gives them.
    o: stream of the payload of its packets, with `last` on the frame's final word.

    No `ready` depends on its `valid`.
    """

    name: ClassVar[str]  # of its switch in the header
    tag: ClassVar[Tag]
    parameters: ClassVar[type[StereoParameters | SimilarityParameters]]

    def __init__(self, config: DeviceConfig, core: Any) -> None:
        self._config, self._bits, self._core = config, config.inner_bits, core
        super().__init__(
            {
                "header": In(HEADER),
                "start": In(stream.Signature(0)),
                "i": In(stream.Signature(pixel_word(self._bits))),
                "o": Out(stream.Signature(word(self._bits))),
            }
        )

    @abstractmethod
    def frame_clocks(self, rows: int, cols: int, stride: int) -> int:
        """The most clocks that the core takes for a frame."""

    def _add_core(self, m: Module) -> Any:
        """Returns the stream that takes a frame's settings to the core, with its payload connected."""
        m.submodules.core = _in_core_domain(self._core)
        shape = self._core.settings.payload.shape()
        m.submodules.settings = crossing = Crossing(shape, source="sync", sink="core", depth=_SETTINGS_DEPTH)
        wiring.connect(m, crossing.o, self._core.settings)
        fields, out = settings(self.header, self.name, self.parameters), crossing.i.payload
        m.d.comb += [out.width.eq(self.header.width), out.height.eq(self.header.height)]
        m.d.comb += [out[name].eq(fields[name]) for name in self.parameters.RUN_TIME_BITS]
        return crossing.i

    def _feed_core(self, m: Module, pixel_bytes: int, word_bytes: int) -> Any:
        """Returns a stream that takes `word_bytes` of PIXEL_BYTE at once. The core gets their pixels one by one."""
        wide, narrow = word_bytes * PIXEL_BYTE.size, pixel_bytes * PIXEL_BYTE.size
        m.submodules.inward = inward = Crossing(wide, source="sync", sink="core")
        m.submodules.scatter = split = _in_core_domain(Gearbox(wide, narrow))
        m.submodules.pixels = pixels = _in_core_domain(SkidBuffer(8 * pixel_bytes))
        forward(m, inward.o, split.i, inward.o.payload)
        pixel = [PIXEL_BYTE(split.o.p.data.word_select(view, PIXEL_BYTE.size)) for view in range(pixel_bytes)]
        m.d.comb += [pixels.i.valid.eq(split.o.valid & pixel[0].keep), split.o.ready.eq(pixels.i.ready)]
        m.d.comb += pixels.i.payload.eq(Cat(byte.value for byte in pixel))
        forward(m, pixels.o, self._core.i, pixels.o.payload)
        return inward.i


class StereoPipeline(Pipeline):
    name, tag, parameters = "stereo", Tag.DISPARITIES, StereoParameters

    def __init__(self, config: DeviceConfig) -> None:
        assert config.stereo is not None
        super().__init__(config, StereoCore(config.stereo, max_width=config.max_width))

    def frame_clocks(self, rows: int, cols: int, stride: int) -> int:
        return self._core.frame_clocks(rows, cols)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        core_settings = self._add_core(m)
        m.d.comb += [core_settings.valid.eq(self.start.valid), self.start.ready.eq(core_settings.ready)]
        forward(m, self.i, self._feed_core(m, 2, self._bits // 8), self.i.p.bytes)

        bits, results = self._config.disparity_bits, self._core.o
        together = self._bits // len(results.p.data)  # as many as the link would take in a word, unpacked
        m.submodules.gather = gather = _in_core_domain(Gearbox(bits, together * bits))
        forward(m, results, gather.i, Cat(results.p.data[:bits], results.p.eof))
        blocks = {
            "outward": Crossing(word(together * bits), source="core", sink="sync"),
            "padder": Padder(together * bits, DISPARITY_GROUP // together),
            "packer": BitPacker(together * bits, self._bits),
        }
        chain(m, gather.o, blocks, self.o)
        return m


class SimilarityPipeline(Pipeline):
    name, tag, parameters = "similarity", Tag.DESCRIPTORS, SimilarityParameters

    def __init__(self, config: DeviceConfig) -> None:
        assert config.similarity is not None
        core = SimilarityCore(
            config.similarity,
            max_width=config.max_width,
            lanes=config.lanes,
            beat_bins=config.inner_bits // 8,
            multipliers=config.multipliers,
        )
        super().__init__(config, core)

    def frame_clocks(self, rows: int, cols: int, stride: int) -> int:
        return self._core.frame_clocks(rows, cols, stride)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        core_settings = self._add_core(m)
        m.submodules.coarse = coarse = SkidBuffer(1)  # whether each frame in the core has 4-bit bins
        m.d.comb += coarse.i.payload.eq(core_settings.p.bits == 4)
        m.d.comb += self.start.ready.eq(core_settings.ready & coarse.i.ready)
        m.d.comb += [taker.valid.eq(self.start.valid & self.start.ready) for taker in (core_settings, coarse.i)]
        self._take_left_view(m)

        results = self._core.o
        m.submodules.outward = outward = Crossing(word(self._bits), source="core", sink="sync")
        forward(m, results, outward.i, Cat(results.p.data, results.p.eof))
        self._pack_bins(m, outward.o, coarse.o, self.o)
        return m

    def _take_left_view(self, m: Module) -> None:
        """A word of a stereo frame holds half a word of left pixels. A word of one view goes in as two halves."""
        lanes = list(self.i.p.bytes)
        half, second = len(lanes) // 2, Signal()
        inward = self._queue_pixels(m, self._feed_core(m, 1, half), half)
        halves = Mux(second, Cat(lanes[half:]), Cat(lanes[:half]))
        m.d.comb += inward.payload.eq(Mux(self.i.p.on.stereo, Cat(lanes[::2]), halves))
        m.d.comb += [inward.valid.eq(self.i.valid), self.i.ready.eq(inward.ready & (self.i.p.on.stereo | second))]
        with m.If(inward.valid & inward.ready):
            m.d.sync += second.eq(~self.i.ready)

    def _queue_pixels(self, m: Module, sink: Any, word_pixels: int) -> Any:
        """Returns a stream that leads to `sink` through the build's queue of pixels, if it has one."""
        depth = -(-self._config.queued_pixels // word_pixels)
        if not depth:
            return sink
        m.submodules.queue = queue = Fifo(sink.payload.shape(), address_bits=ceil_log2(depth), depth=depth)
        wiring.connect(m, queue.o, sink)
        return queue.i

    def _pack_bins(self, m: Module, beats: Any, coarse: Any, out: Any) -> None:
        """Two beats of 4-bit bins become one, with the first bin of each two in the high half of their byte."""
        width = len(beats.p.data)
        m.submodules.pairs = pairs = Gearbox(width // 2, width)
        nibbles = Cat(beats.p.data.word_select(2 * (index ^ 1) + 1, 4) for index in range(width // 8))
        m.d.comb += [pairs.i.payload.eq(Cat(nibbles, beats.p.last)), pairs.i.valid.eq(beats.valid & coarse.payload)]
        with m.If(coarse.payload | pairs.o.valid):
            forward(m, pairs.o, out, pairs.o.payload)
            m.d.comb += beats.ready.eq(coarse.payload & pairs.i.ready)
        with m.Else():
            forward(m, beats, out, beats.payload)
        m.d.comb += coarse.ready.eq(beats.valid & beats.ready & beats.p.last)
