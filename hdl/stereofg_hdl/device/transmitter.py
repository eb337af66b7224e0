"""From a core's output to the packets of a reply."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from stereofg.backends.device import protocol
from stereofg.backends.device.protocol import (
    ALIGNMENT_BYTES,
    CONTROL_BYTES,
    CRC_BYTES,
    PAYLOAD_BYTES,
    PREFIX_BYTES,
    Tag,
)
from stereofg_hdl.device import crc
from stereofg_hdl.device.config import DeviceConfig
from stereofg_hdl.device.queue import PacketQueue
from stereofg_hdl.device.receiver import RECEIPT
from stereofg_hdl.device.words import Padder, chain, forward, word
from stereofg_hdl.streams import SkidBuffer

JOB = data.StructLayout({"sequence": 32, "has_data": 1})

_BUFFER_BYTES = 4096  # two packets and more: a core fills one while the link takes the other
_BUFFER_LEAST_WORDS = 512  # a block RAM is no less deep


def _packet_word(bits: int) -> data.StructLayout:
    """`last` marks the final word of a packet. With it, `short` marks a packet of less than PACKET_BYTES."""
    return data.StructLayout({"data": bits, "last": 1, "short": 1})


def _record(layout: Mapping[str, int], fields: Mapping[str, Any]) -> Value:
    return Cat(Cat(Value.cast(fields[name]), Const(0, bits))[:bits] for name, bits in layout.items())


class Transmitter(wiring.Component):
    """Sends one core's part of each reply: data packets with `tag`, then a trailer.

    Ports
        jobs: stream with an item for each reply. One without data is answered by a trailer alone.
        i: stream of words, with `last` on the final one of a reply.
        receipts: stream with the receiver's receipt for each job.
        o: stream of the packets' words.
        busy: high while a job is waiting.

    Two jobs can wait, so a core starts on a frame while the end of the one before is on its way out.
    Rate: a word a clock, and a clock more for each packet.
    """

    def __init__(self, tag: Tag, config: DeviceConfig) -> None:
        self._tag, self._capabilities, self._bits = tag, config.capabilities, config.inner_bits
        super().__init__(
            {
                "jobs": In(stream.Signature(JOB)),
                "i": In(stream.Signature(word(self._bits))),
                "receipts": In(stream.Signature(RECEIPT)),
                "o": Out(stream.Signature(_packet_word(self._bits))),
                "busy": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        bits, size = self._bits, self._bits // 8
        m.submodules.jobs = jobs = SkidBuffer(JOB)
        m.submodules.receipts = receipts = SkidBuffer(RECEIPT)
        wiring.connect(m, wiring.flipped(self.jobs), jobs.i)
        wiring.connect(m, wiring.flipped(self.receipts), receipts.i)
        depth = max(_BUFFER_BYTES // size, _BUFFER_LEAST_WORDS)
        m.submodules.queue = queue = PacketQueue(
            bits, packet_words=PAYLOAD_BYTES // size, address_bits=exact_log2(depth)
        )
        chain(m, self.i, {"padder": Padder(bits, ALIGNMENT_BYTES // size)}, queue.i)
        m.submodules.skid = skid = SkidBuffer(_packet_word(bits))
        wiring.connect(m, skid.o, wiring.flipped(self.o))
        m.d.comb += self.busy.eq(jobs.o.valid)

        out, job, packet = skid.i, jobs.o, queue.packets
        m.submodules.crc = check = crc.Crc32(bits)
        m.d.comb += check.data.eq(out.p.data)
        position, index = Signal(range(CONTROL_BYTES // size)), Signal(protocol.PREFIX["index"])
        length = packet.p.words.shift_left(exact_log2(size))
        prefix = {"tag": self._tag, "sequence": job.p.sequence, "index": index, "length": length}
        with m.If(out.valid & out.ready):
            m.d.sync += position.eq(position + 1)

        with m.FSM():
            with m.State("wait"):
                m.d.sync += position.eq(0)
                with m.If(job.valid & ~job.p.has_data):
                    m.next = "await receipt"
                with m.Elif(job.valid & packet.valid):
                    m.next = "prefix"
            with m.State("prefix"):
                m.d.comb += [
                    out.valid.eq(1),
                    out.p.data.eq(_record(protocol.PREFIX, prefix).word_select(position, bits)),
                ]
                with m.If(out.ready & (position == PREFIX_BYTES // size - 1)):
                    m.next = "payload"
            with m.State("payload"):
                forward(m, queue.o, out, Cat(queue.o.payload, packet.p.words != PAYLOAD_BYTES // size))
                m.d.comb += check.valid.eq(out.valid & out.ready)
                with m.If(out.valid & out.ready & out.p.last):
                    m.d.comb += packet.ready.eq(1)
                    m.d.sync += index.eq(index + 1)
                    m.next = "wait"
                    with m.If(packet.p.last):
                        m.next = "await receipt"
            with m.State("await receipt"):
                m.d.sync += [position.eq(0), index.eq(0)]
                with m.If(receipts.o.valid):
                    m.next = "trailer"
            with m.State("trailer"):
                trailer = self._trailer(job.payload, receipts.o.payload)
                m.d.comb += [out.valid.eq(1), out.p.data.eq(trailer.word_select(position, bits))]
                m.d.comb += check.valid.eq(out.ready)
                with m.If(out.ready & (position == CONTROL_BYTES // size - 2)):
                    m.next = "settle"
            with m.State("settle"):  # with the clock into the next state, crc.LATENCY
                m.next = "append CRC"
            with m.State("append CRC"):
                zeros = size - CRC_BYTES  # that share the last word with it
                final = Cat(Const(0, 8 * zeros), crc.after_zeros(check.value, zeros))
                m.d.comb += [out.valid.eq(1), out.p.data.eq(final), out.p.last.eq(1), out.p.short.eq(1)]
                with m.If(out.ready):
                    m.d.comb += [job.ready.eq(1), receipts.o.ready.eq(1), check.clear.eq(1)]
                    m.next = "wait"
        return m

    def _trailer(self, job: Any, receipt: Any) -> Value:
        fields = {"tag": Tag.TRAILER, "sequence": job.sequence, "version": protocol.VERSION}
        fields |= {"status": receipt.status, "received_crc": receipt.received_crc}
        fields |= {"stream": Mux(job.has_data, self._tag, 0), **asdict(self._capabilities)}
        return _record(protocol.TRAILER, fields)


class PacketArbiter(wiring.Component):
    """Merges the output of one or two Transmitters. They take turns, a whole packet at a time.

    Ports: `sources`, their streams; `o`, a stream of `word` with `last` on the final one of each short packet.
    Latency: none. Rate: a word a clock, and a clock more at a change of source.
    """

    def __init__(self, bits: int, count: int) -> None:
        sources = In(stream.Signature(_packet_word(bits))).array(count)
        super().__init__({"sources": sources, "o": Out(stream.Signature(word(bits)))})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        turn, sending = Signal(range(len(self.sources))), Signal()
        for number, source in enumerate(self.sources):
            other = self.sources[number - 1]
            with m.If(turn == number):
                forward(m, source, self.o, Cat(source.p.data, source.p.last & source.p.short))
                finished = source.valid & source.ready & source.p.last
                m.d.sync += sending.eq((sending | source.valid) & ~finished)
                with m.If(other.valid & (finished | ~sending & ~source.valid)):
                    m.d.sync += turn.eq(turn + 1)
        return m
