"""Generated footage in the layout of changedetection.net, which `stereofg evaluate` reads."""

import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from stereofg.errors import InputError
from stereofg.evaluation.metrics import SHADOW
from stereofg.media import write_image
from stereofg.scenes.footage import Footage, Shot
from stereofg.scenes.stage import Scene


def write_dataset(footage: Footage, folder: str | os.PathLike[str], shots: Iterable[Shot] | None = None) -> Path:
    """Write one sequence into a new or empty folder. `shots` may be `footage` under a progress bar."""
    folder = Path(folder)
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty: remove it, or choose another folder")
    for number, shot in enumerate(footage if shots is None else shots, 1):
        write_image(folder / "input" / f"in{number:06d}.png", shot.image)
        if shot.right is not None:
            write_image(folder / "right" / f"in{number:06d}.png", shot.right)
        write_image(folder / "groundtruth" / f"gt{number:06d}.png", shot.mask | (shot.shadows & SHADOW))
    write_image(folder / "ROI.bmp", np.full(footage.size[::-1], 255, np.uint8))
    (folder / "temporalROI.txt").write_text(f"{footage.scored_from + 1} {len(footage)}\n")
    if isinstance(footage, Scene) and footage.stereo:
        (folder / "calib.txt").write_text(_middlebury_calibration(footage))
    return folder


def _middlebury_calibration(scene: Scene) -> str:
    rig, (width, height) = scene.rig, scene.size
    camera = f"[{rig.focal:g} 0 {rig.centre[0]:g}; 0 {rig.focal:g} {rig.centre[1]:g}; 0 0 1]"
    return f"cam0={camera}\ncam1={camera}\nbaseline={1000 * rig.baseline:g}\nwidth={width}\nheight={height}\n"
