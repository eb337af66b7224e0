"""`python -m stereofg_sim.rates`: a frame's clocks at the device's ports, its bytes, and the driver's CPU time."""

import time
import zlib
from collections import deque

import click

from stereofg.backends.device import protocol
from stereofg.backends.device.driver import DeviceBackend
from stereofg.backends.device.messages import read_trailer
from stereofg.backends.device.protocol import CELL_BYTES, CRC_BYTES
from stereofg.backends.device.selftest import VIDEO, measure, textured_request
from stereofg.backends.interface import Request
from stereofg.cli.console import print_table
from stereofg.parameters import SimilarityParameters, StereoParameters
from stereofg_hdl.device import DeviceConfig
from stereofg_sim.transport import SimulatedTransport

_REPEATS = 200
_CHUNK_BYTES = 256 * 1024  # as USB delivers them


class _Echo(SimulatedTransport):
    """Records a reply, and can then give it again to each request, with no simulation in the way."""

    def __init__(self, config: DeviceConfig) -> None:
        super().__init__(config)
        self.recorded = bytearray()
        self._chunks: deque[bytes] = deque()

    def read(self) -> bytes:
        if self._chunks:
            return self._chunks.popleft()
        self.recorded += (data := super().read())
        return data

    def repeat(self) -> None:
        """Have the recording ready as the reply to the next request."""
        self.restart()
        trailer = read_trailer(self.recorded)
        trailer["sequence"] = (trailer["sequence"] + 1) % 2**32
        body = self.recorded[:-CELL_BYTES] + protocol.seal(protocol.TRAILER, trailer)[:-CRC_BYTES]
        self.recorded = body + zlib.crc32(body).to_bytes(CRC_BYTES, "little")
        self._chunks.extend(bytes(self.recorded[at : at + _CHUNK_BYTES]) for at in range(0, len(body), _CHUNK_BYTES))


def _row(config: DeviceConfig, request: Request, mhz: float) -> tuple[object, ...]:
    link = _Echo(config)
    device = DeviceBackend(link)
    link.recorded.clear()
    before = link.design.cycles
    size = measure(device, request).bytes_per_frame
    cycles, seconds = link.design.cycles - before, []
    for _ in range(_REPEATS):
        link.repeat()
        started = time.thread_time()
        device.run(request)
        seconds.append(time.thread_time() - started)
    return cycles, f"{mhz * 1e6 / cycles:.1f}", size, f"{1e3 * sum(seconds) / _REPEATS:.2f}"


@click.command(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.option("--lanes", type=click.IntRange(4, 32), default=28)
@click.option("--word-bits", type=click.Choice(protocol.WORD_BITS), default=8)
@click.option("--mhz", type=click.FloatRange(1, 1000), default=100.0)
def main(lanes: int, word_bits: int, mhz: float) -> None:
    """Simulate 320x240 frames with 64 disparities. The defaults are the ECPIX-5's."""
    stereo = StereoParameters()
    config = DeviceConfig(stereo=stereo, similarity=SimilarityParameters(), lanes=lanes, word_bits=word_bits)
    work = {"none": None, "stride 4, 4 bits": VIDEO, "stride 4, 8 bits": SimilarityParameters(stride=4)}
    rows = [(name, *_row(config, textured_request(240, 320, stereo, each), mhz)) for name, each in work.items()]
    print_table(("descriptors", "clocks", f"frames/s at {mhz:g} MHz", "bytes both ways", "driver CPU, ms"), rows)


if __name__ == "__main__":
    main()
