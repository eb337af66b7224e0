"""The video core: framing, the rectifier and the stereo core, under registers."""

from amaranth.hdl import Module
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from stereofg.parameters import StereoParameters
from stereofg.parameters.rectifier import VIEWS, RectifierParameters
from stereofg_hdl.stereo import StereoCore
from stereofg_hdl.streams import StreamRegister
from stereofg_hdl.video.framing import CAMERA_PIXEL, FAULTS, StereoFramer
from stereofg_hdl.video.rectifier import Rectifier
from stereofg_hdl.video.register_file import RegisterFile
from stereofg_hdl.video.register_map import RegisterMap

DEFAULT_SKEW = 4  # lines; cameras that share a trigger are less than one apart
_LEAST_PATIENCE = 64  # clocks. An input must be silent for a line's time, which in a tiny frame would be a mere pause.


class VideoCore(wiring.Component):
    """Disparities from two raw cameras: the golden model's `match` of its `rectify` of each view, bit for bit.

    `stereo` and `rectifier` give the build's limits and the registers' reset values, so the core runs without a write.
    `lines` is as in `Rectifier`. Either input may be `skew` lines ahead of the other.

    Ports
        left, right: streams of CAMERA_PIXEL. `StereoFramer` says what becomes of their faults.
        o: image stream of `width * output_height` disparities a frame, whatever came in.
        bus: AXI4-Lite, with the registers of `register_map`. Stereo settings are sampled as a frame begins.

    Latency: `lead + 1` lines, and the stereo core's. Rate: a line takes `width + 2` clocks.
    """

    def __init__(
        self,
        stereo: StereoParameters,
        rectifier: RectifierParameters,
        *,
        lines: int | None = None,
        skew: int = DEFAULT_SKEW,
    ) -> None:
        self.skew = skew
        self.rectifier = Rectifier(rectifier, lines=lines, skew=skew)
        self.stereo = StereoCore(stereo, max_width=rectifier.width)
        self.register_map = RegisterMap(stereo, self.rectifier)
        self._file = RegisterFile(self.register_map.registers, window_words=self.register_map.window_words)
        cameras = dict.fromkeys(VIEWS, In(stream.Signature(CAMERA_PIXEL)))
        super().__init__({**cameras, "o": Out(self.stereo.o.signature), "bus": self._file.signature.members["bus"]})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.registers = file = self._file
        m.submodules.rectifier = rectifier = self.rectifier
        m.submodules.stereo = stereo = self.stereo
        m.submodules.framer = framer = StereoFramer(
            max_side=max(rectifier.parameters.width, rectifier.parameters.height),
            skew=self.skew,
            patience=max(rectifier.parameters.width, _LEAST_PATIENCE),
            max_lag=rectifier.capacity + 1,  # the framer's output register holds one more end of line than the ring
        )
        wiring.connect(m, wiring.flipped(self.bus), file.bus)
        for n, view in enumerate(VIEWS):
            wiring.connect(m, wiring.flipped(getattr(self, view)), framer.i[n])
            wiring.connect(m, framer.o[n], rectifier.i[n])
            m.d.comb += [file.inputs[f"{view}_{fault}"].eq(framer.faults[n][fault]) for fault in FAULTS]
        wiring.connect(m, rectifier.o, stereo.i)
        wiring.connect(m, stereo.o, wiring.flipped(self.o))

        settings, busy = file.settings, framer.busy | rectifier.busy
        m.d.comb += [getattr(framer, name).eq(settings[name]) for name in ("enable", "width", "height")]
        m.d.comb += [
            getattr(rectifier, name).eq(settings[name]) for name in ("width", "height", "output_height", "lead")
        ]
        m.d.comb += [file.inputs.busy.eq(busy), file.inputs.damaged_frames.eq(rectifier.damaged)]
        m.d.sync += [file.stopped.eq(~settings.enable & ~busy), file.inputs.frames.eq(0)]
        with m.If(self.o.valid & self.o.ready):
            m.d.sync += file.inputs.frames.eq(self.o.payload.eof)
        self._sample_settings(m)
        self._store_knots(m)
        return m

    def _sample_settings(self, m: Module) -> None:
        size = self.rectifier.settings
        m.submodules.sampled = sampled = StreamRegister(self.stereo.settings.payload.shape())
        wiring.connect(m, sampled.o, self.stereo.settings)
        m.d.comb += [sampled.i.valid.eq(size.valid), size.ready.eq(sampled.i.ready)]
        m.d.comb += [sampled.i.payload[name].eq(size.payload[name]) for name in ("width", "height")]
        m.d.comb += [sampled.i.payload[name].eq(self._file.settings[name]) for name in StereoParameters.RUN_TIME_BITS]

    def _store_knots(self, m: Module) -> None:
        window, col_bits = self._file.window, self.register_map.knot_col_bits
        view, col, row = window.index[0], window.index[1:][:col_bits], window.index[1:][col_bits:]
        m.d.comb += self._file.window_hit.eq(col < self.rectifier.parameters.mesh.shape[2])
        for n, knot in enumerate(self.rectifier.knots):
            m.d.comb += [knot.row.eq(row), knot.col.eq(col), knot.value.eq(window.data)]
            m.d.comb += knot.enable.eq(window.write & (view == n))
