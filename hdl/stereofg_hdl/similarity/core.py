# amaranth: UnusedElaboratable=no
# Its parts are made with it, for their latencies. If it goes unused, one warning about the whole is enough.
"""The whole correlator."""

from itertools import pairwise

from amaranth.hdl import Cat, Module, Mux, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out, PureInterface

from stereofg.errors import InputError
from stereofg.parameters.limits import MAX_SIDE, check_choice, check_integer
from stereofg.parameters.similarity import PATCH, SimilarityParameters
from stereofg_hdl.memories import long_delay
from stereofg_hdl.pipeline import delay, register
from stereofg_hdl.settings import share_settings
from stereofg_hdl.similarity.lines import LinePadder, LineStore
from stereofg_hdl.similarity.minima import BinMinima, Readout
from stereofg_hdl.similarity.normalize import Normalizer
from stereofg_hdl.similarity.output import BEAT_BIN_CHOICES, Collector, DescriptorBuffer
from stereofg_hdl.similarity.scan import SCAN_CLOCKS, Scanner, TileWalker
from stereofg_hdl.similarity.schedule import NOISE_BIN
from stereofg_hdl.similarity.ssd import PATCH_SUM_CLOCKS, ColumnSsds, patch_sums
from stereofg_hdl.similarity.tiling import LANE_CHOICES, Tiling
from stereofg_hdl.streams import SkidBuffer, image_stream, settings_stream

_ECP5_85F_MULTIPLIERS = 156
_MOST_MULTIPLIERS = 100_000  # more than any FPGA has
_OVERLAP = PATCH - 1  # columns that the patches of two neighboring slices have in common


