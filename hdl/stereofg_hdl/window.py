"""Line buffers, and the sliding window on top of them."""

from amaranth.hdl import Cat, Module, Mux, Shape, ShapeLike, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from stereofg_hdl.memories import LineRam
from stereofg_hdl.pipeline import register
from stereofg_hdl.streams import image_stream, settings_stream

# A word is written back this many clocks after it is read, so narrower lines must be slowed down.
_WRITE_BACK_CLOCKS = 3


def line_clocks(width: int) -> int:
    """The clocks that a `LineBuffer` or a `Window` takes for a line."""
    return width * _WRITE_BACK_CLOCKS if width < _WRITE_BACK_CLOCKS else width


class _RasterScan(wiring.Component):
    """For each item of `settings`, the positions of that frame and of `extra` lines below it."""

    def __init__(self, *, extra: int, max_width: int) -> None:
        self._extra = extra
        flags = dict.fromkeys(("eol", "eof", "top", "below", "primed", "narrow"), 1)
        position = data.StructLayout({"x": range(max(max_width, 2)), **flags})
        super().__init__({"settings": In(settings_stream({})), "o": Out(stream.Signature(position))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        size, at, extra = self.settings.payload, self.o.payload, self._extra
        before_last = Signal.like(at.x, reset_less=True)
        one_wide = Signal(reset_less=True)
        lines_left = Signal.like(size.height, reset_less=True)
        # Thermometer codes: bit n is set from line n on, and from the frame's last line + n on.
        begun = Signal(extra + 2, reset_less=True)
        ended = Signal(extra + 2, reset_less=True)

        m.d.comb += [at.top.eq(~begun[1]), at.primed.eq(begun[extra]), at.below.eq(ended[1])]
        m.d.comb += [at.eof.eq(at.eol & ended[extra]), self.settings.ready.eq(~self.o.valid)]
        x, eol, narrow = Signal.like(at.x, reset_less=True), Signal(reset_less=True), Signal(reset_less=True)
        m.d.comb += [at.x.eq(x), at.eol.eq(eol), at.narrow.eq(narrow)]

        with m.If(~self.o.valid):
            m.d.sync += [self.o.valid.eq(self.settings.valid), x.eq(0), eol.eq(size.width == 1)]
            m.d.sync += [before_last.eq(size.width - 2), one_wide.eq(size.width == 1)]
            m.d.sync += narrow.eq(size.width < _WRITE_BACK_CLOCKS)
            m.d.sync += [lines_left.eq(size.height), begun.eq(1), ended.eq(size.height == 1)]
        with m.Elif(self.o.ready & eol):
            m.d.sync += [self.o.valid.eq(~ended[extra]), x.eq(0), eol.eq(one_wide), lines_left.eq(lines_left - 1)]
            m.d.sync += [begun.eq(Cat(1, begun)), ended.eq(Cat(ended[0] | (lines_left == 2), ended))]
        with m.Elif(self.o.ready):
            m.d.sync += [x.eq(x + 1), eol.eq(x == before_last)]
        return m


class LineBuffer(wiring.Component):
    """Gives each pixel of a frame with those above and below it.

    Ports
        settings: one item a frame: `width` (1 to `max_width`) and `height` (1 or more).
        i: the frame's `width * height` pixels of `shape`, in raster order.
        o: image stream of columns. `data[row]` is the pixel `row - rows + 1 + lead` lines down from this position.

    `lead` is `rows // 2` unless given, which centers the column. Rows outside the frame repeat its nearest line, or
    are zero if `replicate` is false. With `lead_in`, `o` also carries the `lead` lines of positions above the frame,
    from which a running sum can start.

    Latency: `lead` lines and 3 clocks. Rate: a pixel a clock; a frame takes `width * (height + lead) + 1` clocks
    (lines under 3 pixels take 3 clocks a pixel). `i.ready` depends on `o.ready`. Memory: `rows - 1` lines.
    """

    def __init__(
        self,
        shape: ShapeLike,
        *,
        rows: int,
        max_width: int,
        lead: int | None = None,
        replicate: bool = True,
        lead_in: bool = False,
    ) -> None:
        self.lead = rows // 2 if lead is None else lead
        if rows < 2 or not 0 <= self.lead < rows:
            raise ValueError(f"a line buffer needs 2 rows or more and a lead below that, not {rows} and {self.lead}")
        self.rows, self.max_width, self.replicate, self.lead_in = rows, max_width, replicate, lead_in
        self._bits = Shape.cast(shape).width
        super().__init__(
            {
                "settings": In(settings_stream({})),
                "i": In(stream.Signature(shape)),
                "o": Out(image_stream(data.ArrayLayout(shape, rows))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        bits, stored = self._bits, self.rows - 1
        m.submodules.scan = scan = _RasterScan(extra=self.lead, max_width=self.max_width)
        wiring.connect(m, wiring.flipped(self.settings), scan.settings)
        m.submodules.lines = lines = LineRam(bits * stored, depth=self.max_width)

        advance, busy, paused = Signal(), Signal(2), Signal()
        at = scan.o.payload
        m.d.comb += advance.eq(self.o.ready | ~self.o.valid)
        m.d.comb += self.i.ready.eq(advance & ~paused & scan.o.valid & ~at.below)
        m.d.comb += scan.o.ready.eq(advance & ~paused & (self.i.valid | at.below))
        m.d.comb += [lines.read_address.eq(at.x), lines.read_enable.eq(advance)]

        with m.If(advance):
            issued = scan.o.valid & scan.o.ready
            m.d.sync += [busy.eq(Cat(issued, busy)), paused.eq(at.narrow & (issued | busy[0]))]
            at = register(m, register(m, at, "reading"), "merging")
            pixel = register(m, register(m, Value.cast(self.i.payload), "pixel_1"), "pixel_2")
            above = register(m, lines.read_data, "above")

            newest = Mux(at.below, above[-bits:] if self.replicate else 0, pixel)
            column = Cat(Mux(at.top, pixel.replicate(stored) if self.replicate else 0, above), newest)
            item = register(m, Cat(column, at.eol, at.eof), "column")
            m.d.sync += self.o.valid.eq(busy[1] & (at.primed | self.lead_in))
        m.d.comb += [lines.write_address.eq(at.x), lines.write_data.eq(column[bits:]), lines.write_enable.eq(busy[1])]
        m.d.comb += self.o.payload.eq(item)
        return m


class Window(wiring.Component):
    """Gives the `rows` by `cols` neighborhood of each pixel of a frame, with borders replicated.

    Ports
        settings: one item a frame: `width` (1 to `max_width`) and `height` (1 or more).
        i: the frame's `width * height` pixels of `shape`, in raster order.
        o: image stream of as many windows. `data[row][col]` has its center at `[rows // 2][cols // 2]`.

    Latency: `rows // 2` lines and `cols // 2 + 4` clocks. Rate and memory: as `LineBuffer`; the borders cost no clocks
    between lines. `i.ready` depends on `o.ready`: put a `SkidBuffer` where the data has become narrow again.
    """

    def __init__(self, shape: ShapeLike, *, rows: int, cols: int, max_width: int) -> None:
        if min(rows, cols) < 3 or rows % 2 == 0 or cols % 2 == 0:
            raise ValueError(f"a window's sides must be odd and 3 or more, not {rows} by {cols}")
        self.rows, self.cols, self.max_width, self._shape = rows, cols, max_width, shape
        super().__init__(
            {
                "settings": In(settings_stream({})),
                "i": In(stream.Signature(shape)),
                "o": Out(image_stream(data.ArrayLayout(data.ArrayLayout(shape, cols), rows))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        reach = self.cols // 2
        m.submodules.lines = lines = LineBuffer(self._shape, rows=self.rows, max_width=self.max_width)
        wiring.connect(m, wiring.flipped(self.settings), lines.settings)
        wiring.connect(m, wiring.flipped(self.i), lines.i)

        # Columns queue up between the line buffer and the center. Gaps enter the queue only between lines, where
        # they push the end of a line out without waiting for the next.
        filled, mid_line, starts_line = Signal(reach), Signal(), Signal(init=1)
        advance = Signal()
        m.d.comb += lines.o.ready.eq(self.o.ready | ~self.o.valid)
        m.d.comb += advance.eq(lines.o.ready & (lines.o.valid | ~mid_line))
        with m.If(self.o.ready):
            m.d.sync += self.o.valid.eq(0)

        columns = [Signal.like(lines.o.payload.data, name=f"column_{n}", reset_less=True) for n in range(self.cols)]
        with m.If(advance):
            queue = [lines.o.payload]
            for n in range(reach):
                queue.insert(0, register(m, queue[0], f"queue_{n}"))
            center = queue[0]
            m.d.sync += [filled.eq(Cat(lines.o.valid, filled)), self.o.valid.eq(filled[-1])]
            m.d.sync += mid_line.eq(lines.o.valid & ~lines.o.payload.eol)
            m.d.sync += starts_line.eq(center.eol | ~filled[-1])
            marks = register(m, Cat(center.eol, center.eof), "marks")

            for n in range(reach):
                m.d.sync += columns[n].eq(Mux(starts_line, center.data, columns[n + 1]))
            column, past_end = center.data, 0
            for n, item in enumerate(queue):
                column = Mux(past_end, column, item.data)
                past_end |= item.eol
                m.d.sync += columns[reach + n].eq(column)

        m.d.comb += self.o.payload.eq(Cat(*(column[row] for row in range(self.rows) for column in columns), marks))
        return m
