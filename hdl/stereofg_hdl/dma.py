"""The device behind LitePCIe's DMA streams, in the buffers of `stereofg.backends.device.pcie_format`."""

from itertools import pairwise

from amaranth.hdl import DomainRenamer, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from stereofg.backends.device.pcie_format import (
    BUFFER_BYTES,
    BUFFERS_PER_INTERRUPT,
    COUNTER_BITS,
    LABEL_FIELD_BYTES,
    RING_BUFFERS,
    WORD_BYTES,
)
from stereofg.parameters.limits import check_choice
from stereofg_hdl.axi import master_port, slave_port
from stereofg_hdl.crossing import add_domain
from stereofg_hdl.device import Device, DeviceConfig
from stereofg_hdl.device.words import word
from stereofg_hdl.streams import SkidBuffer

WORD_BITS = 8 * WORD_BYTES
_BUFFER_WORDS = BUFFER_BYTES // WORD_BYTES
_LABEL = data.StructLayout({"number": 8 * LABEL_FIELD_BYTES, "words": 8 * LABEL_FIELD_BYTES})


class UploadFilter(wiring.Component):
    """Passes on the data of each buffer that is due, and skips the stale ones that the engine reads again and again.

    Ports
        i: stream of whole buffers, each with its label first.
        o: stream of data words.
        accepted: how many due buffers have been read to their ends.

    Latency: none. Rate: a word a clock.
    """

    def __init__(self) -> None:
        words = stream.Signature(WORD_BITS)
        super().__init__({"i": In(words), "o": Out(words), "accepted": Out(COUNTER_BITS)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        label = _LABEL(self.i.payload[: _LABEL.size])
        position, left = Signal(range(_BUFFER_WORDS), name="position"), Signal(range(_BUFFER_WORDS), name="left")
        wanted, due = Signal(COUNTER_BITS, init=1), Signal()
        m.d.comb += [self.o.payload.eq(self.i.payload), self.o.valid.eq(self.i.valid & (left != 0))]
        m.d.comb += self.i.ready.eq(self.o.ready | (left == 0))
        with m.If(self.i.valid & self.i.ready):
            m.d.sync += position.eq(position + 1)
            with m.If(position == 0):
                m.d.sync += [due.eq(label.number == wanted), left.eq(Mux(label.number == wanted, label.words, 0))]
            with m.Elif(left != 0):
                m.d.sync += left.eq(left - 1)
            with m.If(position.all() & due):
                m.d.sync += [self.accepted.eq(wanted), wanted.eq(wanted + 1)]
        return m


class DownloadPacker(wiring.Component):
    """Fills buffers. After a reply it sends empty ones, up to the interrupt that tells the host of that reply.

    Ports
        i: stream of data words, with `last` on the final one of a reply.
        o: stream of whole buffers, each with its label last.
        consumed: how many buffers the host has taken. No buffer is begun that would overwrite another.

    Latency: a clock at the start of a buffer. Rate: a word a clock.
    """

    def __init__(self) -> None:
        streams = {"i": In(stream.Signature(word(WORD_BITS))), "o": Out(stream.Signature(WORD_BITS))}
        super().__init__({**streams, "consumed": In(COUNTER_BITS)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        position, label = Signal(range(_BUFFER_WORDS)), Signal(_LABEL)
        filled = Signal(range(2 * RING_BUFFERS))  # wraps; it is never more than a ring ahead of `consumed`
        taking, has_reply, unannounced = Signal(), Signal(), Signal()
        moves = self.o.valid & self.o.ready
        with m.If(moves):
            m.d.sync += position.eq(position + 1)

        with m.FSM():
            with m.State("between"):
                m.d.sync += [taking.eq(self.i.valid), label.words.eq(0), has_reply.eq(0)]
                ring_full = (filled - self.consumed)[len(filled) - 1]
                with m.If((self.i.valid | unannounced) & ~ring_full):
                    m.next = "data"
            with m.State("data"):
                m.d.comb += [self.o.valid.eq(self.i.valid | ~taking), self.i.ready.eq(self.o.ready & taking)]
                m.d.comb += self.o.payload.eq(Mux(taking, self.i.payload.data, 0))
                with m.If(moves & taking):
                    m.d.sync += label.words[: len(position)].eq(position + 1)
                    m.d.sync += [taking.eq(~self.i.payload.last), has_reply.eq(self.i.payload.last)]
                with m.If(moves & (position == _BUFFER_WORDS - 2)):
                    m.next = "label"
            with m.State("label"):
                m.d.comb += [self.o.valid.eq(1), self.o.payload.eq(label)]
                with m.If(moves):
                    # Buffers 0, 32, 64... interrupt, and the driver then counts those before them.
                    interrupts = filled % BUFFERS_PER_INTERRUPT == 0
                    m.d.sync += [filled.eq(filled + 1), unannounced.eq(has_reply | unannounced & ~interrupts)]
                    m.next = "between"
        return m


class DmaDevice(wiring.Component):
    """A `Device` with 128-bit words between an `UploadFilter` and a `DownloadPacker`.

    `domains` are the `Device`'s arguments that name its cores' domains.

    Ports
        s_axis: AXI-Stream from the DMA reader.
        m_axis: AXI-Stream to the DMA writer.
        enable: high while both engines run. While it is low, all is held in reset and `s_axis` is drained.
        accepted, consumed: the registers of those names.
    """

    def __init__(self, config: DeviceConfig, **domains: str) -> None:
        check_choice("word width for PCIe", config.word_bits, [WORD_BITS])
        self.config, self.device = config, Device(config, **domains)
        registers = {"enable": In(1), "accepted": Out(COUNTER_BITS), "consumed": In(COUNTER_BITS)}
        super().__init__({**slave_port("s_axis", WORD_BITS), **master_port("m_axis", WORD_BITS), **registers})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        stopped = Signal(init=1)
        m.d.sync += stopped.eq(~self.enable)
        add_domain(m, "link", clock="sync", reset=stopped)
        blocks: dict[str, wiring.Component] = {
            "inlet": (inlet := SkidBuffer(WORD_BITS)),
            "uploads": (uploads := UploadFilter()),
            "device": self.device,
            "downloads": (downloads := DownloadPacker()),
            "outlet": (outlet := SkidBuffer(WORD_BITS)),
        }
        for source, sink in pairwise(blocks.values()):
            wiring.connect(m, source.o, sink.i)
        for name, block in blocks.items():
            m.submodules[name] = DomainRenamer("link")(block)

        m.d.comb += [inlet.i.payload.eq(self.s_axis_tdata), inlet.i.valid.eq(self.s_axis_tvalid)]
        m.d.comb += self.s_axis_tready.eq(Mux(stopped, ~self.enable, inlet.i.ready))
        m.d.comb += [self.m_axis_tdata.eq(outlet.o.payload), self.m_axis_tvalid.eq(outlet.o.valid)]
        m.d.comb += [outlet.o.ready.eq(self.m_axis_tready), self.accepted.eq(uploads.accepted)]
        m.d.comb += downloads.consumed.eq(self.consumed)
        return m
