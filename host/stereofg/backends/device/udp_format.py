"""How the protocol's bytes ride in UDP datagrams. The host and the gateware both derive from this.

docs/ethernet.md describes it. Each datagram starts with a header of HEADER_BYTES, whose counters wrap around.
"""

from enum import IntEnum
from ipaddress import IPv4Address

from stereofg.backends.device.protocol import PACKET_BYTES

DEFAULT_ADDRESS = IPv4Address("192.168.83.2")
PORT = int.from_bytes(b"SG")

HEADER_BYTES = 16
PAYLOAD_BYTES = PACKET_BYTES  # so a datagram from the board holds one packet, and a loss spoils no other
DATAGRAM_BYTES = HEADER_BYTES + PAYLOAD_BYTES
# A shorter datagram is padded on the wire, and LiteEth then does not report a bad frame check sequence with it.
LEAST_DATAGRAM_BYTES = 32
WIRE_BYTES_PER_SECOND = 125_000_000
WIRE_OVERHEAD_BYTES = 66  # of a datagram: preamble 8, Ethernet 14, IP 20, UDP 8, frame check 4, gap 12

BUFFER_BYTES = 32768  # of upload in the board
IDLE_SECONDS = 1.0  # of silence from its host, after which the board lets another open a session


class Kind(IntEnum):
    """Of a datagram to the board."""

    OPEN = int.from_bytes(b"SFGO", "little")
    DATA = int.from_bytes(b"SFGD", "little")
    POLL = int.from_bytes(b"SFGP", "little")  # as DATA, without any: the rest is padding
    CLOSE = int.from_bytes(b"SFGC", "little")


UPLOAD_HEADER = {
    "kind": 32,
    "session": 32,  # a random number that the host chose
    "offset": 32,  # in the upload, of this datagram's first byte
    "grant": 16,  # the board may send data until `sent` reaches this
    "epoch": 16,  # how often the host has gone back to send bytes again, counting from 1
}
DOWNLOAD_HEADER = {
    "session": 32,
    "received": 32,  # the offset of the byte that the board expects next
    "limit": 32,  # the offset up to which its buffer has room
    "sent": 16,  # the number of datagrams with data, this one included
    "refused": 16,  # the epoch of the latest datagram that came too early, or did not fit
}
