"""Running a pipeline that cannot stall between two streams that can."""

from collections.abc import Sequence
from functools import reduce
from operator import or_

from amaranth.hdl import Cat, Module, Mux, ShapeLike, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from stereofg_hdl.memories import Fifo, long_delay
from stereofg_hdl.pipeline import delay, delay_flag, register
from stereofg_hdl.streams import SIZE_BITS, image_stream

_START_CLOCKS = 3  # from the start of one line to the soonest start of the next
_FEED_CLOCKS = 2  # from an input queue to `item`
_HANDOVER_CLOCKS = 8  # from the last result of one frame until the next frame may start
_SLACK = 16  # items of each queue that cover the control logic's own delays


def position(max_width: int) -> data.StructLayout:
    """Where an item lies in its frame. `first` and `eol` mark the ends of a line, and `top` the line with `y` 0."""
    flags = dict.fromkeys(("valid", "first", "eol", "top"), 1)
    return data.StructLayout({"x": range(max(max_width, 2)), "y": SIZE_BITS, **flags})


def scheduled_clocks(rows: int, cols: int, *, latency: int, interleave: int, spacing: int) -> int:
    """The most clocks from one frame to the next through a `LineScheduler`, if neither of its streams waits."""
    # A line that is ready to start may wait up to `interleave` clocks for its turn.
    line = max(cols, spacing + interleave - 1)
    # A frame's first lines start `spacing` apart. If the output queues are short, the lines after them inherit that.
    first_lines = (interleave - 1) * spacing
    return (rows + interleave - 1) * line + first_lines + latency + _HANDOVER_CLOCKS + interleave


def _select(one_hot: Value, values: Sequence[Value]) -> Value:
    return reduce(or_, (Mux(chosen, value, 0) for chosen, value in zip(one_hot, values, strict=True)))


def _rotation(m: Module, count: int, step: Value | int, name: str) -> Value:
    """A one-hot choice among `count` that moves on with `step`."""
    if count == 1:
        return Value.cast(1)
    choice = Signal(count, init=1, name=name)
    with m.If(step):
        m.d.sync += choice.eq(choice.rotate_left(1))
    return choice


