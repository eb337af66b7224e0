"""The compiled gateware as a transport, so that the real driver runs against it: `backend="sim"`."""

import math
from collections.abc import Mapping
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import stereofg.backends.device
import stereofg.parameters
import stereofg_hdl
from stereofg.backends.device.capabilities import build_time_part
from stereofg.backends.device.protocol import PAYLOAD_BYTES
from stereofg.backends.device.transport import Transport
from stereofg.backends.interface import Request
from stereofg.parameters.similarity import BIN_BITS, BINS, STRIDES
from stereofg_hdl.cache import cached_build
from stereofg_hdl.device import Device, DeviceConfig
from stereofg_hdl.similarity.scan import SCAN_CLOCKS
from stereofg_hdl.yosys import to_rtlil
from stereofg_sim.compiled import CompiledDesign

_SLICE_CYCLES = 2000  # between returns to Python, which is when Ctrl-C works
_LANES = 28
_LEAST_DISPARITIES = 64
_WIDTHS = (1024, 4096, 16384)


def open_transport(sample: Request) -> Transport:
    return SimulatedTransport(fitting_config(sample))


def fitting_config(sample: Request) -> DeviceConfig:
    """A device for requests like `sample`, with its limits rounded up so that few builds serve all."""
    stereo = sample.stereo
    if stereo:
        disparities = max(_LEAST_DISPARITIES, 1 << (stereo.disparities - 1).bit_length())
        stereo = replace(build_time_part(stereo), disparities=disparities)
    return DeviceConfig(
        stereo=stereo,
        similarity=build_time_part(sample.similarity) if sample.similarity else None,
        max_width=next(width for width in _WIDTHS if width >= sample.left.shape[1]),
        lanes=_LANES,
    )


class SimulatedTransport(Transport):
    """Simulated time passes only in `read`, and its deadline is counted in clocks, whatever the machine's speed."""

    name = "sim"
    patience = math.inf

    def __init__(self, config: DeviceConfig, mhz: Mapping[str, float] = {"sync": 1}) -> None:
        """`mhz` may give "stereo" and "similarity" clocks of their own, beside the link's "sync"."""
        domains = {f"{name}_domain": name for name in mhz if name != "sync"}
        self.design = CompiledDesign(_device_rtlil(config, domains), mhz)
        self._unsent = bytearray()
        self._word_bytes = config.word_bits // 8
        self.quiet_cycles = _longest_silence(config) * max(mhz["sync"] / min(mhz.values()), 1)

    def write(self, data: bytes) -> None:
        self._unsent += data

    def read(self) -> bytes:
        deadline = self.design.cycles + self.quiet_cycles
        while self.design.cycles < deadline:
            taken, output = self.design.run(bytes(self._unsent[: _SLICE_CYCLES * self._word_bytes]), _SLICE_CYCLES)
            del self._unsent[:taken]
            if output:
                return output
            if taken:
                deadline = self.design.cycles + self.quiet_cycles
        return b""

    def restart(self) -> None:
        self._unsent.clear()

    def close(self) -> None:
        self._unsent.clear()


def _longest_silence(config: DeviceConfig) -> int:
    """In a sound device: the cores' latency of some twenty lines, and the scans that fill a packet with descriptors."""
    pixels = max(STRIDES) * PAYLOAD_BYTES * 8 // (BINS * min(BIN_BITS))
    scans = -(-pixels // config.lanes) if config.similarity else 0
    return 10_000 + 40 * config.max_width + 2 * scans * SCAN_CLOCKS


def _device_rtlil(config: DeviceConfig, domains: Mapping[str, str]) -> str:
    """Elaborating takes seconds, so its result is kept too, under all the source that goes into it."""
    folders = [Path(package.__path__[0]) for package in (stereofg_hdl, stereofg.parameters, stereofg.backends.device)]
    sources = [path.read_bytes() for folder in folders for path in sorted(folder.rglob("*.py"))]

    def elaborate(folder: Path) -> None:
        (folder / "design.il").write_text(to_rtlil(Device(config, **domains)))

    key = f"{version('amaranth')} {config} {domains} {config.capabilities} {sources}"
    return (cached_build("rtlil", key, elaborate) / "design.il").read_text()
