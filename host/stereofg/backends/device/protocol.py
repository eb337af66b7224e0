"""The wire format, from which both the host driver and the gateware are derived. docs/protocol.md describes it."""

import zlib
from collections.abc import Mapping
from enum import IntEnum

from stereofg.parameters import SimilarityParameters, StereoParameters

VERSION = 1

WORD_BITS = (8, 16, 32, 64, 128)  # the widths that a link may have; the bytes are the same at each
CELL_BYTES = 256
TAG_BYTES = 4
CRC_BYTES = 4
PAYLOAD_BYTES = CELL_BYTES - TAG_BYTES

# No tag has a byte of 0xFF, so no valid traffic has a cell's length of them in a row: such a run resets the device.
# The host sends more than one run, in case the link loses its first packet.
RESET_BYTE = 0xFF
RESET = bytes([RESET_BYTE]) * (4 * CELL_BYTES)


class Tag(IntEnum):
    """The first word of a cell. No tag has a zero byte, so zeros between cells are filler."""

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
# The first three fields of the header and of the trailer, and the CRC that ends their cell, hold for every version.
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
}
TRAILER = {"tag": 32, "sequence": 32, "version": 16, "status": 16, "received_crc": 32, **CAPABILITIES}

# USB: pid.codes keeps this ID for private tests, so other devices have it too. Ours also has this interface.
USB_ID = (0x1209, 0x0001)
USB_INTERFACE = (0xFF, 0x53, 0x47)  # class, subclass, protocol
USB_ENDPOINT = 1
USB_PACKET_BYTES = 512

# Serial: 8N1 without handshake lines, so the device sends a credit for each cell's worth of bytes that it takes.
SERIAL_BAUD = 3_000_000
SERIAL_BUFFER_BYTES = 16384  # over 50 ms of traffic, since an FTDI bridge holds a credit back for up to 16 ms
SERIAL_ESCAPE = 0xA5  # in the device's output it is followed by one of the next two
SERIAL_LITERAL = 0x01
SERIAL_CREDIT = 0x02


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


def pack_settings(parameters: StereoParameters | SimilarityParameters | None) -> int:
    return pack(parameters.RUN_TIME_BITS, vars(parameters)) if parameters else 0


def seal(record: Mapping[str, int], values: Mapping[str, int]) -> bytes:
    """A cell that holds one record, then zeros, then the CRC-32 of both."""
    body = pack(record, values).to_bytes(CELL_BYTES - CRC_BYTES, "little")
    return body + zlib.crc32(body).to_bytes(CRC_BYTES, "little")


def is_sealed(message: bytes | bytearray) -> bool:
    """Whether a message ends with the CRC-32 of all that goes before."""
    return zlib.crc32(memoryview(message)[:-CRC_BYTES]) == int.from_bytes(message[-CRC_BYTES:], "little")


def cell_count(payload_bytes: int) -> int:
    return -(-payload_bytes // PAYLOAD_BYTES)
