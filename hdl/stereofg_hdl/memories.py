"""Memories that map to bare RAM blocks, with little or no logic behind a block's slow output."""

from collections.abc import Iterable

from amaranth.hdl import Array, Cat, Module, Mux, Shape, ShapeLike, Signal, Value, ValueLike
from amaranth.lib import memory, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from stereofg_hdl.pipeline import delay, register
from stereofg_hdl.streams import StreamRegister

READ_CLOCKS = 2  # from an address to its word in a register: the block's own clock, and that register's
_LONGEST_REGISTER_CHAIN = 4
# An 18-kilobit block RAM at its widest. It can also be twice as deep and half as wide.
_BLOCK_WORDS, _BLOCK_BITS = 512, 36


def _ram_ports(bits: int, address_bits: int) -> dict[str, wiring.Member]:
    return {
        "write_address": In(address_bits),
        "write_data": In(bits),
        "write_enable": In(1, init=1),
        "read_address": In(address_bits),
        "read_enable": In(1, init=1),
        "read_data": Out(bits),
    }


class Ram(wiring.Component):
    """`2**address_bits` words with one write and one read port. `read_data` comes a clock after `read_address`.

    With `depth`, it has only so many words, and no address may go past them. They start as `init`, and then zeros.

    In hardware, reading a word on the clock that writes it gives garbage. Amaranth's own synchronous port defines that
    case, for which Yosys puts a copy of the written word and a multiplexer behind the block.
    """

    def __init__(self, bits: int, *, address_bits: int, depth: int | None = None, init: Iterable[int] = ()) -> None:
        self._depth, self._init = 2**address_bits if depth is None else depth, list(init)
        super().__init__(_ram_ports(bits, address_bits))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.words = words = memory.Memory(
            shape=len(self.read_data), depth=self._depth, init=self._init, attrs={"no_rw_check": 1}
        )
        write, read = words.write_port(), words.read_port(domain="comb")
        m.d.comb += [write.addr.eq(self.write_address), write.data.eq(self.write_data), write.en.eq(self.write_enable)]
        m.d.comb += read.addr.eq(self.read_address)
        with m.If(self.read_enable):
            word = register(m, read.data, "word")
        m.d.comb += self.read_data.eq(word)
        return m


