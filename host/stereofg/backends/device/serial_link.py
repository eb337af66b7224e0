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
_START = bytes([protocol.SERIAL_ESCAPE, protocol.SERIAL_START])
# A credit for an earlier host may still be on its way when this one starts.
_WINDOW = protocol.SERIAL_BUFFER_BYTES - protocol.SERIAL_CREDIT_BYTES
# Writes are short, so that the port's small input buffer is emptied between them.
_WRITE_BYTES = 512


class SerialTransport(Transport):
    """Sends no more than the device has room for, and tells the device how much it has read."""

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
        self._signals = bytes(1) + _START  # the zero ends an escape that a killed host left open
        self._uncredited = 0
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
        if count or self._signals:
            self._port.write(self._signals + self._unsent[:count].replace(_ESCAPE, _LITERAL))
            del self._unsent[:count]
            self._room -= count
            self._signals = b""
        return count

    def _unescape(self, arrived: bytes) -> bytes:
        credits, self._uncredited = divmod(self._uncredited + len(arrived), protocol.SERIAL_CREDIT_BYTES)
        self._signals += _CREDIT * credits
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
