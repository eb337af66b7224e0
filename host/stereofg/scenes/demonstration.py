"""Segmenting generated footage, scoring it, and filming the result."""

from pathlib import Path

import cv2
import numpy as np

from stereofg.app.loop import FIT_FRAMES, Progress, Source, run
from stereofg.app.outputs import OutputPaths, Outputs
from stereofg.evaluation.metrics import Counts, outcomes
from stereofg.media import Display, VideoWriter, disparity_picture, overlay
from stereofg.media.pixels import with_channels
from stereofg.models import model_class
from stereofg.parameters.arrays import Array
from stereofg.result import Result
from stereofg.scenes.footage import Footage, Shot
from stereofg.segmenter import Segmenter


def demonstrate(footage: Footage, segmenter: Segmenter, folder: Path, progress: Progress) -> dict[str, str]:
    """Write demo.mp4, background.png and background-range.png, and return the scores by name."""
    pictures = OutputPaths(background=folder / "background.png", background_range=folder / "background-range.png")
    counts, display = Counts(), Display()

    def film_and_score(shot: Shot, result: Result) -> None:
        nonlocal counts
        video.write(_picture(display(shot.image), shot, result, footage.disparities))
        if shot.index >= footage.scored_from:
            counts += Counts.of(outcomes(result.mask, shot.mask))

    # An adaptive method shows that it can start from nothing.
    fit_frames = 0 if model_class(segmenter.config.method).adapts else FIT_FRAMES
    with Outputs(pictures, segmenter, footage.fps) as outputs, VideoWriter(folder / "demo.mp4", footage.fps) as video:
        source = Source(footage, len(footage), footage.sample)
        run(segmenter, source, [outputs.write, film_and_score], fit_frames=fit_frames, progress=progress)
    metrics, ran = counts.metrics(), {"method": segmenter.config.method, "back end": segmenter.backend}
    names = {"recall": "recall", "precision": "precision", "F-measure": "f_measure"}
    scores = {name: "-" if (value := metrics[key]) is None else f"{value:.3f}" for name, key in names.items()}
    return ran | {"frames scored": str(counts.frames)} | scores


def _picture(image: Array, shot: Shot, result: Result, disparities: int) -> Array:
    tiles = {"overlay": overlay(image, result.mask)}
    if result.disparity is None:
        tiles["input"] = image
    else:
        tiles["disparity"] = disparity_picture(result.disparity, disparities)
    labelled = []
    for name, tile in (tiles | {"mask": result.mask, "true mask": shot.mask}).items():
        labelled.append(with_channels(tile, color=True).copy())
        for color, place in ((0, 0, 0), (7, 17)), ((255, 255, 255), (6, 16)):
            cv2.putText(labelled[-1], name, place, cv2.FONT_HERSHEY_SIMPLEX, 0.45, color, 1, cv2.LINE_AA)
    return np.vstack([np.hstack(labelled[:2]), np.hstack(labelled[2:])])
