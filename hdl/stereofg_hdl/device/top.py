"""The device: one upload feeds both cores, and their results share the way back."""

from typing import Any

from amaranth import Cat, DomainRenamer, Module, Mux
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from stereofg_hdl.crossing import SharedReset, add_domain
from stereofg_hdl.device.config import DeviceConfig
from stereofg_hdl.device.pipelines import Pipeline, SimilarityPipeline, StereoPipeline
from stereofg_hdl.device.receiver import Receiver
from stereofg_hdl.device.resync import ResetDetector
from stereofg_hdl.device.transmitter import PacketArbiter, Transmitter
from stereofg_hdl.device.words import Gearbox, chain, forward, word
from stereofg_hdl.streams import SkidBuffer

_PIPELINES = (StereoPipeline, SimilarityPipeline)


def _ports(config: DeviceConfig) -> dict[str, Any]:
    return {
        "i": In(stream.Signature(config.word_bits)),
        "o": Out(stream.Signature(word(config.word_bits))),
        "busy": Out(1),
    }


class Device(wiring.Component):
    """Answers the requests of `stereofg.backends.device.protocol`.

    The ports are in the domain "sync". Each core runs on the clock of the domain that is named for it, which need not
    be related to any other. A reset of "sync" resets the cores too, and their own domains' resets are not used.

    Ports, all registered:
        i: words from the host, least significant byte first.
        o: words to the host, with `last` on the final one of each packet that is shorter than PACKET_BYTES.
        busy: high while a request is being served.

    Rate: a word a clock each way, where the cores allow.
    """

    def __init__(self, config: DeviceConfig, *, stereo_domain: str = "sync", similarity_domain: str = "sync") -> None:
        self.config = config
        self._pipelines = [kind(config) for kind in _PIPELINES if getattr(config, kind.name)]
        domains = {"stereo": stereo_domain, "similarity": similarity_domain}
        self._domains = {pipeline.name: domains[pipeline.name] for pipeline in self._pipelines}
        super().__init__(_ports(config))

    def frame_clocks(self, rows: int, cols: int, stride: int) -> dict[str, int]:
        """The most clocks that "stereo" and "similarity" take for a frame, each of its own domain."""
        return {pipeline.name: pipeline.frame_clocks(rows, cols, stride) for pipeline in self._pipelines}

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.reset = reset = SharedReset(list(self._domains.values()))
        add_domain(m, "served", clock="sync", reset=reset.local)
        for (name, domain), remote in zip(self._domains.items(), reset.remote, strict=True):
            add_domain(m, f"served_{name}", clock=domain, reset=remote)

        detector, server = ResetDetector(self.config.word_bits), _Server(self.config, self._pipelines)
        m.d.comb += [reset.request.eq(detector.request), detector.resetting.eq(reset.local), self.busy.eq(server.busy)]
        skid = SkidBuffer(word(self.config.word_bits))  # so that a reset withdraws no offered word
        chain(m, self.i, {"detector": detector, "server": DomainRenamer("served")(server), "skid": skid}, self.o)
        return m


class _Server(wiring.Component):
    """All that the in-band reset clears."""

    def __init__(self, config: DeviceConfig, pipelines: list[Pipeline]) -> None:
        self._config, self._pipelines = config, pipelines
        super().__init__(_ports(config))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config, pipelines = self._config, self._pipelines
        m.submodules.inward = inward = Gearbox(config.word_bits, config.inner_bits)
        m.submodules.receiver = receiver = Receiver(config)
        forward(m, self.i, inward.i, self.i.payload)
        forward(m, inward.o, receiver.i, inward.o.p.data)

        transmitters = [Transmitter(pipeline.tag, config) for pipeline in pipelines]
        m.submodules.arbiter = arbiter = PacketArbiter(config.inner_bits, len(pipelines))
        for pipeline, transmitter, source in zip(pipelines, transmitters, arbiter.sources, strict=True):
            m.submodules[pipeline.name] = DomainRenamer({"core": f"served_{pipeline.name}"})(pipeline)
            m.submodules[f"{pipeline.name}_transmitter"] = transmitter
            wiring.connect(m, pipeline.o, transmitter.i)
            wiring.connect(m, transmitter.o, source)
        _share_requests(m, receiver, pipelines, transmitters)
        _share_pixels(m, receiver.o, pipelines)
        chain(m, arbiter.o, {"outward": Gearbox(config.inner_bits, config.word_bits)}, self.o)
        m.d.sync += self.busy.eq(receiver.busy | Cat(transmitter.busy for transmitter in transmitters).any())
        return m


def _share_requests(m: Module, receiver: Receiver, pipelines: list[Pipeline], transmitters: list[Transmitter]) -> None:
    """Give a request to the pipelines that it turns on. The first transmitter answers one that turns on none."""
    on = receiver.start.payload
    starts, receipts = [], []
    for pipeline, transmitter in zip(pipelines, transmitters, strict=True):
        answers = on[pipeline.name] | ~on.as_value().any() & (transmitter is transmitters[0])
        starts += [(pipeline.start, on[pipeline.name]), (transmitter.jobs, answers)]
        receipts += [(transmitter.receipts, answers)]
        m.d.comb += [pipeline.header.eq(receiver.header), transmitter.receipts.payload.eq(receiver.receipt.payload)]
        m.d.comb += transmitter.jobs.payload.eq(Cat(receiver.header.sequence, on[pipeline.name]))
    _broadcast(m, receiver.start, starts)
    _broadcast(m, receiver.receipt, receipts)


def _share_pixels(m: Module, pixels: Any, pipelines: list[Pipeline]) -> None:
    shape = pixels.payload.shape()
    takers = []
    for pipeline in pipelines:
        m.submodules[f"{pipeline.name}_pixels"] = skid = SkidBuffer(shape)
        wiring.connect(m, skid.o, pipeline.i)
        m.d.comb += skid.i.payload.eq(pixels.payload)
        takers.append((skid.i, pixels.p.on[pipeline.name]))
    _broadcast(m, pixels, takers)


def _broadcast(m: Module, source: Any, sinks: list[tuple[Any, Any]]) -> None:
    """Hand each item at once to all the sinks whose condition holds. No sink's `ready` may depend on its `valid`."""
    m.d.comb += source.ready.eq(Cat(Mux(wanted, sink.ready, 1) for sink, wanted in sinks).all())
    m.d.comb += [sink.valid.eq(source.valid & source.ready & wanted) for sink, wanted in sinks]
