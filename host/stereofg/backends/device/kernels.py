"""The driver's passes over a whole frame: pixels into packets, and the bits of a reply into arrays."""

import numpy as np
from numpy.typing import NDArray

from stereofg._jit.compiling import kernel
from stereofg.backends.device.protocol import DISPARITY_GROUP, PACKET_BYTES, PAYLOAD_BYTES, PREFIX_BYTES
from stereofg.parameters.arrays import Bytes


@kernel
def fill_packets(wire: Bytes, tag: int, sequence: int, first: Bytes, second: Bytes) -> None:
    """Write data packets into the zeroed `wire`, with a byte of `first` and of `second` in turn. That may be empty."""
    share = PAYLOAD_BYTES // 2 if len(second) else PAYLOAD_BYTES
    for index in range(-(-len(first) // share)):
        packet = wire[index * PACKET_BYTES : (index + 1) * PACKET_BYTES]
        prefix, payload = packet[:PREFIX_BYTES].view(np.uint32), packet[PREFIX_BYTES:]
        prefix[0], prefix[1], prefix[2], prefix[3] = tag, sequence, index, len(payload)
        evens, odds = first[index * share : (index + 1) * share], second[index * share : (index + 1) * share]
        if len(second):
            for at in range(len(evens)):
                payload[2 * at], payload[2 * at + 1] = evens[at], odds[at]
        else:
            for at in range(len(evens)):
                payload[at] = evens[at]


def unpack_disparities(packed: Bytes, bits: int, count: int) -> NDArray[np.uint16]:
    """The first `count` disparities of `bits` each. A value of all ones, which means unknown, stays all ones.

    `packed` must go on for 8 bytes after them.
    """
    if bits == 16:
        return packed[: 2 * count].view("<u2")
    groups = -(-count // DISPARITY_GROUP)
    # Each half of a group lies within one 64-bit word, at any alignment.
    halves = np.ndarray((groups, 2), "<u8", packed, strides=(bits, bits // 2))
    wide = np.empty(2 * groups, np.uint64)
    _widen(halves, np.uint64(bits), wide)
    return wide.view(np.uint16)[:count]


@kernel
def _widen(halves: NDArray[np.uint64], bits: np.uint64, wide: NDArray[np.uint64]) -> None:
    """Spread the four fields of each half over the four 16-bit lanes of a word."""
    one, lanes = np.uint64(1), np.uint64(0x0001_0001_0001_0001)
    odd_nibble = (bits & one) << np.uint64(2)  # by which the second half starts past a whole byte
    for group in range(len(halves)):
        wide[2 * group] = halves[group, 0]
        wide[2 * group + 1] = halves[group, 1] >> odd_nibble

    pair_mask = (one << bits + bits) - one
    field_mask = ((one << bits) - one) * np.uint64(0x0000_0001_0000_0001)
    for index in range(len(wide)):
        word = wide[index]
        word = word & pair_mask | (word >> bits + bits & pair_mask) << np.uint64(32)
        word = word & field_mask | (word >> bits & field_mask) << np.uint64(16)
        unknown = word + lanes >> bits & lanes
        wide[index] = word | (unknown << np.uint64(16)) - unknown


def unpack_bins(packed: Bytes, bits: int, count: int) -> Bytes:
    """The first `count` bins of `bits` each, as the top bits of bytes. A byte 0xAB of two bins gives 0xA0, 0xB0."""
    if bits == 8:
        return packed[:count]
    pairs = packed[: count // 2].astype("<u2")
    pairs *= 0x1001
    pairs &= 0xF0F0
    return pairs.view(np.uint8)
