"""Rectifying both views as they stream in, with a ring of lines for each."""

import numpy as np
from amaranth.hdl import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from stereofg.backends.golden.rectifier import source_positions
from stereofg.errors import InputError
from stereofg.parameters.limits import check_integer
from stereofg.parameters.rectifier import POSITION_BITS, VIEWS, RectifierParameters, knot_count
from stereofg_hdl.memories import Fifo
from stereofg_hdl.pipeline import delay, delay_flag, less, register
from stereofg_hdl.streams import PIXEL_PAIR, settings_stream
from stereofg_hdl.video.bilinear import BilinearTable, table_write
from stereofg_hdl.video.framing import LINE_PIXEL

MAX_LINES = 512
MAX_SKEW = 64
KNOT = data.ArrayLayout(signed(16), 2)  # x, then y

_SPARE_LINES = 2  # of a ring: the line that is coming in, and one for the clocks until the oldest is free
_POSITION_CLOCKS = 4
_RING_CLOCKS = BilinearTable.LATENCY + _POSITION_CLOCKS  # from the scan to a position in the ring
_LATENCY = _RING_CLOCKS + BilinearTable.LATENCY
_QUEUE_BITS = 6  # the output queue takes all that is in the pipeline, which therefore never stalls


def line_window(parameters: RectifierParameters) -> tuple[int, int]:
    """(`lead`, `lines`): rectified line y draws on so many raw `lines`, of which y + `lead` is the last."""
    y = np.array([source_positions(parameters, view)[1] for view in VIEWS]) / 2**POSITION_BITS
    offsets = y - np.arange(parameters.output_height)[:, None]
    lead, above = max(0, int(np.ceil(offsets.max()))), max(0, int(np.ceil(-offsets.min())))
    return lead, above + 1 + lead


