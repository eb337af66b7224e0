"""One quadrant of the descriptor: from its words to the least SSD in each of its bins."""

from amaranth.hdl import Array, Cat, Module, Mux, Signal
from amaranth.lib import data, memory, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from stereofg.parameters.similarity import PATCH, SSD_BITS
from stereofg_hdl.memories import Ram
from stereofg_hdl.pipeline import delay, delay_flag, less, register
from stereofg_hdl.similarity.flow import Delay, burst, count_items, flow, look_up
from stereofg_hdl.similarity.schedule import NEIGHBOUR_STEPS, QUADRANT_BINS, SPAN, Schedule
from stereofg_hdl.similarity.words import WORD, WORD_SSD_BITS, WordSsd, comparison

# The quadrant's square, and the next column, which comes in during the pass.
_CACHE_ADDRESS_BITS = ceil_log2(SPAN * (SPAN + 1))


class WordCache(wiring.Component):
    """Keeps a copy of the quadrant's square for each lane, and reads them in the order of the schedule.

    Ports
        i: flow of words, SPAN a column.
        start: strobe, between two columns on `i`: make a pass over the latest SPAN columns.
        reference: the word at offset (0, 0). It is read 4 clocks after `start`.
        o: flow of `schedule.period` items a pass, each with the `reference` and every lane's word.

    Latency: 5 clocks from `start`. Rate: a pass in `schedule.period` clocks. Memory: 512 words a lane.
    """

    def __init__(self, schedule: Schedule) -> None:
        self.schedule = schedule
        lanes = len(schedule.lanes)
        super().__init__(
            {"i": In(flow(WORD)), "start": In(1), "reference": In(WORD), "o": Out(flow(comparison(lanes)))}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        head = Signal(_CACHE_ADDRESS_BITS)
        m.d.sync += head.eq(head + self.i.valid)
        running, step = burst(m, self.start, self.schedule.period, "step")
        with m.If(self.start):
            origin = register(m, head, "origin")
        origin = register(m, origin, "origin_1")

        for lane, steps in enumerate(self.schedule.lanes):
            m.submodules[f"cache_{lane}"] = cache = Ram(WORD.size, address_bits=len(head))
            m.d.comb += [cache.write_address.eq(head), cache.write_data.eq(self.i.payload)]
            m.d.comb += cache.write_enable.eq(self.i.valid)
            age = look_up(m, [self.schedule.age(each.offset) for each in steps], step, f"ages_{lane}")
            address = origin - register(m, age, f"age_{lane}")
            m.d.comb += cache.read_address.eq(register(m, address, f"address_{lane}", bits=len(head)))
            m.d.comb += self.o.payload.words[lane].eq(register(m, cache.read_data, f"word_{lane}"))

        with m.If(delay(m, self.start, 4, "start")):
            reference = register(m, self.reference, "held")
        m.d.comb += [self.o.payload.reference.eq(reference), self.o.valid.eq(delay_flag(m, running, 4, "valid"))]
        return m


class PatchSum(wiring.Component):
    """Adds each item to those at the same step of the four passes before.

    It takes the difference of two running totals, which may wrap and may start anywhere, so nothing is ever cleared.
    The first five passes after a reset give nothing of use.

    Ports
        i: flow of `lanes` sums over a word, `period` items a pass.
        o: flow of `lanes` sums over a patch.

    Latency: 2 clocks. Rate: an item a clock. Memory: the totals of six passes.
    """

    def __init__(self, lanes: int, period: int) -> None:
        self.lanes, self.period = lanes, period
        super().__init__(
            {"i": In(flow(data.ArrayLayout(WORD_SSD_BITS, lanes))), "o": Out(flow(data.ArrayLayout(SSD_BITS, lanes)))}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        totals = Signal.like(self.o.payload, reset_less=True)
        m.submodules.previous = previous = Delay(totals.shape(), self.period - 1)  # `totals` is one more stage
        m.submodules.outside = outside = Delay(totals.shape(), PATCH * self.period)
        m.d.comb += [previous.i.payload.eq(totals), previous.i.valid.eq(self.i.valid), outside.i.payload.eq(totals)]
        m.d.sync += [outside.i.valid.eq(self.i.valid), self.o.valid.eq(outside.i.valid)]
        for lane in range(self.lanes):
            with m.If(self.i.valid):
                m.d.sync += totals[lane].eq(previous.o[lane] + self.i.payload[lane])
            m.d.comb += self.o.payload[lane].eq(
                register(m, totals[lane] - outside.o[lane], f"ssd_{lane}", bits=SSD_BITS)
            )
        return m


class BinMinima(wiring.Component):
    """Finds the least SSD of each bin during a pass, and gives them in order during the next.

    Ports
        i: flow of each lane's SSD, `schedule.period` items a pass.
        neighbours: flow of the SSDs at the quadrant's two neighbouring offsets. Latency: 1 clock.
        o: flow of the 20 minima, ring by ring, on consecutive clocks. Latency: 4 clocks from a pass's last item.

    Rate: an item a clock.
    """

    def __init__(self, schedule: Schedule) -> None:
        self.schedule = schedule
        sums = data.ArrayLayout(SSD_BITS, len(schedule.lanes))
        super().__init__({"i": In(flow(sums)), "neighbours": Out(flow(SSD_BITS)), "o": Out(flow(SSD_BITS))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        step, pass_ends = count_items(m, self.i.valid, self.schedule.period, "step")
        m.d.sync += self.neighbours.valid.eq(self.i.valid & (step < NEIGHBOUR_STEPS))
        m.d.comb += self.neighbours.payload.eq(register(m, self.i.payload[0], "neighbour"))

        # Passes take turns at the two halves of each lane's memory.
        half, writing, written = Signal(), Signal(), Signal()
        m.d.sync += [writing.eq(self.i.valid), written.eq(pass_ends), half.eq(half ^ written)]
        reading, number = burst(m, written, QUADRANT_BINS, "bin")
        home_lane, home_slot = (
            register(m, look_up(m, table, number, f"{name}s"), name)
            for name, table in zip(("home_lane", "home_slot"), zip(*self.schedule.homes, strict=True), strict=True)
        )

        minima = []
        for lane, steps in enumerate(self.schedule.lanes):
            first = look_up(m, [each.first for each in steps], step, f"firsts_{lane}")
            slot = register(m, look_up(m, [each.slot for each in steps], step, f"slots_{lane}"), f"slot_{lane}")
            ssd, least = self.i.payload[lane], Signal(SSD_BITS, name=f"least_{lane}", reset_less=True)
            with m.If(self.i.valid):
                m.d.sync += least.eq(Mux(first | less(ssd, least), ssd, least))

            m.submodules[f"bins_{lane}"] = bins = memory.Memory(shape=SSD_BITS, depth=2 << len(slot), init=[])
            read, write = bins.read_port(domain="comb"), bins.write_port()
            m.d.comb += [write.addr.eq(Cat(half, slot)), write.data.eq(least), write.en.eq(writing)]
            m.d.comb += read.addr.eq(Cat(~half, home_slot))
            minima.append(read.data)

        m.d.comb += self.o.payload.eq(register(m, Array(minima)[home_lane], "minimum"))
        m.d.comb += self.o.valid.eq(delay_flag(m, reading, 2, "valid"))
        return m


class Quadrant(wiring.Component):
    """A `WordCache`, `WordSsd`, `PatchSum` and `BinMinima` in a row: the first's inputs, and the last's outputs."""

    def __init__(self, schedule: Schedule) -> None:
        self.schedule = schedule
        inputs = {"i": In(flow(WORD)), "start": In(1), "reference": In(WORD)}
        super().__init__({**inputs, "neighbours": Out(flow(SSD_BITS)), "o": Out(flow(SSD_BITS))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        lanes = len(self.schedule.lanes)
        m.submodules.cache = cache = WordCache(self.schedule)
        m.submodules.words = words = WordSsd(lanes)
        m.submodules.patches = patches = PatchSum(lanes, self.schedule.period)
        m.submodules.minima = minima = BinMinima(self.schedule)
        m.d.comb += [cache.start.eq(self.start), cache.reference.eq(self.reference)]
        wiring.connect(m, wiring.flipped(self.i), cache.i)
        wiring.connect(m, cache.o, words.i)
        wiring.connect(m, words.o, patches.i)
        wiring.connect(m, patches.o, minima.i)
        wiring.connect(m, minima.neighbours, wiring.flipped(self.neighbours))
        wiring.connect(m, minima.o, wiring.flipped(self.o))
        return m
