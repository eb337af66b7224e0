"""A PCIe card behind LitePCIe's Linux driver as a transport. docs/pcie.md describes the link."""

import errno
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from stereofg.backends.device.litepcie import Channel
from stereofg.backends.device.pcie_format import (
    BUFFER_BYTES,
    BUFFERS_PER_INTERRUPT,
    COUNTER_BITS,
    IDENTITY,
    LABEL_FIELD_BYTES,
    PAYLOAD_BYTES,
    REGISTERS,
    RING_BUFFERS,
    WORD_BYTES,
)
from stereofg.backends.device.transport import NoDevice, Transport
from stereofg.errors import DeviceError

NODES = Path("/dev")
_LOAD_DRIVER = "build and load the driver that `stereofg build --board litefury` writes"


def _field(value: int) -> bytes:
    return (value % 2**COUNTER_BITS).to_bytes(LABEL_FIELD_BYTES, "little")


class PcieTransport(Transport):
    """The card at `path`, or else the first that runs this gateware. Other LitePCIe cards are only read, once."""

    name = "pcie"

    def __init__(self, path: str | None = None) -> None:
        nodes = [path] if path else sorted(map(str, NODES.glob("litepcie[0-9]*")))
        refusals: list[DeviceError] = []
        for node in nodes:
            try:
                self._open(node)
                return
            except DeviceError as refusal:
                refusals.append(refusal)
        refusals.append(NoDevice(f"pcie: there is no {NODES / 'litepcie0'}: {_LOAD_DRIVER}"))
        raise min(refusals, key=lambda refusal: isinstance(refusal, NoDevice))

    def write(self, data: bytes) -> None:
        view = memoryview(data)
        self._unsent.extend(view[start : start + PAYLOAD_BYTES] for start in range(0, len(view), PAYLOAD_BYTES))
        with _link_errors():
            self._upload()

    def read(self) -> bytes:
        with _link_errors():
            accepted = self._upload()
            while not self._channel.wait(self._consumed + BUFFERS_PER_INTERRUPT, self.patience):
                accepted, before = self._upload(), accepted
                if accepted == before:
                    return b""
            return self._download()

    def restart(self) -> None:
        """Stopping the DMA resets the gateware, and its counters with it."""
        self._unsent: deque[memoryview] = deque()
        self._published = self._consumed = 0
        with _link_errors():
            self._channel.stop()
            if self._channel.read_register(REGISTERS["identity"]) != IDENTITY:
                raise DeviceError("the card has left the PCIe bus")
            self._uploads[:] = bytes(len(self._uploads))  # an earlier run's buffers would be due again
            self._channel.write_register(REGISTERS["consumed"], 0)
            self._channel.start()

    def close(self) -> None:
        with suppress(OSError):
            self._channel.close()

    def _open(self, node: str) -> None:
        try:
            self._channel = Channel(node)
            try:
                self._claim(node)
            except BaseException:
                self.close()
                raise
        except OSError as error:
            raise _explain(node, error) from error

    def _claim(self, node: str) -> None:
        if self._channel.read_register(REGISTERS["identity"]) != IDENTITY:
            raise NoDevice(f"pcie: {node} runs other gateware, or its link is down: load the bitstream and restart")
        if not self._channel.lock():
            raise DeviceError(f"pcie: another program has {node}: close it")
        rings = self._channel.ring_shapes()
        if any(shape[1:] != (BUFFER_BYTES, RING_BUFFERS) for shape in rings):
            raise DeviceError(f"pcie: the driver of {node} has other buffers than this gateware: {_LOAD_DRIVER}")
        self._uploads, self._downloads = (self._channel.map_ring(*shape) for shape in rings)
        self.restart()

    def _upload(self) -> int:
        """Fill the buffers that are free. Returns the card's count of those that it has taken."""
        accepted = self._channel.read_register(REGISTERS["accepted"])
        while self._unsent and (self._published - accepted) % 2**COUNTER_BITS < RING_BUFFERS:
            payload, start = self._unsent.popleft(), self._published % RING_BUFFERS * BUFFER_BYTES
            self._published += 1
            self._uploads[start + WORD_BYTES : start + WORD_BYTES + len(payload)] = payload
            self._uploads[start + LABEL_FIELD_BYTES : start + 2 * LABEL_FIELD_BYTES] = _field(
                len(payload) // WORD_BYTES
            )
            # The card may be reading this buffer now, so the number, which makes it due, goes in last.
            self._uploads[start : start + LABEL_FIELD_BYTES] = _field(self._published)
        return accepted

    def _download(self) -> bytes:
        # An interrupt that is served late counts some buffers more. Those wait, so that the next one wakes `read`.
        filled = self._channel.downloaded() // BUFFERS_PER_INTERRUPT * BUFFERS_PER_INTERRUPT
        parts = []
        for number in range(self._consumed, filled):
            start = number % RING_BUFFERS * BUFFER_BYTES
            length = start + PAYLOAD_BYTES + LABEL_FIELD_BYTES
            words = int.from_bytes(self._downloads[length : length + LABEL_FIELD_BYTES], "little")
            parts.append(self._downloads[start : start + min(words * WORD_BYTES, PAYLOAD_BYTES)])
        self._consumed = filled
        self._channel.write_register(REGISTERS["consumed"], filled % 2**COUNTER_BITS)
        return b"".join(parts)


@contextmanager
def _link_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DeviceError(f"the PCIe driver failed ({error})") from error


def _explain(node: str, error: OSError) -> DeviceError:
    match error.errno:
        case errno.ENOENT:
            return NoDevice(f"pcie: there is no {node}: {_LOAD_DRIVER}")
        case errno.EACCES | errno.EPERM:
            return DeviceError(f"pcie: no permission to open {node}: install the udev rule that came with the driver")
    return DeviceError(f"pcie: {node} cannot be used as a LitePCIe device ({error.strerror}): check the name")
