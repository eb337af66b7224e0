"""From the packets of a request to a header and pixels."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from stereofg.backends.device import protocol
from stereofg.backends.device.protocol import ALIGNMENT_BYTES, CONTROL_BYTES, PACKET_BYTES, Status, Tag
from stereofg.parameters import SimilarityParameters, StereoParameters
from stereofg.parameters.limits import MAX_SIDE
from stereofg.parameters.similarity import BIN_BITS, STRIDES
from stereofg_hdl.device import crc
from stereofg_hdl.device.config import DeviceConfig
from stereofg_hdl.device.words import forward
from stereofg_hdl.streams import SIZE_BITS, SkidBuffer

HEADER = data.StructLayout(protocol.HEADER)
# What the receiver made of a header: the pipelines that it starts. If it starts none, only a trailer answers it.
SWITCHES = data.StructLayout({"stereo": 1, "similarity": 1})
RECEIPT = data.StructLayout({"status": 2, "received_crc": 32})
PIXEL_BYTE = data.StructLayout({"value": 8, "keep": 1})  # `keep` is clear in the padding after a frame

_CHECK_CLOCKS = 16  # for a header's CRC and limits, and for a multiplication of SIZE_BITS steps
_UNIT_BITS = exact_log2(ALIGNMENT_BYTES)


def pixel_word(bits: int) -> data.StructLayout:
    return data.StructLayout({"bytes": data.ArrayLayout(PIXEL_BYTE, bits // 8), "on": SWITCHES})


def settings(header: Any, name: str, kind: type[StereoParameters | SimilarityParameters]) -> Any:
    """The run-time fields of the pipeline `name`."""
    layout = data.StructLayout(kind.RUN_TIME_BITS)
    return data.View(layout, header[f"{name}_settings"][: layout.size])


class Receiver(wiring.Component):
    """Takes one request at a time, at a word a clock. It starts on the next without waiting for any reply.

    Ports
        i: words from the host.
        header: of the present request, steady from `start` until its receipt is taken.
        start: offered once for each header. Its payload is steady for as long as `header` is.
        o: the frame's pixels, in words of `pixel_word`, each with the pipelines that it is for.
        receipt: offered once the whole request is in, or its header has been turned down.
        busy: high from a header to its receipt.
    """

    def __init__(self, config: DeviceConfig) -> None:
        self._config, self._bytes = config, config.inner_bits // 8
        super().__init__(
            {
                "i": In(stream.Signature(config.inner_bits)),
                "header": Out(HEADER),
                "start": Out(stream.Signature(SWITCHES)),
                "o": Out(stream.Signature(pixel_word(config.inner_bits))),
                "receipt": Out(stream.Signature(RECEIPT)),
                "busy": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        words = self._mark_headers(m)
        m.submodules.crc = check = crc.Crc32(len(words.p.data))
        status = Signal(Status)
        m.d.sync += status.eq(
            Mux(check.value == crc.RESIDUE, Mux(self._within_limits(m), Status.DONE, Status.REFUSED), Status.DAMAGED)
        )

        index = Signal(range(PACKET_BYTES // self._bytes))  # of the word in its packet
        waited = Signal(range(_CHECK_CLOCKS))
        final_unit = Signal()  # the frame ends within these ALIGNMENT_BYTES
        counted = Signal()  # this word is part of the request
        m.d.comb += [check.data.eq(words.p.data), check.valid.eq(counted), self.receipt.p.received_crc.eq(check.value)]
        with m.If(counted):
            m.d.sync += index.eq(index + 1)

        with m.FSM() as fsm:
            with m.State("hunt"):
                m.d.comb += [words.ready.eq(1), counted.eq(words.valid & words.p.opens)]
                with m.If(counted):
                    m.next = "header"
            with m.State("header"):
                m.d.comb += [words.ready.eq(1), counted.eq(words.valid)]
                with m.If(words.valid & (index == CONTROL_BYTES // self._bytes - 1)):
                    m.next = "check"
            with m.State("check"):
                m.d.sync += [waited.eq(waited + 1), index.eq(0), self.receipt.p.status.eq(status)]
                m.d.sync += [
                    self.start.p[name].eq(self.header[name][0] & (status == Status.DONE)) for name, _ in SWITCHES
                ]
                with m.If(waited.all()):
                    m.next = "start"
            with m.State("start"):
                m.d.comb += self.start.valid.eq(1)
                with m.If(self.start.ready & self.start.payload.as_value().any()):
                    m.next = "prefix"
                with m.Elif(self.start.ready):
                    m.next = "receipt"
            with m.State("prefix"):  # the header has told all that a prefix does, and damage to one shows in the CRC
                m.d.comb += [words.ready.eq(1), counted.eq(words.valid)]
                with m.If(counted & self._ends_unit(index)):
                    m.next = "pixels"
            with m.State("pixels"):
                m.d.comb += [self.o.valid.eq(words.valid), words.ready.eq(self.o.ready)]
                m.d.comb += counted.eq(words.valid & words.ready)
                with m.If(counted & self._ends_unit(index) & final_unit):
                    m.d.sync += index.eq(0)
                    m.next = "settle"
                with m.Elif(counted & (index == PACKET_BYTES // self._bytes - 1)):
                    m.d.sync += index.eq(0)
                    m.next = "prefix"
            with m.State("settle"):  # with the clock into the next state, crc.LATENCY
                m.next = "receipt"
            with m.State("receipt"):
                m.d.comb += [self.receipt.valid.eq(1), check.clear.eq(self.receipt.ready)]
                with m.If(self.receipt.ready):
                    m.next = "hunt"

        with m.If(fsm.ongoing("hunt") | fsm.ongoing("header")):
            self._capture(m, index, words.p.data)
        left = self._count_bytes(m, fsm.ongoing("check"), self.o.valid & self.o.ready & self._ends_unit(index))
        m.d.comb += final_unit.eq(left[_UNIT_BITS:] == 0)
        self._mark_padding(m, words.p.data, index, final_unit, left[:_UNIT_BITS])
        m.d.sync += self.busy.eq(~fsm.ongoing("hunt"))
        return m

    def _ends_unit(self, index: Value) -> Value:
        """Whether a word is the last of ALIGNMENT_BYTES."""
        return self._word_in_unit(index).all()

    def _word_in_unit(self, index: Value) -> Value:
        return index[: exact_log2(ALIGNMENT_BYTES // self._bytes)]

    def _mark_headers(self, m: Module) -> Any:
        """The input, registered, with the wide comparison already made."""
        m.submodules.skid = skid = SkidBuffer(data.StructLayout({"data": len(self.i.payload), "opens": 1}))
        forward(m, self.i, skid.i, Cat(self.i.payload, self.i.payload[: 8 * protocol.TAG_BYTES] == Tag.HEADER))
        return skid.o

    def _capture(self, m: Module, index: Value, word: Value) -> None:
        for position in range(HEADER.size // len(word)):
            with m.If(index == position):
                m.d.sync += self.header.as_value().word_select(position, len(word)).eq(word)

    def _within_limits(self, m: Module) -> Value:
        """Whether the cores can take this header. Anything else might stall them, and the in-band reset with them."""
        config, header = self._config, self.header
        stereo = settings(header, "stereo", StereoParameters)
        similarity = settings(header, "similarity", SimilarityParameters)
        tests = {
            "version": header.version == protocol.VERSION,
            "width": (header.width != 0) & (header.width <= config.max_width),
            "height": (header.height != 0) & (header.height <= MAX_SIDE),
            "stereo": (stereo.disparities != 0) & (stereo.disparities <= config.capabilities.disparities),
            "similarity": similarity.stride.matches(*STRIDES) & similarity.bits.matches(*BIN_BITS),
        }
        good = Signal(data.StructLayout(dict.fromkeys(tests, 1)))
        m.d.sync += [good[name].eq(test) for name, test in tests.items()]
        size = good.width & good.height
        return (
            good.version
            & (~header.stereo[0] | size & good.stereo)
            & (~header.similarity[0] | size & good.similarity & (config.similarity is not None))
        )

    def _count_bytes(self, m: Module, multiplying: Value, unit_taken: Value) -> Value:
        """One less than the frame's bytes still to come. Shifts and adds leave the multipliers to the cores."""
        most = 2 * self._config.max_width * MAX_SIDE
        left, lines = Signal(range(max(most, 2 * ALIGNMENT_BYTES)), reset_less=True), Signal(SIZE_BITS, reset_less=True)
        line_bytes, started = Signal.like(left), Signal()
        m.d.sync += started.eq(multiplying)
        with m.If(multiplying & ~started):
            width = self.header.width[: self._config.max_width.bit_length()]
            m.d.sync += [left.eq(-1), lines.eq(self.header.height), line_bytes.eq(width << self.header.stereo[0])]
        with m.Elif(multiplying):
            m.d.sync += [
                left.eq(left + Mux(lines[0], line_bytes, 0)),
                lines.eq(lines >> 1),
                line_bytes.eq(line_bytes << 1),
            ]
        with m.Elif(unit_taken):
            m.d.sync += left.eq(left - ALIGNMENT_BYTES)
        return left

    def _mark_padding(self, m: Module, word: Value, index: Value, final_unit: Value, final_byte: Value) -> None:
        m.d.comb += self.o.p.on.eq(self.start.payload)
        for lane, byte in enumerate(self.o.p.bytes):
            place = Cat(Const(lane, exact_log2(self._bytes)), self._word_in_unit(index))
            m.d.comb += [byte.value.eq(word.word_select(lane, 8)), byte.keep.eq(~final_unit | (place <= final_byte))]
