"""Each block of the correlator, against the arithmetic that it states."""

import random
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import cocotb
import numpy as np
from amaranth.hdl import Const
from cocotb.triggers import ClockCycles, RisingEdge

from stereofg.backends.golden.similarity import normalise
from stereofg.parameters.similarity import BIN_OFFSETS, MARGIN, NOISE_FLOOR, PATCH, REACH, SCALE_NUMERATOR, SECTORS
from stereofg_hdl.similarity.feed import ColumnFeed
from stereofg_hdl.similarity.flow import Delay
from stereofg_hdl.similarity.normalise import Exponential, Noise, Reciprocal
from stereofg_hdl.similarity.output import BEAT_BITS, BEATS, DescriptorQueue, RingOrder
from stereofg_hdl.similarity.quadrant import PatchSum, Quadrant
from stereofg_hdl.similarity.schedule import OVERHANG, SPAN, schedule
from stereofg_hdl.similarity.words import ColumnWords, WordSsd
from stereofg_sim.runner import Bench, design
from stereofg_sim.streams import TRAFFIC, Sink, Source, image_items, start

_DESIGNS: dict[str, Callable[[], Any]] = {
    "delay": partial(Delay, 8, 21),
    "column_feed": partial(ColumnFeed, 8),
    "column_words": partial(ColumnWords, 3),
    "word_ssd": partial(WordSsd, 2),
    "patch_sum": partial(PatchSum, 2, 5),
    "quadrant": partial(Quadrant, schedule(0, 7)),
    "noise": Noise,
    "reciprocal": Reciprocal,
    "exponential": Exponential,
    "ring_order": RingOrder,
    "descriptor_queue": DescriptorQueue,
}
BENCHES = [
    Bench(f"similarity-{name.replace('_', '-')}", __name__, block, tests=rf"\.{name}_", simulator="icarus")
    for name, block in _DESIGNS.items()
]
_LARGEST_SSD = PATCH * PATCH * 255**2
_GAPS = cocotb.parametrize(idle=[0.0, 0.5])


def _pack(port: Any, value: Any) -> int:
    return value if isinstance(value, int) else Const.cast(port.shape().const(value)).value


def _watch(dut: Any, name: str = "o") -> list[int]:
    """A list that gathers the items of a flow."""
    items = []

    async def gather() -> None:
        while True:
            await RisingEdge(dut.clk)
            if dut[f"{name}__valid"].value:
                items.append(int(dut[f"{name}__payload"].value))

    cocotb.start_soon(gather())
    return items


async def _drive(dut: Any, items: Sequence[Any], idle: float = 0.0, gap: int = 0) -> None:
    """Put `items` on the flow `i`, at least `gap` clocks apart, with noise on the payload between them."""
    for item in items:
        dut.i__valid.value, dut.i__payload.value = 1, _pack(design().i.payload, item)
        await RisingEdge(dut.clk)
        dut.i__valid.value, dut.i__payload.value = 0, random.getrandbits(len(dut.i__payload))
        await ClockCycles(dut.clk, gap)
        while random.random() < idle:
            await RisingEdge(dut.clk)


async def _start(dut: Any) -> None:
    dut.i__valid.value = dut.i__payload.value = 0
    await start(dut)


async def _answers(dut: Any, items: Sequence[Any], idle: float = 0.0, gap: int = 0) -> list[int]:
    await _start(dut)
    answers = _watch(dut)
    await _drive(dut, items, idle, gap)
    await ClockCycles(dut.clk, 30)
    return answers


def _packed(values: Sequence[Any]) -> list[int]:
    return [_pack(design().o.payload, value) for value in values]


def _pixels(count: int) -> list[int]:
    return [random.choice([0, 255, random.randrange(256)]) for _ in range(count)]


def _word(pixels: Iterable[int]) -> dict[str, Any]:
    a, b, c, d, e = map(int, pixels)
    return {"pixels": [a, b, c, d, e], "energy": (a - b) ** 2 + c**2 + (d - e) ** 2}


def _ssds(count: int) -> list[int]:
    """Spread over all magnitudes."""
    return [random.randint(0, _LARGEST_SSD) >> random.randrange(12) for _ in range(count)]


