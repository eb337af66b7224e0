"""Squared differences between words, which are the five-pixel columns of patches, on three multipliers.

With cross(a, b) = (a0 - b1)(b0 - a1) + a2 b2 + (a3 - b4)(b3 - a4), which is Winograd's pairing of an inner product,

    sum of (a - b)^2 = cross(a, a) + cross(b, b) - 2 cross(a, b).

A word's `energy`, cross(a, a), is worked out once and stored with it.
"""

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from stereofg.parameters.similarity import PATCH
from stereofg_hdl.pipeline import delay, delay_flag, register
from stereofg_hdl.similarity.flow import burst, flow

ENERGY_BITS = (3 * 255**2).bit_length()
WORD_SSD_BITS = (PATCH * 255**2).bit_length()
PIXELS = data.ArrayLayout(8, PATCH)
WORD = data.StructLayout({"pixels": PIXELS, "energy": ENERGY_BITS})


def _cross_terms(m: Module, a: data.View, b: data.View, name: str) -> tuple[Signal, Signal]:
    """cross(a, b) in two parts: the middle term after 2 clocks, and the sum of the others, modulo 2^18, after 3."""
    factors = {"top": (a[0] - b[1], b[0] - a[1]), "middle": (a[2], b[2]), "bottom": (a[3] - b[4], b[3] - a[4])}
    top, middle, bottom = (
        register(m, register(m, x, f"{name}_{term}_x") * register(m, y, f"{name}_{term}_y"), f"{name}_{term}")
        for term, (x, y) in factors.items()
    )
    return middle, register(m, top + bottom, f"{name}_outer", bits=ENERGY_BITS)


class ColumnWords(wiring.Component):
    """Cuts a column of pixels into all of its words, from the top down.

    Ports
        i: stream of columns of `words + 4` pixels.
        o: flow of `words` words a column, on consecutive clocks.

    Latency: LATENCY clocks to the first word. Rate: a column in `words + 1` clocks. Multipliers: 3.
    """

    LATENCY = 5

    def __init__(self, words: int) -> None:
        self.words = words
        super().__init__({"i": In(stream.Signature(data.ArrayLayout(8, words + PATCH - 1))), "o": Out(flow(WORD))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        busy, _ = burst(m, self.i.valid & self.i.ready, self.words, "word")
        column = Signal(self.i.payload.shape().size, reset_less=True)
        m.d.sync += column.eq(Mux(busy, column >> 8, self.i.payload))
        m.d.comb += self.i.ready.eq(~busy)

        pixels = PIXELS(column[: PIXELS.size])
        middle, outer = _cross_terms(m, pixels, pixels, "own")
        m.d.comb += self.o.payload.energy.eq(register(m, outer + register(m, middle, "middle"), "energy"))
        m.d.comb += self.o.payload.pixels.eq(delay(m, pixels, self.LATENCY - 1, "pixels"))
        m.d.comb += self.o.valid.eq(delay_flag(m, busy, self.LATENCY - 1, "valid"))
        return m


class WordSsd(wiring.Component):
    """The sum of squared differences between a reference word and each lane's word.

    Ports
        i: flow of a `reference` and `lanes` `words`.
        o: flow of `lanes` sums.

    Latency: 4 clocks. Rate: an item a clock. Multipliers: 3 a lane.
    """

    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        super().__init__({"i": In(flow(comparison(lanes))), "o": Out(flow(data.ArrayLayout(WORD_SSD_BITS, lanes)))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        reference = self.i.payload.reference
        for lane, word in enumerate(self.i.payload.words):
            middle, outer = _cross_terms(m, reference.pixels, word.pixels, f"lane_{lane}")
            energies = delay(m, reference.energy + word.energy, 2, f"energies_{lane}")
            inner = register(m, energies - (middle << 1), f"inner_{lane}", bits=WORD_SSD_BITS)
            m.d.comb += self.o.payload[lane].eq(register(m, inner - (outer << 1), f"ssd_{lane}", bits=WORD_SSD_BITS))
        m.d.comb += self.o.valid.eq(delay_flag(m, self.i.valid, 4, "valid"))
        return m


def comparison(lanes: int) -> data.StructLayout:
    return data.StructLayout({"reference": WORD, "words": data.ArrayLayout(WORD, lanes)})
