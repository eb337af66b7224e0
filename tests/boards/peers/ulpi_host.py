"""A USB host and a ULPI PHY, with the compiled gateware at the PHY's pins."""

import random
import struct

import numpy as np
from amaranth import Cat, Module
from amaranth.lib import stream, wiring
from amaranth.lib.crc.catalog import CRC5_USB, CRC16_USB

from stereofg.parameters import StereoParameters
from stereofg_boards.links.usb import UsbLink
from stereofg_hdl.device import Device, DeviceConfig
from stereofg_sim.compiled import CompiledDesign

STEREO = StereoParameters(disparities=4)
USB_ID, SERIAL_NUMBER = (0x1209, 0x0002), "left-7"
CAMERA_ADDRESS = 21
OUT, IN, SETUP, PING, DATA0, DATA1, ACK, NAK, STALL = 0x1, 0x9, 0xD, 0x4, 0x3, 0xB, 0x2, 0xA, 0xE
DIR, NXT = 0x100, 0x200
SE0, J, K = 0, 1, 2
VBUS, RX_ACTIVE = 0x0C, 0x10
FUNCTION_CONTROL = 0x04
CLEAR_FEATURE = 1


class Pins(wiring.Component):
    """A word in is one clock's `data`, `dir` and `nxt`; a word out is its `data`, with `stp` as the last-word mark."""

    i: wiring.In(stream.Signature(16))
    o: wiring.Out(stream.Signature(9))

    def elaborate(self, platform):
        m = Module()
        m.submodules.link = link = UsbLink(USB_ID, SERIAL_NUMBER)
        m.submodules.device = device = Device(DeviceConfig(stereo=STEREO, max_width=64, word_bits=8))
        wiring.connect(m, link.o, device.i)
        wiring.connect(m, device.o, link.i)
        m.d.comb += Cat(link.ulpi.data_i, link.ulpi.dir, link.ulpi.nxt).eq(self.i.payload)
        m.d.comb += [self.o.payload.eq(Cat(link.ulpi.data_o, link.ulpi.stp)), self.i.ready.eq(1), self.o.valid.eq(1)]
        return m


class Phy:
    def __init__(self):
        self.design, self.random, self.registers = CompiledDesign(Pins()), random.Random(1), {}

    def clock(self, pins):
        return self.design.run(np.array(pins, "<u2").tobytes(), len(pins))[1]

    def line(self, state, clocks):
        self.clock([DIR, DIR | VBUS | state, 0])
        return self.listen(clocks)

    def listen(self, clocks):
        """The next transmit command and its data, serving register writes on the way."""
        for _ in range(clocks):
            if command := self.clock([0])[0]:
                pins = [NXT] + [NXT * (command >> 7 or self.random.random() > 0.1) for _ in range(700)]
                if command == 0x40:  # a chirp lasts milliseconds
                    pins = [NXT] * 200_000
                seen = self.clock(pins)
                assert len(seen) < len(pins), "no stp"
                taken = bytes(byte for byte, pin in zip(seen[:-1], pins, strict=False) if pin)
                if command >> 6 == 1:
                    return taken
                self.registers[command & 0x3F] = taken[1]
        return None

    def deliver(self, pid, body=b""):
        pins = [0] * 4 + [DIR | NXT, DIR | VBUS | RX_ACTIVE | J]
        for byte in bytes([pid | (pid ^ 15) << 4]) + body:
            pins += [DIR | VBUS | RX_ACTIVE | J] * (self.random.random() < 0.1) + [DIR | NXT | byte]
        self.clock([*pins, DIR | VBUS | SE0, 0])


def crc16(data):
    return CRC16_USB(8).compute(data).to_bytes(2, "little")


class Host:
    """A high-speed host controller with the board, and a camera beside it on a hub.

    The board hears all that the host sends to the camera. With `camera` on, some of that precedes each of its tokens.
    """

    def __init__(self):
        self.phy, self.address = Phy(), 0
        self.toggles = {0x01: DATA0, 0x81: DATA0}
        self.refused = self.empty_packets = 0
        self.lose_next_ack = self.lose_next_packet = self.must_ping = self.camera = False

    def reset_bus(self):
        self.phy.line(J, 61_000)
        assert len(self.phy.line(SE0, 1000)) > 60_000, "the device's chirp is under a millisecond"
        for state in (K, J) * 4:
            self.phy.line(state, 200)
        self.phy.line(SE0, 50)

    def enumerate(self):
        self.reset_bus()
        self.control(0x00, 5, value=9)
        self.address = 9
        self.device_descriptor, self.configuration = self.descriptor(1), self.descriptor(2)
        self.control(0x00, 9, value=1)
        return self

    def descriptor(self, kind, index=0):
        return self.control(0x80, 6, value=kind << 8 | index, length=255)

    def token(self, pid, endpoint):
        if self.camera:
            self._token(IN, CAMERA_ADDRESS, endpoint)
            self.phy.deliver(ACK)
        self._token(pid, self.address, endpoint)

    def _token(self, pid, address, endpoint):
        fields = address | endpoint << 7
        self.phy.deliver(pid, (fields | CRC5_USB(11).compute([fields]) << 11).to_bytes(2, "little"))

    def answer(self):
        packet = self.phy.listen(92)  # the bus's time-out
        assert packet is not None, "no answer"
        return packet[0] & 15, packet[1:]

    def write(self, token, endpoint, pid, data):
        self.token(token, endpoint)
        self.phy.deliver(pid, bytes(data) + crc16(data))
        return self.answer()[0]

    def read(self, endpoint):
        self.token(IN, endpoint)
        pid, body = self.answer()
        if pid in (DATA0, DATA1):
            assert body[-2:] == crc16(body[:-2])
            if self.lose_next_packet:
                self.lose_next_packet = False
                return None, b""
            if not self.lose_next_ack:
                self.phy.deliver(ACK)
            self.lose_next_ack = False
        return pid, body[:-2]

    def control(self, kind, request, value=0, index=0, length=0):
        assert self.write(SETUP, 0, DATA0, struct.pack("<BBHHH", kind, request, value, index, length)) == ACK
        pid, data = self.read(0)
        assert pid == DATA1
        while data and len(data) % 64 == 0 and len(data) < length:
            data += self.read(0)[1]
        if length:
            assert self.write(OUT, 0, DATA1, b"") == ACK
        return data

    def send(self, packet):
        if self.must_ping:
            self.token(PING, 1)
            if self.answer()[0] == NAK:
                return False
        self.must_ping = self.write(OUT, 1, self.toggles[0x01], packet) == NAK
        self.refused += self.must_ping
        self.toggles[0x01] ^= 0 if self.must_ping else DATA0 ^ DATA1
        return not self.must_ping

    def fetch(self):
        pid, data = self.read(1)
        if pid != self.toggles[0x81]:
            return None
        self.toggles[0x81] ^= DATA0 ^ DATA1
        self.empty_packets += not data
        return data

    def clear_halt(self, endpoint):
        self.control(0x02, CLEAR_FEATURE, index=endpoint)
        self.toggles[endpoint] = DATA0
