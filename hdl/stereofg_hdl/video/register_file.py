"""Registers on an AXI4-Lite bus, built from a list that describes them."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

from amaranth.hdl import Array, Cat, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from stereofg_hdl.pipeline import register

WORD_BYTES = 4
WORD_BITS = 8 * WORD_BYTES
WINDOW_OFFSET = 0x100  # the registers lie below this address
OKAY, SLVERR = 0, 2


class Access(Enum):
    CONSTANT = "constant"
    STATUS = "read-only"
    COUNTER = "counter"
    SETTING = "read-write"
    GUARDED = "read-write while stopped"


@dataclass(frozen=True)
class Register:
    name: str
    access: Access
    description: str
    reset: int = 0
    limits: tuple[int, int] | None = None  # the least and the greatest value, if it can be written


def axi_lite(address_bits: int) -> wiring.Signature:
    """The wires of AXI4-Lite, as a manager sees them."""
    channels = {
        "aw": (Out, {"addr": address_bits}),
        "w": (Out, {"data": WORD_BITS, "strb": WORD_BYTES}),
        "b": (In, {"resp": 2}),
        "ar": (Out, {"addr": address_bits}),
        "r": (In, {"data": WORD_BITS, "resp": 2}),
    }
    members: dict[str, wiring.Member] = {}
    for channel, (flow, payload) in channels.items():
        members |= {channel + name: flow(bits) for name, bits in payload.items()}
        members |= {f"{channel}valid": flow(1), f"{channel}ready": flow(1).flip()}
    return wiring.Signature(members)


class RegisterFile(wiring.Component):
    """`registers` in consecutive words from address 0, and from WINDOW_OFFSET a write-only window of `window_words`.

    An access that makes no sense changes nothing and is answered with SLVERR: an address that holds nothing, a write to
    what is read-only, a write of less than a word, a value outside its limits, or a guarded write while not `stopped`.

    Ports
        bus: AXI4-Lite. Every output comes from a register. A read takes 3 clocks, and a write 4.
        settings: the value of each register that can be written.
        inputs: a bit for each STATUS register, and a strobe for each COUNTER.
        stopped: allows writes to GUARDED registers and to the window.
        window: a word's `index` in the window and its `data`, and a clock later a strobe, `write`.
        window_hit: whether there is a word at that `index`. It may depend on it through logic.
    """

    def __init__(self, registers: Sequence[Register], *, window_words: int) -> None:
        assert len(registers) * WORD_BYTES <= WINDOW_OFFSET
        self._registers, self._window_words = registers, window_words
        settings = {each.name: each.limits[1].bit_length() for each in registers if each.limits}
        resets = {each.name: each.reset for each in registers if each.limits}
        inputs = {each.name: 1 for each in registers if each.access in (Access.STATUS, Access.COUNTER)}
        super().__init__(
            {
                "bus": In(axi_lite((WINDOW_OFFSET + WORD_BYTES * window_words - 1).bit_length())),
                "settings": Out(data.StructLayout(settings), init=resets),
                "inputs": In(data.StructLayout(inputs)),
                "stopped": In(1),
                "window": Out(data.StructLayout({"index": range(window_words), "data": WORD_BITS, "write": 1})),
                "window_hit": In(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        self._serve_reads(m, [self._value(m, each) for each in self._registers])
        self._serve_writes(m)
        return m

    def _value(self, m: Module, described: Register) -> Value | int:
        if described.access is Access.CONSTANT:
            return described.reset
        if described.access is Access.STATUS:
            return self.inputs[described.name]
        if described.access is Access.COUNTER:
            count = Signal(WORD_BITS, name=described.name)
            with m.If(self.inputs[described.name]):
                m.d.sync += count.eq(count + 1)
            return count
        return self.settings[described.name]

    def _serve_reads(self, m: Module, values: list[Value | int]) -> None:
        bus = self.bus
        word = register(m, bus.araddr // WORD_BYTES, "read_word")
        m.d.sync += bus.arready.eq(bus.arvalid & ~bus.arready & ~bus.rvalid)
        with m.If(bus.arready):
            known = word < len(values)
            chosen = Array(values)[word[: (len(values) - 1).bit_length()]]
            m.d.sync += [bus.rvalid.eq(1), bus.rdata.eq(Mux(known, chosen, 0)), bus.rresp.eq(Mux(known, OKAY, SLVERR))]
        with m.Elif(bus.rready):
            m.d.sync += bus.rvalid.eq(0)

    def _serve_writes(self, m: Module) -> None:
        # The manager holds a write's address and data until they are taken, which is when they have been checked.
        bus, checks = self.bus, Signal(2)
        word, value = register(m, bus.awaddr // WORD_BYTES, "write_word"), register(m, bus.wdata, "value")
        index = register(m, bus.awaddr // WORD_BYTES - WINDOW_OFFSET // WORD_BYTES, "index")
        whole = register(m, bus.wstrb.all(), "whole")
        m.d.comb += [self.window.index.eq(index), self.window.data.eq(value)]
        m.d.sync += checks.eq(Cat(bus.awvalid & bus.wvalid & ~checks.any() & ~bus.bvalid, checks))
        m.d.comb += [bus.awready.eq(checks[-1]), bus.wready.eq(checks[-1])]

        in_window = (index >= 0) & (index < self._window_words) & self.window_hit
        accepted = [register(m, whole & self.stopped & in_window, "to_window")]
        m.d.comb += self.window.write.eq(checks[-1] & accepted[0])
        for number, described in enumerate(self._registers):
            if described.limits:
                setting, (low, high) = self.settings[described.name], described.limits
                narrow = value[: len(setting)]
                within = ~value[len(setting) :].any() & (narrow >= low) & (narrow <= high)
                allowed = self.stopped | (described.access is Access.SETTING)
                accepted.append(register(m, whole & allowed & within & (word == number), f"to_{described.name}"))
                with m.If(checks[-1] & accepted[-1]):
                    m.d.sync += setting.eq(value)

        with m.If(checks[-1]):
            m.d.sync += [bus.bvalid.eq(1), bus.bresp.eq(Mux(Cat(accepted).any(), OKAY, SLVERR))]
        with m.Elif(bus.bready):
            m.d.sync += bus.bvalid.eq(0)
