"""Putting bins in order, and holding descriptors until the sink takes them."""

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import data, fifo, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from stereofg.parameters.similarity import BINS, SECTORS, SimilarityParameters
from stereofg_hdl.memories import Fifo
from stereofg_hdl.pipeline import delay_flag, register
from stereofg_hdl.similarity.feed import MARKS
from stereofg_hdl.similarity.flow import burst, count_items, flow
from stereofg_hdl.similarity.schedule import QUADRANT_SECTORS, QUADRANTS
from stereofg_hdl.streams import image_stream

BEAT_BINS = QUADRANTS
BEAT_BITS = 8 * BEAT_BINS
BEATS = BINS // BEAT_BINS  # of a descriptor
QUEUE_BEATS = 512  # one block RAM
BOOKING = data.StructLayout({"keep": 1, "marks": MARKS})

_OPEN_BOOKINGS = 8  # more than the pipeline holds, and their beats fit in half of the queue
_COARSE_MASK = int.from_bytes([SimilarityParameters(bits=4).bin_mask] * BEAT_BINS)


class RingOrder(wiring.Component):
    """Transposes each ring: five items with a bin from each quadrant become five beats of consecutive bins.

    Ports: `i` and `o`, flows of four bytes. Latency: 2 clocks from a ring's last item. Rate: an item a clock.
    """

    def __init__(self) -> None:
        super().__init__({"i": In(flow(data.ArrayLayout(8, QUADRANTS))), "o": Out(flow(BEAT_BITS))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        gathered = [Signal(8 * QUADRANT_SECTORS, name=f"quadrant_{n}", reset_less=True) for n in range(QUADRANTS)]
        with m.If(self.i.valid):
            m.d.sync += [bins.eq(Cat(bins[8:], byte)) for bins, byte in zip(gathered, self.i.payload, strict=True)]
        _, ring_ends = count_items(m, self.i.valid, QUADRANT_SECTORS, "sector")
        complete = delay_flag(m, ring_ends, 1, "complete")

        ring = Signal(8 * SECTORS, reset_less=True)
        m.d.sync += ring.eq(Mux(complete, Cat(gathered), ring >> BEAT_BITS))
        giving, _ = burst(m, complete, SECTORS // BEAT_BINS, "beat")
        m.d.comb += [self.o.payload.eq(ring[:BEAT_BITS]), self.o.valid.eq(giving)]
        return m


class DescriptorQueue(wiring.Component):
    """Turns a flow into a stream. A descriptor is begun only once it has a place here, so no lane ever has to wait.

    Ports
        bookings: stream with an item for each descriptor to come, which says whether to `keep` it, and its `marks`.
            It waits while the queue is half full, or 8 descriptors are still to come.
        i: flow of 20 beats for each booking.
        o: image stream of the kept beats, with their bins cut to 4 bits if `coarse`. It comes from registers.

    Latency: 4 clocks. Rate: a beat a clock.
    """

    def __init__(self) -> None:
        inputs = {"bookings": In(stream.Signature(BOOKING)), "i": In(flow(BEAT_BITS))}
        super().__init__({**inputs, "o": Out(image_stream(BEAT_BITS))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.coming = coming = fifo.SyncFIFO(width=BOOKING.size, depth=_OPEN_BOOKINGS)
        m.submodules.beats = beats = Fifo(self.o.payload.shape(), address_bits=exact_log2(QUEUE_BEATS))
        m.d.comb += self.bookings.ready.eq(coming.w_rdy & (beats.level[-2:] == 0))
        m.d.comb += [coming.w_data.eq(self.bookings.payload), coming.w_en.eq(self.bookings.valid & self.bookings.ready)]

        _, last = count_items(m, self.i.valid, BEATS, "beat")
        booking = BOOKING(coming.r_data)
        bins = Mux(booking.marks.coarse, self.i.payload & _COARSE_MASK, self.i.payload)
        item = register(m, Cat(bins, last & booking.marks.eol, last & booking.marks.eof), "item")
        m.d.comb += [coming.r_en.eq(last), beats.i.payload.eq(item)]
        m.d.sync += beats.i.valid.eq(self.i.valid & booking.keep)
        wiring.connect(m, beats.o, wiring.flipped(self.o))
        return m
