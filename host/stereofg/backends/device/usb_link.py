"""USB 2.0 bulk endpoints as a transport.

Transfers are queued in the kernel in both directions, so frames move while the host does other work.
"""

import os
import re
import time
from collections import deque
from contextlib import closing, suppress
from importlib.resources import files

import usb1

from stereofg.backends.device import protocol
from stereofg.backends.device.transport import NoDevice, Transport
from stereofg.errors import DeviceError, InputError

ID_VARIABLE = "STEREOFG_USB_ID"
# `trigger` applies the rule to what is attached. Plugging the board in again may cut its power, which erases it.
INSTALL_RULE = (
    "stereofg doctor --udev-rule | sudo tee /etc/udev/rules.d/70-stereofg.rules"
    " && sudo udevadm control --reload && sudo udevadm trigger"
)

# Linux lets a process queue 16 MB in all. A transfer also ends with each packet that is not full.
_TRANSFER_BYTES = 256 * 1024
_TRANSFERS = 16
_REPLUG_SECONDS = 2.0  # a board that was reset is back on the bus within this time
_RETRY_SECONDS = 0.1
_OPEN_ATTEMPTS = 3  # a control request can time out on a busy hub


def parse_id(text: str | None) -> tuple[int, int]:
    """The vendor and product in `text`, else in the environment, else the default ones."""
    text = text or os.environ.get(ID_VARIABLE)
    if not text:
        return protocol.USB_ID
    if match := re.fullmatch(r"(?:0x)?([0-9a-f]{1,4}):(?:0x)?([0-9a-f]{1,4})", text.strip(), re.IGNORECASE):
        return int(match[1], 16), int(match[2], 16)
    raise InputError(f"{text!r} is not a USB ID: write it in hexadecimal as VID:PID, such as 1209:0001")


def parse_address(text: str | None) -> tuple[tuple[int, int], str | None]:
    """The ID and the serial number in `VID:PID:SERIAL`. The serial number may be left out, or all of it."""
    parts = (text or "").split(":", 2)
    return parse_id(":".join(parts[:2])), parts[2] if len(parts) > 2 else None


def udev_rule(usb_id: tuple[int, int]) -> str:
    """The text of 70-stereofg.rules, for a board with this ID."""
    match = 'ATTR{{idVendor}}=="{:04x}", ATTR{{idProduct}}=="{:04x}"'
    rule = (files(__package__) / "70-stereofg.rules").read_text()
    return rule.replace(match.format(*protocol.USB_ID), match.format(*usb_id))


def attached_ids() -> set[tuple[int, int]]:
    """The IDs of all the USB devices that can be seen, which needs no permission."""
    try:
        context = usb1.USBContext().open()
    except (OSError, usb1.USBError):
        return set()
    with closing(context):
        return {(device.getVendorID(), device.getProductID()) for device in context.getDeviceList(skip_on_error=True)}


