"""Segmenting a recording from end to end."""

import logging
import time
from collections.abc import Callable
from dataclasses import replace

import cv2

from stereofg.app.loop import Progress, Source, run
from stereofg.app.losses import Losses
from stereofg.app.outputs import Outputs
from stereofg.frames import size_text
from stereofg.media.recording import NumberedFrame, Recording
from stereofg.result import Result
from stereofg.segmenter import Segmenter

log = logging.getLogger(__name__)


def read_as_learned(recording: Recording, segmenter: Segmenter) -> None:
    """Let a saved model decide between color and grey, so that a color camera's night is read as its day was."""
    if segmenter.source:
        recording.color = segmenter.source.format.channels == 3


def segment_recording(
    segmenter: Segmenter,
    recording: Recording,
    open_outputs: Callable[..., Outputs],
    fit_frames: int,
    progress: Progress,
) -> None:
    """Damaged frames are left out, and raise `InputError` once all the others are written."""
    start, occupied = time.perf_counter(), 0

    def count(_: NumberedFrame, result: Result) -> None:
        nonlocal occupied
        occupied += cv2.hasNonZero(result.mask)

    with Losses() as losses:
        items = recording.numbered(losses.add)
        if segmenter.source and not recording.timed:  # a saved model's clock runs on, where images have none
            items = (replace(item, frame=replace(item.frame, timestamp=None)) for item in items)
        with open_outputs(segmenter, recording.fps, stretch=recording.stretch) as outputs:
            source = Source(items, len(recording), recording.sample)
            run(segmenter, source, [outputs.write, count], fit_frames=fit_frames, progress=progress)
        if outputs.count:
            _report(segmenter, outputs.count, occupied, time.perf_counter() - start)


def _report(segmenter: Segmenter, frames: int, occupied: int, seconds: float) -> None:
    assert segmenter.source is not None
    if segmenter.source.rig.check and segmenter.source.format.range_source == "stereo":
        log.warning("The rig could not be checked: the views had too few points in common")
    log.info(
        "Segmented %d frames, %d with foreground (%s on %s at %s, %.1f frames/s)",
        frames,
        occupied,
        segmenter.config.method,
        segmenter.backend,
        size_text(segmenter.source.rig.geometry.shape),
        frames / seconds,
    )
