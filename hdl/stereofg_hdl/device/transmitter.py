"""From the cores' output to the cells of a reply."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from stereofg.backends.device import protocol
from stereofg.backends.device.capabilities import Capabilities
from stereofg.backends.device.protocol import Tag
from stereofg_hdl.device import crc
from stereofg_hdl.device.receiver import RECEIPT
from stereofg_hdl.device.words import CELL_WORDS, INNER_BITS, word
from stereofg_hdl.memories import Fifo
from stereofg_hdl.streams import SkidBuffer

_PAYLOAD_WORDS = CELL_WORDS - 1
_BUFFER_ADDRESS_BITS = 10  # two block RAMs: lets a core work on while the link is busy the other way


class CellBuffer(wiring.Component):
    """Holds one pipeline's output until a whole cell's payload is there.

    A cell that has begun can then always be finished, so neither pipeline ever waits for the other's latency.

    Ports:
        start: strobe; a frame is coming.
        i: its words. After the last, the cell is padded with zeros.
        has_cell: a whole payload is waiting; the strobe `claim` takes it, and `o` then gives its words.
        busy: high from `start` until the frame's last cell is claimed.
    """

    start: In(1)
    i: In(stream.Signature(word(INNER_BITS)))
    has_cell: Out(1)
    claim: In(1)
    o: Out(stream.Signature(INNER_BITS))
    busy: Out(1)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.front = front = SkidBuffer(word(INNER_BITS))
        m.submodules.fifo = fifo = Fifo(INNER_BITS, address_bits=_BUFFER_ADDRESS_BITS)
        m.submodules.back = back = SkidBuffer(INNER_BITS)
        wiring.connect(m, wiring.flipped(self.i), front.i)
        wiring.connect(m, fifo.o, back.i)
        wiring.connect(m, back.o, wiring.flipped(self.o))

        index = Signal(range(_PAYLOAD_WORDS))
        cell_end, padding, expecting, filled, finished = (Signal() for _ in range(5))
        m.d.comb += [
            fifo.i.payload.eq(Mux(padding, 0, front.o.p.data)),
            fifo.i.valid.eq(padding | front.o.valid),
            front.o.ready.eq(fifo.i.ready & ~padding),
        ]
        m.d.sync += [filled.eq(0), finished.eq(0)]
        with m.If(fifo.i.valid & fifo.i.ready):
            ending = padding | front.o.p.last
            m.d.sync += [index.eq(Mux(cell_end, 0, index + 1)), cell_end.eq(index == _PAYLOAD_WORDS - 2)]
            m.d.sync += [padding.eq(ending & ~cell_end), filled.eq(cell_end), finished.eq(ending & cell_end)]

        cells = Signal(range(2**_BUFFER_ADDRESS_BITS // _PAYLOAD_WORDS + 2))
        m.d.sync += [cells.eq(cells + filled - self.claim), expecting.eq(self.start | expecting & ~finished)]
        m.d.sync += [self.has_cell.eq(cells != 0), self.busy.eq(expecting | (cells != 0))]
        return m


class Transmitter(wiring.Component):
    """Sends whichever buffer has a cell, at 65 clocks a cell, and the trailer once all is sent.

    Ports: `sources`, one for each of `tags`, connect to CellBuffers; `receipt` comes from the Receiver and is taken
    with the trailer's last word; `o` carries the reply.
    """

    def __init__(self, tags: Sequence[Tag], capabilities: Capabilities) -> None:
        self._buffers = {tag: CellBuffer() for tag in tags}
        self._capabilities = capabilities
        source = wiring.Signature({"start": Out(1), "words": Out(stream.Signature(word(INNER_BITS)))})
        super().__init__(
            {
                "sources": In(source).array(len(tags)),
                "receipt": In(stream.Signature(RECEIPT)),
                "o": Out(stream.Signature(word(INNER_BITS))),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        for source, (tag, buffer) in zip(self.sources, self._buffers.items(), strict=True):
            m.submodules[tag.name.lower()] = buffer
            wiring.connect(m, wiring.flipped(source.words), buffer.i)
            m.d.comb += buffer.start.eq(source.start)
        m.submodules.skid = skid = SkidBuffer(word(INNER_BITS))
        wiring.connect(m, skid.o, wiring.flipped(self.o))
        out = skid.i
        sent = out.valid & out.ready
        m.submodules.crc = check = crc.Crc32()
        m.d.comb += [check.data.eq(out.p.data), check.valid.eq(sent & ~out.p.last), check.clear.eq(sent & out.p.last)]
        index = Signal(range(CELL_WORDS))
        with m.If(sent):
            m.d.sync += index.eq(index + 1)

        with m.FSM():
            with m.State("choose"):
                with m.If(self.receipt.valid & ~Cat(buffer.busy for buffer in self._buffers.values()).any()):
                    m.next = "trailer"
                for tag, buffer in self._buffers.items():
                    with m.If(buffer.has_cell):
                        m.next = f"{tag.name} tag"
            for tag, buffer in self._buffers.items():
                with m.State(f"{tag.name} tag"):
                    m.d.comb += [out.valid.eq(1), out.p.data.eq(tag), buffer.claim.eq(out.ready)]
                    with m.If(out.ready):
                        m.next = f"{tag.name} payload"
                with m.State(f"{tag.name} payload"):
                    m.d.comb += [out.valid.eq(buffer.o.valid), out.p.data.eq(buffer.o.payload)]
                    m.d.comb += buffer.o.ready.eq(out.ready)
                    with m.If(sent & index.all()):
                        m.next = "choose"
            with m.State("trailer"):
                m.d.comb += [out.valid.eq(1), out.p.data.eq(self._trailer().word_select(index, INNER_BITS))]
                with m.If(out.ready & (index == CELL_WORDS - 2)):
                    m.next = "settle"
            with m.State("settle"):  # with the clock into the next state, crc.LATENCY
                m.next = "seal"
            with m.State("seal"):
                m.d.comb += [out.valid.eq(1), out.p.data.eq(check.value), out.p.last.eq(1)]
                m.d.comb += self.receipt.ready.eq(out.ready)
                with m.If(out.ready):
                    m.next = "choose"
        return m

    def _trailer(self) -> Value:
        fields = {"tag": Tag.TRAILER, "version": protocol.VERSION, **asdict(self._capabilities)}
        fields |= {name: self.receipt.p[name] for name, _ in RECEIPT}
        return Cat(Cat(Value.cast(fields[name]), Const(0, bits))[:bits] for name, bits in protocol.TRAILER.items())
