"""How the protocol's bytes ride in LitePCIe's DMA buffers. The host and the gateware both derive from this.

The DMA engines circle two rings of fixed buffers for ever, and take no notice of what the host has written or read.
So each buffer says what it holds, and two counters keep either side from overrunning the other.
"""

# Fixed by the kernel driver's config.h.
BUFFER_BYTES = 8192
RING_BUFFERS = 256
BUFFERS_PER_INTERRUPT = 32

WORD_BYTES = 16
# One word of each buffer is a label of two 32-bit fields: a number, and how many of the other words hold data.
# An upload's label comes first, and counts from 1: the card skips every buffer but the one that is due.
# A download's label comes last, when its length is known, and its number is 0.
LABEL_FIELD_BYTES = 4
PAYLOAD_BYTES = BUFFER_BYTES - WORD_BYTES

# Registers in BAR0, on the last page of LiteX's, where another design is least likely to have any.
REGISTER_BASE = 0xF800
REGISTERS = {
    "identity": REGISTER_BASE,  # reads as IDENTITY
    "accepted": REGISTER_BASE + 4,  # upload buffers that the card has taken
    "consumed": REGISTER_BASE + 8,  # download buffers that the host has taken
}
IDENTITY = int.from_bytes(b"SFG1", "little")
COUNTER_BITS = 32
