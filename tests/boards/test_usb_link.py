"""The real driver and USB transport against the real gateware, at the pins of the ULPI PHY."""

import shutil
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import ulpi_host
from ulpi_host import FUNCTION_CONTROL, SERIAL_NUMBER, STEREO, USB_ID, Host

from stereofg.backends.device import protocol
from stereofg.backends.device.messages import Exchange
from stereofg.backends.interface import Request
from stereofg.backends.selection import open_backend
from stereofg.backends.software import SoftwareBackend
from stereofg_boards.links.usb import UsbLink
from stereofg_hdl.yosys import run_yosys, to_rtlil


@pytest.fixture(scope="module")
def host():
    return Host().enumerate()


@pytest.fixture
def camera(host):
    host.camera = True
    yield
    host.camera = False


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


def test_it_has_a_serial_number_and_describes_its_other_speed(host):
    assert host.descriptor(3, host.device_descriptor[16])[2:].decode("utf-16-le") == SERIAL_NUMBER
    assert host.descriptor(6) == bytes([10, 6, 0x00, 0x02, 0, 0, 0, 64, 1, 0])
    other = host.descriptor(7)
    assert (other[1], other[2:20]) == (7, host.configuration[2:20])
    assert [struct.unpack_from("<BBH", other, at) for at in (20, 27)] == [(1, 2, 64), (0x81, 2, 64)]


def test_windows_is_told_to_use_winusb(host):
    string = host.descriptor(3, 0xEE)
    assert (len(string), string[2:16].decode("utf-16-le")) == (18, "MSFT100")
    assert host.control(0xC0, string[16], index=4, length=255)[16:26] == b"\0\1WINUSB\0\0"
    properties = host.control(0xC1, string[16], index=5, length=255)
    assert int.from_bytes(properties[:4], "little") == len(properties)
    assert "DeviceInterfaceGUID".encode("utf-16-le") in properties


def test_it_enumerates_beside_a_camera():
    """The camera's ACKs fall between a request's SETUP and its status stage."""
    host = Host()
    host.camera = True
    assert host.enumerate().control(0x80, 8, length=1) == b"\1"


def test_it_opens_and_loses_no_packet_beside_a_camera(host, connect, camera):
    with connect() as backend:
        host.lose_next_packet = True  # so the next ACK on the bus is the camera's
        check(backend, frame(20, 31))


def test_only_the_enable_of_the_data_pins_depends_on_an_input_pin(tmp_path):
    """The PHY leaves under 7 ns from its outputs to its inputs."""
    (tmp_path / "link.il").write_text(to_rtlil(UsbLink(USB_ID, SERIAL_NUMBER)))
    reached = "i:ulpi__dir i:ulpi__nxt i:ulpi__data_i %u %u %coe*"
    run_yosys(
        "read_rtlil link.il; proc; flatten; opt_expr; opt_muxtree; opt_clean -purge;"
        f" select -assert-any {reached} o:ulpi__data_oe %i;"
        f" select -assert-none {reached} o:ulpi__data_o o:ulpi__stp %u %i",
        tmp_path,
    )


@pytest.mark.skipif(not shutil.which("umockdev-wrapper"), reason="umockdev is not installed")
def test_the_real_libusb(host):
    """umockdev stands between libusb and the kernel, so this needs a process of its own."""
    command = ["umockdev-wrapper", sys.executable, Path(ulpi_host.__file__).with_name("usbfs.py")]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    assert done.stdout.split() == ["frames", "reopened", "busy", "serial", "unplugged"]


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
