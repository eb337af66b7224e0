"""Segmenting a recording from end to end."""

import logging
import time
from dataclasses import replace

import cv2

from stereofg.app.loop import Progress, Source, run
from stereofg.app.outputs import OutputPaths, Outputs
from stereofg.frames import size_text
from stereofg.media.recording import NumberedFrame, Recording
from stereofg.result import Result
from stereofg.segmenter import Segmenter

log = logging.getLogger(__name__)

_DIGITS = 6  # of a mask's name, unless the recording needs more


def segment_recording(
    segmenter: Segmenter, recording: Recording, paths: OutputPaths, fit_frames: int, progress: Progress
) -> None:
    items = recording.numbered()
    if segmenter.source and not recording.timed:  # a saved model's clock runs on, where images have none
        items = (replace(item, frame=replace(item.frame, timestamp=None)) for item in items)
    occupied = 0

    def count(_: NumberedFrame, result: Result) -> None:
        nonlocal occupied
        occupied += cv2.hasNonZero(result.mask)

    start = time.perf_counter()
    with Outputs(paths, segmenter, recording.fps, digits=max(_DIGITS, len(str(recording.indices[-1])))) as outputs:
        source = Source(items, len(recording), recording.sample)
        run(segmenter, source, [outputs.write, count], fit_frames=fit_frames, progress=progress)
    assert segmenter.source is not None
    if segmenter.source.rig.check and segmenter.source.format.range_source == "stereo":
        log.warning("The rig could not be checked: the views had too few points in common")
    log.info(
        "Segmented %d frames, %d with foreground (%s on %s at %s, %.1f frames/s)",
        outputs.count,
        occupied,
        segmenter.config.method,
        segmenter.backend,
        size_text(segmenter.source.rig.geometry.shape),
        outputs.count / (time.perf_counter() - start),
    )
