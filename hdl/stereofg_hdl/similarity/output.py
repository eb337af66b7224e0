"""Putting bins in order, and holding descriptors until the sink takes them."""

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import data, fifo, stream, wiring
from amaranth.lib.wiring import In, Out

from stereofg.parameters.similarity import BINS, SECTORS, SimilarityParameters
from stereofg_hdl.pipeline import delay_flag, register
from stereofg_hdl.similarity.feed import MARKS
from stereofg_hdl.similarity.flow import burst, count_items, flow
from stereofg_hdl.similarity.schedule import QUADRANT_SECTORS, QUADRANTS
from stereofg_hdl.streams import SkidBuffer, image_stream

BEAT_BINS = QUADRANTS
BEAT_BITS = 8 * BEAT_BINS
BEATS = BINS // BEAT_BINS  # of a descriptor
QUEUED_DESCRIPTORS = 512 // BEATS  # one block RAM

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
            It waits while QUEUED_DESCRIPTORS kept ones have not left, or 8 of any kind have not come.
        i: flow of 20 beats for each booking.
        o: image stream of the kept beats, with their bins cut to 4 bits if `coarse`. It comes from registers.

    Latency: 4 clocks. Rate: a beat a clock.
    """

    def __init__(self) -> None:
        super().__init__(
            {
                "bookings": In(stream.Signature(data.StructLayout({"keep": 1, "marks": MARKS}))),
                "i": In(flow(BEAT_BITS)),
                "o": Out(image_stream(BEAT_BITS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.coming = coming = fifo.SyncFIFO(width=1, depth=8)
        m.submodules.kept = kept = fifo.SyncFIFO(width=MARKS.size, depth=QUEUED_DESCRIPTORS)
        m.submodules.beats = beats = fifo.SyncFIFOBuffered(width=BEAT_BITS, depth=QUEUED_DESCRIPTORS * BEATS)
        m.submodules.outlet = outlet = SkidBuffer(self.o.payload.shape())

        booking, booked = self.bookings.payload, self.bookings.valid & self.bookings.ready
        m.d.comb += self.bookings.ready.eq(coming.w_rdy & kept.w_rdy)
        m.d.comb += [coming.w_data.eq(booking.keep), coming.w_en.eq(booked)]
        m.d.comb += [kept.w_data.eq(booking.marks), kept.w_en.eq(booked & booking.keep)]

        _, arrived = count_items(m, self.i.valid, BEATS, "arriving")
        m.d.comb += [coming.r_en.eq(arrived), beats.w_data.eq(register(m, self.i.payload, "beat"))]
        m.d.sync += beats.w_en.eq(self.i.valid & coming.r_data)

        _, leaves = count_items(m, beats.r_rdy & outlet.i.ready, BEATS, "leaving")
        marks, item = MARKS(kept.r_data), outlet.i.payload
        m.d.comb += [outlet.i.valid.eq(beats.r_rdy), beats.r_en.eq(outlet.i.ready), kept.r_en.eq(leaves)]
        m.d.comb += item.data.eq(Mux(marks.coarse, beats.r_data & _COARSE_MASK, beats.r_data))
        m.d.comb += [item.eol.eq(leaves & marks.eol), item.eof.eq(leaves & marks.eof)]
        wiring.connect(m, outlet.o, wiring.flipped(self.o))
        return m
