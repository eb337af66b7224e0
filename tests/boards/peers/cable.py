"""The compiled Ethernet gateware, LiteEth and the device included, at the end of a simulated gigabit cable."""

import zlib

import numpy as np
from amaranth import Cat, DomainRenamer, Module
from amaranth.lib import stream, wiring
from ethernet_frames import ARP_REPLY, ARP_REQUEST, BOARD_IP, HOST_IP, arp, parse, udp, verilog_to_rtlil

from stereofg.backends.device.udp_format import HEADER_BYTES
from stereofg_boards.links.ethernet import LINE_MHZ, EthernetLink
from stereofg_hdl.device import Device
from stereofg_hdl.yosys import to_rtlil
from stereofg_sim.compiled import CompiledDesign

PREAMBLE, GAP = b"\x55" * 7 + b"\xd5", 12
VALID, LAST = 0x100, 0x200
HOST_PORT = 40000


class Line(wiring.Component):
    """A word in is one byte time's data, valid and last. A word out is its data and valid."""

    i: wiring.In(stream.Signature(16))
    o: wiring.Out(stream.Signature(16))

    def __init__(self, config):
        self.link = EthernetLink(BOARD_IP)
        self.device = Device(config, stereo_domain="stereo", similarity_domain="similarity")
        super().__init__()

    def elaborate(self, platform):
        m = Module()
        renamed = DomainRenamer({"sync": "link", "line": "sync"})
        m.submodules.link, m.submodules.device = renamed(self.link), DomainRenamer("link")(self.device)
        wiring.connect(m, self.link.o, self.device.i)
        wiring.connect(m, self.device.o, self.link.i)
        line = self.link.line
        m.d.comb += Cat(line.rx_data, line.rx_valid, line.rx_last).eq(self.i.payload)
        m.d.comb += [self.o.payload.eq(Cat(line.tx_data, line.tx_valid)), self.i.ready.eq(1), self.o.valid.eq(1)]
        return m


class Cable:
    """Also the host's network stack, which answers ARP. `receive` and `advance` make it a `TimedBoard`."""

    def __init__(self, config, mhz):
        line = Line(config)
        self.device = line.device
        self.design = CompiledDesign(to_rtlil(line) + verilog_to_rtlil(line.link.verilog), {"sync": LINE_MHZ, **mhz})
        self.unsent, self.heard = bytearray(), np.zeros(0, "<u2")
        self.trailer_times = []
        self.run(100)

    @property
    def now(self):
        return self.design.cycles / LINE_MHZ / 1e6

    def send(self, frame, *, flip=None):
        """`flip` is the place of a byte that is damaged on the cable."""
        frame = frame.ljust(60, b"\0")
        words = np.frombuffer(PREAMBLE + frame + zlib.crc32(frame).to_bytes(4, "little"), np.uint8) | np.uint16(VALID)
        words[-1] |= LAST
        if flip is not None:
            words[len(PREAMBLE) + flip] ^= 0x10
        self.unsent += words.astype("<u2").tobytes() + bytes(2 * GAP)

    def run(self, clocks):
        """What the board sends meanwhile, as `parse` gives it."""
        levels = bytes(self.unsent[: 2 * clocks]).ljust(2 * clocks, b"\0")
        del self.unsent[: 2 * clocks]
        self.heard = np.append(self.heard, np.frombuffer(self.design.run(levels, clocks)[1], "<u2"))
        edges = np.flatnonzero(np.diff(self.heard & VALID, prepend=0))
        packets = []
        for start, end in zip(edges[::2], edges[1::2], strict=False):
            frame = self.heard[start:end].astype(np.uint8).tobytes().removeprefix(PREAMBLE)
            assert zlib.crc32(frame[:-4]) == int.from_bytes(frame[-4:], "little"), "a frame from the board is damaged"
            if (packet := parse(frame[:-4])) == ("arp", ARP_REQUEST, HOST_IP):
                self.send(arp(ARP_REPLY))
            else:
                packets.append(packet)
            if packet[0] == "udp" and packet[2][HEADER_BYTES:].startswith(b"SFGt"):
                self.trailer_times.append(self.now - (len(self.heard) - end) / LINE_MHZ / 1e6)
        self.heard = self.heard[edges[-1] :] if len(edges) % 2 else self.heard[:0]
        return packets

    def settle(self, quiet_clocks=8000):
        """Run until the cable has been silent both ways for longer than a status waits."""
        packets = []
        while True:
            was_sending = bool(self.unsent)
            packets += (latest := self.run(quiet_clocks))
            if not (was_sending or latest or self.unsent or len(self.heard)):
                return packets

    def start_clock(self):
        self._epoch = self.now

    def receive(self, datagram, now):
        self.send(udp(HOST_PORT, datagram))

    def advance(self, now):
        clocks = round((self._epoch + now - self.now) * LINE_MHZ * 1e6)
        return [payload for _, _, payload in self.run(clocks)] if clocks > 0 else []
