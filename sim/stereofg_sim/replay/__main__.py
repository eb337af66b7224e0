"""`python -m stereofg_sim.replay`: the host's CPU time a frame, with a board's replies replayed."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import cycle, islice
from unittest.mock import patch

import click

import stereofg
from stereofg.backends.device import datagrams
from stereofg.backends.device.driver import DeviceBackend
from stereofg.backends.device.selftest import VIDEO, textured_request
from stereofg.backends.device.transport import Transport
from stereofg.backends.device.udp_link import UdpTransport
from stereofg.backends.interface import Backend, Request
from stereofg.backends.selection import open_backend
from stereofg.cli import options
from stereofg.cli.console import print_table
from stereofg.parameters import SimilarityParameters, StereoParameters
from stereofg.parameters.stereo import AGGREGATIONS
from stereofg.scenes import scene
from stereofg_hdl.device import DeviceConfig
from stereofg_sim.replay.device import ReplayDevice
from stereofg_sim.replay.loopback import loopback_board

_LINUX_DEFAULT_BUFFER_BYTES = 212_992  # the most that a socket gets where net.core.rmem_max has not been raised
_RECORDING_PATIENCE = 120.0  # seconds: while it records, the board compiles and runs the CPU's kernels
_WARM_FRAMES = 30  # of the segmenter, which are not timed


@dataclass
class _Cost:
    """The time of all of this process's threads, the kernel's share included."""

    frames: int
    cpu_seconds: float = 0.0
    seconds: float = 0.0

    @contextmanager
    def counting(self) -> Iterator[None]:
        cpu_before, before = time.process_time(), time.perf_counter()
        yield
        self.cpu_seconds += time.process_time() - cpu_before
        self.seconds += time.perf_counter() - before

    @property
    def cpu_ms(self) -> str:
        return f"{1e3 * self.cpu_seconds / self.frames:.2f}"

    @property
    def rate(self) -> str:
        return f"{self.frames / self.seconds:.1f}"


class _MemoryTransport(Transport):
    """No link at all. `own` is what its device costs."""

    name = "replay"

    def __init__(self, device: ReplayDevice) -> None:
        self.own = _Cost(0)
        self._device = device
        self._replies: list[bytes] = []

    def write(self, data: bytes) -> None:
        with self.own.counting():
            self._replies.append(b"".join(self._device.feed(data)))

    def read(self) -> bytes:
        return self._replies.pop(0)

    def restart(self) -> None:
        self._replies.clear()

    def close(self) -> None:
        self.restart()


def _stream(backend: Backend, requests: Sequence[Request], frames: int) -> None:
    for count, request in enumerate(islice(cycle(requests), frames), 1):
        backend.submit(request)
        if count >= backend.capacity:
            backend.collect()
    for _ in range(min(frames, backend.capacity - 1)):
        backend.collect()


def _driver_alone(config: DeviceConfig, requests: Sequence[Request], frames: int) -> _Cost:
    device, cost = ReplayDevice(config.capabilities), _Cost(frames)
    with DeviceBackend(link := _MemoryTransport(device)) as backend:
        _stream(backend, requests, len(requests))
        device.rewind()
        link.own = _Cost(frames)
        with cost.counting():
            _stream(backend, requests, frames)
    cost.cpu_seconds -= link.own.cpu_seconds
    return cost


def _over_udp(config: DeviceConfig, loss: float, record: Callable[[str], object], run: Callable[[str], _Cost]) -> _Cost:
    with (
        loopback_board(config.capabilities, loss=loss) as backend_name,
        patch.object(datagrams, "WANTED_BUFFER_BYTES", _LINUX_DEFAULT_BUFFER_BYTES),
    ):
        with patch.object(UdpTransport, "patience", _RECORDING_PATIENCE):
            record(backend_name())
        return run(backend_name())


def _driver_over_udp(config: DeviceConfig, requests: Sequence[Request], frames: int, loss: float) -> _Cost:
    def run(name: str, count: int = frames) -> _Cost:
        cost = _Cost(count)
        with open_backend(name, requests[0]) as backend, cost.counting():
            _stream(backend, requests, count)
        return cost

    return _over_udp(config, loss, lambda name: run(name, len(requests)), run)


def _config(stereo: StereoParameters, size: tuple[int, int], *, packed: bool = True) -> DeviceConfig:
    return DeviceConfig(stereo=stereo, similarity=SimilarityParameters(), max_width=size[0], packed=packed)


def _work_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option("--size", type=options.Pair(), default="640x480", metavar="WxH"),
        click.option("--disparities", type=int, default=128),
        click.option("--aggregation", type=click.Choice(AGGREGATIONS), default="box"),
        click.option("--frames", type=click.IntRange(1), default=300, help="How many to time."),
        click.option("--loss", type=click.FloatRange(0, 0.1), default=0.0, help="The share of datagrams to lose."),
    ):
        command = option(command)
    return command


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
def main() -> None:
    """Measure the host's CPU time a frame, with a board in software that replays its replies.

    For Ethernet the board is another process, on a loopback socket, and keeps to the pace of a gigabit wire.
    """


@main.command()
@_work_options
def driver(size: tuple[int, int], disparities: int, aggregation: str, frames: int, loss: float) -> None:
    """The driver. Only for Ethernet does this include the transport and the kernel."""
    stereo = StereoParameters(disparities=disparities, aggregation=aggregation)
    plain, described = (textured_request(size[1], size[0], stereo, similarity) for similarity in (None, VIDEO))
    rows = []
    for work, requests in (("none", [plain]), ("one frame in six", [described, *[plain] * 5])):
        udp = _driver_over_udp(_config(stereo, size), requests, frames, loss)
        rows.append(("Ethernet", work, udp.cpu_ms, udp.rate))
        for link, packed in (("USB or serial", True), ("PCIe", False)):
            rows.append((link, work, _driver_alone(_config(stereo, size, packed=packed), requests, frames).cpu_ms, ""))
    print_table(("link", "descriptors", "CPU ms a frame", "frames/s"), rows)


@main.command()
@_work_options
@click.option("--method", default="fused")
def segmenter(size: tuple[int, int], disparities: int, aggregation: str, frames: int, loss: float, method: str) -> None:
    """The whole segmenter on a generated stereo scene, without a board and with one on Ethernet."""
    clip = list(islice(cycle(scene("walking", size=size).frames(0, 2 * _WARM_FRAMES)), _WARM_FRAMES + frames))

    def run(backend: str) -> _Cost:
        cost = _Cost(frames)
        with stereofg.Segmenter(
            method, backend, disparities, aggregation=aggregation, working_width=size[0]
        ) as segmenter:
            list(segmenter.stream(clip[:_WARM_FRAMES]))
            with cost.counting():
                for _ in segmenter.stream(clip[_WARM_FRAMES:]):
                    pass
        return cost

    config = _config(StereoParameters(disparities=disparities, aggregation=aggregation), size)
    costs = {"cpu": run("cpu"), "Ethernet": _over_udp(config, loss, run, run)}
    print_table(
        ("back end", "CPU ms a frame", "frames/s"), [(name, each.cpu_ms, each.rate) for name, each in costs.items()]
    )


if __name__ == "__main__":
    main()
