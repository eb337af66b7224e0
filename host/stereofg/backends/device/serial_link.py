"""A serial port as a transport: enough for bring-up, not for video."""

import errno
import time
from contextlib import suppress

import serial

from stereofg.backends.device import protocol
from stereofg.backends.device.transport import NoDevice, Transport
from stereofg.errors import DeviceError

_ESCAPE = bytes([protocol.SERIAL_ESCAPE])
_LITERAL = bytes([protocol.SERIAL_ESCAPE, protocol.SERIAL_LITERAL])
_CREDIT = bytes([protocol.SERIAL_ESCAPE, protocol.SERIAL_CREDIT])
# The device counts cells from its own start, so a credit can come up to a cell early.
_WINDOW = protocol.SERIAL_BUFFER_BYTES - protocol.SERIAL_CREDIT_BYTES
# Writes are short, so that the port's small input buffer is emptied between them.
_WRITE_BYTES = 512


class SerialTransport(Transport):
    """Sends no more than the device has room for, which it learns from the credits in the device's output."""

    capacity = 1  # nothing can make the device hold back a reply while the host is not reading

    def __init__(self, port: str) -> None:
        self.name = f"serial:{port}"
        self._port = serial.Serial(baudrate=protocol.SERIAL_BAUD, exclusive=True)
        self._port.port = port
        self.restart()

    def write(self, data: bytes) -> None:
        self._unsent += data

    def read(self) -> bytes:
        try:
            deadline = time.monotonic() + self.patience
            while time.monotonic() < deadline:
                if self._send():
                    deadline = time.monotonic() + self.patience
                    arrived = self._port.read(self._port.in_waiting)
                else:
                    arrived = self._port.read(self._port.in_waiting or 1)
                if data := self._unescape(arrived):
                    return data
        except OSError as error:
            raise DeviceError(f"the serial port failed ({error})") from error
        return b""

    def restart(self) -> None:
        self._unsent = bytearray()
        self._room = _WINDOW
        self._held = b""
        self.close()
        self._port.timeout = self._port.write_timeout = self.patience
        try:
            self._port.open()
        except (OSError, ValueError) as error:
            raise self._explain(error) from error

    def close(self) -> None:
        with suppress(OSError):
            self._port.close()

    def _send(self) -> int:
        count = min(len(self._unsent), self._room, _WRITE_BYTES)
        if count:
            self._port.write(self._unsent[:count])
            del self._unsent[:count]
            self._room -= count
        return count

    def _unescape(self, arrived: bytes) -> bytes:
        data = self._held + arrived
        self._held = _ESCAPE if data.endswith(_ESCAPE) else b""
        self._room = min(_WINDOW, self._room + protocol.SERIAL_CREDIT_BYTES * data.count(_CREDIT))
        return data.removesuffix(_ESCAPE).replace(_CREDIT, b"").replace(_LITERAL, _ESCAPE)

    def _explain(self, error: Exception) -> DeviceError:
        match getattr(error, "errno", None):
            case errno.ENOENT:
                return NoDevice(f"{self.name}: no such port: `python -m serial.tools.list_ports` lists them")
            case errno.EACCES:
                return DeviceError(f"{self.name}: no permission to open the port: join its group (usually dialout)")
            case errno.EAGAIN | errno.EBUSY:
                return DeviceError(f"{self.name}: another program has the port: close it")
        return DeviceError(f"{self.name}: cannot be used as a serial port ({error}): check the name")
