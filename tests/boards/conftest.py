"""A stand-in for libusb, whose one board is any object that takes and gives bulk packets."""

import sys
from collections import deque
from pathlib import Path
from types import SimpleNamespace

import pytest
import usb1

from stereofg.backends.device import protocol

# The far ends of the links. Simulators and other processes import them too, so they are found by plain names.
sys.path.append(str(Path(__file__).parent / "peers"))


class Transfer:
    def __init__(self, bus):
        self._bus, self.submitted = bus, False

    def setBulk(self, endpoint, buffer_or_len):
        assert not self.submitted
        self.endpoint, self.buffer = endpoint, bytearray(buffer_or_len)

    def submit(self):
        assert not self.submitted
        if self._bus.unplugged:
            raise usb1.USBErrorNoDevice
        self.submitted, self.length = True, 0
        self._bus.queues[self.endpoint].append(self)

    def isSubmitted(self):
        return self.submitted

    def getStatus(self):
        return self.status

    def getActualLength(self):
        return self.length

    def getBuffer(self):
        return self.buffer


class Bus:
    """The context, the device and its handle in one. `port` has `send`, `fetch` and `clear_halt`."""

    def __init__(self):
        self.port = None
        self.usb_id, self.interface, self.speed = protocol.USB_ID, protocol.USB_INTERFACE, usb1.SPEED_HIGH
        self.open_error = self.claim_error = None
        self.unplugged, self.serial_number, self.others = False, "0001", []
        self.queues = {0x01: deque(), 0x81: deque()}
        self.seconds = 0.0  # the transport's clock, which moves only while nothing else does

    def context(self):
        return SimpleNamespace(open=lambda: self)

    def getDeviceList(self, skip_on_error):
        return [*self.others] if self.unplugged else [*self.others, self]

    def handleEventsTimeout(self, tv):
        """Write for as long as the board takes packets, and only then read: the order that fills its buffers."""
        idle_rounds = 0
        while tv and idle_rounds < 300:
            writes, reads = self.queues.values()
            if self.unplugged:
                return self._end_all(usb1.TRANSFER_NO_DEVICE)
            if writes and self.port.send(packet := writes[0].buffer[writes[0].length :][:512]):
                queue = writes
            elif (packet := self.port.fetch()) is not None:
                queue = reads
                reads[0].buffer[reads[0].length : reads[0].length + len(packet)] = packet
            else:
                idle_rounds += 1
                continue
            queue[0].length += len(packet)
            if len(packet) < 512 or queue[0].length == len(queue[0].buffer):
                return self._end(queue, usb1.TRANSFER_COMPLETED)
        self.sleep(tv + 1e-3)

    def close(self):
        self._end_all(usb1.TRANSFER_CANCELLED)

    def getVendorID(self):
        return self.usb_id[0]

    def getProductID(self):
        return self.usb_id[1]

    def iterSettings(self):
        return [SimpleNamespace(getClassTuple=lambda: self.interface[:2], getProtocol=lambda: self.interface[2])]

    def getSerialNumber(self):
        return self.serial_number

    def getDeviceSpeed(self):
        return self.speed

    def open(self):
        if self.open_error:
            raise self.open_error
        return self

    def claimInterface(self, interface):
        if self.claim_error:
            raise self.claim_error

    def clearHalt(self, endpoint):
        self.port.clear_halt(endpoint)

    def getTransfer(self):
        return Transfer(self)

    def monotonic(self):
        return self.seconds

    def sleep(self, seconds):
        self.seconds += seconds

    def _end(self, queue, status):
        transfer = queue.popleft()
        transfer.submitted, transfer.status = False, status

    def _end_all(self, status):
        for queue in self.queues.values():
            while queue:
                self._end(queue, status)


@pytest.fixture
def usb_bus(monkeypatch):
    bus = Bus()
    monkeypatch.setattr(usb1, "USBContext", bus.context)
    monkeypatch.setattr("stereofg.backends.device.usb_link.time", bus)
    monkeypatch.setattr("stereofg.backends.device.driver.time", bus)
    monkeypatch.setattr("stereofg_boards.programmer.time", bus)
    monkeypatch.setattr("stereofg.backends.selection.SEARCHED_LINKS", ("usb",))
    monkeypatch.delenv("STEREOFG_USB_ID", raising=False)
    return bus
