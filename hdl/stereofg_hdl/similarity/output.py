"""Holding a tile's descriptors, and giving them to the sink in order."""

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from stereofg.parameters.similarity import BINS, SimilarityParameters
from stereofg_hdl.memories import Fifo, Ram
from stereofg_hdl.pipeline import delay, delay_flag, register
from stereofg_hdl.similarity.flow import count_items, flow
from stereofg_hdl.similarity.tiling import BIN_PLACE, SLICE_BITS, Tiling
from stereofg_hdl.streams import SkidBuffer, image_stream

BEAT_BIN_CHOICES = (4, 8, 16)
_QUEUE_SLACK = 4  # beats that are asked for before a rise of the queue's level can stop it


def _beat_place(beat_bins: int) -> data.StructLayout:
    """A `BIN_PLACE` without the low bits, which lie within a beat."""
    return data.StructLayout({"beat": range(BINS // beat_bins), "lane": SLICE_BITS, "half": 1})


class DescriptorBuffer(wiring.Component):
    """Holds the descriptors of one slice for two tiles, as beats of `beat_bins` bins.

    Ports
        write: flow of the place of each bin, in order within a descriptor. A noise's place holds nothing of use.
        bin: with `write`, its byte.
        read: the place of a beat. It can be read WRITE_CLOCKS after its last bin was written.
        beat: what is there.

    Latency: LATENCY clocks from `read`. It cannot stall.
    """

    LATENCY, WRITE_CLOCKS = 2, 2

    def __init__(self, beat_bins: int) -> None:
        inputs = {"write": In(flow(BIN_PLACE)), "bin": In(8), "read": In(_beat_place(beat_bins))}
        super().__init__({**inputs, "beat": Out(8 * beat_bins)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        address_bits = self.read.shape().size
        m.submodules.beats = beats = Ram(len(self.beat), address_bits=address_bits)
        # A beat is written anew with each of its bins. The last write is the one that has all of them in place.
        with m.If(self.write.valid):
            beat = Signal.like(self.beat, name="gathered", reset_less=True)
            m.d.sync += beat.eq(Cat(beat[8:], self.bin))
        address = register(m, self.write.payload.as_value()[-address_bits:], "address")
        m.d.comb += [beats.write_data.eq(beat), beats.write_address.eq(address), beats.read_address.eq(self.read)]
        m.d.comb += beats.write_enable.eq(register(m, self.write.valid, "writing"))
        m.d.comb += self.beat.eq(register(m, beats.read_data, "beat"))
        return m


class Collector(wiring.Component):
    """Reads each tile's descriptors out of the slices' buffers, as fast as the sink takes them.

    Ports
        i: stream of each tile's marks. The tile's last bin is in the buffers `wait` clocks after they are taken.
        slice, read: which buffer to read, and which beat of it.
        beat: that beat, `latency` clocks later.
        o: image stream of the beats, with their bins cut to 4 bits if the tile is `coarse`. It comes from registers.

    Rate: see `tile_clocks`.
    """

    def __init__(self, tiling: Tiling, *, beat_bins: int, wait: int, latency: int) -> None:
        self.beat_bins, self.wait, self.latency = beat_bins, wait, latency
        buffers = {"slice": Out(range(len(tiling.slices))), "read": Out(_beat_place(beat_bins))}
        streams = {"i": In(stream.Signature(tiling.marks)), "o": Out(image_stream(8 * beat_bins))}
        super().__init__({**streams, **buffers, "beat": In(8 * beat_bins)})

    def tile_clocks(self, descriptors: int) -> int:
        """From one tile to the next, if the sink never waits."""
        return 2 + self.wait + descriptors * BINS // self.beat_bins

    def elaborate(self, platform: object) -> Module:
        m = Module()
        # The queue has a half to spare for all the beats that are under way when the reading stops.
        address_bits = ceil_log2(self.latency + _QUEUE_SLACK) + 1
        m.submodules.queue = queue = Fifo(self.o.payload.shape(), address_bits=address_bits)
        m.submodules.skid = skid = SkidBuffer(self.o.payload.shape())  # keeps a far sink's `ready` out of the queue
        wiring.connect(m, queue.o, skid.i)
        wiring.connect(m, skid.o, wiring.flipped(self.o))
        room = register(m, queue.level[-2:] == 0, "room")

        marks = Signal.like(self.i.payload, reset_less=True)
        lane = Signal.like(marks.last, reset_less=True)
        idle, reading, reads, half = Signal(init=1), Signal(), Signal(), Signal()
        number, descriptor_ends = count_items(m, reads, BINS // self.beat_bins, "number")
        tile_ends = descriptor_ends & register(m, lane == marks.last, "last_lane")
        written = delay_flag(m, self.i.valid & idle, self.wait, "written")
        m.d.comb += self.i.ready.eq(idle)
        m.d.sync += [idle.eq(idle & ~self.i.valid | tile_ends), half.eq(half ^ tile_ends)]
        m.d.sync += [reading.eq(written | reading & ~tile_ends), reads.eq(reading & room & ~tile_ends)]
        with m.If(idle):
            m.d.sync += [marks.eq(self.i.payload), lane.eq(0)]
        with m.Elif(descriptor_ends):
            m.d.sync += lane.eq(lane + marks.stride)
        m.d.comb += [self.read.beat.eq(number), self.read.lane.eq(lane), self.read.half.eq(half)]
        m.d.comb += self.slice.eq(lane[SLICE_BITS:])

        coarse = delay(m, marks.coarse, self.latency, "coarse")
        coarse_mask = int.from_bytes([SimilarityParameters(bits=4).bin_mask] * self.beat_bins)
        ends = delay(m, Cat(tile_ends & marks.eol, tile_ends & marks.eof), self.latency, "ends")
        m.d.comb += queue.i.payload.eq(register(m, Cat(Mux(coarse, self.beat & coarse_mask, self.beat), ends), "item"))
        m.d.comb += queue.i.valid.eq(delay_flag(m, reads, self.latency + 1, "under_way"))
        return m