@cocotb.test
async def delay_gives_the_item_from_before(dut: Any) -> None:
    await _start(dut)
    items = _pixels(600)
    seen: list[int] = []
    cocotb.start_soon(_drive(dut, items, 0.4))
    while len(seen) < len(items):
        await RisingEdge(dut.clk)
        if dut.i__valid.value:
            seen.append(dut.o.value)
    assert seen[design().items :] == items[: -design().items]


@cocotb.test
@cocotb.parametrize((("idle", "stall"), TRAFFIC))
async def column_feed_pads_the_sampled_lines(dut: Any, idle: float, stall: float) -> None:
    settings, source, sink = Source(dut, "settings", idle), Source(dut, "i", idle), Sink(dut, "o", stall)
    await start(dut)
    for rows, cols, stride, bits in [(1, 1, 1, 8), (4, 6, 2, 4), (7, 21, 4, 8), (2, 2, 1, 8)]:
        image = np.reshape(_pixels(rows * cols), (rows, cols))
        settings.send([{"width": cols, "height": rows, "stride": stride, "bits": bits}])
        source.send(image_items(image.flat, cols, 8))
        for y in range(0, rows, stride):
            line = [design().o.payload.shape().from_bits(item) for item in await sink.receive(cols + 2 * MARGIN)]
            assert [item.data for item in line] == np.pad(image[y], MARGIN, "edge").tolist()
            assert [item.correlate for item in line] == [0] * (2 * MARGIN - PATCH) + [1] * (cols + PATCH)
            kept = {x - 2 * MARGIN: item.marks for x, item in enumerate(line) if item.keep}
            assert list(kept) == list(range(0, cols, stride))
            for x, marks in kept.items():
                eol = x + stride >= cols
                assert (marks.coarse, marks.eol, marks.eof) == (bits == 4, eol, eol and y + stride >= rows)
    await sink.expect_silence()


@cocotb.test
@_GAPS
async def column_words_come_from_the_top_down(dut: Any, idle: float) -> None:
    source, count = Source(dut, "i", idle), design().words
    await start(dut)
    words = _watch(dut)
    columns = [_pixels(count + PATCH - 1) for _ in range(40)]
    source.send(int.from_bytes(column, "little") for column in columns)
    await ClockCycles(dut.clk, 400)
    assert words == _packed([_word(column[top : top + PATCH]) for column in columns for top in range(count)])


@cocotb.test
@_GAPS
async def word_ssd_is_the_sum_of_squared_differences(dut: Any, idle: float) -> None:
    # Words of only 0 and 255 take every product to its ends.
    extremes = [[[255 * (bits >> n & 1) for n in range(PATCH)] for bits in (a, ~a, a * 7)] for a in range(32)]
    cases = extremes + [[_pixels(PATCH) for _ in range(3)] for _ in range(200)]
    items = [{"reference": _word(first), "words": [_word(word) for word in rest]} for first, *rest in cases]
    expected = [(np.subtract(rest, first) ** 2).sum(axis=1).tolist() for first, *rest in cases]
    assert await _answers(dut, items, idle) == _packed(expected)


@cocotb.test
@_GAPS
async def patch_sum_adds_five_passes_across_a_wrap(dut: Any, idle: float) -> None:
    period, lanes, passes = design().period, design().lanes, 40
    sums = np.reshape([PATCH * pixel**2 for pixel in _pixels(passes * period * lanes)], (passes, period, lanes))
    expected = [sums[last - PATCH + 1 : last + 1].sum(axis=0) for last in range(PATCH, passes)]
    answers = await _answers(dut, sums.reshape(-1, lanes).tolist(), idle)
    assert answers[PATCH * period :] == _packed(np.concatenate(expected).tolist())


