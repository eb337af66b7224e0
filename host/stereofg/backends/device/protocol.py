"""The wire format, from which both the host driver and the gateware are derived. docs/protocol.md describes it."""

from collections.abc import Mapping
from enum import IntEnum
from functools import lru_cache

from zlib_ng.zlib_ng import crc32

from stereofg.parameters import SimilarityParameters, StereoParameters

VERSION = 2

WORD_BITS = (8, 16, 32, 64, 128)  # the widths that a link may have; the bytes are the same at each
ALIGNMENT_BYTES = max(WORD_BITS) // 8  # every packet is a multiple of this
TAG_BYTES = 4
CRC_BYTES = 4
CONTROL_BYTES = 256  # of a header or a trailer, in every version
PREFIX_BYTES = ALIGNMENT_BYTES
PAYLOAD_BYTES = 1440  # the most for which a data packet and the UDP link's header fit one Ethernet frame
PACKET_BYTES = PREFIX_BYTES + PAYLOAD_BYTES

DISPARITY_GROUP = 8  # so many packed disparities fill whole bytes, whatever their width

# No tag has a byte of 0xFF, so valid traffic has no run of them that is longer than a packet. A longer run resets the
# device. The host sends more than that, in case the link loses its first packet.
RESET_BYTE = 0xFF
RESET_RUN_BYTES = 2048
RESET = bytes([RESET_BYTE]) * (RESET_RUN_BYTES + 1024)


class Tag(IntEnum):
    """The first four bytes of a packet."""

    HEADER = int.from_bytes(b"SFGh", "little")
    PIXELS = int.from_bytes(b"SFGp", "little")
    DISPARITIES = int.from_bytes(b"SFGd", "little")
    DESCRIPTORS = int.from_bytes(b"SFGs", "little")
    TRAILER = int.from_bytes(b"SFGt", "little")


class Status(IntEnum):
    DONE = 0
    DAMAGED = 1  # the header failed its CRC
    REFUSED = 2  # another version, or a request beyond the build's limits


# Records map names to widths in bits, from the least significant bit of the first byte.
# The first three fields of the header and of the trailer, and the CRC that ends each, hold for every version.
PREFIX = {
    "tag": 32,
    "sequence": 32,  # of the request
    "index": 32,  # of the packet in its stream
    "length": 32,  # of the payload that follows, in bytes
}
HEADER = {
    "tag": 32,
    "sequence": 32,
    "version": 16,
    "stereo": 8,  # 1 turns the pipeline on
    "similarity": 8,
    "width": 16,
    "height": 16,
    "stereo_settings": 128,  # a record of StereoParameters.RUN_TIME_BITS
    "similarity_settings": 128,
}
CAPABILITIES = {
    "stereo_fingerprint": 32,  # 0 without that pipeline
    "similarity_fingerprint": 32,
    "max_width": 16,
    "disparities": 16,
    "aggregation": 8,  # an index into AGGREGATIONS
    "word_bits": 8,
    "lanes": 16,
    "disparity_bits": 8,
}
TRAILER = {
    "tag": 32,
    "sequence": 32,
    "version": 16,
    "status": 16,
    "received_crc": 32,
    "stream": 32,  # the tag of the data packets that it ends, or 0 if there are none
    **CAPABILITIES,
}

# USB: pid.codes keeps this ID for private tests, so other devices have it too. Ours also has this interface.
USB_ID = (0x1209, 0x0001)
USB_INTERFACE = (0xFF, 0x53, 0x47)  # class, subclass, protocol
USB_ENDPOINT = 1
USB_PACKET_BYTES = 512

# Serial: 8N1 without handshake lines. So each end sends a credit for every SERIAL_CREDIT_BYTES that it has dealt with,
# and the other has only so many bytes outstanding. The device counts the data that it takes, and the host all bytes.
SERIAL_BAUD = 3_000_000
SERIAL_CREDIT_BYTES = 256
SERIAL_BUFFER_BYTES = 16384  # in the device: over 50 ms, since an FTDI bridge holds a credit back for up to 16 ms
SERIAL_HOST_BYTES = 3840  # Linux keeps 4,095 for a program that is not reading
SERIAL_ESCAPE = 0xA5  # in either direction it is followed by one of these:
SERIAL_LITERAL = 0x01
SERIAL_CREDIT = 0x02
SERIAL_START = 0x03  # from the host, which has emptied its buffer; the device empties its own


def pack(record: Mapping[str, int], values: Mapping[str, int]) -> int:
    packed = 0
    for name, bits in reversed(list(record.items())):
        packed = packed << bits | int(values[name])
    return packed


def unpack(record: Mapping[str, int], packed: int) -> dict[str, int]:
    values = {}
    for name, bits in record.items():
        packed, values[name] = divmod(packed, 1 << bits)
    return values


@lru_cache(maxsize=64)
def pack_settings(parameters: StereoParameters | SimilarityParameters | None) -> int:
    return pack(parameters.RUN_TIME_BITS, vars(parameters)) if parameters else 0


def control_packet(record: Mapping[str, int], values: Mapping[str, int], *, after: int = 0) -> bytes:
    """A header or a trailer: one record, zeros, and a CRC-32. `after` is the CRC of the payload that it also covers."""
    body = pack(record, values).to_bytes(CONTROL_BYTES - CRC_BYTES, "little")
    return body + crc32(body, after).to_bytes(CRC_BYTES, "little")


def crc_matches(packet: bytes, *, after: int = 0) -> bool:
    """Whether a control packet ends with the right CRC-32."""
    return crc32(packet[:-CRC_BYTES], after) == int.from_bytes(packet[-CRC_BYTES:], "little")


def round_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit


def packet_count(stream_bytes: int) -> int:
    return -(-stream_bytes // PAYLOAD_BYTES)


def wire_bytes(stream_bytes: int) -> int:
    """What a stream takes on a link: its padded payload, its packets' prefixes, and its header or trailer."""
    return round_up(stream_bytes, ALIGNMENT_BYTES) + PREFIX_BYTES * packet_count(stream_bytes) + CONTROL_BYTES
