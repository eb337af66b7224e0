"""Walking over the tiles of a frame, and scanning the offsets of each."""

from dataclasses import asdict

from amaranth.hdl import Module, Mux, Shape, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from stereofg.parameters.similarity import MARGIN, REACH, STRIDES, SimilarityParameters
from stereofg_hdl.pipeline import delay, less, lesser, register
from stereofg_hdl.similarity.flow import count_items, look_up
from stereofg_hdl.similarity.schedule import BIN_NUMBER_BITS, STEPS
from stereofg_hdl.similarity.tiling import LINE_BITS, STRIDE, Tiling
from stereofg_hdl.streams import SIZE_BITS, settings_stream

_RUN_FIELDS = {"bin": BIN_NUMBER_BITS, "run_starts": 1, "run_ends": 1, "merges": 1}
# What the bin minima must do with an SSD: the fields of a `Step`, and the half of their memory to use.
RUN = data.StructLayout({**_RUN_FIELDS, "half": 1})
_OFFSET = Shape.cast(range(-MARGIN, MARGIN + 1))
_STEP = data.StructLayout({"x": _OFFSET, "y": _OFFSET, "reference": 1, **_RUN_FIELDS})

SCAN_CLOCKS = len(STEPS) + 2  # one to take the tile, and one to pass it on
# The scan may still be on the sampled line before the walker's, and reads MARGIN lines above that.
_MOST_LINES_AHEAD = 2**LINE_BITS - MARGIN - max(STRIDES)


class TileWalker(wiring.Component):
    """Gives the tiles of each sampled line, once the line store holds all that they depend on.

    Ports
        settings: one item a frame.
        line_stored: strobe: the line store has one more line.
        room: whether the store may take another line. It answers to `line_stored` in 2 clocks.
        o: stream of `tiling.tile`.

    Rate: a tile in 3 clocks, and a few more between lines.
    """

    def __init__(self, tiling: Tiling) -> None:
        self.tiling = tiling
        inputs = {"settings": In(settings_stream(SimilarityParameters.RUN_TIME_BITS)), "line_stored": In(1)}
        super().__init__({**inputs, "room": Out(1), "o": Out(stream.Signature(self.tiling.tile))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        settings, tile, lanes = self.settings.payload, self.o.payload, self.tiling.lanes
        origin, marks = tile.origin, tile.marks
        # Those that follow the tile's line in the frame, and its first pixel in the line.
        rows_after, cols_after = Signal(SIZE_BITS), Signal(SIZE_BITS)
        last_column, skipped = Signal(SIZE_BITS), Signal(STRIDE)

        steps_down = Signal()
        ahead = Signal(range(_MOST_LINES_AHEAD + 1))  # stored lines, from the tile's own on
        m.d.sync += [ahead.eq(ahead + self.line_stored - steps_down), self.room.eq(ahead < _MOST_LINES_AHEAD)]

        with m.FSM():
            with m.State("frame"):
                m.d.comb += self.settings.ready.eq(1)
                m.d.sync += [last_column.eq(settings.width - 1), rows_after.eq(settings.height - 1), tile.above.eq(0)]
                m.d.sync += [marks.stride.eq(settings.stride), marks.coarse.eq(settings.bits == 4)]
                with m.If(self.settings.valid):
                    m.next = "line"
            with m.State("line"):
                m.d.sync += [cols_after.eq(last_column), origin.segment.eq(0), origin.shift.eq(0), skipped.eq(0)]
                m.d.sync += tile.below.eq(lesser(rows_after, MARGIN))
                m.next = "tile"
            with m.State("tile"):
                ends_line = less(cols_after, lanes)
                m.d.sync += [marks.eol.eq(ends_line), marks.eof.eq(ends_line & less(tile.below, marks.stride))]
                m.d.sync += marks.last.eq(Mux(ends_line, cols_after, lanes - 1) & -marks.stride)
                with m.If(less(tile.below, ahead)):
                    m.next = "offer"
            with m.State("offer"):
                m.d.comb += self.o.valid.eq(1)
                with m.If(self.o.ready):
                    m.next = "across"
            with m.State("across"):
                m.d.sync += [cols_after.eq(cols_after - lanes), origin.shift.eq(origin.shift + lanes)]
                with m.If(origin.shift == self.tiling.segment_width - lanes):
                    m.d.sync += [origin.segment.eq(origin.segment + 1), origin.shift.eq(0)]
                m.next = "tile"
                with m.If(marks.eol):
                    m.next = "down"
            with m.State("down"):
                m.d.comb += steps_down.eq(1)
                m.d.sync += [origin.line.eq(origin.line + 1), rows_after.eq(rows_after - 1), skipped.eq(skipped + 1)]
                m.d.sync += tile.above.eq(tile.above + (tile.above != MARGIN))
                with m.If(skipped == tile.below):
                    m.next = "frame"
                with m.Elif(skipped + 1 == marks.stride):
                    m.next = "line"
        return m


class Scanner(wiring.Component):
    """Goes through the steps of the schedule for each tile.

    Ports
        i: stream of tiles.
        fetch: for the line store, the pixels of each step. Lines outside the frame repeat its nearest.
        reference, run: with `fetch`, what the lanes must do with those pixels.
        o: stream of each tile's marks, once its last step has begun. No other scan starts until they are taken.

    Latency: LATENCY clocks from the start of a step to `fetch`. Rate: a tile in SCAN_CLOCKS.
    """

    LATENCY = 4

    def __init__(self, tiling: Tiling) -> None:
        outputs = {"fetch": Out(tiling.fetch), "reference": Out(1), "run": Out(RUN)}
        super().__init__({"i": In(stream.Signature(tiling.tile)), **outputs, "o": Out(stream.Signature(tiling.marks))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        taken, half = self.i.valid & self.i.ready, Signal()
        busy, scanning, tile = Signal(), Signal(), Signal.like(self.i.payload, reset_less=True)
        index, ends = count_items(m, scanning, len(STEPS), "index")
        m.d.comb += [self.i.ready.eq(~busy), self.o.payload.eq(tile.marks)]
        with m.If(taken):
            m.d.sync += [busy.eq(1), scanning.eq(1), tile.eq(self.i.payload)]
        with m.If(ends):
            m.d.sync += [scanning.eq(0), self.o.valid.eq(1), half.eq(~half)]
        with m.If(self.o.valid & self.o.ready):
            m.d.sync += [self.o.valid.eq(0), busy.eq(0)]

        # Between scans the index rests on step 0, which ends no run and so changes no bin.
        step = look_up(m, _STEP, [asdict(step) for step in STEPS], index, "schedule")
        self._fetch(m, step, tile)
        step = delay(m, step, 2, "step")
        m.d.comb += [self.run[name].eq(step[name]) for name in _RUN_FIELDS]
        m.d.comb += [self.run.half.eq(delay(m, half, self.LATENCY, "half")), self.reference.eq(step.reference)]
        return m

    def _fetch(self, m: Module, step: Value, tile: Value) -> None:
        """2 clocks after `step`. By then `tile` may be the next one."""
        top = register(m, -tile.above, "top")
        y = Mux(less(step.y, top), top, lesser(step.y, tile.below.as_unsigned()))
        origin = register(m, tile.origin, "origin")
        fetch = Signal.like(self.fetch, reset_less=True)
        m.d.sync += [fetch.line.eq(origin.line + register(m, y, "y")), fetch.segment.eq(origin.segment)]
        m.d.sync += fetch.shift.eq(origin.shift + register(m, step.x + REACH, "x"))
        m.d.comb += self.fetch.eq(fetch)
