"""From two cameras' streams, whatever their faults, to pairs of frames that have the right number of lines."""

from amaranth.hdl import Module, Mux, Signal, signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from stereofg.parameters.rectifier import VIEWS
from stereofg_hdl.streams import SkidBuffer

# `sof` marks a frame's first pixel and `eol` a line's last, as `tuser` and `tlast` do in AXI4-Stream video.
CAMERA_PIXEL = data.StructLayout({"data": 8, "sof": 1, "eol": 1})
# `damaged` comes with `eol`, and says that the line's pixels are not to be used. Such a line may be short.
LINE_PIXEL = data.StructLayout({"data": 8, "eol": 1, "damaged": 1})
FAULTS = {
    "short_lines": "Frames with a line that ended early",
    "long_lines": "Frames with a line that did not end at its last pixel",
    "short_frames": "Frames that were cut off by the next one, or by silence",
    "long_frames": "Frames whose last line was followed by pixels with no start of frame",
    "missing_frames": "Frames that only the other input sent",
}
_VIEW_PORTS = {
    "i": In(stream.Signature(CAMERA_PIXEL)),
    "o": Out(stream.Signature(LINE_PIXEL)),
    "faults": Out(data.StructLayout(dict.fromkeys(FAULTS, 1))),
}


def _settings_ports(max_side: int) -> dict[str, wiring.Member]:
    return {"width": In(range(max_side + 1)), "height": In(range(max_side + 1)), "enable": In(1)}


class Framer(wiring.Component):
    """Passes on frames of exactly `height` lines, each either exactly `width` pixels long or marked as damaged.

    At a frame's first fault it pads the rest with damaged lines of one item each, which takes next to no time. Then it
    drops its input up to the next start of frame.

    Ports
        i, o: streams of CAMERA_PIXEL and LINE_PIXEL.
        width, height: from 1 to `max_side`, and constant while `busy`.
        enable: while it is clear, the frame under way is padded to its end, and the input is dropped.
        pad: give up the frame under way; or, between frames, make up a whole one.
        faults: a strobe for each frame's first fault, while `enable` is set.
        line_ends: a strobe on the clock before an `eol` is offered.
        copying: a frame is under way, and has had no fault.
        alive: the input offers a pixel of a frame whose start was seen, or it is being padded for.

    Latency: 1 clock, and 1 more at the start of a frame. Rate: a pixel a clock.
    """

    def __init__(self, *, max_side: int) -> None:
        status = dict.fromkeys(("line_ends", "copying", "alive", "busy"), Out(1))
        super().__init__({**_VIEW_PORTS, **_settings_ports(max_side), "pad": In(1), **status})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        pixel, starts = self.i.payload, self.i.valid & self.i.payload.sof
        x, y = Signal.like(self.width, reset_less=True), Signal.like(self.height, reset_less=True)  # counted from 1
        last_col, last_line = x == self.width, y == self.height
        advance = self.o.ready | ~self.o.valid

        first = Signal(reset_less=True)  # the pixel on offer is the one that began this frame
        unfinished = Signal()  # the input has begun a frame and not ended it properly
        finished = Signal()  # it has ended one, and sent nothing since

        # A start of frame that had to wait may be stale: a camera that cannot wait has lost pixels behind it, and its
        # next start would wait in turn, for ever. So the frame after such a wait is suspect, as is a missing frame. A
        # start that comes in the first half of a suspect frame belongs to that frame, and is dropped with it.
        waited, suspect, first_half = Signal(), Signal(), Signal(reset_less=True)
        # A start that follows most of a frame's lines is sound, however far behind the padding is.
        input_lines = Signal.like(self.height)  # since the input last began or ended a frame, up to half of one
        few_lines = input_lines != self.height >> 1
        m.d.sync += [first_half.eq((y <= self.height >> 1) & few_lines), self.faults.eq(0)]
        with m.If(self.i.valid & self.i.ready & pixel.eol & few_lines):
            m.d.sync += input_lines.eq(input_lines + 1)

        def send(*, eol: object, damaged: object) -> None:
            m.d.sync += [self.o.valid.eq(1), self.o.payload.data.eq(pixel.data), x.eq(x + 1)]
            m.d.sync += [self.o.payload.eol.eq(eol), self.o.payload.damaged.eq(damaged)]
            with m.If(eol):
                m.d.comb += self.line_ends.eq(1)
                m.d.sync += [x.eq(1), y.eq(y + 1)]
                with m.If(last_line):
                    m.next = "between frames"

        with m.If(self.o.ready):
            m.d.sync += self.o.valid.eq(0)
        with m.FSM() as state:
            with m.State("between frames"):
                m.d.sync += [x.eq(1), y.eq(1), first.eq(1)]
                with m.If(starts & self.enable):
                    m.d.sync += [unfinished.eq(1), finished.eq(0), suspect.eq(waited), waited.eq(0), input_lines.eq(0)]
                    m.next = "copying"
                with m.Else():
                    m.d.comb += self.i.ready.eq(1)
                    with m.If(self.i.valid):
                        m.d.sync += [self.faults.long_frames.eq(finished), finished.eq(0)]
                    with m.If(self.pad):
                        m.d.sync += [self.faults.missing_frames.eq(1), suspect.eq(1)]
                        m.next = "padding"

            with m.State("copying"):
                with m.If((starts & ~first) | self.pad | ~self.enable):
                    m.d.sync += self.faults.short_frames.eq(1)
                    m.next = "padding"
                with m.Elif(advance & self.i.valid):
                    short, long = pixel.eol & ~last_col, last_col & ~pixel.eol
                    m.d.comb += self.i.ready.eq(1)
                    m.d.sync += [self.faults.short_lines.eq(short), self.faults.long_lines.eq(long), first.eq(0)]
                    with m.If(short | long):
                        m.next = "padding"
                    with m.Elif(last_col & last_line):
                        m.d.sync += [finished.eq(1), unfinished.eq(0), input_lines.eq(0)]
                    send(eol=pixel.eol | last_col, damaged=short | long)

            with m.State("padding"):
                drop_start = (suspect & first_half) | ~self.enable
                m.d.comb += self.i.ready.eq(~pixel.sof | drop_start)
                with m.If(starts):
                    m.d.sync += [waited.eq(~drop_start), suspect.eq(0), unfinished.eq(1), finished.eq(0)]
                with m.If(advance):
                    send(eol=1, damaged=1)

        with m.If(~self.enable):
            m.d.sync += [self.faults.eq(0), unfinished.eq(0), finished.eq(0), waited.eq(0), input_lines.eq(0)]
        m.d.comb += self.copying.eq(state.ongoing("copying"))
        m.d.comb += self.alive.eq(state.ongoing("padding") | starts | (self.i.valid & unfinished))
        m.d.comb += self.busy.eq(~state.ongoing("between frames") | self.o.valid)
        return m


