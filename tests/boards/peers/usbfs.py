"""Run under `umockdev-wrapper`: the real driver and the real libusb, over a stand-in for Linux's usbfs.

Behind that is the compiled gateware, at its ULPI pins. It prints a word for each check that passes.
"""

import ctypes
import errno
import struct
from collections import deque
from ctypes import POINTER, c_char_p, c_int, c_long, c_size_t, c_uint, c_ulong, c_void_p

import pytest
from ulpi_host import SERIAL_NUMBER, STEREO, Host

from stereofg import DeviceError
from stereofg.backends.device import selftest
from stereofg.backends.device.driver import DeviceBackend
from stereofg.backends.device.usb_link import UsbTransport, attached_ids

NODE = "bus/usb/001/009"
# The numbers of <linux/usbdevice_fs.h>.
SUBMIT, DISCARD, REAP, CLAIM, RELEASE, CLEAR_HALT, CAPABILITIES = 10, 11, 13, 15, 16, 21, 26
NO_PACKET_SIZE_LIMIT, SCATTER_GATHER, REAP_AFTER_DISCONNECT = 0x04, 0x08, 0x10


class Urb(ctypes.Structure):
    _fields_ = (
        *[(name, ctypes.c_ubyte) for name in ("type", "endpoint")],
        *[("status", c_int), ("flags", c_uint), ("buffer", c_void_p)],
        *[(name, c_int) for name in ("buffer_length", "actual_length", "start_frame", "packets", "errors", "signal")],
        ("context", c_void_p),
    )


class IoctlData(ctypes.Structure):
    _fields_ = (("instance", c_void_p * 3), ("data", c_void_p), ("length", c_int))


umockdev, gobject = ctypes.CDLL("libumockdev.so.0"), ctypes.CDLL("libgobject-2.0.so.0")


def function(name, result, *arguments):
    return ctypes.CFUNCTYPE(result, *arguments)((f"umockdev_{name}", umockdev))


DATA = POINTER(IoctlData)
get_request = function("ioctl_client_get_request", c_ulong, c_void_p)
get_argument = function("ioctl_client_get_arg", DATA, c_void_p)
complete = function("ioctl_client_complete", None, c_void_p, c_long, c_int)
resolve = function("ioctl_data_resolve", DATA, DATA, c_size_t, c_size_t, c_void_p)
set_pointer = function("ioctl_data_set_ptr", c_int, DATA, c_size_t, DATA)
is_connected = function("ioctl_client_get_connected", c_int, c_void_p)
keep = ctypes.CFUNCTYPE(c_void_p, c_void_p)(("g_object_ref", gobject))


class Transfer:
    def __init__(self, argument):
        self.address = c_ulong.from_address(argument.contents.data).value
        self.data = resolve(argument, 0, ctypes.sizeof(Urb), None)
        self.urb = Urb.from_address(self.data.contents.data)
        self.urb.actual_length = 0
        buffer = resolve(self.data, Urb.buffer.offset, self.urb.buffer_length, None)
        self.buffer = (ctypes.c_char * self.urb.buffer_length).from_address(buffer.contents.data)


