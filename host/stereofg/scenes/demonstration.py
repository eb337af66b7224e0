"""Segmenting generated footage, scoring it, and filming the result."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from stereofg.choices import OutputChoices
from stereofg.evaluation.metrics import Counts, outcomes
from stereofg.images import Frame, Image
from stereofg.media import Display, VideoWriter, disparity_picture, overlay
from stereofg.media.pixels import with_channels
from stereofg.models import model_class
from stereofg.result import Result
from stereofg.run import Sinks, Startup
from stereofg.scenes.footage import Footage, Shot

_FIT_FRAMES = 60


def demonstrate(
    footage: Footage, startup: Startup, folder: Path, progress: Callable[[Iterable[Any], str, int], Iterable[Any]]
) -> dict[str, str]:
    """Write demo.mp4, background.png and background-range.png, and return the scores by name."""
    pictures = OutputChoices(background=folder / "background.png", background_range=folder / "background-range.png")
    counts, display = Counts(), Display()
    in_flight: deque[Shot] = deque()

    def frames() -> Iterator[Frame]:
        for shot in footage:
            in_flight.append(shot)
            yield shot.frame

    with (
        startup.segmenter(footage.frames(stop=1), footage.fps) as segmenter,
        Sinks(pictures, segmenter, footage.fps) as sinks,
        VideoWriter(folder / "demo.mp4", footage.fps) as video,
    ):
        # A static method is fitted across the scene, as on any file. An adaptive one starts from nothing.
        untrained = segmenter.background_image is None and "training_frames" not in startup.settings
        if untrained and not model_class(segmenter.method).adapts:
            step = max(1, len(footage) // _FIT_FRAMES)
            segmenter.fit_frames(progress(footage.frames(step=step), "Fitting", len(range(0, len(footage), step))))
        for index, result in enumerate(progress(segmenter.stream(frames()), "Segmenting", len(footage))):
            shot = in_flight.popleft()
            sinks.write(index, shot.frame, result)
            video.write(_picture(display(shot.image), shot, result, footage.disparities))
            if index >= footage.scored_from:
                counts += Counts.of(outcomes(result.mask, shot.mask))
        metrics, ran = counts.metrics(), {"method": segmenter.method, "back end": segmenter.backend}
    names = {"recall": "recall", "precision": "precision", "F-measure": "f_measure"}
    scores = {name: "-" if (value := metrics[key]) is None else f"{value:.3f}" for name, key in names.items()}
    return ran | {"frames scored": str(counts.frames)} | scores


def _picture(image: Image, shot: Shot, result: Result, disparities: int) -> Image:
    tiles = {"overlay": overlay(image, result.mask)}
    if result.disparity is None:
        tiles["input"] = image
    else:
        tiles["disparity"] = disparity_picture(result.disparity, disparities)
    labelled = []
    for name, tile in (tiles | {"mask": result.mask, "true mask": shot.mask}).items():
        labelled.append(with_channels(tile, colour=True).copy())
        for colour, place in ((0, 0, 0), (7, 17)), ((255, 255, 255), (6, 16)):
            cv2.putText(labelled[-1], name, place, cv2.FONT_HERSHEY_SIMPLEX, 0.45, colour, 1, cv2.LINE_AA)
    return np.vstack([np.hstack(labelled[:2]), np.hstack(labelled[2:])])
