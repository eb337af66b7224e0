# amaranth: UnusedElaboratable=no
# Its parts are made with it, for their latencies. If it goes unused, one warning about the whole is enough.
"""The stereo core: the census transform, a line buffer and the matcher, between plain streams."""

from amaranth.hdl import Cat, Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from stereofg.parameters.limits import MAX_SIDE, check_integer
from stereofg.parameters.stereo import StereoParameters
from stereofg_hdl.scheduler import LineScheduler, scheduled_clocks
from stereofg_hdl.settings import share_settings
from stereofg_hdl.stereo.census import CENSUS, FEATURES, Census
from stereofg_hdl.stereo.decision import DISPARITY_BITS
from stereofg_hdl.stereo.matcher import SETTINGS, Matcher
from stereofg_hdl.streams import PIXEL_PAIR, SkidBuffer, image_stream
from stereofg_hdl.window import LineBuffer, line_clocks


class StereoCore(wiring.Component):
    """Census stereo, bit for bit as `stereofg.backends.golden.stereo.match`.

    The build takes `aggregation` from `parameters`, and `disparities` as its limit.

    Ports
        settings: one item a frame: `width` (1 to `max_width`), `height` (1 or more), `disparities` (1 to the limit),
            and the other fields of `StereoParameters.RUN_TIME_BITS`. The core does not check those ranges.
        i: the frame's `width * height` rectified pixel pairs, in raster order.
        o: image stream of the left view's disparities, in sixteenths of a pixel; 0xFFFF is unknown.

    Rate: a pixel pair a clock within a frame; see `frame_clocks`.
    Latency: 7 lines with `box`, and 4 + k with `sgm`, which runs k lines in turn (5 for 17 to 64 disparities). Add
    about k clocks a disparity. Every output comes from a register.
    """

    def __init__(self, parameters: StereoParameters, *, max_width: int) -> None:
        self.parameters, self.max_width = parameters, check_integer("max_width", max_width, 1, MAX_SIDE)
        self._matcher = matcher = Matcher(parameters, max_width=max_width)
        self.timing = {"latency": matcher.latency, "interleave": matcher.lanes.interleave, "spacing": matcher.spacing}
        super().__init__(
            {
                "settings": In(stream.Signature(SETTINGS)),
                "i": In(stream.Signature(PIXEL_PAIR)),
                "o": Out(image_stream(DISPARITY_BITS)),
            }
        )

    def frame_clocks(self, rows: int, cols: int) -> int:
        """The most clocks from one frame to the next, if neither the source nor the sink waits."""
        return scheduled_clocks(rows + self.parameters.window // 2, line_clocks(cols), **self.timing)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.pixels = pixels = SkidBuffer(PIXEL_PAIR)
        m.submodules.census = census = Census(max_width=self.max_width)
        wiring.connect(m, wiring.flipped(self.i), pixels.i)
        wiring.connect(m, pixels.o, census.i)

        m.submodules.matcher = matcher = self._matcher
        m.submodules.scheduler = scheduler = LineScheduler(
            matcher.column.shape(), DISPARITY_BITS, settings_shape=SETTINGS, max_width=self.max_width, **self.timing
        )
        m.d.comb += [matcher.at.eq(scheduler.at), matcher.column.eq(scheduler.item), matcher.frame.eq(scheduler.frame)]
        m.d.comb += scheduler.result.eq(matcher.disparity)

        lines = self._buffer_lines(m, census.o, scheduler.i)
        share_settings(m, self.settings, [census.settings, lines.settings, scheduler.settings])
        self._drop_lead_in(m, scheduler.o, lines.lead)
        return m

    def _buffer_lines(self, m: Module, census: stream.Interface, columns: stream.Interface) -> LineBuffer:
        """Pair each line that enters the cost window with the one that leaves it."""
        window, with_gray = self.parameters.window, self.parameters.aggregation == "sgm"
        shape = CENSUS if with_gray else FEATURES
        m.submodules.codes = codes = SkidBuffer(shape)
        m.d.comb += [codes.i.valid.eq(census.valid), census.ready.eq(codes.i.ready)]
        m.d.comb += codes.i.payload.eq(census.payload.data if with_gray else census.payload.data.features)
        m.submodules.lines = lines = LineBuffer(
            shape, rows=window + 1, lead=window // 2, replicate=False, lead_in=True, max_width=self.max_width
        )
        wiring.connect(m, codes.o, lines.i)

        rows, column = lines.o.payload.data, columns.payload.data
        m.d.comb += [columns.valid.eq(lines.o.valid), lines.o.ready.eq(columns.ready)]
        m.d.comb += [columns.payload.eol.eq(lines.o.payload.eol), columns.payload.eof.eq(lines.o.payload.eof)]
        if with_gray:
            center = window - lines.lead
            m.d.comb += [column.entering.eq(rows[-1].features), column.leaving.eq(rows[0].features)]
            m.d.comb += [column.gray.eq(rows[center].gray), column.gray_above.eq(rows[center - 1].gray)]
        else:
            m.d.comb += [column.entering.eq(rows[-1]), column.leaving.eq(rows[0])]
        return lines

    def _drop_lead_in(self, m: Module, results: stream.Interface, count: int) -> None:
        """The first `count` lines of each frame's results are of windows that were still filling."""
        m.submodules.results = kept = SkidBuffer(self.o.payload.shape())
        wiring.connect(m, kept.o, wiring.flipped(self.o))
        passed = Signal(count)  # a thermometer code of the lines so far
        m.d.comb += [kept.i.payload.eq(results.payload), kept.i.valid.eq(results.valid & passed[-1])]
        m.d.comb += results.ready.eq(kept.i.ready)
        with m.If(results.valid & results.ready & results.payload.eol):
            m.d.sync += passed.eq(Cat(1, passed) & (~results.payload.eof).replicate(count))
