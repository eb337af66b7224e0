"""The device: one upload feeds both cores, and their results share the way back."""

from typing import Any

from amaranth import Cat, ClockDomain, ClockSignal, DomainRenamer, Module
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from stereofg_hdl.device.config import DeviceConfig
from stereofg_hdl.device.pipelines import Pipeline, SimilarityPipeline, StereoPipeline
from stereofg_hdl.device.receiver import Receiver
from stereofg_hdl.device.resync import ResetDetector
from stereofg_hdl.device.transmitter import Transmitter
from stereofg_hdl.device.words import INNER_BITS, Gearbox, forward, word
from stereofg_hdl.streams import PIXEL_PAIR, SkidBuffer


def _ports(config: DeviceConfig) -> dict[str, Any]:
    return {
        "i": In(stream.Signature(config.word_bits)),
        "o": Out(stream.Signature(word(config.word_bits))),
        "busy": Out(1),
    }


class Device(wiring.Component):
    """Answers the requests of `stereofg.backends.device.protocol`, one at a time and in order.

    Ports, all registered:
        i: words from the host, least significant byte first.
        o: words to the host, with `last` on the final one of each reply.
        busy: high while a request is being served.

    It takes a pixel a clock and sends 32 bits a clock, where the link's words and the correlator allow.
    """

    def __init__(self, config: DeviceConfig) -> None:
        self.config = config
        super().__init__(_ports(config))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.detector = detector = ResetDetector(self.config.word_bits)
        # A domain rather than a ResetInserter, so that one register drives the reset with no gate after it.
        m.domains.served = served = ClockDomain(local=True)
        m.d.comb += [served.clk.eq(ClockSignal()), served.rst.eq(detector.reset)]
        m.submodules.server = server = DomainRenamer("served")(_Server(self.config))
        m.submodules.skid = skid = SkidBuffer(word(self.config.word_bits))  # so that a reset withdraws no offered word
        wiring.connect(m, wiring.flipped(self.i), detector.i)
        wiring.connect(m, detector.o, server.i)
        wiring.connect(m, server.o, skid.i)
        wiring.connect(m, skid.o, wiring.flipped(self.o))
        m.d.comb += self.busy.eq(server.busy)
        return m


class _Server(wiring.Component):
    """All that the in-band reset clears."""

    def __init__(self, config: DeviceConfig) -> None:
        self._config = config
        super().__init__(_ports(config))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config = self._config
        pipelines: list[Pipeline] = []
        if config.stereo:
            pipelines.append(StereoPipeline(config.stereo, config.max_width))
        if config.similarity:
            pipelines.append(SimilarityPipeline(config.similarity, config.max_width, config.lanes))
        m.submodules.inward = inward = Gearbox(config.word_bits, INNER_BITS)
        m.submodules.receiver = receiver = Receiver(config)
        m.submodules.pixels = pixels = SkidBuffer(PIXEL_PAIR)
        m.submodules.transmitter = transmitter = Transmitter([each.tag for each in pipelines], config.capabilities)
        m.submodules.outward = outward = Gearbox(INNER_BITS, config.word_bits)
        forward(m, self.i, inward.i, self.i.payload)
        forward(m, inward.o, receiver.i, inward.o.p.data)
        wiring.connect(m, receiver.o, pixels.i)
        wiring.connect(m, receiver.receipt, transmitter.receipt)
        wiring.connect(m, transmitter.o, outward.i)
        wiring.connect(m, outward.o, wiring.flipped(self.o))
        m.d.comb += self.busy.eq(receiver.busy)

        # A pipeline that is off is empty, and so always ready.
        m.d.comb += pixels.o.ready.eq(Cat(pipeline.i.ready for pipeline in pipelines).all())
        for pipeline, source in zip(pipelines, transmitter.sources, strict=True):
            m.submodules[pipeline.name] = pipeline
            on = receiver.header[pipeline.name][0]
            m.d.comb += [
                pipeline.header.eq(receiver.header),
                pipeline.start.eq(receiver.start & on),
                source.start.eq(pipeline.start),
                pipeline.i.payload.eq(pixels.o.payload),
                pipeline.i.valid.eq(pixels.o.valid & pixels.o.ready & on),
            ]
            wiring.connect(m, pipeline.o, source.words)
        return m
