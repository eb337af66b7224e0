"""Test frames for a device, compared with the golden model and timed."""

import time
from dataclasses import dataclass

import numpy as np

from stereofg.backends.device.capabilities import Capabilities
from stereofg.backends.device.driver import DeviceBackend
from stereofg.backends.device.messages import Exchange
from stereofg.backends.interface import Reply, Request
from stereofg.backends.software import SoftwareBackend
from stereofg.errors import DeviceError
from stereofg.parameters import SimilarityParameters, StereoParameters
from stereofg.parameters.stereo import AGGREGATIONS

VIDEO = SimilarityParameters(stride=4, bits=4)


@dataclass(frozen=True)
class Measurement:
    frames_per_second: float
    bytes_per_frame: int  # both ways
    cpu_seconds_per_frame: float


def textured_request(
    rows: int, cols: int, stereo: StereoParameters | None, similarity: SimilarityParameters | None
) -> Request:
    """Noise whose contrast grows from none at the left to full at the right, and whose disparity grows downward."""
    noise = np.random.default_rng(0).integers(-128, 128, (rows, cols))
    left = (128 + noise * np.arange(cols) // cols).astype(np.uint8)
    if stereo is None:
        return Request(left, similarity=similarity)
    right = np.stack([np.roll(line, -(row * stereo.disparities // rows)) for row, line in enumerate(left)])
    return Request(left, right, stereo, similarity)


def built_stereo(capabilities: Capabilities) -> StereoParameters | None:
    if not capabilities.stereo_fingerprint:
        return None
    return StereoParameters(disparities=capabilities.disparities, aggregation=AGGREGATIONS[capabilities.aggregation])


def small_requests(capabilities: Capabilities) -> list[Request]:
    """Each pipeline alone and both together, at odd sizes and at the build's full width."""
    stereo, width = built_stereo(capabilities), capabilities.max_width
    requests = [textured_request(15, width, stereo, None)] if stereo else []
    if capabilities.similarity_fingerprint:
        requests.append(textured_request(9, min(width, 37), None, SimilarityParameters()))
        requests.append(textured_request(21, min(width, 43), stereo, SimilarityParameters(stride=2, bits=4)))
    return requests


def measure(device: DeviceBackend, request: Request, *, seconds: float = 0.0) -> Measurement:
    """Run `request` once, then over and over with frames in flight until `seconds` are up, checking each reply."""
    device.check(request)
    expected = SoftwareBackend("golden").run(request)
    started, frames, in_flight, cpu_seconds = time.perf_counter(), 0, 0, 0.0
    depth = 1
    while depth or in_flight:
        cpu_before = time.process_time()
        for _ in range(in_flight, depth):
            device.submit(request)
        reply = device.collect()
        cpu_seconds += time.process_time() - cpu_before
        frames, in_flight = frames + 1, max(in_flight, depth) - 1
        _compare(device.name, reply, expected)
        depth = device.capacity if time.perf_counter() - started < seconds else 0
    exchange = Exchange(request, 0, device.capabilities.disparity_bits)
    size = len(exchange.upload) + exchange.reply_bytes
    return Measurement(frames / (time.perf_counter() - started), size, cpu_seconds / frames)


def _compare(name: str, reply: Reply, expected: Reply) -> None:
    for field, array in vars(reply).items():
        if wrong := np.count_nonzero(array != getattr(expected, field)):
            raise DeviceError(
                f"{name}: the link is sound, but {wrong} of {array.size} {field} values differ from the golden model's:"
                " check the board's power and cooling, or run `stereofg flash` with a lower --mhz"
            )
