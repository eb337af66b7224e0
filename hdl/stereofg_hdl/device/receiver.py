"""From the cells of a request to a header and pixels."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from stereofg.backends.device import protocol
from stereofg.backends.device.protocol import Status, Tag
from stereofg.parameters import SimilarityParameters, StereoParameters
from stereofg.parameters.limits import MAX_SIDE
from stereofg.parameters.similarity import BIN_BITS, STRIDES
from stereofg_hdl.device import crc
from stereofg_hdl.device.config import DeviceConfig
from stereofg_hdl.device.words import CELL_WORDS, INNER_BITS, forward
from stereofg_hdl.streams import PIXEL_PAIR, SIZE_BITS, SkidBuffer

HEADER = data.StructLayout(protocol.HEADER)
RECEIPT = data.StructLayout({"sequence": 32, "status": 2, "received_crc": 32})


def settings(header: Any, name: str, kind: type[StereoParameters | SimilarityParameters]) -> Any:
    """The run-time fields of the pipeline `name`."""
    layout = data.StructLayout(kind.RUN_TIME_BITS)
    return data.View(layout, header[f"{name}_settings"][: layout.size])


class Receiver(wiring.Component):
    """Takes one request at a time, at a pixel a clock and a clock more for each cell.

    Ports:
        i: words from the host.
        header: of the present request, steady from `start` until its receipt is taken.
        start: strobe for a sound header that turns a pipeline on.
        o: the frame's pixels. Without stereo, `right` has no meaning.
        receipt: offered once the whole request is in, or its header has been turned down.
        busy: high from a header to its receipt.
    """

    i: In(stream.Signature(INNER_BITS))
    header: Out(HEADER)
    start: Out(1)
    o: Out(stream.Signature(PIXEL_PAIR))
    receipt: Out(stream.Signature(RECEIPT))
    busy: Out(1)

    def __init__(self, config: DeviceConfig) -> None:
        self._config = config
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        words = self._classify(m)
        m.submodules.crc = check = crc.Crc32()
        sound, within_limits = Signal(), Signal()
        m.d.sync += [sound.eq(check.value == crc.SEALED), within_limits.eq(self._within_limits(m)), self.start.eq(0)]

        index = Signal(range(CELL_WORDS))  # of the word in its cell; between cells, of clocks waited
        cell_end = index.all()
        settled = index[(crc.LATENCY + 1).bit_length()]
        counted = Signal()  # this word is part of the request
        m.d.comb += [check.data.eq(words.p.data), check.valid.eq(counted)]
        with m.If(counted):
            m.d.sync += index.eq(index + 1)
        word_end, frame_end = self._unpack(m, words.p.data)
        m.d.comb += [self.receipt.p.sequence.eq(self.header.sequence), self.receipt.p.received_crc.eq(check.value)]

        with m.FSM() as fsm:
            with m.State("hunt"):
                m.d.comb += [words.ready.eq(1), counted.eq(words.valid & words.p.opens)]
                with m.If(counted):
                    m.next = "header"
            with m.State("header"):
                m.d.comb += [words.ready.eq(1), counted.eq(words.valid)]
                self._capture(m, index, words.p.data)
                with m.If(words.valid & cell_end):
                    m.next = "check"
            with m.State("check"):
                m.d.sync += index.eq(index + 1)
                with m.If(settled):
                    m.d.sync += index.eq(0)
                    m.d.sync += self.receipt.p.status.eq(
                        Mux(sound, Mux(within_limits, Status.DONE, Status.REFUSED), Status.DAMAGED)
                    )
                    m.next = "settle"
                    with m.If(sound & within_limits & (self.header.stereo[0] | self.header.similarity[0])):
                        m.d.sync += self.start.eq(1)
                        m.next = "tag"
            with m.State("tag"):  # a wrong tag shows in the CRC
                m.d.comb += [words.ready.eq(1), counted.eq(words.valid & ~words.p.filler)]
                with m.If(counted):
                    m.next = "pixels"
            with m.State("pixels"):
                m.d.comb += [
                    self.o.valid.eq(words.valid),
                    words.ready.eq(self.o.ready & word_end),
                    counted.eq(words.valid & words.ready),
                ]
                with m.If(counted & cell_end & frame_end):
                    m.next = "settle"
                with m.Elif(counted & cell_end):
                    m.next = "tag"
                with m.Elif(counted & frame_end):
                    m.next = "padding"
            with m.State("padding"):
                m.d.comb += [words.ready.eq(1), counted.eq(words.valid)]
                with m.If(words.valid & cell_end):
                    m.next = "settle"
            with m.State("settle"):
                m.d.sync += index.eq(index + 1)
                with m.If(settled):
                    m.d.sync += index.eq(0)
                    m.next = "receipt"
            with m.State("receipt"):
                m.d.comb += [self.receipt.valid.eq(1), check.clear.eq(self.receipt.ready)]
                with m.If(self.receipt.ready):
                    m.next = "hunt"
        m.d.sync += self.busy.eq(~fsm.ongoing("hunt"))
        return m

    def _classify(self, m: Module) -> Any:
        """The input, registered, with the wide comparisons already made."""
        m.submodules.skid = skid = SkidBuffer(data.StructLayout({"data": INNER_BITS, "opens": 1, "filler": 1}))
        forward(m, self.i, skid.i, Cat(self.i.payload, self.i.payload == Tag.HEADER, self.i.payload == 0))
        return skid.o

    def _capture(self, m: Module, index: Value, word: Value) -> None:
        for position in range(1, HEADER.size // INNER_BITS):
            with m.If(index == position):
                m.d.sync += self.header.as_value().word_select(position, INNER_BITS).eq(word)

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

    def _unpack(self, m: Module, word: Value) -> tuple[Value, Value]:
        """Drive `o` from `word`. Returns whether this pixel is the last of its word, and of its frame."""
        header = self.header
        byte = Signal(2)
        columns, rows = Signal(SIZE_BITS, reset_less=True), Signal(SIZE_BITS, reset_less=True)  # still to come
        one_column, line_end, last_line, word_full = Signal(), Signal(), Signal(), Signal()
        m.d.sync += one_column.eq(header.width == 1)
        m.d.comb += [
            self.o.p.left.eq(word.word_select(byte, 8)),
            self.o.p.right.eq(Mux(byte[1], word[24:], word[8:16])),
        ]
        with m.If(self.start):
            m.d.sync += [byte.eq(0), word_full.eq(0), columns.eq(header.width), rows.eq(header.height)]
            m.d.sync += [line_end.eq(one_column), last_line.eq(header.height == 1)]
        with m.Elif(self.o.valid & self.o.ready):
            m.d.sync += byte.eq(byte + Mux(header.stereo[0], 2, 1))
            m.d.sync += word_full.eq(byte == Mux(header.stereo[0], 0, 2))
            m.d.sync += [columns.eq(columns - 1), line_end.eq(columns == 2)]
            with m.If(line_end):
                m.d.sync += [columns.eq(header.width), line_end.eq(one_column)]
                m.d.sync += [rows.eq(rows - 1), last_line.eq(rows == 2)]
        frame_end = line_end & last_line
        return word_full | frame_end, frame_end