class SimilarityCore(wiring.Component):
    """Local self-similarity descriptors, the same bits as `stereofg.backends.golden.similarity.describe`.

    Ports
        settings: one item a frame: `width` (1 to `max_width`), `height` (1 or more), `stride` and `bits`.
        i: the frame's `width * height` gray pixels, in raster order.
        o: image stream of beats of `beat_bins` bins, with the first in the low byte. `eol` and `eof` are on a
            descriptor's last beat. With 4 `bits`, the low half of each byte is zero.

    Every field of `parameters` is set at run time. `lanes`, a multiple of 4 up to 128, buys speed with area: one scan
    of 960 clocks describes so many pixels of a line, which makes `period` clocks a pixel. The core takes at most
    `multipliers` of the FPGA's, and builds the rest of its `5 * (lanes + 4)` squarers from logic.

    Latency: a line's first descriptor starts about two scans after the line 18 below it has come.
    Rate: see `frame_clocks`. Every output comes from a register.
    """

    def __init__(
        self,
        parameters: SimilarityParameters,
        *,
        max_width: int,
        lanes: int = 28,
        beat_bins: int = 4,
        multipliers: int = _ECP5_85F_MULTIPLIERS,
    ) -> None:
        if lanes not in LANE_CHOICES:
            raise InputError(
                f"the number of lanes must be a multiple of {LANE_CHOICES.step} from {LANE_CHOICES[0]} to"
                f" {LANE_CHOICES[-1]}, not {lanes!r}"
            )
        check_choice("number of bins a beat", beat_bins, BEAT_BIN_CHOICES)
        self.parameters, self.lanes, self.beat_bins = parameters, int(lanes), int(beat_bins)
        self.max_width = check_integer("max_width", max_width, 1, MAX_SIDE)
        self.period = -(-SCAN_CLOCKS // self.lanes)
        self._tiling = tiling = Tiling(lanes=self.lanes, max_width=self.max_width)

        slices = len(tiling.slices)
        self._normalizing = min(check_integer("multipliers", multipliers, slices, _MOST_MULTIPLIERS) // slices, 2)
        squaring = multipliers - slices * self._normalizing
        self._multipliers = _spread(min(squaring, PATCH * tiling.columns), tiling.columns)

        self._collector = Collector(
            tiling,
            beat_bins=self.beat_bins,
            wait=BinMinima.LATENCY + Normalizer.LATENCY + DescriptorBuffer.WRITE_CLOCKS,
            latency=slices + DescriptorBuffer.LATENCY + 1,
        )
        super().__init__(
            {
                "settings": In(settings_stream(parameters.RUN_TIME_BITS)),
                "i": In(stream.Signature(8)),
                "o": Out(image_stream(8 * self.beat_bins)),
            }
        )

    def frame_clocks(self, rows: int, cols: int, stride: int = 1) -> int:
        """The most clocks from one frame to the next, if neither the source nor the sink waits."""
        widths = [min(self.lanes, cols - first) for first in range(0, cols, self.lanes)]
        line = sum(max(SCAN_CLOCKS, self._collector.tile_clocks(-(-width // stride))) for width in widths)
        return -(-rows // stride) * line

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.scanner = scanner = Scanner(self._tiling)
        store = self._store_lines(m, scanner)
        ssds = self._correlate(m, store.pixels, delay(m, scanner.reference, store.latency, "reference"))

        # The readout takes a clock to make a command of a run, and the minima take that a clock before its SSDs.
        run_clocks = store.latency + 1 + ColumnSsds.LATENCY + PATCH_SUM_CLOCKS - 2
        wait = Scanner.LATENCY + run_clocks + BinMinima.WRITE_CLOCKS
        m.submodules.readout = readout = Readout(self._tiling, wait=wait)
        m.submodules.collector = collector = self._collector
        m.d.comb += readout.run.eq(long_delay(m, scanner.run, run_clocks, "run"))
        wiring.connect(m, scanner.o, readout.i)
        wiring.connect(m, readout.o, collector.i)
        wiring.connect(m, collector.o, wiring.flipped(self.o))

        self._collect(m, self._find_bins(m, ssds, readout), readout.read)
        return m

    def _store_lines(self, m: Module, scanner: Scanner) -> LineStore:
        m.submodules.pixels = pixels = SkidBuffer(8)
        m.submodules.padder = padder = LinePadder(self._tiling)
        m.submodules.store = store = LineStore(self._tiling)
        m.submodules.walker = walker = TileWalker(self._tiling)
        share_settings(m, self.settings, [padder.settings, walker.settings])
        wiring.connect(m, wiring.flipped(self.i), pixels.i)
        wiring.connect(m, pixels.o, padder.i)
        wiring.connect(m, padder.o, store.i)
        wiring.connect(m, walker.o, scanner.i)
        m.d.comb += [walker.line_stored.eq(padder.o.valid & padder.o.payload.eol), padder.room.eq(walker.room)]
        m.d.comb += store.fetch.eq(scanner.fetch)
        return store

    # Each slice works a clock after the one before it. All that the slices share thus passes through a register from
    # one to the next, and no net has to span the chip.

    def _correlate(self, m: Module, pixels: Value, reference: Value) -> list[list[Value]]:
        """The patch SSDs of each slice. Four columns to the left of the first go a clock ahead of it."""
        groups = [range(-_OVERLAP, 0), *self._tiling.slices]
        columns = []
        for late, lanes in enumerate(groups):
            own = slice(lanes.start + _OVERLAP, lanes.stop + _OVERLAP)
            m.submodules[f"columns_{late}"] = block = ColumnSsds(self._multipliers[own])
            m.d.comb += block.pixels.eq(delay(m, pixels[own], late, f"pixels_{late}"))
            m.d.comb += block.reference.eq(reference)
            reference = register(m, reference, f"reference_after_{late}")
            columns.append(block.ssds)
        return [
            patch_sums(m, [*(register(m, column, "overlap") for column in left[-_OVERLAP:]), *own])
            for left, own in pairwise(columns)
        ]

    def _find_bins(self, m: Module, ssds: list[list[Value]], readout: Readout) -> list[Value]:
        """The byte of each bin that is read out, for each slice."""
        noise = delay(m, readout.read.valid & (readout.read.payload.bin == NOISE_BIN), BinMinima.LATENCY, "noise")
        command, bins = readout.command, []
        for n, lanes in enumerate(ssds):
            m.submodules[f"minima_{n}"] = minima = BinMinima(len(lanes))
            m.submodules[f"normalizer_{n}"] = normalizer = Normalizer(self._normalizing)
            m.d.comb += [port.eq(ssd) for port, ssd in zip(minima.ssds, lanes, strict=True)]
            m.d.comb += [minima.command.eq(command), normalizer.ssd.eq(minima.o), normalizer.noise.eq(noise)]
            command, noise = register(m, command, f"command_after_{n}"), register(m, noise, f"noise_after_{n}")
            bins.append(normalizer.bin)
        return bins

    def _collect(self, m: Module, bins: list[Value], places: PureInterface) -> None:
        collector = self._collector
        write = long_delay(m, Cat(places.valid, places.payload), BinMinima.LATENCY + Normalizer.LATENCY, "write")
        read, chosen, beat = collector.read, collector.slice, 0
        for n, byte in enumerate(bins):
            m.submodules[f"buffer_{n}"] = buffer = DescriptorBuffer(self.beat_bins)
            read, chosen = register(m, read, f"read_{n}"), register(m, chosen, f"chosen_{n}")
            m.d.comb += Cat(buffer.write.valid, buffer.write.payload).eq(write)
            m.d.comb += [buffer.bin.eq(byte), buffer.read.eq(read)]
            is_own = delay(m, chosen == n, buffer.LATENCY, f"is_own_{n}")
            beat = register(m, Mux(is_own, buffer.beat, beat), f"beat_{n}")
            write = register(m, write, f"write_after_{n}")
        m.d.comb += collector.beat.eq(beat)


def _spread(total: int, count: int) -> list[int]:
    """`count` shares of `total`, with the larger ones evenly among the smaller."""
    return [(n + 1) * total // count - n * total // count for n in range(count)]
