"""The board's end of a session over UDP, in the datagrams of `stereofg.backends.device.udp_format`."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2, exact_log2

from stereofg.backends.device import udp_format
from stereofg.backends.device.udp_format import BUFFER_BYTES, HEADER_BYTES, LEAST_DATAGRAM_BYTES, PAYLOAD_BYTES, Kind
from stereofg_hdl.device.queue import PacketQueue
from stereofg_hdl.device.words import word
from stereofg_hdl.memories import Ram
from stereofg_hdl.streams import SkidBuffer, StreamRegister

WORD_BITS = 32
PEER = data.StructLayout({"address": 32, "port": 16})
# A datagram's `peer` and its `length` in bytes are steady through it. `error` marks a damaged one, at its last word.
DATAGRAM_WORD = data.StructLayout({"data": WORD_BITS, "last": 1, "error": 1, "peer": PEER, "length": 16})

_WORD_BYTES = WORD_BITS // 8
_BYTE_BITS = exact_log2(_WORD_BYTES)
_HEADER_WORDS = HEADER_BYTES // _WORD_BYTES
_UPLOAD_HEADER = data.StructLayout(udp_format.UPLOAD_HEADER)
_DOWNLOAD_HEADER = data.StructLayout(udp_format.DOWNLOAD_HEADER)
_SESSION = wiring.Signature(
    {
        "open": Out(1),
        "peer": Out(PEER),
        "number": Out(_UPLOAD_HEADER["session"].shape),
        "grant": Out(_UPLOAD_HEADER["grant"].shape),
        "refused": Out(_UPLOAD_HEADER["epoch"].shape),
        "heard": Out(1),  # strobe for each sound datagram of the session
        "sent": In(_DOWNLOAD_HEADER["sent"].shape),
    }
)
# A status waits this long for data to carry it. That is three full datagrams, so a steady reply needs none.
_STATUS_SECONDS = 40e-6
_STATUS_BYTES = 1024  # of room gained in the buffer, which are worth a status


class UploadBuffer(wiring.Component):
    """A queue whose writer can take back what it has not committed.

    Ports
        data, write: a word, and the strobe that adds it. The writer must know that there is room.
        commit, discard: strobes for all the words since the last of either, on a later clock than their `write`.
        o: stream of committed words.
        committed, limit: running counts of bytes: those committed, and those that there has been room for.
    """

    data: In(WORD_BITS)
    write: In(1)
    commit: In(1)
    discard: In(1)
    o: Out(stream.Signature(WORD_BITS))
    committed: Out(_DOWNLOAD_HEADER["received"].shape)
    limit: Out(_DOWNLOAD_HEADER["limit"].shape, init=BUFFER_BYTES)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.ram = ram = Ram(WORD_BITS, address_bits=exact_log2(BUFFER_BYTES // _WORD_BYTES))
        m.submodules.head = head = StreamRegister(WORD_BITS)
        wiring.connect(m, head.o, wiring.flipped(self.o))

        written = Signal.like(self.committed)
        with m.If(self.write):
            m.d.sync += written.eq(written + _WORD_BYTES)
        with m.If(self.discard):
            m.d.sync += written.eq(self.committed)
        with m.If(self.commit):
            m.d.sync += self.committed.eq(written)
        m.d.comb += [ram.write_address.eq(written[_BYTE_BITS:]), ram.write_data.eq(self.data)]
        m.d.comb += [ram.write_enable.eq(self.write), ram.read_address.eq(self.limit[_BYTE_BITS:])]

        # The buffer is empty when `limit` is a whole buffer ahead, which shows in one bit more than an address has.
        stocked = (self.limit ^ self.committed)[: BUFFER_BYTES.bit_length()] != BUFFER_BYTES
        m.d.comb += [ram.read_enable.eq(head.i.ready | ~head.i.valid), head.i.payload.eq(ram.read_data)]
        with m.If(ram.read_enable):
            m.d.sync += head.i.valid.eq(stocked)
            with m.If(stocked):
                m.d.sync += self.limit.eq(self.limit + _WORD_BYTES)
        return m


class DatagramReceiver(wiring.Component):
    """Keeps the session, and fills an UploadBuffer. A datagram has no effect until it has proved whole and sound.

    Ports: `i`, a stream of DATAGRAM_WORD; `o`, the upload's words; `session`; `received` and `limit`, for the status.
    It takes a word a clock, and waits for nothing: four clocks a datagram are its only pause.
    """

    i: In(stream.Signature(DATAGRAM_WORD))
    o: Out(stream.Signature(WORD_BITS))
    session: Out(_SESSION)
    received: Out(_DOWNLOAD_HEADER["received"].shape)
    limit: Out(_DOWNLOAD_HEADER["limit"].shape)

    def __init__(self, clock_hz: float) -> None:
        self._idle_clocks = round(udp_format.IDLE_SECONDS * clock_hz)
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.buffer = buffer = UploadBuffer()
        wiring.connect(m, buffer.o, wiring.flipped(self.o))
        m.d.comb += [self.received.eq(buffer.committed), self.limit.eq(buffer.limit)]

        header, peer = Signal(_UPLOAD_HEADER, reset_less=True), Signal(PEER, reset_less=True)
        left, room = Signal(16, reset_less=True), Signal(range(BUFFER_BYTES + 1), reset_less=True)  # in bytes
        index, sound, storing = Signal(range(_HEADER_WORDS)), Signal(), Signal()
        found = self._examine(m, header, peer, room=room, payload_bytes=left)
        m.d.sync += [room.eq(buffer.limit - buffer.committed), buffer.data.eq(self.i.p.data)]
        m.d.sync += [strobe.eq(0) for strobe in (buffer.write, buffer.commit, buffer.discard, self.session.heard)]

        with m.FSM():
            with m.State("header"):
                m.d.comb += self.i.ready.eq(1)
                with m.If(self.i.valid):
                    m.d.sync += [header.eq(Cat(header.as_value()[WORD_BITS:], self.i.p.data)), index.eq(index + 1)]
                    m.d.sync += [peer.eq(self.i.p.peer), left.eq(self.i.p.length - HEADER_BYTES)]
                    m.d.sync += sound.eq(self.i.p.length >= LEAST_DATAGRAM_BYTES)
                    with m.If(self.i.p.last):
                        m.d.sync += index.eq(0)
                    with m.Elif(index.all()):
                        m.next = "examine"
            with m.State("examine"):
                m.next = "decide"
            with m.State("decide"):
                m.d.sync += storing.eq(found.ours & found.data & found.due & found.fits)
                m.next = "payload"
            with m.State("payload"):
                m.d.comb += self.i.ready.eq(1)
                with m.If(self.i.valid):
                    m.d.sync += [left.eq(left - _WORD_BYTES), buffer.write.eq(storing)]
                    with m.If(self.i.p.last):
                        m.d.sync += sound.eq(sound & ~self.i.p.error & (left == _WORD_BYTES))
                        m.next = "finish"
            with m.State("finish"):
                m.d.sync += [buffer.commit.eq(sound), buffer.discard.eq(~sound)]
                with m.If(sound):
                    self._act(m, header, peer, found, storing)
                m.next = "header"
        return m

    def _examine(self, m: Module, header: Any, peer: Any, *, room: Any, payload_bytes: Any) -> Any:
        """What a header says, a clock after it is in."""
        session = self.session
        silence = Signal(range(self._idle_clocks + 1))
        with m.If(session.heard):
            m.d.sync += silence.eq(0)
        with m.Elif(silence != self._idle_clocks):
            m.d.sync += silence.eq(silence + 1)

        same_peer = session.open & (peer == session.peer)
        tests = {
            "ours": same_peer & (header.session == session.number),
            "may_open": same_peer | ~session.open | (silence == self._idle_clocks),
            "due": header.offset == self.received,
            "late": (header.offset - self.received)[len(self.received) - 1],  # a repeat of bytes that were taken
            "fits": payload_bytes <= room,
            **{kind.name.lower(): header.kind == kind for kind in Kind},
        }
        found = Signal(data.StructLayout(dict.fromkeys(tests, 1)))
        m.d.sync += [found[name].eq(test) for name, test in tests.items()]
        return found

    def _act(self, m: Module, header: Any, peer: Any, found: Any, stored: Any) -> None:
        session = self.session
        with m.If(found.ours):
            m.d.sync += session.heard.eq(1)
            with m.If(found.close):
                m.d.sync += session.open.eq(0)
            with m.If((found.data | found.poll) & ~found.late):
                m.d.sync += session.grant.eq(header.grant)
                with m.If(~found.due | found.data & ~stored):
                    m.d.sync += session.refused.eq(header.epoch)
        with m.Elif(found.open & found.may_open):
            m.d.sync += [session.open.eq(1), session.peer.eq(peer), session.number.eq(header.session)]
            m.d.sync += [session.grant.eq(session.sent), session.refused.eq(0), session.heard.eq(1)]


class DatagramSender(wiring.Component):
    """Sends the device's packets while the host's grant lasts, and a bare status when there is news and no packet.

    Ports: `i`, words from the device; `o`, a stream of DATAGRAM_WORD; the rest as on the DatagramReceiver.
    A datagram leaves at a word a clock, as the Ethernet MAC needs.
    """

    i: In(stream.Signature(word(WORD_BITS)))
    o: Out(stream.Signature(DATAGRAM_WORD))
    session: In(_SESSION)
    received: In(_DOWNLOAD_HEADER["received"].shape)
    limit: In(_DOWNLOAD_HEADER["limit"].shape)

    def __init__(self, clock_hz: float) -> None:
        self._status_clocks = round(_STATUS_SECONDS * clock_hz)
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        packet_words = PAYLOAD_BYTES // _WORD_BYTES
        m.submodules.queue = queue = PacketQueue(
            WORD_BITS, packet_words=packet_words, address_bits=ceil_log2(packet_words)
        )
        wiring.connect(m, wiring.flipped(self.i), queue.i)
        session, out = self.session, self.o

        header, index = Signal(_DOWNLOAD_HEADER), Signal(range(_HEADER_WORDS))
        with_data, granted, starting = Signal(), Signal(), Signal()
        status_due = self._await_news(m, starting, header.limit)
        ahead = (session.grant - session.sent)[: len(session.sent)].as_signed()
        m.d.sync += granted.eq(ahead > 0)

        with m.FSM():
            with m.State("wait"):
                sending = queue.packets.valid & granted
                m.d.comb += starting.eq(session.open & (sending | status_due))
                with m.If(starting):
                    m.d.sync += [with_data.eq(sending), session.sent.eq(session.sent + sending)]
                    m.d.sync += [header.session.eq(session.number), header.sent.eq(session.sent + sending)]
                    m.d.sync += [header.received.eq(self.received), header.limit.eq(self.limit)]
                    m.d.sync += [header.refused.eq(session.refused), out.p.peer.eq(session.peer)]
                    payload_bytes = Mux(sending, queue.packets.p.words.shift_left(_BYTE_BITS), 0)
                    m.d.sync += out.p.length.eq(HEADER_BYTES + payload_bytes)
                    m.next = "header"
            with m.State("header"):
                m.d.comb += [out.valid.eq(1), out.p.data.eq(header.as_value().word_select(index, WORD_BITS))]
                m.d.comb += out.p.last.eq(index.all() & ~with_data)
                with m.If(out.ready):
                    m.d.sync += index.eq(index + 1)
                    with m.If(index.all() & with_data):
                        m.next = "payload"
                    with m.Elif(index.all()):
                        m.next = "wait"
            with m.State("payload"):
                m.d.comb += [out.valid.eq(queue.o.valid), queue.o.ready.eq(out.ready)]
                m.d.comb += [out.p.data.eq(queue.o.p.data), out.p.last.eq(queue.o.p.last)]
                with m.If(out.valid & out.ready & out.p.last):
                    m.d.comb += queue.packets.ready.eq(1)
                    m.next = "wait"
        return m

    def _await_news(self, m: Module, told: Any, told_limit: Any) -> Any:
        """Whether news has waited long enough for a status of its own."""
        news, waited = Signal(), Signal(range(self._status_clocks + 1))
        coarse = slice(exact_log2(_STATUS_BYTES), BUFFER_BYTES.bit_length())
        due = waited == self._status_clocks
        m.d.sync += [news.eq(news | (self.limit[coarse] != told_limit[coarse])), waited.eq(waited + (news & ~due))]
        with m.If(told | ~self.session.open):
            m.d.sync += [news.eq(0), waited.eq(0)]
        with m.If(self.session.heard):
            m.d.sync += news.eq(1)
        return due


class UdpLink(wiring.Component):
    """Serves one host at a time, and sends to no other.

    Ports: `rx` and `tx`, streams of DATAGRAM_WORD; `o` and `i`, to and from a Device of 32-bit words.
    """

    rx: In(stream.Signature(DATAGRAM_WORD))
    tx: Out(stream.Signature(DATAGRAM_WORD))
    o: Out(stream.Signature(WORD_BITS))
    i: In(stream.Signature(word(WORD_BITS)))

    def __init__(self, clock_hz: float) -> None:
        self._clock_hz = clock_hz
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.inlet = inlet = SkidBuffer(DATAGRAM_WORD)
        m.submodules.receiver = receiver = DatagramReceiver(self._clock_hz)
        m.submodules.sender = sender = DatagramSender(self._clock_hz)
        wiring.connect(m, wiring.flipped(self.rx), inlet.i)
        wiring.connect(m, inlet.o, receiver.i)
        wiring.connect(m, receiver.o, wiring.flipped(self.o))
        wiring.connect(m, receiver.session, sender.session)
        m.d.comb += [sender.received.eq(receiver.received), sender.limit.eq(receiver.limit)]
        wiring.connect(m, wiring.flipped(self.i), sender.i)
        wiring.connect(m, sender.o, wiring.flipped(self.tx))
        return m
