"""Memories that map to bare RAM blocks, with no logic between a block's slow output and the next register."""

from amaranth.hdl import Module, Shape, ShapeLike, Signal, Value, ValueLike
from amaranth.lib import memory, stream, wiring
from amaranth.lib.wiring import In, Out

from stereofg_hdl.pipeline import delay, register
from stereofg_hdl.streams import StreamRegister

_LONGEST_REGISTER_CHAIN = 4


class Ram(wiring.Component):
    """`2**address_bits` words with one write and one read port. `read_data` comes a clock after `read_address`.

    In hardware, reading a word on the clock that writes it gives rubbish. Amaranth's own synchronous port defines that
    case, for which Yosys puts a copy of the written word and a multiplexer behind the block.
    """

    def __init__(self, bits: int, *, address_bits: int) -> None:
        super().__init__(
            {
                "write_address": In(address_bits),
                "write_data": In(bits),
                "write_enable": In(1, init=1),
                "read_address": In(address_bits),
                "read_enable": In(1, init=1),
                "read_data": Out(bits),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        depth = 2 ** len(self.read_address)
        m.submodules.words = words = memory.Memory(
            shape=len(self.read_data), depth=depth, init=[], attrs={"no_rw_check": 1}
        )
        write, read = words.write_port(), words.read_port(domain="comb")
        m.d.comb += [write.addr.eq(self.write_address), write.data.eq(self.write_data), write.en.eq(self.write_enable)]
        m.d.comb += read.addr.eq(self.read_address)
        with m.If(self.read_enable):
            word = register(m, read.data, "word")
        m.d.comb += self.read_data.eq(word)
        return m


class Fifo(wiring.Component):
    """A queue of `2**address_bits + 2` items of `shape`. `level` counts all but the last two, which are in registers.

    Ports: streams `i` and `o`. Latency: 3 clocks. Rate: an item a clock. All outputs come from registers.
    """

    LATENCY = 3

    def __init__(self, shape: ShapeLike, *, address_bits: int) -> None:
        self._shape, self._address_bits = shape, address_bits
        ports = {"i": In(stream.Signature(shape)), "o": Out(stream.Signature(shape))}
        super().__init__({**ports, "level": Out(address_bits + 1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.ram = ram = Ram(Shape.cast(self._shape).width, address_bits=self._address_bits)
        m.submodules.head = head = StreamRegister(self._shape)
        wiring.connect(m, head.o, wiring.flipped(self.o))

        stocked, push, pop = Signal(), Signal(), Signal()
        m.d.comb += [self.i.ready.eq(~self.level[-1]), push.eq(self.i.valid & self.i.ready)]
        m.d.comb += [ram.write_data.eq(self.i.payload), ram.write_enable.eq(push), head.i.payload.eq(ram.read_data)]
        m.d.comb += [ram.read_enable.eq(head.i.ready | ~head.i.valid), pop.eq(stocked & ram.read_enable)]
        with m.If(ram.read_enable):
            m.d.sync += head.i.valid.eq(stocked)
        with m.If(push):
            m.d.sync += ram.write_address.eq(ram.write_address + 1)
        with m.If(pop):
            m.d.sync += ram.read_address.eq(ram.read_address + 1)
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
