"""The least SSD of each bin: finding it during one scan, and reading it out during the next."""

from amaranth.hdl import Array, Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from stereofg.parameters.similarity import BINS, SSD_BITS
from stereofg_hdl.memories import Ram
from stereofg_hdl.pipeline import delay_flag, less, register
from stereofg_hdl.similarity.flow import flow
from stereofg_hdl.similarity.scan import RUN
from stereofg_hdl.similarity.schedule import NOISE_BIN
from stereofg_hdl.similarity.tiling import BIN_PLACE, SLICE_BITS, Tiling

# All that a slice's `BinMinima` is told on one clock. `noise` says that the run's bin is NOISE_BIN.
COMMAND = data.StructLayout({"run": RUN, "noise": 1, "read": BIN_PLACE})


class BinMinima(wiring.Component):
    """Keeps each lane's least SSD for every bin, and its largest for NOISE_BIN.

    A register follows the minimum of a run. When the run ends, that is merged with the bin's word in a memory.

    Ports
        command: a `COMMAND` on every clock. Where its run merges, it must `read` that bin. A bin can be read again
            WRITE_CLOCKS after the command that ends a run of it.
        ssds: one for each lane, a clock after the command.
        o: the minimum that the command reads.

    Latency: LATENCY clocks. It cannot stall.
    """

    LATENCY, WRITE_CLOCKS = 4, 4

    def __init__(self, lanes: int) -> None:
        super().__init__({"command": In(COMMAND), "ssds": In(SSD_BITS).array(lanes), "o": Out(SSD_BITS)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        following = register(m, self.command, "following")
        merging = register(m, following, "merging")
        writing = register(m, merging.run, "writing")

        address = Cat(self.command.read.bin, self.command.read.half)
        m.submodules.bins = bins = Ram(SSD_BITS * len(self.ssds), address_bits=len(address))
        m.d.comb += [bins.write_address.eq(Cat(writing.bin, writing.half)), bins.write_enable.eq(writing.run_ends)]
        m.d.comb += bins.read_address.eq(address)
        stored = data.ArrayLayout(SSD_BITS, len(self.ssds))(register(m, bins.read_data, "stored"))

        for n, ssd in enumerate(self.ssds):
            best = Signal(SSD_BITS, name=f"best_{n}", reset_less=True)
            with m.If(following.run.run_starts | less(ssd, best) ^ following.noise):
                m.d.sync += best.eq(ssd)
            wins = ~merging.run.merges | less(best, stored[n]) ^ merging.noise
            merged = register(m, Mux(wins, best, stored[n]), f"merged_{n}")
            m.d.comb += bins.write_data.word_select(n, SSD_BITS).eq(merged)

        # The lanes may lie far apart, so one is chosen in two steps: within each four, and then between the fours.
        lane = merging.read.lane
        fours = [register(m, Array(stored[n : n + 4])[lane[:2]], f"four_{n}") for n in range(0, len(stored), 4)]
        m.d.comb += self.o.eq(register(m, Array(fours)[register(m, lane[2:], "four")], "minimum"))
        return m


class Readout(wiring.Component):
    """Reads a scanned tile out of every slice's `BinMinima` at once, on the clocks that the next scan leaves free.

    It goes through the lanes that the stride samples. For each, it reads the noise and then the bins in order.

    Ports
        i: stream of each tile's marks. The tile's last run is in the memories `wait` clocks after they are taken.
        run: the scan's, on every clock.
        command: for `BinMinima`, a clock after `run`.
        read: flow of the bins that it reads out, in step with `command`.
        o: stream of the marks, once their tile has been read. No other tile is read until they are taken.

    Rate: a tile in less than a scan.
    """

    def __init__(self, tiling: Tiling, *, wait: int) -> None:
        self.wait, marks = wait, stream.Signature(tiling.marks)
        outputs = {"command": Out(COMMAND), "read": Out(flow(BIN_PLACE)), "o": Out(marks)}
        super().__init__({"i": In(marks), "run": In(RUN), **outputs})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        marks, place, reads = self.o.payload, Signal(BIN_PLACE, init={"bin": NOISE_BIN}), Signal()
        written = delay_flag(m, self.i.valid & self.i.ready, self.wait, "written")
        with m.FSM():
            with m.State("idle"):
                m.d.comb += self.i.ready.eq(1)
                m.d.sync += marks.eq(self.i.payload)
                with m.If(self.i.valid):
                    m.next = "waiting"
            with m.State("waiting"):
                with m.If(written):
                    m.next = "reading"
            with m.State("reading"):
                with m.If(~self.run.merges):
                    m.d.comb += reads.eq(1)
                    m.d.sync += place.bin.eq(place.bin + 1)
                    with m.If(place.bin == BINS - 1):
                        m.next = "next lane"
            with m.State("next lane"):
                lane = place.lane + marks.stride
                m.d.sync += [place.bin.eq(NOISE_BIN), place.lane.eq(lane)]
                m.next = "reading"
                with m.If(lane[SLICE_BITS]):
                    m.d.sync += place.half.eq(~place.half)
                    m.next = "done"
            with m.State("done"):
                m.d.comb += self.o.valid.eq(1)
                with m.If(self.o.ready):
                    m.next = "idle"

        command = Signal.like(self.command, reset_less=True)
        m.d.sync += [command.run.eq(self.run), command.noise.eq(self.run.bin == NOISE_BIN), command.read.eq(place)]
        with m.If(self.run.merges):
            m.d.sync += [command.read.bin.eq(self.run.bin), command.read.half.eq(self.run.half)]
        m.d.sync += self.read.valid.eq(reads)
        m.d.comb += [self.command.eq(command), self.read.payload.eq(command.read)]
        return m
