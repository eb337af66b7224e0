"""Choosing the lines to describe, and padding them."""

from amaranth.hdl import Module, ShapeLike, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from stereofg.parameters.similarity import MARGIN, PATCH, SimilarityParameters
from stereofg_hdl.streams import SIZE_BITS, image_stream, settings_stream

# What the output needs to know of a descriptor.
MARKS = data.StructLayout({"coarse": 1, "eol": 1, "eof": 1})
# A line's first descriptor is complete with this padded column. Running sums start a patch and one column earlier.
FIRST_COMPLETE = 2 * MARGIN
FIRST_CORRELATED = FIRST_COMPLETE - PATCH


class ColumnFeed(wiring.Component):
    """Drops the lines that the stride skips, and repeats each other line's first and last item MARGIN more times.

    Ports
        settings: one item a frame.
        i: image stream of `shape`, an item a pixel. `i.ready` comes straight from a register.
        o: stream of padded lines. `correlate` is set where the lanes must make a pass, and `keep` where that pass
            completes a descriptor that the stride samples, whose `marks` it then carries.

    Latency: none. Rate: 2 clocks an item given, 1 an item dropped, and 2 more a line.
    """

    def __init__(self, shape: ShapeLike) -> None:
        item = data.StructLayout({"data": shape, "correlate": 1, "keep": 1, "marks": MARKS})
        super().__init__(
            {
                "settings": In(settings_stream(SimilarityParameters.RUN_TIME_BITS)),
                "i": In(image_stream(shape)),
                "o": Out(stream.Signature(item)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        settings, item = self.settings.payload, self.o.payload
        width, rows_left, columns_left = (Signal(SIZE_BITS, name=name) for name in ("width", "rows", "columns"))
        phase_mask, row_phase, column_phase = (Signal(2, name=name) for name in ("mask", "row_phase", "column_phase"))
        padded = Signal(range(FIRST_COMPLETE + 1))  # columns given, up to FIRST_COMPLETE
        line_ends, complete = Signal(), padded == FIRST_COMPLETE

        m.d.comb += [item.data.eq(self.i.payload.data), item.correlate.eq(padded >= FIRST_CORRELATED)]
        m.d.comb += item.keep.eq(complete & (column_phase == 0))
        m.d.comb += item.marks.eol.eq(columns_left <= phase_mask)
        m.d.comb += item.marks.eof.eq(item.marks.eol & (rows_left <= phase_mask))

        with m.FSM():
            with m.State("frame"):
                m.d.comb += self.settings.ready.eq(1)
                m.d.sync += [width.eq(settings.width), rows_left.eq(settings.height - 1), row_phase.eq(0)]
                m.d.sync += [phase_mask.eq(settings.stride - 1), item.marks.coarse.eq(settings.bits == 4)]
                with m.If(self.settings.valid):
                    m.next = "line"
            with m.State("line"):
                m.d.sync += [padded.eq(0), column_phase.eq(0), columns_left.eq(width + FIRST_COMPLETE - 1)]
                m.d.sync += line_ends.eq(0)
                with m.If(row_phase == 0):
                    m.next = "give"
                with m.Else():
                    m.d.sync += self.i.ready.eq(1)
                    m.next = "drop"
            with m.State("drop"):
                with m.If(self.i.valid & self.i.payload.eol):
                    m.d.sync += self.i.ready.eq(0)
                    m.next = "line ended"
            with m.State("give"):
                m.d.comb += self.o.valid.eq(self.i.valid)
                with m.If(self.o.valid & self.o.ready):
                    m.d.sync += self.i.ready.eq(line_ends | (padded >= MARGIN) & ~self.i.payload.eol)
                    m.next = "step"
            with m.State("step"):
                m.d.sync += [self.i.ready.eq(0), columns_left.eq(columns_left - 1), line_ends.eq(columns_left == 1)]
                m.d.sync += [padded.eq(padded + ~complete), column_phase.eq(column_phase + complete & phase_mask)]
                m.next = "give"
                with m.If(line_ends):
                    m.next = "line ended"
            with m.State("line ended"):
                m.d.sync += [rows_left.eq(rows_left - 1), row_phase.eq(row_phase + 1 & phase_mask)]
                m.next = "line"
                with m.If(rows_left == 0):
                    m.next = "frame"
        return m
