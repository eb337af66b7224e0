"""A recording: one camera, a stereo pair or a camera with depth, from videos, images or a ROS bag."""

from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from stereofg.errors import InputError
from stereofg.frames import Frame, size_text
from stereofg.media.bags import CameraInfo, is_bag, open_bag
from stereofg.media.folders import ImageFiles
from stereofg.media.outputs import Stretch
from stereofg.media.pairing import paired
from stereofg.media.source import Lost, Source, usual_rate
from stereofg.media.stills import IMAGE_SUFFIXES, PathLike
from stereofg.media.video import VideoFile
from stereofg.parameters.arrays import Array
from stereofg.parameters.limits import check_number

Frames = Generator[Frame, None, None]

_COLOR_PROBES = 12


@dataclass(frozen=True)
class NumberedFrame:
    index: int  # in the whole recording, from 0
    frame: Frame


class Recording:
    """Frames from a video, images or a bag, perhaps with a right view or depth. Iterate it as often as needed.

    Args:
        side_by_side: each frame holds the left view and then the right.
        swap: exchange the views.
        fps: the rate of images; for a video it takes the place of the file's own times.
        stretch: the frames to use, counted from 0.
        color: give BGR or grey frames. The default is grey if frames from across the recording have no color.
        pair_by_order: pair images whose names are numbered differently.
        topics: of a bag, the image topic, and perhaps a right view or depth. The default is the only choice.
        need_pair: refuse a recording that has no right view.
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
        topics: Sequence[str] = (),
        need_pair: bool = False,
    ) -> None:
        if (right is not None) + (depth is not None) + side_by_side > 1:
            raise InputError("give only one of `right`, `side_by_side` and `depth`")
        second = right if depth is None else depth
        self._sources: list[Source]
        self.cameras: list[CameraInfo] = []  # what a bag says of the camera of each of its topics
        if is_bag(left):
            if second is not None:
                raise InputError("a bag holds its own right view or depth: choose it with `topics`")
            views = 1 if side_by_side else 2 if need_pair else None
            self._sources, self.has_depth, self.cameras = open_bag(left, topics, views)
        elif topics:
            raise InputError(f"`topics` is for ROS bags, and {left} is none")
        else:
            self._sources, self.has_depth = [_open(left)], depth is not None
            if second is not None:
                self._sources = paired(self._sources[0], _open(second, depth=self.has_depth), pair_by_order)
        self.stereo = side_by_side or (len(self._sources) > 1 and not self.has_depth)
        if need_pair and not self.stereo:
            raise InputError("two views are needed: give both, or pass `side_by_side`")
        if swap and not self.stereo:
            raise InputError("`swap` needs two views: pass `right` or `side_by_side`")
        self._side_by_side, self._swap = side_by_side, swap
        self._layouts: list[str] = []  # of the first frame's pictures, which all others must share
        shortest = min(self._sources, key=lambda source: (source.count, not source.damage))
        self.indices = range(shortest.count)[stretch]
        self.stretch = Stretch(self.indices, shortest.count)
        if not self.indices or self.indices.step < 0:
            raise InputError(
                shortest.damage or f"no frame is in that stretch: {shortest.name} has frames 0 to {shortest.count - 1}"
            )
        self._damage = shortest.damage if stretch.stop is None or stretch.stop > shortest.count else None
        self._times = self._sources[0].times if fps is None else None
        self.timed = self._times is not None  # whether the timestamps are the file's own
        self.fps = usual_rate(self._times) if fps is None else check_number("fps", fps, 1e-3, 1e4)
        self.files = [file for source in self._sources for file in source.files]
        if color is not None:
            self.color = color

    @cached_property
    def color(self) -> bool:
        with closing(self._sources[0].read(self.spread(_COLOR_PROBES), None)) as images:
            channels = (image.ndim for image in images if not isinstance(image, Lost))
            return next(channels, 3) == 3 or 3 in channels

    def __len__(self) -> int:
        return len(self.indices)

    def __iter__(self) -> Frames:
        """Every frame. Damage raises `InputError`, with its position, after the frames that precede it."""
        return (item.frame for item in self.numbered())

    def numbered(self, on_loss: Callable[[int, str], object] | None = None) -> Generator[NumberedFrame, None, None]:
        """Every frame with its number. With `on_loss`, it is told each damaged one's number and cause instead."""
        with closing(self._attempts(self.indices)) as attempts:
            for index, frame in attempts:
                if isinstance(frame, Frame):
                    yield NumberedFrame(index, frame)
                elif frame.cause and on_loss:
                    on_loss(index, frame.cause)
                elif frame.cause:
                    raise InputError(frame.cause)
        self.check_whole()

    def read(self, indices: Sequence[int]) -> Frames:
        """The frames at these rising indices."""
        with closing(self._attempts(indices)) as attempts:
            for index, frame in attempts:
                if isinstance(frame, Lost):
                    raise InputError(frame.cause or f"{self._sources[0].name} has no picture at frame {index}")
                yield frame

    def label(self, index: int) -> str:
        """What the user calls a frame."""
        left = self._sources[0]
        return left.files[index].name if left.times is None else f"frame {index}"

    def check_whole(self) -> None:
        if self._damage:
            raise InputError(self._damage)

    def sample(self, count: int) -> Frames:
        """At most `count` frames from across the recording, and none that is damaged."""
        first, given = self._first_whole(), False
        with closing(self._attempts(self.spread(count))) as attempts:
            for _, frame in attempts:
                if isinstance(frame, Frame):
                    given = True
                    yield frame
        if not given:
            yield first

    def spread(self, count: int) -> Sequence[int]:
        """At most `count` indices, from across the recording."""
        return self._sources[0].spread(self.indices, count)

    def _first_whole(self) -> Frame:
        cause = None
        with closing(self._attempts(self.indices)) as attempts:
            for _, frame in attempts:
                if isinstance(frame, Frame):
                    return frame
                cause = cause or frame.cause
        raise InputError(cause or f"{self._sources[0].name} holds no whole frame")

    def _attempts(self, indices: Sequence[int]) -> Generator[tuple[int, Frame | Lost], None, None]:
        with ExitStack() as stack:
            readers = [
                stack.enter_context(closing(source.read(indices, None if place and self.has_depth else self.color)))
                for place, source in enumerate(self._sources)
            ]
            for index, *images in zip(indices, *readers, strict=True):
                losses = [image for image in images if isinstance(image, Lost)] or self._misfits(index, images)
                if losses:
                    yield index, max(losses, key=lambda lost: lost.cause is not None)
                else:
                    yield index, self._frame(images, index / self.fps if self._times is None else self._times[index])

    def _misfits(self, index: int, images: list[Array]) -> list[Lost]:
        """A loss for each picture that is unlike the first frame's."""
        layouts = [_layout(image, depth=bool(place) and self.has_depth) for place, image in enumerate(images)]
        if not self._layouts:
            if images[0].shape[:2] != images[-1].shape[:2]:
                raise InputError(
                    f"the inputs differ in size at frame {index}: {self._sources[0].name} is"
                    f" {size_text(images[0].shape)} and {self._sources[1].name} is {size_text(images[1].shape)}"
                )
            self._layouts = layouts
        return [
            Lost(
                f"the frame size or bit depth changes at frame {index} of {source.name}, from {usual} to {layout}:"
                " if it stays so, run the rest with `frames`"
            )
            for source, usual, layout in zip(self._sources, self._layouts, layouts, strict=True)
            if layout != usual
        ]

    def _frame(self, images: list[Array], timestamp: float) -> Frame:
        if self.has_depth:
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
    if is_bag(path):
        raise InputError(f"{where} is a bag: give it as the only input")
    if path.is_file() and path.suffix.lower() not in IMAGE_SUFFIXES:
        return VideoFile(where)
    return ImageFiles(where, depth=depth)


def _layout(image: Array, *, depth: bool) -> str:
    """Depth may come as integers or as floats, frame by frame."""
    if depth and image.ndim == 2 and image.itemsize > 1:
        return size_text(image.shape)
    return f"{size_text(image.shape)} at {8 * image.itemsize} bits"
