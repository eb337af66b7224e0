"""Generated footage in the layout of changedetection.net, which `stereofg evaluate` reads."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from stereofg.errors import InputError
from stereofg.scenes.footage import Footage, Shot

_SHADOW_LABEL = 50


def write_dataset(footage: Footage, folder: str | os.PathLike[str], shots: Iterable[Shot] | None = None) -> Path:
    """Write one sequence into a new or empty folder. `shots` may be `footage` under a progress bar."""
    folder = Path(folder)
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty: remove it, or choose another folder")
    for number, shot in enumerate(footage if shots is None else shots, 1):
        _write(folder / "input" / f"in{number:06d}.png", shot.image)
        if shot.right is not None:
            _write(folder / "right" / f"in{number:06d}.png", shot.right)
        _write(folder / "groundtruth" / f"gt{number:06d}.png", shot.mask | (shot.shadows & _SHADOW_LABEL))
    _write(folder / "ROI.bmp", np.full(footage.size[::-1], 255, np.uint8))
    (folder / "temporalROI.txt").write_text(f"{footage.scored_from + 1} {len(footage)}\n")
    return folder


def _write(path: Path, image: NDArray[Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(path.suffix, image)[1])
