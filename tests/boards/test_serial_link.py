"""The real driver and serial transport, through a pseudo-terminal, against the pins of the simulated UART."""

import os
import select
import threading
import time
import tty
import zlib

import numpy as np
import pytest
from amaranth import Module
from amaranth.lib import stream, wiring

from stereofg import DeviceError
from stereofg.backends.device import protocol
from stereofg.backends.device.driver import DeviceBackend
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
        self.idle, self.given = threading.Event(), 0

    def run(self):
        busy = 0
        while not self.stop.is_set():
            data = os.read(self.master, 256) if select.select([self.master], [], [], 0 if busy else 0.05)[0] else b""
            if data or busy:
                self.idle.clear()
                levels = self.waveform(data) if data else b"\1" * 2000
                reply = self.decode(self.design.run(levels, len(levels))[1])
                os.write(self.master, reply)
                self.given += len(reply)
                busy = 3 if data or reply else busy - 1
            else:
                self.idle.set()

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
    left = np.random.default_rng(rows).choice(np.uint8([0xA5, 1, 2, 3, 10, 13, 17, 19, 255]), (rows, cols))
    return Request(left, np.roll(left, -2, axis=1), STEREO)


def check(backend, request):
    np.testing.assert_array_equal(backend.run(request).disparity, SoftwareBackend("golden").run(request).disparity)
    assert backend.faults == 0


def test_a_frame_larger_than_the_receive_buffer(bridge):
    request = frame(140, 64)
    assert 2 * request.left.size > protocol.SERIAL_BUFFER_BYTES
    with open_backend(f"serial:{bridge.port}", request) as backend:
        check(backend, request)


def test_a_host_that_stalls_is_sent_no_more_than_its_buffer_holds(bridge):
    """Linux keeps 4,095 bytes for a program that is not reading, and a bridge chip a few hundred."""
    request = frame(120, 64)
    transport = SerialTransport(bridge.port)
    with DeviceBackend(transport) as backend:
        backend.submit(request)
        before = bridge.given
        while transport._send():
            pass
        time.sleep(0.1)
        bridge.idle.wait()
        assert 3000 < bridge.given - before < 4096 < backend._exchanges[0].reply_bytes
        np.testing.assert_array_equal(backend.collect().disparity, SoftwareBackend("golden").run(request).disparity)
        assert backend.faults == 0


def test_the_released_bitstream_gets_a_query_that_it_can_read(monkeypatch):
    """It knows no escapes from the host. It finds the header after the reset, and echoes the sequence number."""
    monkeypatch.setattr("secrets.randbits", lambda bits: 0xA5A5A5A4 & 2**bits - 1)
    monkeypatch.setattr(SerialTransport, "patience", 5.0)
    master, slave = os.openpty()

    def answer():
        heard = b""
        while len(heard.partition(b"\xffSFGh")[2]) < 252:
            heard += os.read(master, 4096)
        body = (b"SFGt" + heard.partition(b"\xffSFGh")[2][:4] + b"\1\0\1\0").ljust(252, b"\0")
        os.write(master, (body + zlib.crc32(body).to_bytes(4, "little")).replace(b"\xa5", b"\xa5\1"))

    threading.Thread(target=answer, daemon=True).start()
    with pytest.raises(DeviceError, match="flash it again"):
        open_backend(f"serial:{os.ttyname(slave)}", frame(1, 1))
    os.close(master)
    os.close(slave)


def test_escapes_in_a_reply_and_a_host_killed_mid_frame(bridge):
    killed = SerialTransport(bridge.port)
    killed.write(protocol.RESET + Exchange(frame(90, 40), 0, 8).upload[:4501])
    assert killed.read()
    killed.close()
    with open_backend(f"serial:{bridge.port}", frame(1, 1)) as backend:
        backend._sequence = 0x02A501A4  # the next one comes back in each packet of the reply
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
