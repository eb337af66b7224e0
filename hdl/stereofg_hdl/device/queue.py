"""A queue that cuts a stream into packets."""

from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.lib import data, fifo, stream, wiring
from amaranth.lib.wiring import In, Out

from stereofg_hdl.device.words import forward, word
from stereofg_hdl.memories import Fifo
from stereofg_hdl.streams import SkidBuffer

_WAITING_PACKETS = 4


class PacketQueue(wiring.Component):
    """Cuts messages into packets of `packet_words`, or fewer at a message's end, and holds each until it is whole.

    So a packet's length is known before its first word leaves, and a packet that has begun never waits for its source.

    Ports
        i: stream of `word`, with `last` on the final one of a message.
        packets: stream with an item for each whole packet: its length in `words`, and whether it is a message's `last`.
        o: stream of `word`, with `last` on the final one of each packet.

    Rate: a word a clock. It holds `2**address_bits` words.
    """

    def __init__(self, bits: int, *, packet_words: int, address_bits: int) -> None:
        self._packet_words, self._address_bits = packet_words, address_bits
        words = stream.Signature(word(bits))
        summary = data.StructLayout({"words": range(packet_words + 1), "last": 1})
        super().__init__({"i": In(words), "packets": Out(stream.Signature(summary)), "o": Out(words)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        shape = self.i.payload.shape()
        m.submodules.front = front = SkidBuffer(shape)
        m.submodules.words = words = Fifo(shape, address_bits=self._address_bits)
        m.submodules.back = back = SkidBuffer(shape)
        m.submodules.whole = whole = fifo.SyncFIFOBuffered(
            width=self.packets.payload.shape().size, depth=_WAITING_PACKETS
        )
        wiring.connect(m, wiring.flipped(self.i), front.i)
        wiring.connect(m, words.o, back.i)
        wiring.connect(m, back.o, wiring.flipped(self.o))
        forward(m, whole.r_stream, self.packets, whole.r_data)

        length, full = Signal.like(self.packets.p.words, init=1), Signal()  # with the word that is on offer
        ends = full | front.o.p.last
        m.d.comb += [front.o.ready.eq(words.i.ready & whole.w_rdy), words.i.valid.eq(front.o.valid & whole.w_rdy)]
        m.d.comb += [words.i.payload.eq(Cat(front.o.p.data, ends)), whole.w_data.eq(Cat(length, front.o.p.last))]
        with m.If(front.o.valid & front.o.ready):
            m.d.sync += [length.eq(length + 1), full.eq(length == self._packet_words - 1)]
            with m.If(ends):
                m.d.comb += whole.w_en.eq(1)
                m.d.sync += [length.eq(1), full.eq(0)]
        return m