class StereoFramer(wiring.Component):
    """A `Framer` for each view, and the rule that keeps their frames in pairs.

    An input has dropped out if it is more than `skew` lines behind a sound frame of the other, and has been silent for
    `patience` clocks. Its frame is then padded, so that the other input never waits for one that has stopped. An input
    that is merely slow is waited for: whatever takes `o` must hold the other back within `max_lag` lines.

    Ports: `i`, `o` and `faults` for each view, and `width`, `height`, `enable` and `busy`, all as in `Framer`.
    Every output comes from a register. Latency: 2 clocks.
    """

    def __init__(self, *, max_side: int, skew: int, patience: int, max_lag: int) -> None:
        self._max_side, self._skew, self._patience, self._max_lag = max_side, skew, patience, max_lag
        views = {name: port.array(len(VIEWS)) for name, port in _VIEW_PORTS.items()}
        super().__init__({**views, **_settings_ports(max_side), "busy": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        framers = [Framer(max_side=self._max_side) for _ in VIEWS]
        lags = [Signal(signed(self._max_lag.bit_length() + 1), name=f"{view}_lag") for view in VIEWS]
        for n, view in enumerate(VIEWS):
            framer, other, lag = framers[n], framers[1 - n], lags[n]
            m.submodules[f"{view}_framer"] = framer
            m.submodules[f"{view}_pixels"] = pixels = SkidBuffer(CAMERA_PIXEL)
            wiring.connect(m, wiring.flipped(self.i[n]), pixels.i)
            wiring.connect(m, pixels.o, framer.i)
            wiring.connect(m, framer.o, wiring.flipped(self.o[n]))
            m.d.comb += [framer.width.eq(self.width), framer.height.eq(self.height), framer.enable.eq(self.enable)]
            m.d.comb += self.faults[n].eq(framer.faults)

            with m.If(other.line_ends != framer.line_ends):
                m.d.sync += lag.eq(Mux(framer.line_ends, lag - 1, lag + 1))
            silence = Signal(range(self._patience + 1), name=f"{view}_silence")
            dropped_out = Signal(name=f"{view}_dropped_out")
            with m.If(framer.alive):
                m.d.sync += [silence.eq(0), dropped_out.eq(0)]
            with m.Elif(silence != self._patience):
                m.d.sync += silence.eq(silence + 1)
            with m.Else():
                m.d.sync += dropped_out.eq((lag > self._skew) & other.copying)
            # When disabled, an input that is behind makes up the frame that the other has begun.
            m.d.comb += framer.pad.eq(Mux(self.enable, dropped_out, lags[1 - n][-1]))
        m.d.sync += self.busy.eq(framers[0].busy | framers[1].busy | lags[0].any())
        return m
