"""The character device of LitePCIe's kernel driver, as its litepcie.h and main.c define it."""

import mmap
import os
import select
import struct
import sys
from contextlib import ExitStack
from typing import NamedTuple

if sys.platform != "win32":
    import fcntl

_WRITE, _READ = 1, 2
_WAKING_LEAD = 3  # poll returns when the card is this many buffers ahead of the count that it was given


class Ioctl(NamedTuple):
    direction: int
    number: int
    layout: str  # of its structure, with the C compiler's padding

    @property
    def code(self) -> int:
        return self.direction << 30 | struct.calcsize(self.layout) << 16 | ord("S") << 8 | self.number


# The card's "reader" reads the host's memory, so it carries uploads; its "writer" carries downloads.
IOCTLS = {
    "REG": Ioctl(_READ | _WRITE, 0, "IIB0I"),  # address, value, is_write
    "DMA": Ioctl(_WRITE, 20, "B"),  # loopback_enable
    "DMA_WRITER": Ioctl(_READ | _WRITE, 21, "Bqq"),  # enable, hw_count, sw_count
    "DMA_READER": Ioctl(_READ | _WRITE, 22, "Bqq"),
    "MMAP_DMA_INFO": Ioctl(_READ, 24, "6Q"),  # offset, buffer size and buffer count, for uploads and for downloads
    "LOCK": Ioctl(_READ | _WRITE, 25, "6B"),  # request, release and status, each for the reader and the writer
    "MMAP_DMA_WRITER_UPDATE": Ioctl(_WRITE, 26, "q"),  # sw_count
}


class Channel:
    """One open DMA channel. Its methods raise `OSError`. Closing it, even by a kill, stops the DMA that it locked."""

    def __init__(self, path: str) -> None:
        self._resources = ExitStack()
        self._file = os.open(path, os.O_RDWR | os.O_NONBLOCK | os.O_NOCTTY)
        self._resources.callback(os.close, self._file)
        self._poll = select.poll()
        self._poll.register(self._file, select.POLLIN)

    def read_register(self, address: int) -> int:
        return self._call("REG", address, 0, False)[1]

    def write_register(self, address: int, value: int) -> None:
        self._call("REG", address, value, True)

    def lock(self) -> bool:
        """Claim both directions. False if another process has either."""
        return all(self._call("LOCK", True, True, False, False, 0, 0)[-2:])

    def ring_shapes(self) -> list[tuple[int, int, int]]:
        """The offset, buffer size and buffer count of the upload ring, then of the download ring."""
        offset, size, count, *download = self._call("MMAP_DMA_INFO", *[0] * 6)
        return [(offset, size, count), (download[0], download[1], download[2])]

    def map_ring(self, offset: int, size: int, count: int) -> mmap.mmap:
        return self._resources.enter_context(mmap.mmap(self._file, size * count, offset=offset))

    def start(self) -> None:
        """Run both engines from their rings' first buffers, the writer first so that no answer finds it stopped."""
        self._call("DMA", False)
        self._call("DMA_WRITER", True, 0, 0)
        self._call("DMA_READER", True, 0, 0)

    def stop(self) -> None:
        self._call("DMA_READER", False, 0, 0)
        self._call("DMA_WRITER", False, 0, 0)

    def downloaded(self) -> int:
        """How many buffers the card had filled at its latest interrupt."""
        return self._call("DMA_WRITER", True, 0, 0)[1]

    def wait(self, downloaded: int, seconds: float) -> bool:
        """Sleep until `downloaded` reaches that count. False if `seconds` pass first."""
        self._call("MMAP_DMA_WRITER_UPDATE", downloaded - _WAKING_LEAD)
        return bool(self._poll.poll(1000 * seconds))

    def close(self) -> None:
        self._resources.close()

    def _call(self, name: str, *fields: int) -> tuple[int, ...]:
        ioctl = IOCTLS[name]
        return struct.unpack(ioctl.layout, fcntl.ioctl(self._file, ioctl.code, struct.pack(ioctl.layout, *fields)))
