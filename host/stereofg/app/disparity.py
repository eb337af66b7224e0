"""Disparity maps of a recording, and their files."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from stereofg.backends.features import smoothed_disparity
from stereofg.backends.interface import Request
from stereofg.backends.selection import open_backend
from stereofg.errors import InputError
from stereofg.frames import check_frame, grey_bytes
from stereofg.media import MaskFolder, disparity_picture, write_disparity, write_image
from stereofg.media.outputs import check_file
from stereofg.media.recording import NumberedFrame
from stereofg.media.stills import DISPARITY_SUFFIXES, PICTURE_SUFFIXES, to_kitti
from stereofg.parameters.arrays import Floats
from stereofg.result import input_disparity
from stereofg.rig.setup import RigSetup

log = logging.getLogger(__name__)


def disparity_maps(items: Iterable[NumberedFrame], rig: RigSetup, backend_name: str) -> Iterator[tuple[int, Floats]]:
    """Each pair's number, with what `stereofg.disparity` gives on the working frame, carried onto the left input."""
    backend, geometry = None, rig.geometry
    with ExitStack() as stack:
        for item in items:
            frame = check_frame(item.frame)
            assert frame.right is not None
            left, right = grey_bytes(geometry.to_working(frame.image), geometry.to_working(frame.right, "right"))
            request = Request(left, right, rig.stereo)
            backend = backend or stack.enter_context(open_backend(backend_name, request))
            yield item.index, input_disparity(smoothed_disparity(backend.run(request), rig.stereo), geometry)


def check_targets(output: Path | None, picture: Path | None, count: int) -> None:
    file = output if output and _is_file(output) else None
    if count > 1 and (file or picture):
        raise InputError(f"{file or picture} takes one of these {count} pairs: pass `frames=0:1`, or give a folder")
    for path, suffixes in (file, DISPARITY_SUFFIXES), (picture, PICTURE_SUFFIXES):
        if path:
            check_file(path, suffixes)


def write_maps(maps: Iterable[tuple[int, Floats]], output: Path | None, picture: Path | None, **rules: Any) -> None:
    """The `rules` are those of `stereofg.media.outputs.Output`."""
    known = []
    with ExitStack() as stack:
        folder = None
        if output and not _is_file(output):
            folder = stack.enter_context(MaskFolder(output, prefix="disparity", **rules))
        for index, values in maps:
            if folder:
                folder.write(index, to_kitti(values))
            elif output:
                write_disparity(output, values)
            if picture:
                write_image(picture, disparity_picture(values))
            known.append(np.isfinite(values).mean())
    log.info("%.1f%% of the pixels have a disparity", 100 * np.mean(known))


def _is_file(output: Path) -> bool:
    return output.suffix[1:].isalpha() and not output.is_dir()
