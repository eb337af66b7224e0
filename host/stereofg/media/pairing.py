"""Making sure that two videos or folders show the same moments, frame for frame."""

import logging

import numpy as np

from stereofg.errors import InputError
from stereofg.media.folders import frame_numbers
from stereofg.media.source import Source
from stereofg.media.video import VideoFile

log = logging.getLogger(__name__)

_APART = 0.9  # frame periods between two frames, from which they are not of one moment


def paired(left: Source, other: Source, by_order: bool) -> list[Source]:
    """The two sources, whose frames belong together by their numbers."""
    _check_files(left, other, by_order)
    cut = min(left, other, key=lambda source: source.count).damage
    parting = _parting(left, other)
    if parting is not None and isinstance(left, VideoFile) and isinstance(other, VideoFile) and not by_order:
        # A video that has dropped frames has gaps in its times. If counting those brings the two together, that is why.
        filled = VideoFile(left.name, steady=True), VideoFile(other.name, steady=True)
        if _parting(*filled) is None and (cut or left.count == other.count or filled[0].count == filled[1].count):
            return list(filled)
    if left.count != other.count and not cut:
        raise InputError(
            f"the inputs differ in length: {left.name} has {left.count} frames and {other.name} has {other.count};"
            " cut them to the same moments"
        )
    if parting is not None:
        log.warning("The videos are paired in order, but from frame %d their times differ", parting)
    return [left, other]


def _parting(left: Source, other: Source) -> int | None:
    """The first frame whose times disagree, if both sources have times."""
    if not left.times or not other.times or left.count < 2:
        return None
    period = np.median(np.diff(left.times))
    apart = np.abs(np.subtract(left.times[: other.count], other.times[: left.count])) > _APART * period
    return int(apart.argmax()) if apart.any() else None


def _check_files(left: Source, other: Source, by_order: bool) -> None:
    if left.files[0].samefile(other.files[0]):
        raise InputError(f"both inputs are {left.name}: give each view its own, or pass `side_by_side`")
    if not by_order and min(len(left.files), len(other.files)) > 1:
        for place, (ours, theirs) in enumerate(
            zip(frame_numbers(left.files), frame_numbers(other.files), strict=False)
        ):
            if ours != theirs:
                raise InputError(
                    f"the numbering does not match: {left.files[place]} would be paired with {other.files[place]}"
                    f" (of {left.count} and {other.count} frames); add the missing files, or pass `pair_by_order`"
                )
