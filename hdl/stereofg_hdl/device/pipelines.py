"""Each core with what it needs around it: settings from the header, buffers, and its output packed into words."""

from typing import Any, ClassVar

from amaranth import Cat, Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from stereofg.backends.device.protocol import Tag
from stereofg.parameters import SimilarityParameters, StereoParameters
from stereofg_hdl.device.receiver import HEADER, settings
from stereofg_hdl.device.words import INNER_BITS, Gearbox, forward, word
from stereofg_hdl.memories import Fifo
from stereofg_hdl.similarity import SimilarityCore
from stereofg_hdl.stereo import StereoCore
from stereofg_hdl.streams import PIXEL_PAIR, SkidBuffer

# The correlator takes its lines in bursts; 4,096 waiting pixels let the upload and the stereo core go on meanwhile.
_PIXEL_ADDRESS_BITS = 12


class Pipeline(wiring.Component):
    """Ports: the strobe `start` begins a frame with the settings in `header`; `i` takes its pixels, and `i.ready`
    does not depend on `i.valid`; `o` gives the payload of its cells, with `last` on the frame's final word.
    """

    name: ClassVar[str]  # of its switch in the header
    tag: ClassVar[Tag]

    header: In(HEADER)
    start: In(1)
    i: In(stream.Signature(PIXEL_PAIR))
    o: Out(stream.Signature(word(INNER_BITS)))

    def _configure(self, m: Module, core: Any, kind: type[StereoParameters | SimilarityParameters]) -> Any:
        fields = settings(self.header, self.name, kind)
        m.d.comb += [core.settings.p.width.eq(self.header.width), core.settings.p.height.eq(self.header.height)]
        m.d.comb += [core.settings.p[name].eq(fields[name]) for name in kind.RUN_TIME_BITS]
        m.d.sync += core.settings.valid.eq(self.start | core.settings.valid & ~core.settings.ready)
        return fields


class StereoPipeline(Pipeline):
    name, tag = "stereo", Tag.DISPARITIES

    def __init__(self, parameters: StereoParameters, max_width: int) -> None:
        self._core = StereoCore(parameters, max_width=max_width)
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.core = core = self._core
        m.submodules.skid = skid = SkidBuffer(PIXEL_PAIR)
        m.submodules.pairs = pairs = Gearbox(len(core.o.p.data), INNER_BITS)
        self._configure(m, core, StereoParameters)
        wiring.connect(m, wiring.flipped(self.i), skid.i)
        wiring.connect(m, skid.o, core.i)
        forward(m, core.o, pairs.i, Cat(core.o.p.data, core.o.p.eof))
        wiring.connect(m, pairs.o, wiring.flipped(self.o))
        return m


class SimilarityPipeline(Pipeline):
    name, tag = "similarity", Tag.DESCRIPTORS

    def __init__(self, parameters: SimilarityParameters, max_width: int, lanes: int) -> None:
        self._core = SimilarityCore(parameters, max_width=max_width, lanes=lanes)
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.core = core = self._core
        fields = self._configure(m, core, SimilarityParameters)

        m.submodules.front = front = SkidBuffer(8)
        m.submodules.fifo = fifo = Fifo(8, address_bits=_PIXEL_ADDRESS_BITS)
        m.submodules.back = back = SkidBuffer(8)
        forward(m, self.i, front.i, self.i.p.left)
        wiring.connect(m, front.o, fifo.i)
        wiring.connect(m, fifo.o, back.i)
        wiring.connect(m, back.o, core.i)

        m.submodules.bins = bins = SkidBuffer(word(INNER_BITS))
        m.submodules.pairs = pairs = Gearbox(INNER_BITS // 2, INNER_BITS)
        forward(m, core.o, bins.i, Cat(core.o.p.data, core.o.p.eof))
        packed = Signal()
        m.d.sync += packed.eq(fields.bits == 4)
        with m.If(packed):
            # The first bin of each two goes in the high half of their byte.
            nibbles = Cat(bins.o.p.data.word_select(2 * (index ^ 1) + 1, 4) for index in range(INNER_BITS // 8))
            forward(m, bins.o, pairs.i, Cat(nibbles, bins.o.p.last))
            forward(m, pairs.o, self.o, pairs.o.payload)
        with m.Else():
            forward(m, bins.o, self.o, bins.o.payload)
        return m
