"""The real driver and serial transport, through a pseudo-terminal, against the pins of the simulated UART."""

import os
import select
import threading
import tty

import numpy as np
import pytest
from amaranth import Module
from amaranth.lib import stream, wiring

from stereofg import DeviceError
from stereofg.backends.device import protocol
from stereofg.backends.device.messages import Exchange
from stereofg.backends.device.serial_link import SerialTransport
from stereofg.backends.interface import Request
from stereofg.backends.selection import open_backend
from stereofg.backends.software import SoftwareBackend
from stereofg.parameters import StereoParameters
from stereofg_boards.links.uart import SerialLink
from stereofg_hdl.device import Device, DeviceConfig
from stereofg_sim.compiled import CompiledDesign

STEREO = StereoParameters(disparities=4)
CLOCKS_PER_BIT = 25e6 / protocol.SERIAL_BAUD


class Pins(wiring.Component):
    """A byte in is one clock's `rx`, and a byte out its `tx`."""

    i: wiring.In(stream.Signature(8))
    o: wiring.Out(stream.Signature(8))

    def elaborate(self, platform):
        m = Module()
        m.submodules.link = link = SerialLink(25e6)
        m.submodules.device = device = Device(DeviceConfig(stereo=STEREO, max_width=64, word_bits=8))
        wiring.connect(m, link.o, device.i)
        wiring.connect(m, device.o, link.i)
        m.d.comb += [link.rx.eq(self.i.payload), self.o.payload.eq(link.tx), self.i.ready.eq(1), self.o.valid.eq(1)]
        return m


class Bridge(threading.Thread):
    """A USB serial bridge whose clock is 1% fast."""

    def __init__(self):
        super().__init__(daemon=True)
        self.design, self.period = CompiledDesign(Pins()), CLOCKS_PER_BIT / 1.01
        self.master, self.slave = os.openpty()
        tty.setraw(self.slave)
        self.port, self.stop, self.heard = os.ttyname(self.slave), threading.Event(), b""

    def run(self):
        busy = 0
        while not self.stop.is_set():
            data = os.read(self.master, 256) if select.select([self.master], [], [], 0 if busy else 0.05)[0] else b""
            if data or busy:
                levels = self.waveform(data) if data else b"\1" * 2000
                reply = self.decode(self.design.run(levels, len(levels))[1])
                os.write(self.master, reply)
                busy = 3 if data or reply else busy - 1

    def waveform(self, data):
        bits = np.unpackbits(np.frombuffer(data, np.uint8)[:, None], axis=1, bitorder="little")
        bits = np.pad(bits, ((0, 0), (1, 1)), constant_values=((0, 0), (0, 1))).ravel()
        return bits[(np.arange(int(len(bits) * self.period)) / self.period).astype(int)].tobytes()

    def decode(self, levels):
        self.heard += levels
        data, at = bytearray(), 0
        while 0 <= (edge := self.heard.find(b"\0", at)) < len(self.heard) - 10 * self.period:
            *bits, stop = (self.heard[edge + int((bit + 0.5) * self.period)] for bit in range(1, 10))
            assert stop, "framing error"
            data.append(sum(bit << place for place, bit in enumerate(bits)))
            at = edge + int(9.5 * self.period)
        self.heard = self.heard[edge:] if edge >= 0 else b""
        return data


@pytest.fixture
def bridge(monkeypatch):
    monkeypatch.setattr(SerialTransport, "patience", 120.0)  # the simulation is far slower than the wire
    bridge = Bridge()
    bridge.start()
    yield bridge
    bridge.stop.set()
    bridge.join()
    os.close(bridge.master)
    os.close(bridge.slave)


def frame(rows, cols):
    left = np.random.default_rng(rows).choice(np.uint8([0xA5, 1, 2, 10, 13, 17, 19, 255]), (rows, cols))
    return Request(left, np.roll(left, -2, axis=1), STEREO)


def check(backend, request):
    np.testing.assert_array_equal(backend.run(request).disparity, SoftwareBackend("golden").run(request).disparity)
    assert backend.faults == 0


def test_a_frame_larger_than_the_receive_buffer(bridge):
    request = frame(140, 64)
    assert 2 * request.left.size > protocol.SERIAL_BUFFER_BYTES
    with open_backend(f"serial:{bridge.port}", request) as backend:
        check(backend, request)


def test_escapes_in_a_reply_and_a_host_killed_mid_frame(bridge, monkeypatch):
    monkeypatch.setattr("secrets.randbits", lambda bits: 0x02A501A5)  # the sequence number comes back in each reply
    killed = SerialTransport(bridge.port)
    killed.write(Exchange(frame(90, 40), 0, 8).upload[:4501])
    assert killed.read()
    killed.close()
    with open_backend(f"serial:{bridge.port}", frame(1, 1)) as backend:
        check(backend, frame(9, 21))


def test_a_port_that_is_missing_taken_or_silent(tmp_path, monkeypatch):
    monkeypatch.setattr(SerialTransport, "patience", 0.05)
    with pytest.raises(DeviceError, match="no such port"):
        open_backend(f"serial:{tmp_path}/ttyUSB9", frame(1, 1))
    master, slave = os.openpty()
    with pytest.raises(DeviceError, match="does not answer"):
        open_backend(f"serial:{os.ttyname(slave)}", frame(1, 1))
    other = SerialTransport(os.ttyname(slave))
    with pytest.raises(DeviceError, match="another program"):
        open_backend(f"serial:{os.ttyname(slave)}", frame(1, 1))
    os.close(master)
    with pytest.raises(DeviceError, match="serial port failed"):
        other.read()
    other.close()
    os.close(slave)