class UsbTransport(Transport):
    name = "usb"

    def __init__(self, address: str | None = None) -> None:
        self._id, self._serial = parse_address(address)
        self._context: usb1.USBContext | None = None
        self._open()

    def write(self, data: bytes) -> None:
        view = memoryview(data)
        self._unsent.extend(view[start : start + _TRANSFER_BYTES] for start in range(0, len(data), _TRANSFER_BYTES))
        try:
            self._send()
        except usb1.USBError as error:
            raise DeviceError(f"a USB write failed ({error})") from error

    def read(self) -> bytes:
        assert self._context is not None
        try:
            deadline = time.monotonic() + self.patience
            while self._reads[0].isSubmitted() or not (data := self._take()):
                remaining = deadline - time.monotonic()
                with suppress(usb1.USBErrorInterrupted):
                    self._context.handleEventsTimeout(max(remaining, 0) if self._reads[0].isSubmitted() else 0)
                if self._send():
                    deadline = time.monotonic() + self.patience
                elif remaining < 0:
                    return b"" if self._reads[0].isSubmitted() else self._take()
        except usb1.USBError as error:
            raise DeviceError(f"a USB transfer failed ({error})") from error
        return data

    def restart(self) -> None:
        self.close()
        deadline = time.monotonic() + _REPLUG_SECONDS
        while True:
            try:
                return self._open()
            except DeviceError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(_RETRY_SECONDS)

    def close(self) -> None:
        if self._context is not None:
            context, self._context = self._context, None
            with suppress(usb1.USBError):
                context.close()  # cancels the transfers and closes the handle

    def _open(self) -> None:
        for attempts_left in reversed(range(_OPEN_ATTEMPTS)):
            try:
                return self._open_once()
            except usb1.USBError as error:
                if not attempts_left or isinstance(error, usb1.USBErrorAccess | usb1.USBErrorBusy):
                    raise _explain(error) from error
            time.sleep(_RETRY_SECONDS)

    def _open_once(self) -> None:
        try:
            self._context = usb1.USBContext().open()
        except OSError as error:
            raise NoDevice("usb: libusb is not installed: install it (on Debian, libusb-1.0-0)") from error
        except usb1.USBError as error:
            raise NoDevice(
                f"usb: no device, as libusb finds no USB bus here ({error}): use the cpu back end"
            ) from error
        try:
            self._claim(self._find(self._context))
        except BaseException:
            self.close()
            raise

    def _find(self, context: usb1.USBContext) -> list[usb1.USBDevice]:
        boards = [
            device
            for device in context.getDeviceList(skip_on_error=True)
            if (device.getVendorID(), device.getProductID()) == self._id
            and any((*s.getClassTuple(), s.getProtocol()) == protocol.USB_INTERFACE for s in device.iterSettings())
            and (self._serial is None or device.getSerialNumber() == self._serial)
        ]
        if not boards:
            wanted = "ID {:04x}:{:04x}".format(*self._id)
            if self._serial is not None:
                wanted += f" and serial number {self._serial!r}"
            raise NoDevice(
                f"usb: no device with {wanted} runs stereofg's gateware:"
                " connect the board's USB port, and load it with `stereofg flash`"
            )
        return boards

    def _claim(self, boards: list[usb1.USBDevice]) -> None:
        """Take the first board that no other program has."""
        for board in boards:
            if board.getDeviceSpeed() in (usb1.SPEED_LOW, usb1.SPEED_FULL):
                raise DeviceError(
                    "usb: the board is on a full-speed port (12 Mbit/s): use a high-speed port, hub and cable"
                )
            self._handle = board.open()
            try:
                self._handle.claimInterface(0)
                break
            except usb1.USBErrorBusy:
                if board is boards[-1]:
                    raise
        # A cancelled transfer can leave the two ends' data toggles out of step; this resets both.
        for direction in (usb1.ENDPOINT_OUT, usb1.ENDPOINT_IN):
            self._handle.clearHalt(direction | protocol.USB_ENDPOINT)
        self._unsent: deque[memoryview] = deque()
        self._writes: deque[usb1.USBTransfer] = deque()
        self._spare = [self._handle.getTransfer() for _ in range(_TRANSFERS)]
        self._reads = deque(self._handle.getTransfer() for _ in range(_TRANSFERS))
        for transfer in self._reads:
            transfer.setBulk(usb1.ENDPOINT_IN | protocol.USB_ENDPOINT, _TRANSFER_BYTES)
            transfer.submit()

    def _send(self) -> bool:
        """Retire finished writes and start waiting ones. Returns whether any had finished."""
        moved = False
        while self._writes and not self._writes[0].isSubmitted():
            self._spare.append(_completed(self._writes.popleft()))
            moved = True
        while self._unsent and self._spare:
            transfer = self._spare.pop()
            transfer.setBulk(usb1.ENDPOINT_OUT | protocol.USB_ENDPOINT, bytearray(self._unsent.popleft()))
            transfer.submit()
            self._writes.append(transfer)
        return moved

    def _take(self) -> bytes:
        """The bytes of the oldest read, which has finished and goes to the back of the queue."""
        transfer = _completed(self._reads[0])
        data = bytes(memoryview(transfer.getBuffer())[: transfer.getActualLength()])
        transfer.submit()
        self._reads.rotate(-1)
        return data


def _completed(transfer: usb1.USBTransfer) -> usb1.USBTransfer:
    if transfer.getStatus() == usb1.TRANSFER_NO_DEVICE:
        raise DeviceError("the board has left the USB bus")
    if transfer.getStatus() != usb1.TRANSFER_COMPLETED:
        raise DeviceError(f"a USB transfer failed (libusb status {transfer.getStatus()})")
    return transfer


def _explain(error: usb1.USBError) -> DeviceError:
    if isinstance(error, usb1.USBErrorAccess):
        return DeviceError(f"usb: no permission to open the board: install its udev rule with `{INSTALL_RULE}`")
    if isinstance(error, usb1.USBErrorBusy):
        return DeviceError("usb: another program is using the board: close it")
    return DeviceError(f"usb: the board cannot be opened ({error}): try another port or cable")
