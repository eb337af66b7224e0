"""A recording: one camera, a stereo pair or a camera with depth, from videos or from images."""

import logging
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from stereofg.errors import InputError
from stereofg.frames import Frame, size_text
from stereofg.media.folders import ImageFiles, frame_numbers
from stereofg.media.source import Source
from stereofg.media.stills import IMAGE_SUFFIXES, PathLike
from stereofg.media.video import VideoFile
from stereofg.parameters.arrays import Array
from stereofg.parameters.limits import check_number

log = logging.getLogger(__name__)

Frames = Generator[Frame, None, None]

_COLOR_PROBES = 12


@dataclass(frozen=True)
class NumberedFrame:
    index: int  # in the whole recording, from 0
    frame: Frame


class Recording:
    """Frames from a video, a folder or a glob, with a right view or depth from another. Iterate it as often as needed.

    Args:
        side_by_side: each frame holds the left view and then the right.
        swap: exchange the views.
        fps: the rate of images; for a video it takes the place of the file's own times.
        stretch: the frames to use, counted from 0.
        color: give BGR or grey frames. The default is grey if frames from across the recording have no color.
        pair_by_order: pair images whose names are numbered differently.
    """

    def __init__(
        self,
        left: PathLike,
        right: PathLike | None = None,
        *,
        depth: PathLike | None = None,
        side_by_side: bool = False,
        swap: bool = False,
        fps: float | None = None,
        stretch: slice = slice(None),
        color: bool | None = None,
        pair_by_order: bool = False,
    ) -> None:
        if (right is not None) + (depth is not None) + side_by_side > 1:
            raise InputError("give only one of `right`, `side_by_side` and `depth`")
        self.stereo = right is not None or side_by_side
        if swap and not self.stereo:
            raise InputError("`swap` needs two views: pass `right` or `side_by_side`")
        self._side_by_side, self._swap, self._depth = side_by_side, swap, depth is not None
        self._sources = [_open(left)]
        if (second := right if depth is None else depth) is not None:
            self._sources.append(_open(second, depth=self._depth))
            _check_pairing(self._sources[0], self._sources[1], pair_by_order)
        shortest = min(self._sources, key=lambda source: (source.count, not source.damage))
        self.indices = range(shortest.count)[stretch]
        if not self.indices or self.indices.step < 0:
            raise InputError(
                shortest.damage or f"no frame is in that stretch: {shortest.name} has frames 0 to {shortest.count - 1}"
            )
        self._damage = shortest.damage if stretch.stop is None or stretch.stop > shortest.count else None
        self._times = self._sources[0].times if fps is None else None
        self.timed = self._times is not None  # whether the timestamps are the file's own
        self.fps = _usual_rate(self._times) if fps is None else check_number("fps", fps, 1e-3, 1e4)
        self.files = [file for source in self._sources for file in source.files]
        if color is not None:
            self.color = color

    @cached_property
    def color(self) -> bool:
        with suppress(InputError), closing(self._sources[0].read(self.spread(_COLOR_PROBES), None)) as images:
            return any(image.ndim == 3 for image in images)
        return True  # what follows the damage is unknown; it is reported in its turn

    def __len__(self) -> int:
        return len(self.indices)

    def __iter__(self) -> Frames:
        """Every frame. Damage raises `InputError`, with its position, after the frames that precede it."""
        yield from self.read(self.indices)
        self.check_whole()

    def numbered(self) -> Iterator[NumberedFrame]:
        return (NumberedFrame(index, frame) for frame, index in zip(self, self.indices, strict=True))

    def read(self, indices: Sequence[int]) -> Frames:
        """The frames at these rising indices."""
        with ExitStack() as stack:
            readers = [
                stack.enter_context(closing(source.read(indices, None if place and self._depth else self.color)))
                for place, source in enumerate(self._sources)
            ]
            first = None
            for index, *images in zip(indices, *readers, strict=True):
                first = images[0] if first is None else first
                self._check_sizes(index, images, first)
                yield self._frame(images, index / self.fps if self._times is None else self._times[index])

    def label(self, index: int) -> str:
        """What the user calls a frame."""
        left = self._sources[0]
        return left.files[index].name if left.times is None else f"frame {index}"

    def check_whole(self) -> None:
        if self._damage:
            raise InputError(self._damage)

    def sample(self, count: int) -> Frames:
        """At most `count` frames from across the recording, or from across what precedes any damage."""
        left, stretch = self._sources[0], self.indices
        while True:
            indices, given = left.spread(stretch, count), 0
            try:
                for frame in self.read(indices):
                    given += 1
                    yield frame
                return
            except InputError:
                if given:
                    return
                stretch = stretch[: stretch.index(indices[0])]
                if not stretch:
                    raise

    def spread(self, count: int) -> Sequence[int]:
        """At most `count` indices, from across the recording."""
        return self._sources[0].spread(self.indices, count)

    def _check_sizes(self, index: int, images: list[Array], first: Array) -> None:
        left, other = images[0], images[-1]
        if left.shape[:2] != first.shape[:2] or left.dtype != first.dtype:
            raise InputError(
                f"the frame size or bit depth changes at frame {index} of {self._sources[0].name},"
                f" from {_layout(first)} to {_layout(left)}: split the input there"
            )
        if other.shape[:2] != left.shape[:2]:
            raise InputError(
                f"the inputs differ in size at frame {index}: {self._sources[0].name} is {size_text(left.shape)}"
                f" and {self._sources[1].name} is {size_text(other.shape)}"
            )

    def _frame(self, images: list[Array], timestamp: float) -> Frame:
        if self._depth:
            return Frame(images[0], depth=images[1], timestamp=timestamp)
        if not self.stereo:
            return Frame(images[0], timestamp=timestamp)
        left, right = split_views(images[0]) if self._side_by_side else images
        return Frame(right, left, timestamp=timestamp) if self._swap else Frame(left, right, timestamp=timestamp)


def split_views(image: Array) -> tuple[Array, Array]:
    """The left and right halves of a side-by-side frame."""
    if image.shape[1] % 2:
        raise InputError(f"a side-by-side frame needs an even width, not {size_text(image.shape)}")
    left, right = np.hsplit(image, 2)
    return left, right


def _open(where: PathLike, *, depth: bool = False) -> Source:
    path = Path(where)
    if path.is_file() and path.suffix.lower() not in IMAGE_SUFFIXES:
        return VideoFile(where)
    return ImageFiles(where, depth=depth)


def _check_pairing(left: Source, other: Source, by_order: bool) -> None:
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
    if left.count != other.count and not min(left, other, key=lambda source: source.count).damage:
        raise InputError(
            f"the inputs differ in length: {left.name} has {left.count} frames and {other.name} has {other.count};"
            " cut them to the same moments"
        )
    if left.times and other.times:
        apart = np.abs(np.subtract(left.times[: other.count], other.times[: left.count]))
        if (late := apart > 0.9 / _usual_rate(left.times)).any():
            log.warning("The videos are paired in order, but from frame %d their times differ", late.argmax())


def _usual_rate(times: Sequence[float] | None) -> float:
    return (len(times) - 1) / times[-1] if times and times[-1] > 0 else 30.0


def _layout(image: Array) -> str:
    return f"{size_text(image.shape)} at {8 * image.itemsize} bits"