class LineRam(wiring.Component):
    """A `Ram` of `depth` words, which takes fewer blocks where `depth` is a little over a power of two.

    640 words of 144 bits would half fill eight blocks of 1,024 words. Here they are striped over five blocks of 512:
    a word has four stripes, each with a bank of its own. Each bank gives a different quarter of its addresses to the
    last 128 words, and the stripes that this displaces share the fifth bank. That costs about 1.6 LUTs a bit.

    An address from `depth` on reads garbage, and must not be written.
    """

    def __init__(self, bits: int, *, depth: int) -> None:
        self.depth = depth
        super().__init__(_ram_ports(bits, max(ceil_log2(depth), 1)))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        bank_words = 2 ** (len(self.read_address) - 1)
        stripes = min(bank_words // max(self.depth - bank_words, 1), 4) if bank_words >= _BLOCK_WORDS else 1
        stripe_bits = stripes.bit_length() - 1  # of an address: they say which stripe is displaced
        group = _BLOCK_BITS << stripe_bits if stripe_bits else len(self.write_data)
        for first in range(0, len(self.write_data), group):
            word = self.write_data[first : first + group]
            # Any narrower, and the spare bank would cost as much as striping saves.
            if stripe_bits and len(word) > 1.5 * _BLOCK_BITS:
                recalled = self._striped(m, word, stripe_bits, f"bits_{first}")
            else:
                recalled = self._bank(m, f"bits_{first}", word, self.write_address, self.read_address)
            m.d.comb += self.read_data[first : first + group].eq(recalled)
        return m

    def _bank(self, m: Module, name: str, word: Value, write: Value, read: Value, chosen: ValueLike = 1) -> Value:
        m.submodules[name] = ram = Ram(len(word), address_bits=len(read))
        m.d.comb += [ram.write_address.eq(write), ram.write_data.eq(word), ram.read_address.eq(read)]
        m.d.comb += [ram.write_enable.eq(self.write_enable & chosen), ram.read_enable.eq(self.read_enable)]
        return ram.read_data

    def _striped(self, m: Module, word: Value, stripe_bits: int, name: str) -> Value:
        def region(address: Value) -> Value:
            return address[-1 - stripe_bits : -1]

        def displaced(address: Value, stripe: int) -> Value:
            return ~address[-1] & (region(address) == stripe)

        def in_bank(address: Value, stripe: int) -> Value:
            return Cat(address[: -1 - stripe_bits], Mux(address[-1], stripe, region(address)))

        write, read = self.write_address, self.read_address
        stripes = [word[first : first + _BLOCK_BITS] for first in range(0, len(word), _BLOCK_BITS)]
        evicted = Array(stripes)[region(write)[: ceil_log2(len(stripes))]]
        spare = self._bank(m, f"{name}_spare", Value.cast(evicted), write[:-1], read[:-1], ~write[-1])
        recalled = []
        for n, stripe in enumerate(stripes):
            own = self._bank(m, f"{name}_{n}", stripe, in_bank(write, n), in_bank(read, n), ~displaced(write, n))
            with m.If(self.read_enable):
                from_spare = register(m, displaced(read, n), f"{name}_{n}_displaced")
            recalled.append(Mux(from_spare, spare[: len(own)], own))
        return Cat(recalled)


class Fifo(wiring.Component):
    """A queue of `2**address_bits + 2` items of `shape`. `level` counts all but the last two, which are in registers.

    With `depth`, its RAM has only so many words, and `i.ready` comes from a comparison.

    Ports: streams `i` and `o`. Latency: 3 clocks. Rate: an item a clock. All outputs come from registers.
    """

    LATENCY = 3

    def __init__(self, shape: ShapeLike, *, address_bits: int, depth: int | None = None) -> None:
        self._shape, self._address_bits, self._depth = shape, address_bits, depth
        ports = {"i": In(stream.Signature(shape)), "o": Out(stream.Signature(shape))}
        super().__init__({**ports, "level": Out(address_bits + 1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        depth = self._depth
        m.submodules.ram = ram = Ram(Shape.cast(self._shape).width, address_bits=self._address_bits, depth=depth)
        m.submodules.head = head = StreamRegister(self._shape)
        wiring.connect(m, head.o, wiring.flipped(self.o))

        def following(address: Value) -> Value:
            return Mux(address == depth - 1, 0, address + 1) if depth else address + 1

        stocked, push, pop = Signal(), Signal(), Signal()
        full = self.level == depth if depth else self.level[-1]
        m.d.comb += [self.i.ready.eq(~full), push.eq(self.i.valid & self.i.ready)]
        m.d.comb += [ram.write_data.eq(self.i.payload), ram.write_enable.eq(push), head.i.payload.eq(ram.read_data)]
        m.d.comb += [ram.read_enable.eq(head.i.ready | ~head.i.valid), pop.eq(stocked & ram.read_enable)]
        with m.If(ram.read_enable):
            m.d.sync += head.i.valid.eq(stocked)
        with m.If(push):
            m.d.sync += ram.write_address.eq(following(ram.write_address))
        with m.If(pop):
            m.d.sync += ram.read_address.eq(following(ram.read_address))
        with m.If(push & ~pop):
            m.d.sync += [self.level.eq(self.level + 1), stocked.eq(1)]
        with m.If(pop & ~push):
            m.d.sync += [self.level.eq(self.level - 1), stocked.eq(self.level != 1)]
        return m


def long_delay(m: Module, value: ValueLike, clocks: int, name: str) -> Value:
    """`value` after `clocks`, through a RAM where a chain of registers would be long."""
    if clocks <= _LONGEST_REGISTER_CHAIN:
        return delay(m, value, clocks, name)
    m.submodules[name] = ram = Ram(len(Value.cast(value)), address_bits=clocks.bit_length())
    now = Signal.like(ram.read_address, name=f"{name}_now", reset_less=True)
    m.d.sync += now.eq(now + 1)
    m.d.comb += [ram.read_address.eq(now), ram.write_data.eq(value)]
    m.d.comb += ram.write_address.eq(register(m, now + clocks - 1, f"{name}_due"))
    delayed = Signal.like(value, name=f"{name}_out", reset_less=True)
    m.d.sync += delayed.eq(ram.read_data)
    return delayed
