"""Generated footage in the layout of changedetection.net, which `stereofg evaluate` reads."""

import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from stereofg.errors import InputError
from stereofg.evaluation.metrics import SHADOW
from stereofg.media import write_image
from stereofg.scenes.footage import Footage, Shot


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
    return folder
