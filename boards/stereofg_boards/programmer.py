"""Loading a bitstream through openFPGALoader."""

import os
import re
import shutil
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from serial.tools.list_ports import comports

from stereofg.backends.device.driver import DeviceBackend
from stereofg.backends.device.usb_link import INSTALL_RULE, UsbTransport, attached_ids
from stereofg.errors import DeviceError
from stereofg_boards.board import Board, Bridge

# JTAG IDs by the part's size. The top four bits tell the family's variants apart, and some releases clear them.
_IDCODES = {"12F": 0x1111043, "25F": 0x1111043, "45F": 0x1112043, "85F": 0x1113043}
_IDCODE_MASK = 0x0FFF_FFFF
_ENUMERATION_SECONDS = 10.0
_RETRY_SECONDS = 0.2


@dataclass(frozen=True)
class Programmer:
    """openFPGALoader, with the arguments that reach an attached board."""

    command: tuple[str, ...]
    bridge: Bridge | None

    def load(self, bitstream: Path, *, permanent: bool) -> None:
        target = "--write-flash" if permanent else "--write-sram"
        if subprocess.run([*self.command, target, bitstream.resolve()]).returncode:
            raise DeviceError("openFPGALoader failed: check the cable to the board's debug port")

    def serial_port(self) -> str | None:
        """The port of the board's UART, if it is clear which that is."""
        if self.bridge is None:
            return None
        # On Linux and Windows, the location of a chip with several ports ends with the port's number.
        ports = [
            port.device
            for port in comports()
            if (port.vid, port.pid) == self.bridge.usb_id
            and int((re.findall(r":\w+\.(\d)$", port.location or "") or [0])[0]) == self.bridge.uart_interface
        ]
        return ports[0] if len(ports) == 1 else None


def find_programmer(board: Board, name: str | None = None) -> Programmer:
    """Choose by the attached USB IDs, or by openFPGALoader's `name` for a board. Check that the FPGA answers."""
    loader = shutil.which(os.environ.get("OPENFPGALOADER") or "openFPGALoader")
    if loader is None:
        raise DeviceError("openFPGALoader is not installed: take it from your system's packages or from conda-forge")
    attached = set() if name else attached_ids()
    candidates = [Programmer((loader, *each.arguments), each) for each in board.bridges if each.usb_id in attached]
    problems = []
    for programmer in candidates or [Programmer((loader, "--board", name or board.programmer), None)]:
        if not (problem := _detect(programmer, board.platform().device)):
            return programmer
        problems.append(problem)
    raise DeviceError(problems[0])


def _detect(programmer: Programmer, part: str) -> str | None:
    """What is wrong with the FPGA behind `programmer`, if anything."""
    done = subprocess.run([*programmer.command, "--detect"], capture_output=True, text=True, errors="replace")
    if done.returncode:
        said = " ".join((done.stderr or done.stdout).split())[-200:]
        remedy = "connect the board's debug port"
        if programmer.bridge:
            remedy = f"power the board, and allow yourself its debug port with `{INSTALL_RULE}`"
        return f"openFPGALoader finds no board ({said}): {remedy}"
    found = {int(code, 16) & _IDCODE_MASK for code in re.findall(r"idcode (0x[0-9a-fA-F]+)", done.stdout)}
    if found and _IDCODES[part.rpartition("-")[2]] not in found:
        return f"the attached FPGA is no {part} (its JTAG ID is {min(found):#x}): connect the right board"
    return None


def await_usb(address: str) -> None:
    """Wait until the board has joined the bus and answers, so that the next command finds it."""
    deadline = time.monotonic() + _ENUMERATION_SECONDS
    while True:
        try:
            return DeviceBackend(UsbTransport(address)).close()
        except DeviceError:
            if time.monotonic() > deadline:
                raise
        time.sleep(_RETRY_SECONDS)
