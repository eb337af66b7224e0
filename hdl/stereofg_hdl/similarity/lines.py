"""The lines of the frame, stored so that any run of pixels that a scan needs can be read in one clock."""

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from stereofg.parameters.similarity import MARGIN
from stereofg_hdl.memories import READ_CLOCKS, Ram
from stereofg_hdl.pipeline import delay, register
from stereofg_hdl.similarity.flow import count_items, flow
from stereofg_hdl.similarity.tiling import LINE_BITS, Tiling
from stereofg_hdl.streams import SIZE_BITS, settings_stream

# A pixel of a padded line. The two flags mark the last pixel of a stored segment, and that of the line.
PADDED = data.StructLayout({"pixel": 8, "segment_ends": 1, "eol": 1})


class LinePadder(wiring.Component):
    """Repeats the first pixel of each line MARGIN times, and its last up to the end of a stored segment.

    Ports
        settings: one item a frame: `width` and `height`.
        i: the frame's pixels, in raster order.
        room: whether another line may begin. It must answer to the `eol` of a line within 2 clocks.
        o: flow of `PADDED` pixels.

    Latency: 1 clock. Rate: a padded pixel a clock, and 3 more clocks a line.
    """

    def __init__(self, tiling: Tiling) -> None:
        self.tiling = tiling
        inputs = {"settings": In(settings_stream({})), "i": In(stream.Signature(8)), "room": In(1)}
        super().__init__({**inputs, "o": Out(flow(PADDED))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        width, rows_left, cols_left = (Signal(SIZE_BITS, name=name) for name in ("width", "rows_left", "cols_left"))
        gives, in_margin, reads, padded = Signal(), Signal(), Signal(), Signal()
        _, margin_ends = count_items(m, gives & in_margin, MARGIN, "margin")

        missing = Signal(range(self.tiling.stored_width))  # pixels of the segment that follow this one
        segment_ends = missing == 0
        with m.If(gives):
            m.d.sync += missing.eq(Mux(segment_ends, self.tiling.segment_width - 1, missing - 1))
        with m.If(reads):
            m.d.sync += self.o.payload.pixel.eq(self.i.payload)
        m.d.sync += [self.o.valid.eq(gives), self.o.payload.segment_ends.eq(segment_ends)]
        m.d.sync += self.o.payload.eol.eq(padded & segment_ends)

        with m.FSM():
            with m.State("frame"):
                m.d.comb += self.settings.ready.eq(1)
                m.d.sync += [width.eq(self.settings.payload.width), rows_left.eq(self.settings.payload.height)]
                with m.If(self.settings.valid):
                    m.next = "line"
            with m.State("line"):
                m.d.sync += [cols_left.eq(width), missing.eq(self.tiling.stored_width - 1)]
                with m.If(rows_left == 0):
                    m.next = "frame"
                with m.Elif(self.room & self.i.valid):
                    m.next = "left margin"
            with m.State("left margin"):
                m.d.comb += [gives.eq(1), in_margin.eq(1), reads.eq(1)]
                with m.If(margin_ends):
                    m.next = "pixels"
            with m.State("pixels"):
                m.d.comb += [self.i.ready.eq(1), gives.eq(self.i.valid), reads.eq(1)]
                with m.If(self.i.valid):
                    m.d.sync += cols_left.eq(cols_left - 1)
                    with m.If(cols_left == 1):
                        m.next = "right margin"
            with m.State("right margin"):
                m.d.comb += [gives.eq(1), in_margin.eq(1), padded.eq(margin_ends)]
                with m.If(margin_ends & segment_ends):
                    m.next = "line ended"
                with m.Elif(margin_ends):
                    m.next = "rest of segment"
            with m.State("rest of segment"):
                m.d.comb += [gives.eq(1), padded.eq(1)]
                with m.If(segment_ends):
                    m.next = "line ended"
            with m.State("line ended"):
                m.d.sync += rows_left.eq(rows_left - 1)
                m.next = "asking for room"
            with m.State("asking for room"):
                m.next = "line"
        return m


class LineStore(wiring.Component):
    """A ring of the latest 64 padded lines. A word of its memory is a whole segment with both of its margins.

    Ports
        i: flow from a `LinePadder`. The first line after a reset is line 0.
        fetch: which pixels to read. A line can be read 2 clocks after its `eol`.
        pixels: `tiling.columns` of them.

    Latency: `latency` clocks from `fetch`. Rate: a fetch and a pixel of `i` on every clock.
    """

    def __init__(self, tiling: Tiling) -> None:
        self.tiling = tiling
        self.latency = READ_CLOCKS + tiling.fetch["shift"].width
        pixels = data.ArrayLayout(8, tiling.columns)
        super().__init__({"i": In(flow(PADDED)), "fetch": In(tiling.fetch), "pixels": Out(pixels)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        word = Signal(8 * self.tiling.stored_width, reset_less=True)
        line, segment = Signal(LINE_BITS), Signal.like(self.fetch.segment)
        complete, eol = Signal(), register(m, self.i.payload.eol, "eol")
        m.d.sync += complete.eq(self.i.valid & self.i.payload.segment_ends)
        with m.If(self.i.valid):
            m.d.sync += word.eq(Cat(word[8:], self.i.payload.pixel))
        with m.If(complete):
            m.d.sync += [line.eq(line + eol), segment.eq(Mux(eol, 0, segment + 1))]

        address = Cat(line, segment)
        m.submodules.ring = ring = Ram(len(word), address_bits=len(address), depth=self.tiling.segments << LINE_BITS)
        m.d.comb += [ring.write_address.eq(address), ring.write_data.eq(word), ring.write_enable.eq(complete)]
        m.d.comb += ring.read_address.eq(Cat(self.fetch.line, self.fetch.segment))
        m.d.comb += self.pixels.eq(self._funnel(m, register(m, ring.read_data, "fetched")))
        return m

    def _funnel(self, m: Module, pixels: Value) -> Value:
        """A funnel shifter with a clock for each bit of the shift. Each stage keeps only what the next can reach."""
        shift = self.fetch.shift
        for stage, bit in enumerate(reversed(range(len(shift)))):
            kept = 8 * (self.tiling.columns + 2**bit - 1)
            near, far = pixels[:kept], pixels[8 << bit :][:kept]
            shifts = delay(m, shift[bit], READ_CLOCKS + stage, f"shift_{bit}")
            pixels = register(m, Cat(Mux(shifts, far, near[: len(far)]), near[len(far) :]), f"funnel_{bit}")
        return pixels
