"""A UDP socket that moves many datagrams in each system call, where the system can."""

import ctypes
import errno
import os
import socket
import sys
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from stereofg.backends.device.udp_format import DATAGRAM_BYTES
from stereofg.parameters.arrays import Bytes

MOST_SENT_AT_ONCE = 65507 // DATAGRAM_BYTES  # Linux takes a batch as one large datagram, and cuts it up late
WANTED_BUFFER_BYTES = 1 << 20  # Linux grants no more than net.core.rmem_max
MOST_RECEIVED_AT_ONCE = 256

_BUFFER_BYTES_A_DATAGRAM = 4608  # Linux charges what the network driver allocated, which may be a page and more
_LINUX = sys.platform == "linux"
_UDP_SEGMENT = 103  # <linux/udp.h>
_IP_MTU = 14  # <linux/in.h>

# struct iovec and struct mmsghdr, from <sys/socket.h>
_VECTOR = np.dtype([("base", np.uintp), ("length", np.uintp)])
_MESSAGE_HEADER = np.dtype(
    [
        ("name", np.uintp),
        ("name_length", np.uintc),
        ("vectors", np.uintp),
        ("vector_count", np.uintp),
        ("control", np.uintp),
        ("control_length", np.uintp),
        ("flags", np.intc),
    ],
    align=True,
)
_MESSAGE = np.dtype([("header", _MESSAGE_HEADER), ("length", np.uintc)], align=True)


class DatagramSocket:
    """Talks to one peer, in datagrams of up to DATAGRAM_BYTES, and never blocks.

    A network error counts as a loss, since a link may come back; `error` keeps the latest. `capacity` is the number of
    datagrams that can wait to be received. `batched=False` makes one call for each datagram, as other systems must.
    """

    def __init__(self, connected: socket.socket, *, batched: bool = _LINUX) -> None:
        self.error: OSError | None = None
        self._socket = connected
        self._socket.setblocking(False)
        for option in (socket.SO_RCVBUF, socket.SO_SNDBUF):
            self._socket.setsockopt(socket.SOL_SOCKET, option, WANTED_BUFFER_BYTES)
        self.capacity = self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF) // _BUFFER_BYTES_A_DATAGRAM
        self._slots = np.zeros((MOST_RECEIVED_AT_ONCE, DATAGRAM_BYTES), np.uint8)
        self._receive = _BatchReceiver(self._socket, self._slots) if batched else self._receive_singly
        self._segmenting = batched

    @property
    def mtu(self) -> int | None:
        """The largest IP packet that reaches the peer, where the system tells."""
        return self._socket.getsockopt(socket.IPPROTO_IP, _IP_MTU) if _LINUX else None

    def fileno(self) -> int:
        return self._socket.fileno()

    def send(self, batch: memoryview) -> int:
        """Send `batch` in pieces of DATAGRAM_BYTES. Returns how many pieces left, or were lost on leaving."""
        starts = range(0, len(batch), DATAGRAM_BYTES)
        count = 0
        try:
            if len(starts) > 1 and self._send_segmented(batch):
                return len(starts)
            for start in starts:
                self._socket.send(batch[start : start + DATAGRAM_BYTES])
                count += 1
        except BlockingIOError:
            return count
        except OSError as error:
            self.error = error
        return len(starts)

    def receive(self) -> tuple[Bytes, NDArray[np.uint32]]:
        """Rows that start with the datagrams that have come, and the length of each. They last until the next call."""
        try:
            return self._slots, self._receive()
        except OSError as error:
            self.error = error
            return self._slots, np.zeros(0, np.uint32)

    def close(self) -> None:
        self._socket.close()

    def _receive_singly(self) -> NDArray[np.uint32]:
        lengths = []
        with suppress(BlockingIOError):
            for slot in self._slots:
                lengths.append(self._socket.recv_into(slot.data))
        return np.array(lengths, np.uint32)

    def _send_segmented(self, batch: memoryview) -> bool:
        """Let the kernel cut the batch. It refuses for a network card that cannot compute checksums."""
        if self._segmenting:
            size = DATAGRAM_BYTES.to_bytes(2, sys.byteorder)
            try:
                self._socket.sendmsg([batch], [(socket.IPPROTO_UDP, _UDP_SEGMENT, size)])
            except OSError as error:
                if error.errno not in (errno.EIO, errno.EINVAL):
                    raise
                self._segmenting = False
        return self._segmenting


class _BatchReceiver:
    """Linux's `recvmmsg`, which Python's sockets lack. A call fills rows of `slots`, and returns their lengths."""

    def __init__(self, source: socket.socket, slots: Bytes) -> None:
        self._source = source
        self._recvmmsg = ctypes.CDLL(None, use_errno=True).recvmmsg
        self._recvmmsg.argtypes = [ctypes.c_int, ctypes.c_void_p, ctypes.c_uint, ctypes.c_int, ctypes.c_void_p]
        self._vectors = np.array([(slot.ctypes.data, len(slot)) for slot in slots], _VECTOR)
        self._messages = np.zeros(len(slots), _MESSAGE)
        self._messages["header"]["vectors"] = self._vectors.ctypes.data + _VECTOR.itemsize * np.arange(len(slots))
        self._messages["header"]["vector_count"] = 1
        self._address, self._lengths = self._messages.ctypes.data, self._messages["length"]

    def __call__(self) -> NDArray[np.uint32]:
        count = self._recvmmsg(self._source.fileno(), self._address, len(self._messages), 0, None)
        if count < 0 and (code := ctypes.get_errno()) not in (errno.EAGAIN, errno.EINTR):
            raise OSError(code, os.strerror(code))
        return self._lengths[: max(count, 0)].copy()