@cocotb.test
async def quadrant_gives_each_bin_its_least_ssd(dut: Any) -> None:
    dut.start.value = dut.reference.value = 0
    await _start(dut)
    minima, neighbours = _watch(dut), _watch(dut, "neighbours")
    cols, top = SPAN + 8, OVERHANG  # the reference word starts on row `top`
    image = np.reshape(_pixels((SPAN + PATCH - 1) * cols), (-1, cols))
    for x in range(cols):
        await _drive(dut, [_word(image[y : y + PATCH, x]) for y in range(SPAN)])
        if x >= REACH:
            dut.reference.value = _pack(design().reference, _word(image[top : top + PATCH, x - REACH]))
            dut.start.value = 1
            await RisingEdge(dut.clk)
            dut.start.value = 0
            await ClockCycles(dut.clk, design().schedule.period - SPAN - 1)
    await ClockCycles(dut.clk, 80)

    def ssd(left: int, x: int, y: int) -> int:
        patch, other = image[top:, left:], image[top + y :, left + x :]
        return int(((patch[:PATCH, :PATCH] - other[:PATCH, :PATCH]) ** 2).sum())

    bins = [offsets for number, offsets in enumerate(BIN_OFFSETS) if number % SECTORS < 5]
    lefts = range(1, cols - REACH - PATCH + 1)
    assert minima[PATCH * len(bins) :] == [min(ssd(left, *at) for at in offsets) for left in lefts for offsets in bins]
    assert neighbours[PATCH * 2 :] == [ssd(left, 1, y) for left in lefts for y in (0, 1)]


@cocotb.test
@_GAPS
async def noise_is_the_largest_of_eight_or_the_floor(dut: Any, idle: float) -> None:
    pixels = [[ssd >> shift for ssd in _ssds(8)] for shift in (0, 11) * 60]
    answers = await _answers(dut, [half for pixel in pixels for half in (pixel[:4], pixel[4:])], idle)
    assert answers == [max(NOISE_FLOOR, *pixel) for pixel in pixels]


@cocotb.test
@_GAPS
async def reciprocal_rounds_down(dut: Any, idle: float) -> None:
    noises = [NOISE_FLOOR, _LARGEST_SSD, 65537, 3 * 5 * 257, *(max(NOISE_FLOOR, ssd) for ssd in _ssds(60))]
    assert await _answers(dut, noises, idle, gap=18) == [SCALE_NUMERATOR // noise for noise in noises]


@cocotb.test
@_GAPS
async def exponential_matches_the_golden_model(dut: Any, idle: float) -> None:
    ssds = [0, _LARGEST_SSD, _LARGEST_SSD, *_ssds(500)]
    noises = [NOISE_FLOOR, NOISE_FLOOR, _LARGEST_SSD, *(max(NOISE_FLOOR, ssd) for ssd in _ssds(500))]
    items = [{"ssd": ssd, "scale": SCALE_NUMERATOR // noise} for ssd, noise in zip(ssds, noises, strict=True)]
    assert await _answers(dut, items, idle) == normalise(np.array(ssds), np.array(noises)).tolist()


@cocotb.test
@_GAPS
async def ring_order_transposes(dut: Any, idle: float) -> None:
    rings = np.frombuffer(random.randbytes(12 * SECTORS), np.uint8).reshape(-1, 4, 5)
    answers = await _answers(dut, rings.transpose(0, 2, 1).reshape(-1, 4).tolist(), idle)
    assert answers == rings.ravel().view("<u4").tolist()


@cocotb.test
@cocotb.parametrize(stall=[0.0, 0.8])
async def descriptor_queue_has_room_for_all_that_it_books(dut: Any, stall: float) -> None:
    bookings, sink = Source(dut, "bookings"), Sink(dut, "o", stall)
    await _start(dut)
    flags = [[random.random() < share for share in (0.85, 0.5, 0.5, 0.5)] for _ in range(60)]
    bookings.send(sum(flag << bit for bit, flag in enumerate(booking)) for booking in flags)
    expected = []
    for number, (keep, coarse, eol, eof) in enumerate(flags):
        while len(bookings.clocks) <= number:
            await RisingEdge(dut.clk)
        beats = [random.getrandbits(BEAT_BITS) for _ in range(BEATS)]
        await _drive(dut, beats)
        items = [beat & 0xF0F0F0F0 if coarse else beat for beat in beats]
        items[-1] |= (eol | eof << 1) << BEAT_BITS
        expected += items * keep
    assert await sink.receive(len(expected)) == expected
    await sink.expect_silence()
