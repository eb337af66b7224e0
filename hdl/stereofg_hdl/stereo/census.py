"""The census transform of both views."""

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from stereofg.parameters.stereo import CENSUS_BITS, CENSUS_OFFSETS, CENSUS_RADIUS, GRADIENT_CAP
from stereofg_hdl.pipeline import less, register
from stereofg_hdl.streams import PIXEL_PAIR, image_stream, settings_stream
from stereofg_hdl.window import Window

FEATURES = data.StructLayout({"left": CENSUS_BITS, "right": CENSUS_BITS, "gradient": range(GRADIENT_CAP + 1)})
CENSUS = data.StructLayout({"features": FEATURES, "gray": 8})


class Census(wiring.Component):
    """For each pixel pair: both views' census codes, and the left view's capped gradient and gray level.

    Ports
        settings: one item a frame: `width` and `height`.
        i: the frame's pixel pairs, in raster order.
        o: image stream of `CENSUS`.

    Latency: 2 lines and 8 clocks. Rate: that of `Window`. `i.ready` depends on `o.ready`.
    """

    def __init__(self, *, max_width: int) -> None:
        self.max_width = max_width
        super().__init__(
            {"settings": In(settings_stream({})), "i": In(stream.Signature(PIXEL_PAIR)), "o": Out(image_stream(CENSUS))}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        radius, side = CENSUS_RADIUS, 2 * CENSUS_RADIUS + 1
        m.submodules.window = window = Window(PIXEL_PAIR, rows=side, cols=side, max_width=self.max_width)
        wiring.connect(m, wiring.flipped(self.settings), window.settings)
        wiring.connect(m, wiring.flipped(self.i), window.i)

        pixels, compared = window.o.payload.data, Signal()
        center = pixels[radius][radius]
        m.d.comb += window.o.ready.eq(self.o.ready | ~self.o.valid)
        with m.If(window.o.ready):
            m.d.sync += [compared.eq(window.o.valid), self.o.valid.eq(compared)]
            taps = [pixels[radius + dy][radius + dx] for dy, dx in CENSUS_OFFSETS]
            codes = register(
                m, Cat(less(center[view], tap[view]) for view in ("left", "right") for tap in taps), "codes"
            )
            step = register(m, pixels[radius][-1].left - pixels[radius][0].left, "step")
            rest = register(m, Cat(center.left, window.o.payload.eol, window.o.payload.eof), "rest")

            size = len(self.o.payload.data.features.gradient)
            gentle = (step >= -GRADIENT_CAP) & (step <= GRADIENT_CAP)
            gradient = Mux(gentle, Mux(step[-1], -step[:size], step[:size]), GRADIENT_CAP)[:size]
            item = register(m, Cat(codes, gradient, rest), "item")
        m.d.comb += self.o.payload.eq(item)
        return m
