"""A board's frame rates, link included, from its cores' clock counts and the bytes of a frame."""

from collections.abc import Callable, Mapping

from stereofg.backends.device import protocol, udp_format
from stereofg.backends.device.messages import descriptor_bytes, disparity_bytes
from stereofg.backends.device.selftest import VIDEO
from stereofg_hdl.device import Device

ROWS, COLS = 480, 640
DESCRIPTOR_PERIOD = 6  # one frame in so many has descriptors, in the work that is reported

USB_BYTES_PER_SECOND = 40e6  # both ways together: what high-speed bulk transfers commonly reach
_SERIAL_BITS_A_BYTE = 10
_SERIAL_GROWTH = 1 + 3 / 256  # an escape for one byte in 256, and a credit of two bytes for 256 that go the other way


def _ethernet_seconds(size: int) -> float:
    datagrams = -(-size // udp_format.PAYLOAD_BYTES)
    overhead = udp_format.HEADER_BYTES + udp_format.WIRE_OVERHEAD_BYTES
    return (size + datagrams * overhead) / udp_format.WIRE_BYTES_PER_SECOND


# The seconds in which each link moves so many bytes up and down.
_LINK_SECONDS: dict[str, Callable[[int, int], float]] = {
    "usb": lambda up, down: (up + down) / USB_BYTES_PER_SECOND,
    "ethernet": lambda up, down: _ethernet_seconds(max(up, down)),
    "serial": lambda up, down: max(up, down) * _SERIAL_GROWTH * _SERIAL_BITS_A_BYTE / protocol.SERIAL_BAUD,
    "pcie": lambda up, down: 0,  # the rate at the DMA ports, behind which the link is several times as fast
}


def frames_per_second(device: Device, mhz: Mapping[str, float], link: str) -> dict[str, float]:
    """The rates at 640x480, with `mhz` as `Board.clocks` has them. A build that cannot take such frames has none.

    "disparity" is for stereo alone. "disparity-and-descriptors" adds 4-bit descriptors at stride 4 to one frame in six.
    """
    config = device.config
    if not config.stereo or config.max_width < COLS:
        return {}
    clocks = device.frame_clocks(ROWS, COLS, VIDEO.stride)
    core_seconds = {name: count / (mhz[name] * 1e6) for name, count in clocks.items()}
    up = protocol.wire_bytes(2 * ROWS * COLS)
    down = protocol.wire_bytes(disparity_bytes(ROWS, COLS, config.disparity_bits))

    def link_seconds(down: int) -> float:
        port_seconds = max(up, down) / (config.word_bits // 8 * mhz["link"] * 1e6)
        return max(_LINK_SECONDS[link](up, down), port_seconds)

    plain = max(core_seconds["stereo"], link_seconds(down))
    if not config.similarity:
        return {"disparity": 1 / plain}
    down += protocol.wire_bytes(descriptor_bytes(ROWS, COLS, VIDEO))
    # The next frame goes up as soon as the rest of this one has room in the correlator's queue.
    waiting = core_seconds["similarity"] * (1 - config.queued_pixels / (ROWS * COLS))
    described = max(core_seconds["stereo"], link_seconds(down), waiting)
    period = max((DESCRIPTOR_PERIOD - 1) * plain + described, core_seconds["similarity"])
    return {"disparity": 1 / plain, "disparity-and-descriptors": DESCRIPTOR_PERIOD / period}
