"""Segmenting a recording from end to end."""

import logging
import signal
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import cv2

from stereofg.images import Frame, size_text
from stereofg.run.sinks import Sinks
from stereofg.segmenter import Segmenter

log = logging.getLogger(__name__)


def mask_frames(
    segmenter: Segmenter, frames: Iterable[Frame], indices: Iterable[int], sinks: Sinks, *, own_clock: bool
) -> None:
    """With `own_clock` the frames' times are dropped, and the model's clock runs on from where it was saved."""
    in_flight: deque[Frame] = deque()

    def fed() -> Iterator[Frame]:
        for frame in frames:
            in_flight.append(frame)
            yield replace(frame, timestamp=None) if own_clock else frame

    start, occupied = time.perf_counter(), 0
    for result, index in zip(segmenter.stream(fed()), indices, strict=True):
        sinks.write(index, in_flight.popleft(), result)
        occupied += cv2.hasNonZero(result.mask)
    assert segmenter.geometry is not None
    log.info(
        "Segmented %d frames, %d with foreground (%s on %s at %s, %.1f frames/s)",
        sinks.count,
        occupied,
        segmenter.method,
        segmenter.backend,
        size_text(segmenter.geometry.shape),
        sinks.count / (time.perf_counter() - start),
    )


@contextmanager
def stopping_on_sigterm() -> Iterator[None]:
    """Treat SIGTERM as Ctrl-C, so that the outputs are closed."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