class Usbfs:
    """The bus moves only when libusb asks for a finished transfer, which it does all the time."""

    def __init__(self, host):
        self.host, self.owner, self.unplugged = host, None, False
        self.queues, self.finished = {0x01: deque(), 0x81: deque()}, deque()
        self.callback = ctypes.CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p)(self.handle)

    def handle(self, handler, client, _):
        code = self.ioctl(client, get_request(client) & 0xFF, get_argument(client))
        complete(client, -1 if code else 0, code or 0)
        return True

    def ioctl(self, client, number, argument):
        """Returns an error number, if it fails."""
        if number == REAP:
            return self.reap(argument)
        if self.unplugged:
            return errno.ENODEV
        if number == SUBMIT:
            return self.submit(Transfer(argument))
        if number == DISCARD:
            return self.discard(c_ulong.from_address(argument.contents.data).value)
        value = c_uint.from_address(resolve(argument, 0, 4, None).contents.data)
        if number == CAPABILITIES:
            value.value = NO_PACKET_SIZE_LIMIT | SCATTER_GATHER | REAP_AFTER_DISCONNECT
        elif number == CLEAR_HALT:
            self.host.clear_halt(value.value)
        elif number == CLAIM and self.owner not in (None, client) and is_connected(self.owner):
            return errno.EBUSY
        elif number in (CLAIM, RELEASE):
            self.owner = keep(client) if number == CLAIM else None
        else:
            return errno.ENOTTY
        return None

    def submit(self, transfer):
        if transfer.urb.endpoint in self.queues:
            return self.queues[transfer.urb.endpoint].append(transfer)
        reply = self.host.control(*struct.unpack_from("<BBHHH", transfer.buffer))
        transfer.buffer[8 : 8 + len(reply)], transfer.urb.actual_length = reply, len(reply)
        return self.finish(transfer, 0)

    def discard(self, address):
        for queue in self.queues.values():
            for transfer in [each for each in queue if each.address == address]:
                queue.remove(transfer)
                return self.finish(transfer, -errno.ENOENT)
        return errno.EINVAL

    def reap(self, argument):
        for queue in self.queues.values():
            while self.unplugged and queue:
                self.finish(queue.popleft(), -errno.ESHUTDOWN)
            if queue and not self.finished and self.move_packet(queue[0]):
                self.finish(queue.popleft(), 0)
        if not self.finished:
            return errno.EAGAIN
        set_pointer(resolve(argument, 0, ctypes.sizeof(c_void_p), None), 0, self.finished.popleft().data)
        return None

    def move_packet(self, transfer):
        """Returns whether that ends the transfer."""
        urb, at = transfer.urb, transfer.urb.actual_length
        if urb.endpoint == 0x81:
            if (packet := self.host.fetch()) is None:
                return False
            transfer.buffer[at : at + len(packet)] = packet
        elif not self.host.send(packet := transfer.buffer[at : at + 512]):
            return False
        urb.actual_length += len(packet)
        return len(packet) < 512 or urb.actual_length == urb.buffer_length

    def finish(self, transfer, status):
        transfer.urb.status = status
        self.finished.append(transfer)


def attach(host):
    testbed, usbfs = function("testbed_new", c_void_p)(), Usbfs(host)
    device = [
        "P: /devices/usb1/1-1",
        f"N: {NODE}",
        *(f"E: {line}" for line in ("SUBSYSTEM=usb", "DEVTYPE=usb_device", f"DEVNAME=/dev/{NODE}")),
        *(f"A: {line}\\n" for line in ("busnum=1", "devnum=9", "speed=480", "bConfigurationValue=1")),
        f"H: descriptors={(host.device_descriptor + host.configuration).hex()}\n",
    ]
    assert function("testbed_add_from_string", c_int, c_void_p, c_char_p, c_void_p)(
        testbed, "\n".join(device).encode(), None
    )
    handler = function("ioctl_base_new", c_void_p)()
    gobject.g_signal_connect_data(c_void_p(handler), b"handle-ioctl", usbfs.callback, None, None, 0)
    attach_ioctl = function("testbed_attach_ioctl", c_int, c_void_p, c_char_p, c_void_p, c_void_p)
    assert attach_ioctl(testbed, f"/dev/{NODE}".encode(), handler, None)
    return testbed, usbfs


def main():
    testbed, usbfs = attach(Host().enumerate())
    UsbTransport.patience = 60.0  # the simulation is far slower than the wire
    request = selftest.textured_request(60, 64, STEREO, None)
    assert attached_ids() == {(0x1209, 0x0002)}

    with DeviceBackend(UsbTransport("1209:0002")) as device:
        selftest.measure(device, request, seconds=1)
        assert device.faults == 0
        print("frames")
        device.submit(request)  # which closing cancels
    with DeviceBackend(UsbTransport("1209:0002")) as device:
        selftest.measure(device, request)
        print("reopened")
        with pytest.raises(DeviceError, match="another program"):
            UsbTransport("1209:0002")
        print("busy")

    with pytest.raises(DeviceError, match="serial number"):
        UsbTransport("1209:0002:other")
    with DeviceBackend(UsbTransport(f"1209:0002:{SERIAL_NUMBER}")) as device:
        print("serial")
        usbfs.unplugged = True
        with pytest.raises(DeviceError):
            device.run(request)
        print("unplugged")
    gobject.g_object_unref(c_void_p(testbed))


if __name__ == "__main__":
    main()