class LineScheduler(wiring.Component):
    """Feeds whole lines to a pipeline of fixed `latency`, which therefore needs no clock enable.

    A line starts once all of it has arrived and there is room for all of its results. Then it runs to its end at one
    item every `interleave` clocks. So many lines run at once, taking turns clock by clock, which gives a recurrence
    along a line that many clocks to close. Each line starts at least `spacing` clocks after the one above it.

    Ports
        settings: one item a frame, of `settings_shape`. It is taken when the frame before has left the pipeline.
        i: image stream of `shape`, at most `max_width` wide.
        o: image stream of the results, in the order of `i`.
        frame: to the pipeline, the settings of the frame that is in it.
        at, item: to the pipeline, a `position` and its item. Both are garbage where `at.valid` is clear.
        result: from the pipeline, `latency` clocks after `item`.

    Latency: `interleave` lines, `latency` and about 12 clocks. Rate: an item a clock within a frame, on lines of at
    least `spacing` items; see `scheduled_clocks`.
    """

    def __init__(
        self,
        shape: ShapeLike,
        result_shape: ShapeLike,
        *,
        settings_shape: ShapeLike,
        max_width: int,
        latency: int,
        interleave: int = 1,
        spacing: int = _START_CLOCKS,
    ) -> None:
        self.max_width, self.latency, self.interleave = max_width, latency, interleave
        self.spacing = max(spacing, _START_CLOCKS)
        super().__init__(
            {
                "settings": In(stream.Signature(settings_shape)),
                "i": In(image_stream(shape)),
                "o": Out(image_stream(result_shape)),
                "frame": Out(settings_shape),
                "at": Out(position(max_width)),
                "item": Out(shape),
                "result": In(result_shape),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        inputs = self._queues(m, "input", self.i.payload.shape(), self.max_width)
        outputs = self._queues(m, "output", self.o.payload.shape(), self.max_width + self.latency)
        phase = _rotation(m, self.interleave, 1, "phase")

        started, drained = Signal(), Signal()
        line_waiting = self._admit(m, inputs, started, drained)
        self._start_lines(m, inputs, outputs, phase, line_waiting, started)
        valid, marks = self._feed(m, inputs, phase)
        self._collect(m, outputs, phase, valid, marks, drained)
        return m

    def _queues(self, m: Module, name: str, shape: ShapeLike, depth: int) -> list[Fifo]:
        queues = [Fifo(shape, address_bits=(depth + _SLACK - 1).bit_length()) for _ in range(self.interleave)]
        for slot, queue in enumerate(queues):
            m.submodules[f"{name}_{slot}"] = queue
        return queues

    def _admit(self, m: Module, inputs: list[Fifo], started: Value, drained: Value) -> Value:
        """Deal the lines out to the input queues, and step through frames. Return whether a line may start."""
        closed, complete, running, busy = Signal(), Signal(), Signal(), Signal()
        taken = self.i.valid & self.i.ready
        turn = _rotation(m, self.interleave, taken & self.i.payload.eol, "input_turn")
        m.d.comb += self.i.ready.eq(~closed & _select(turn, [queue.i.ready for queue in inputs]))
        for chosen, queue in zip(turn, inputs, strict=True):
            m.d.comb += [queue.i.payload.eq(self.i.payload), queue.i.valid.eq(self.i.valid & ~closed & chosen)]

        waiting = Signal(range(self.interleave * 2 ** len(inputs[0].level)))  # whole lines that have not started
        arrived = delay_flag(m, taken & self.i.payload.eol, Fifo.LATENCY, "arrived")
        m.d.sync += waiting.eq(waiting + Cat(arrived ^ started, started & ~arrived).as_signed())

        # The input closes at the end of a frame until its last line has started, so `waiting` counts one frame's.
        with m.If(taken & self.i.payload.eof):
            m.d.sync += closed.eq(1)
        with m.If(delay_flag(m, taken & self.i.payload.eof, Fifo.LATENCY, "ended")):
            m.d.sync += complete.eq(1)
        with m.If(complete & (waiting == 0)):
            m.d.sync += [closed.eq(0), complete.eq(0), running.eq(0)]

        m.d.comb += self.settings.ready.eq(~busy)
        with m.If(~busy):
            m.d.sync += [busy.eq(self.settings.valid), running.eq(self.settings.valid)]
            frame = register(m, self.settings.payload, "settings_in_force")
        with m.If(drained):
            m.d.sync += busy.eq(0)
        m.d.comb += self.frame.eq(frame)
        return running & (waiting != 0)

    def _start_lines(
        self, m: Module, inputs: list[Fifo], outputs: list[Fifo], phase: Value, line_waiting: Value, started: Signal
    ) -> None:
        in_flight = (self.latency + _SLACK // 2) // self.interleave
        most = 2 ** (len(outputs[0].level) - 1) - self.max_width - in_flight
        room = [register(m, queue.level < most, f"room_{slot}") for slot, queue in enumerate(outputs)]
        turn = _rotation(m, self.interleave, started, "start_turn")
        go, pause = Signal(), Signal(range(self.spacing))

        starts = []
        for slot, queue in enumerate(inputs):
            active = Signal(name=f"active_{slot}")
            goes_on = active & ~queue.o.payload.eol
            starts.append(go & turn[slot] & phase[slot] & ~goes_on)
            m.d.comb += queue.o.ready.eq(active & phase[slot])
            with m.If(phase[slot]):
                m.d.sync += active.eq(goes_on | starts[-1])
        start = Cat(starts).any()
        m.d.sync += [started.eq(start), go.eq(line_waiting & _select(turn, room) & (pause == 0) & ~start & ~started)]
        m.d.sync += pause.eq(Mux(started, self.spacing - _START_CLOCKS, pause - (pause != 0)))

    def _feed(self, m: Module, inputs: list[Fifo], phase: Value) -> tuple[Value, Value]:
        """Drive `at` and `item`. Return the valid flag and the line and frame marks that go with them."""
        valid = delay_flag(m, Cat(queue.o.ready for queue in inputs).any(), 1, "reading")
        head = Signal.like(self.i.payload, reset_less=True)
        m.d.sync += head.eq(_select(phase, [queue.o.payload.as_value() for queue in inputs]))
        first = delay(m, ~valid | head.eol, self.interleave, "line_over")

        at, lines, top = Signal.like(self.at, reset_less=True), Signal.like(self.at.y), Signal()
        before = delay(m, at, self.interleave - 1, "before")
        m.d.sync += [at.valid.eq(valid), at.first.eq(first), at.eol.eq(head.eol), at.x.eq(Mux(first, 0, before.x + 1))]
        m.d.sync += [at.y.eq(Mux(first, lines, before.y)), at.top.eq(Mux(first, top, before.top))]
        with m.If(self.settings.ready):
            m.d.sync += [lines.eq(0), top.eq(1)]
        with m.Elif(valid & first):
            m.d.sync += [lines.eq(lines + 1), top.eq(0)]
        m.d.comb += [self.at.eq(at), self.item.eq(register(m, head.data, "fed"))]
        return delay_flag(m, valid, 1, "feeding"), register(m, Cat(head.eol, head.eof), "fed_marks")

    def _collect(
        self, m: Module, outputs: list[Fifo], phase: Value, valid: Value, marks: Value, drained: Signal
    ) -> None:
        valid, marks = delay_flag(m, valid, self.latency, "in_flight"), long_delay(m, marks, self.latency, "marks")
        m.d.sync += drained.eq(valid & marks[1])
        turn = _rotation(m, self.interleave, self.o.valid & self.o.ready & self.o.payload.eol, "output_turn")
        for slot, queue in enumerate(outputs):
            due = phase[(slot + _FEED_CLOCKS + self.latency) % self.interleave]
            m.d.comb += [queue.i.valid.eq(valid & due), queue.i.payload.eq(Cat(self.result, marks))]
            m.d.comb += queue.o.ready.eq(self.o.ready & turn[slot])
        m.d.comb += self.o.valid.eq(_select(turn, [queue.o.valid for queue in outputs]))
        m.d.comb += self.o.payload.eq(_select(turn, [queue.o.payload.as_value() for queue in outputs]))
