"""The whole correlator."""

from amaranth.hdl import Module, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out, PureInterface

from stereofg.parameters.limits import MAX_SIDE, check_choice, check_integer
from stereofg.parameters.similarity import MARGIN, PATCH, REACH, SimilarityParameters
from stereofg_hdl.pipeline import delay_flag, register
from stereofg_hdl.similarity.feed import FIRST_COMPLETE, FIRST_CORRELATED, ColumnFeed
from stereofg_hdl.similarity.flow import Delay, burst, count_items
from stereofg_hdl.similarity.normalise import Exponential, Noise, Reciprocal
from stereofg_hdl.similarity.output import BEAT_BITS, DescriptorQueue, RingOrder
from stereofg_hdl.similarity.quadrant import Quadrant
from stereofg_hdl.similarity.schedule import LANE_CHOICES, OVERHANG, QUADRANTS, SPAN, schedule
from stereofg_hdl.similarity.words import WORD, ColumnWords
from stereofg_hdl.streams import image_stream, settings_stream
from stereofg_hdl.window import LineBuffer


class SimilarityCore(wiring.Component):
    """Local self-similarity descriptors, the same bits as `stereofg.backends.golden.similarity.describe`.

    Ports
        settings: one item a frame: `width` (1 to `max_width`), `height` (1 or more), `stride` and `bits`.
        i: the frame's `width * height` grey pixels, in raster order.
        o: image stream of 20 beats a descriptor, each of four bins with the first in the low byte. `eol` and `eof`
            are on a descriptor's last beat. With 4 `bits`, the low half of each byte is zero.

    Every field of `parameters` is set at run time. `lanes`, a multiple of 4 up to 32, buys speed with area: a pixel
    of a sampled line takes `period` clocks (201 with 4 lanes, 29 with 28), and a pixel of another line takes one.

    Latency: a descriptor starts about `period + 60` clocks after the pixel 18 lines down and 18 to the right of it.
    Rate: see `frame_clocks`. Multipliers: `3 * lanes + 14`.
    """

    def __init__(self, parameters: SimilarityParameters, *, max_width: int, lanes: int = 28) -> None:
        check_choice("number of lanes", lanes, LANE_CHOICES)
        self.parameters, self.lanes = parameters, lanes
        self.max_width = check_integer("max_width", max_width, 1, MAX_SIDE)
        self._schedules = [schedule(quadrant, lanes // QUADRANTS) for quadrant in range(QUADRANTS)]
        self.period = self._schedules[0].period
        super().__init__(
            {
                "settings": In(settings_stream(parameters.RUN_TIME_BITS)),
                "i": In(stream.Signature(8)),
                "o": Out(image_stream(BEAT_BITS)),
            }
        )

    def frame_clocks(self, rows: int, cols: int, stride: int) -> int:
        """The most clocks from one frame to the next, if neither the source nor the sink waits."""
        sampled = -(-rows // stride)
        line = FIRST_CORRELATED * (SPAN + 1) + (cols + FIRST_COMPLETE - FIRST_CORRELATED) * self.period
        return sampled * line + (rows - sampled + MARGIN) * (cols + 2)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        columns = self._padded_columns(m)
        m.submodules.upper = upper = ColumnWords(SPAN)
        m.submodules.lower = lower = ColumnWords(SPAN)
        m.submodules.queue = queue = DescriptorQueue()

        # A column moves on when the one before is through and there is room for its descriptor. Nothing waits after.
        column, moves, launch = columns.payload, Signal(), Signal()
        passing, _ = burst(m, launch, self.period - 1, "pace")
        m.d.comb += columns.ready.eq(~passing & upper.i.ready & queue.bookings.ready)
        m.d.comb += [moves.eq(columns.valid & columns.ready), launch.eq(moves & column.correlate)]
        m.d.comb += [upper.i.valid.eq(moves), upper.i.payload.eq(column.data[: SPAN + PATCH - 1])]
        m.d.comb += [lower.i.valid.eq(moves), lower.i.payload.eq(column.data[REACH - OVERHANG :])]
        m.d.comb += [queue.bookings.valid.eq(launch), queue.bookings.payload.keep.eq(column.keep)]
        m.d.comb += queue.bookings.payload.marks.eq(column.marks)

        quadrants = self._quadrants(m, upper.o, lower.o, launch)
        wiring.connect(m, _descriptors(m, quadrants), queue.i)
        wiring.connect(m, queue.o, wiring.flipped(self.o))
        return m

    def _padded_columns(self, m: Module) -> stream.Interface:
        m.submodules.lines = lines = LineBuffer(8, rows=2 * MARGIN + 1, max_width=self.max_width)
        m.submodules.feed = feed = ColumnFeed(lines.o.payload.data.shape())
        wiring.connect(m, wiring.flipped(self.i), lines.i)
        wiring.connect(m, lines.o, feed.i)

        settings, size = self.settings, lines.settings.payload
        m.d.comb += settings.ready.eq(lines.settings.ready & feed.settings.ready)
        m.d.comb += [each.settings.valid.eq(settings.valid & settings.ready) for each in (lines, feed)]
        m.d.comb += [size.width.eq(settings.payload.width), size.height.eq(settings.payload.height)]
        m.d.comb += feed.settings.payload.eq(settings.payload)
        return feed.o

    def _quadrants(self, m: Module, upper: PureInterface, lower: PureInterface, launch: Value) -> list[Quadrant]:
        """The newest column is at x = +REACH. The left quadrants and the reference take theirs through delays."""
        row, _ = count_items(m, lower.valid, SPAN, "row")
        m.submodules.reference = reference = Delay(WORD, REACH + 1)
        m.d.comb += [reference.i.payload.eq(lower.payload), reference.i.valid.eq(lower.valid & (row == OVERHANG))]
        start = delay_flag(m, launch, ColumnWords.LATENCY + SPAN, "start")

        quadrants = [Quadrant(each) for each in self._schedules]
        for number, quadrant in enumerate(quadrants):
            m.submodules[f"quadrant_{number}"] = quadrant
            words = upper if quadrant.schedule.upper else lower
            word = words.payload
            if quadrant.schedule.left:
                m.submodules[f"left_{number}"] = left = Delay(WORD, (REACH - OVERHANG) * SPAN)
                wiring.connect(m, words, left.i)
                word = left.o
            m.d.comb += [quadrant.i.payload.eq(word), quadrant.i.valid.eq(words.valid)]
            m.d.comb += [quadrant.start.eq(start), quadrant.reference.eq(reference.o)]
        return quadrants


def _descriptors(m: Module, quadrants: list[Quadrant]) -> PureInterface:
    """The quadrants, which run in step, as one flow of beats."""
    m.submodules.noise = noise = Noise()
    m.submodules.reciprocal = reciprocal = Reciprocal()
    m.submodules.order = order = RingOrder()
    m.d.comb += noise.i.valid.eq(quadrants[0].neighbours.valid)
    wiring.connect(m, noise.o, reciprocal.i)
    with m.If(~quadrants[0].o.valid):  # the next pixel's scale must not reach this pixel's bins
        scale = register(m, reciprocal.o.payload, "scale")

    for number, quadrant in enumerate(quadrants):
        m.submodules[f"exponential_{number}"] = exponential = Exponential()
        m.d.comb += noise.i.payload[number].eq(quadrant.neighbours.payload)
        m.d.comb += [exponential.i.payload.ssd.eq(quadrant.o.payload), exponential.i.payload.scale.eq(scale)]
        m.d.comb += [exponential.i.valid.eq(quadrant.o.valid), order.i.payload[number].eq(exponential.o.payload)]
    m.d.comb += order.i.valid.eq(exponential.o.valid)
    return order.o
