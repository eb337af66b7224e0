"""An 8N1 UART, and the credits that stand in for its missing handshake lines."""

from typing import Any

from amaranth import Cat, Module, Mux, ResetInserter, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.cdc import FFSynchronizer
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from stereofg.backends.device import protocol
from stereofg_hdl.device.words import word
from stereofg_hdl.memories import Fifo

_PHASE_BITS = 16


def _bit_clock(m: Module, clocks_per_bit: float, *, hold: Value, phase: float) -> Value:
    """A strobe each bit time, which need not be a whole number of clocks. It starts at `phase` when `hold` falls."""
    count = Signal(_PHASE_BITS + 1)
    step = round(2**_PHASE_BITS / clocks_per_bit)
    m.d.sync += count.eq(Mux(hold, round(phase * 2**_PHASE_BITS) + step, count[:-1] + step))
    return count[-1]


class UartReceiver(wiring.Component):
    """Ports: `rx`, the pin; `data`, with the strobe `valid` in the middle of the stop bit."""

    rx: In(1, init=1)
    data: Out(8)
    valid: Out(1)

    def __init__(self, clocks_per_bit: float) -> None:
        self._clocks_per_bit = clocks_per_bit
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        level, before = Signal(), Signal(init=1)
        m.submodules.synchronizer = FFSynchronizer(self.rx, level, init=1)
        left = Signal(range(11))  # samples still to take: start, eight of data, stop
        middle = _bit_clock(m, self._clocks_per_bit, hold=left == 0, phase=0.5 + 1 / self._clocks_per_bit)
        m.d.sync += [before.eq(level), self.valid.eq(0)]
        with m.If(left == 0):
            m.d.sync += left.eq(Mux(before & ~level, 10, 0))
        with m.Elif(middle & (left == 1)):
            m.d.sync += [left.eq(0), self.valid.eq(level)]
        with m.Elif(middle):
            glitch = (left == 10) & level
            m.d.sync += [left.eq(Mux(glitch, 0, left - 1)), self.data.eq(Cat(self.data[1:], level))]
        return m


class UartTransmitter(wiring.Component):
    """Ports: `i`, a stream of bytes; `tx`, the pin."""

    i: In(stream.Signature(8))
    tx: Out(1, init=1)

    def __init__(self, clocks_per_bit: float) -> None:
        self._clocks_per_bit = clocks_per_bit
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        bits, left = Signal(9), Signal(range(11))
        edge = _bit_clock(m, self._clocks_per_bit, hold=left == 0, phase=0)
        m.d.comb += self.i.ready.eq(left == 0)
        with m.If(self.i.valid & self.i.ready):
            m.d.sync += [self.tx.eq(0), bits.eq(Cat(self.i.payload, 1)), left.eq(10)]
        with m.Elif(edge & (left != 0)):
            m.d.sync += [self.tx.eq(bits[0]), bits.eq(Cat(bits[1:], 1)), left.eq(left - 1)]
        return m


class SerialLink(wiring.Component):
    """Ports: the pins `rx` and `tx`; `o` and `i`, to and from a Device of 8-bit words. Needs 8 clocks a bit or more."""

    rx: In(1, init=1)
    tx: Out(1, init=1)
    o: Out(stream.Signature(8))
    i: In(stream.Signature(word(8)))

    def __init__(self, clock_hz: float) -> None:
        self._clocks_per_bit = clock_hz / protocol.SERIAL_BAUD
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.receiver = receiver = UartReceiver(self._clocks_per_bit)
        m.submodules.transmitter = transmitter = UartTransmitter(self._clocks_per_bit)
        m.d.comb += [receiver.rx.eq(self.rx), self.tx.eq(transmitter.tx)]

        start, credit = Signal(), Signal()
        fifo = Fifo(8, address_bits=exact_log2(protocol.SERIAL_BUFFER_BYTES))
        m.submodules.fifo = ResetInserter(start)(fifo)
        wiring.connect(m, fifo.o, wiring.flipped(self.o))
        _unescape(m, receiver, fifo.i, start=start, credit=credit)
        self._escape(m, _throttled(m, transmitter.i, start=start, credit=credit), start)
        return m

    def _escape(self, m: Module, out: Any, start: Value) -> None:
        """Drive `out` with the device's bytes, and with the credits for those that it has taken."""
        taken = Signal(range(4 * protocol.SERIAL_BUFFER_BYTES))
        credited = Signal(range(4 * protocol.SERIAL_BUFFER_BYTES // protocol.SERIAL_CREDIT_BYTES))
        with m.If(self.o.valid & self.o.ready):
            m.d.sync += taken.eq(taken + 1)

        code = Signal(8)
        with m.FSM():
            with m.State("plain"):
                owed = taken[-len(credited) :] != credited
                m.d.comb += [out.valid.eq(owed | self.i.valid), self.i.ready.eq(out.ready & ~owed)]
                m.d.comb += out.payload.eq(Mux(owed, protocol.SERIAL_ESCAPE, self.i.p.data))
                with m.If(out.valid & out.ready & (out.payload == protocol.SERIAL_ESCAPE)):
                    m.d.sync += code.eq(Mux(owed, protocol.SERIAL_CREDIT, protocol.SERIAL_LITERAL))
                    m.d.sync += credited.eq(credited + owed)
                    m.next = "escaped"
            with m.State("escaped"):
                m.d.comb += [out.valid.eq(1), out.payload.eq(code)]
                with m.If(out.ready):
                    m.next = "plain"
        with m.If(start):
            m.d.sync += [taken.eq(0), credited.eq(0)]


def _unescape(m: Module, receiver: UartReceiver, data: Any, *, start: Signal, credit: Signal) -> None:
    """Split the host's bytes into `data`, which must have room, and the two strobes."""
    escaped = Signal()
    m.d.sync += [data.valid.eq(0), start.eq(0), credit.eq(0)]
    with m.If(receiver.valid & escaped):
        m.d.sync += [escaped.eq(0), data.valid.eq(receiver.data == protocol.SERIAL_LITERAL)]
        m.d.sync += [
            start.eq(receiver.data == protocol.SERIAL_START),
            credit.eq(receiver.data == protocol.SERIAL_CREDIT),
        ]
    with m.Elif(receiver.valid):
        is_escape = receiver.data == protocol.SERIAL_ESCAPE
        m.d.sync += [escaped.eq(is_escape), data.valid.eq(~is_escape), data.payload.eq(receiver.data)]


def _throttled(m: Module, wire: Any, *, start: Value, credit: Value) -> Any:
    """A stream into `wire` that lets through only the bytes for which the host has room."""
    inlet = stream.Signature(8).create()
    most = protocol.SERIAL_HOST_BYTES
    room = Signal(range(most + protocol.SERIAL_CREDIT_BYTES + 1))
    m.d.comb += [wire.payload.eq(inlet.payload), wire.valid.eq(inlet.valid & (room != 0))]
    m.d.comb += inlet.ready.eq(wire.ready & (room != 0))
    # A new host also gives credit for what was sent to the one before it, so the room is capped.
    m.d.sync += room.eq(
        Mux(start | (room > most), most, room)
        + Mux(credit, protocol.SERIAL_CREDIT_BYTES, 0)
        - (wire.valid & wire.ready)
    )
    return inlet