class _LineRing(wiring.Component):
    """One view's latest `capacity` lines.

    Ports
        i: stream of LINE_PIXEL. It waits while the ring is full.
        arrivals: stream of a bit for each complete line: whether it is damaged.
        free: a strobe that frees the oldest line.
        x, y, value: as in `BilinearTable`. The n-th line since the reset is in row n modulo `capacity`.
    """

    def __init__(self, capacity: int, max_width: int) -> None:
        self._capacity = capacity
        self._table = BilinearTable(np.zeros((capacity, max_width, 1), np.uint8), fraction_bits=POSITION_BITS)
        reading = {name: self._table.signature.members[name] for name in ("x", "y", "value")}
        streams = {"i": In(stream.Signature(LINE_PIXEL)), "arrivals": Out(stream.Signature(1))}
        super().__init__({**streams, **reading, "free": In(1), "used": Out(range(capacity + 1))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.table = table = self._table
        m.submodules.arrivals = arrivals = Fifo(1, address_bits=self._capacity.bit_length())
        wiring.connect(m, arrivals.o, wiring.flipped(self.arrivals))
        m.d.comb += [table.x.eq(self.x), table.y.eq(self.y), self.value.eq(table.value)]

        write, pixel = table.write, self.i.payload
        row, col = Signal.like(write.row), Signal.like(write.col)
        m.d.comb += [self.i.ready.eq(self.used != self._capacity), write.enable.eq(self.i.valid & self.i.ready)]
        m.d.comb += [write.row.eq(row), write.col.eq(col), write.value.eq(pixel.data)]
        complete = write.enable & pixel.eol
        m.d.sync += [arrivals.i.valid.eq(complete), arrivals.i.payload.eq(pixel.damaged)]
        with m.If(complete):
            m.d.sync += [col.eq(0), row.eq(_next_row(row, self._capacity))]
        with m.Elif(write.enable):
            m.d.sync += col.eq(col + 1)
        with m.If(complete != self.free):
            m.d.sync += self.used.eq(Mux(self.free, self.used - 1, self.used + 1))
        return m


def _next_row(row: Value, capacity: int) -> Value:
    return Mux(row == capacity - 1, 0, row + 1)


class Rectifier(wiring.Component):
    """Rectifies both views, bit for bit as `stereofg.backends.golden.rectifier.rectify`.

    `parameters` gives the largest frame, the mesh's step and its first content. A rectified line draws on a window of
    `lines` raw ones, by default as many as `parameters` needs. The rings have room for `skew` lines more, by which
    either input may be ahead. From the first rectified line whose window holds a damaged line, a frame is black.

    Ports
        i: for each view, a stream of LINE_PIXEL with `height` lines to a frame, as `Framer` gives.
        settings: stream of one item a frame, ahead of its pixels: its size.
        o: stream of `width * output_height` rectified pairs a frame.
        width, height, output_height, lead: constant while `busy`. `line_window` gives the lead.
        knots: for each view, stores a knot of its mesh. Not while `busy`.
        damaged: a strobe for each frame that had a damaged line.

    Latency: `lead + 1` lines and about 40 clocks. Rate: a line takes `width + 2` clocks.
    """

    def __init__(self, parameters: RectifierParameters, *, lines: int | None = None, skew: int = 0) -> None:
        self.parameters = parameters
        self.first_lead, needed = line_window(parameters)
        self.lines = min(needed, MAX_LINES) if lines is None else check_integer("lines", lines, 1, MAX_LINES)
        if needed > self.lines:
            raise InputError(f"this rig needs {needed} lines of buffer, and the build has {self.lines}")
        self.capacity = _even(self.lines + check_integer("skew", skew, 0, MAX_SKEW) + _SPARE_LINES)
        # The last rectified line draws on a raw one, so no rig that fits the window has a taller output than this.
        self.max_output_height = parameters.height + self.lines - 1
        self.knot_rows = _even(knot_count(self.max_output_height, parameters.step))
        super().__init__(
            {
                "i": In(stream.Signature(LINE_PIXEL)).array(len(VIEWS)),
                "settings": Out(settings_stream({})),
                "o": Out(stream.Signature(PIXEL_PAIR)),
                "width": In(range(parameters.width + 1)),
                "height": In(range(parameters.height + 1)),
                "output_height": In(range(self.max_output_height + 1)),
                "lead": In(range(self.lines)),
                "knots": In(table_write(KNOT, self.knot_rows, parameters.mesh.shape[2])).array(len(VIEWS)),
                "damaged": Out(1),
                "busy": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.queue = queue = Fifo(PIXEL_PAIR, address_bits=_QUEUE_BITS)
        wiring.connect(m, queue.o, wiring.flipped(self.o))
        rings = [_LineRing(self.capacity, self.parameters.width) for _ in VIEWS]
        room = register(m, queue.level < 2**_QUEUE_BITS - _LATENCY - Fifo.LATENCY, "room")
        at = self._scan(m, rings, room)

        x, y = (delay(m, at[axis], BilinearTable.LATENCY, axis) for axis in "xy")
        ring_offset = delay(m, at.ring_offset, BilinearTable.LATENCY + 2, "ring_offset")
        free = delay_flag(m, at.free, _RING_CLOCKS + BilinearTable.READ_CLOCKS, "free")
        black = delay(m, at.black, _LATENCY, "black")
        m.d.sync += queue.i.valid.eq(delay_flag(m, at.valid, _LATENCY, "valid"))
        for n, (view, ring) in enumerate(zip(VIEWS, rings, strict=True)):
            knots = self.parameters.mesh[n]
            knots = np.pad(knots, ((0, self.knot_rows - len(knots)), (0, 0), (0, 0)))
            m.submodules[f"{view}_mesh"] = mesh = BilinearTable(knots, fraction_bits=self.parameters.step_bits)
            m.submodules[f"{view}_ring"] = ring
            wiring.connect(m, wiring.flipped(self.i[n]), ring.i)
            m.d.comb += [mesh.write.eq(self.knots[n]), mesh.x.eq(at.x), mesh.y.eq(at.y), ring.free.eq(free)]

            raw_x, raw_y = _displace(m, x, mesh.value[0], self.width), _displace(m, y, mesh.value[1], self.height)
            ring_y = register(m, raw_y + (ring_offset << POSITION_BITS), "ring_y")
            wrapped = Mux(ring_y[-1], ring_y + (self.capacity << POSITION_BITS), ring_y)
            m.d.comb += [ring.x.eq(delay(m, raw_x, 2, "raw_x")), ring.y.eq(register(m, wrapped, "wrapped_y"))]
            m.d.sync += queue.i.payload[view].eq(Mux(black, 0, ring.value[0]))
        return m

    def _scan(self, m: Module, rings: list[_LineRing], room: Value) -> data.View:
        """Slide the window down the frame. Each step takes a raw line, scans a rectified one, and frees a raw one.

        Near the top and the bottom, some of those three lie outside their frames and are left out.
        """
        line = signed((self.max_output_height + 2 * self.lines).bit_length() + 1)
        x = Signal(range(self.parameters.width), reset_less=True)
        y, newest, oldest = (Signal(line, name=name, reset_less=True) for name in ("y", "newest", "oldest"))
        newest_row = Signal(range(self.capacity), init=self.capacity - 1)  # where the ring has line `newest`
        damaged = Signal(reset_less=True)
        last_x, last_y, last_raw = (
            register(m, side - 1, "last") for side in (self.width, self.output_height, self.height)
        )

        # `ring_offset` turns a raw line's number into its row of the ring, or into that row less the capacity.
        flags = dict.fromkeys(("valid", "black", "free"), 1)
        at = Signal(data.StructLayout({"x": len(x), "y": range(self.max_output_height), "ring_offset": line, **flags}))
        m.d.sync += [at.x.eq(x), at.ring_offset.eq(newest_row - newest), at.black.eq(damaged)]
        m.d.sync += [at.valid.eq(0), at.free.eq(0), self.damaged.eq(0)]
        m.d.comb += [self.settings.payload.width.eq(self.width), self.settings.payload.height.eq(self.output_height)]
        arrived = Cat(ring.arrivals.valid for ring in rings).all()

        with m.FSM() as state:
            with m.State("between frames"):
                m.d.sync += [y.eq(-self.lead), newest.eq(-1), oldest.eq(1 - self.lines), damaged.eq(0), x.eq(0)]
                m.d.comb += self.settings.valid.eq(arrived)
                with m.If(arrived & self.settings.ready):
                    m.next = "taking"
            with m.State("taking"):
                all_taken = newest == last_raw
                with m.If(arrived & ~all_taken):
                    m.d.comb += [ring.arrivals.ready.eq(1) for ring in rings]
                    m.d.sync += damaged.eq(Cat(damaged, *(ring.arrivals.payload for ring in rings)).any())
                    m.d.sync += [newest.eq(newest + 1), newest_row.eq(_next_row(newest_row, self.capacity))]
                with m.If(arrived | all_taken):
                    with m.If(y[-1] | less(last_y, y)):
                        m.next = "freeing"
                    with m.Else():
                        m.next = "scanning"
            with m.State("scanning"), m.If(room):
                m.d.sync += [at.valid.eq(1), at.y.eq(y), x.eq(x + 1)]
                with m.If(x == last_x):
                    m.d.sync += x.eq(0)
                    m.next = "freeing"
            with m.State("freeing"):
                m.d.sync += [at.free.eq(~oldest[-1] & ~less(last_raw, oldest)), y.eq(y + 1), oldest.eq(oldest + 1)]
                with m.If(less(y, last_y) | less(oldest, last_raw)):
                    m.next = "taking"
                with m.Else():
                    m.d.sync += self.damaged.eq(damaged)
                    m.next = "between frames"
        m.d.sync += self.busy.eq(~state.ongoing("between frames") | Cat(ring.used for ring in rings).any())
        return at


def _displace(m: Module, pixel: Value, displacement: Value, side: Value) -> Value:
    """`pixel` plus `displacement`, clamped to a frame's `side`. It has POSITION_BITS of fraction. Latency: 2."""
    moved = register(m, (pixel << POSITION_BITS) + displacement, "moved")
    last = register(m, side - 1, "last", bits=len(side)) << POSITION_BITS
    return register(m, Mux(moved[-1], 0, Mux(less(last, moved), last, moved)), "clamped", bits=len(last))


def _even(count: int) -> int:
    return count + count % 2
