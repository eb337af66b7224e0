"""The real driver and USB transport against the real gateware, at the pins of the ULPI PHY."""

import random
import struct

import numpy as np
import pytest
from amaranth import Cat, DomainRenamer, Module
from amaranth.lib import stream, wiring
from amaranth.lib.crc.catalog import CRC5_USB, CRC16_USB

from stereofg.backends.device import protocol
from stereofg.backends.device.messages import Exchange
from stereofg.backends.interface import Request
from stereofg.backends.selection import open_backend
from stereofg.backends.software import SoftwareBackend
from stereofg.parameters import StereoParameters
from stereofg_boards.links.usb import UsbLink
from stereofg_hdl.device import Device, DeviceConfig
from stereofg_sim.compiled import CompiledDesign

STEREO = StereoParameters(disparities=4)
USB_ID = (0x1209, 0x0002)
OUT, IN, SETUP, PING, DATA0, DATA1, ACK, NAK, STALL = 0x1, 0x9, 0xD, 0x4, 0x3, 0xB, 0x2, 0xA, 0xE
DIR, NXT = 0x100, 0x200
SE0, J, K = 0, 1, 2
VBUS, RX_ACTIVE = 0x0C, 0x10
FUNCTION_CONTROL = 0x04


class Pins(wiring.Component):
    """A word in is one clock's `data`, `dir` and `nxt`; a word out is its `data`, with `stp` as the last-word mark."""

    i: wiring.In(stream.Signature(16))
    o: wiring.Out(stream.Signature(9))

    def elaborate(self, platform):
        m = Module()
        m.submodules.link = link = DomainRenamer({"usb": "sync"})(UsbLink(USB_ID))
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
    """A high-speed host controller with one device."""

    def __init__(self):
        self.phy, self.address = Phy(), 0
        self.toggles = {0x01: DATA0, 0x81: DATA0}
        self.refused = self.empty_packets = 0
        self.lose_next_ack = self.must_ping = False

    def reset_bus(self):
        self.phy.line(J, 61_000)
        assert len(self.phy.line(SE0, 1000)) > 60_000, "the device's chirp is under a millisecond"
        for state in (K, J) * 4:
            self.phy.line(state, 200)
        self.phy.line(SE0, 50)

    def token(self, pid, endpoint):
        fields = self.address | endpoint << 7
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
            if not self.lose_next_ack:
                self.phy.deliver(ACK)
            self.lose_next_ack = False
        return pid, body[:-2]

    def control(self, kind, request, value=0, index=0, length=0):
        assert self.write(SETUP, 0, DATA0, struct.pack("<BBHHH", kind, request, value, index, length)) == ACK
        pid, data = self.read(0)
        assert pid == DATA1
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
        self.control(0x02, 1, index=endpoint)
        self.toggles[endpoint] = DATA0


@pytest.fixture(scope="module")
def host():
    host = Host()
    host.reset_bus()
    host.control(0x00, 5, value=9)
    host.address = 9
    host.device_descriptor = host.control(0x80, 6, value=0x100, length=18)
    host.configuration = host.control(0x80, 6, value=0x200, length=255)
    host.control(0x00, 9, value=1)
    return host


@pytest.fixture
def connect(host, usb_bus):
    usb_bus.port = host
    usb_bus.usb_id = struct.unpack_from("<HH", host.device_descriptor, 8)
    usb_bus.interface = tuple(host.configuration[14:17])
    return lambda: open_backend("usb:1209:0002", frame(1, 1))


def frame(rows, cols):
    left = np.random.default_rng(rows).integers(256, size=(rows, cols), dtype=np.uint8)
    return Request(left, np.roll(left, -2, axis=1), STEREO)


def check(backend, *requests):
    for request in requests:
        backend.submit(request)
    for request in requests:
        np.testing.assert_array_equal(backend.collect().disparity, SoftwareBackend("golden").run(request).disparity)
    assert backend.faults == 0


def test_it_enumerates_at_high_speed(host):
    assert host.phy.registers[FUNCTION_CONTROL] & 0x1F == 0  # high-speed transceiver and termination, normal mode
    assert struct.unpack_from("<HH", host.device_descriptor, 8) == USB_ID
    assert tuple(host.configuration[14:17]) == protocol.USB_INTERFACE
    assert [struct.unpack_from("<BBH", host.configuration, at) for at in (20, 27)] == [(1, 2, 512), (0x81, 2, 512)]


@pytest.mark.parametrize(("rows", "whole_up", "whole_down"), [(15, True, False), (62, False, True), (9, False, False)])
def test_lengths_on_and_off_the_packet_size(host, connect, rows, whole_up, whole_down):
    exchange = Exchange(frame(rows, 8), 0, 8)
    before_trailer = exchange.reply_bytes - protocol.CONTROL_BYTES
    assert (len(exchange.upload) % 512 == 0, before_trailer % 512 == 0) == (whole_up, whole_down)
    with connect() as backend:
        before = host.empty_packets
        check(backend, exchange.request)
        assert host.empty_packets - before == whole_down


def test_frames_in_flight_overfill_every_buffer(host, connect):
    with connect() as backend:
        check(backend, frame(60, 64), frame(61, 63), frame(62, 64))
    assert host.refused > 0


def test_a_lost_acknowledgement_repeats_no_data(host, connect):
    with connect() as backend:
        host.lose_next_ack = True
        check(backend, frame(20, 31))


@pytest.mark.parametrize("packets", [1, 2, 5, 40])
def test_cancel_and_reopen(host, connect, packets):
    with connect():
        upload = Exchange(frame(200, 64), 0, 8).upload
        for start in range(0, 512 * packets, 512):
            if not host.send(upload[start : start + 512]):
                break
        host.fetch()
    with connect() as backend:
        check(backend, frame(10, 33))
