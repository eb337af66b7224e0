"""Video files, through PyAV.

FFmpeg ends quietly at a cut and paints over a damaged frame. So a first pass lists the packets without decoding them,
which gives the exact count and times and shows a cut; and the decoder is told to report every error.
"""

import os
from bisect import bisect_right
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from stereofg.errors import InputError
from stereofg.media.overlap import codec_threads, read_ahead
from stereofg.media.pixels import FrameConverter
from stereofg.media.source import Images, Lost, Source
from stereofg.media.stills import PathLike
from stereofg.media.timeline import Timeline, ffmpeg_errors, read_timeline
from stereofg.parameters.arrays import Flags
from stereofg.parameters.limits import check_frame_size

_WORTH_SKIPPING = 4  # frames between samples, from which it pays to move a sample to a key frame
_MOST_GIVEN_UP = 30  # frames from damage to the next key frame; to lose more is worse than their smear
_MOST_HELD = 16  # B-frames in a row, as H.264's encoders allow
_B_FRAME = 3  # FFmpeg's AV_PICTURE_TYPE_B

Decoded = Generator[tuple[int, Any], None, None]  # rising indices, each with its frame, or with None if that is damaged


class VideoFile(Source):
    times: list[float]

    def __init__(self, path: PathLike, *, steady: bool = False) -> None:
        """With `steady`, the frame rate is known to be so, and each gap in the times is a loss."""
        self.name = os.fspath(path)
        self.files = [Path(path)]
        with ffmpeg_errors() as complaints, self._open() as container:
            decoder = container.streams.video[0].codec_context
            if decoder.width:
                check_frame_size(decoder.height, decoder.width)
            self.comment = container.metadata.get("comment") or container.metadata.get("COMMENT", "")
            self._timeline = read_timeline(container, Path(path), complaints, steady=steady)
        self.times = self._timeline.times
        self.count = len(self.times)
        if not self.count:
            raise InputError(f"{path} holds no whole frame: it is truncated or damaged")
        if self._timeline.cut:
            self.damage = f"{path} is truncated: it ends at frame {self.count} ({self.times[-1]:.2f} s)"

    def spread(self, stretch: range, count: int) -> Sequence[int]:
        """Each index moves to a key frame if one is nearer to it than to its neighbours: that decodes at once."""
        indices = super().spread(stretch, count)
        if len(stretch) < _WORTH_SKIPPING * count:
            return indices
        reach = (len(stretch) // count - 1) // 2
        keys = np.array([index for index, _ in self._timeline.keys])
        nearest = (int(keys[np.abs(keys - index).argmin()]) for index in indices)
        return [
            key if key in stretch and abs(key - index) <= reach else index
            for index, key in zip(indices, nearest, strict=True)
        ]

    def read(self, indices: Sequence[int], color: bool | None) -> Images:
        return read_ahead(self._images(indices, color))

    def _open(self) -> Any:
        import av  # only here: importing it before OpenCV hangs `cv2.imshow` in the user's own program

        try:  # an absolute path cannot be taken for a protocol's name
            container = av.open(str(self.files[0].absolute()))
        except av.FFmpegError as error:
            cause = error.strerror if isinstance(error, OSError) else "it is truncated, damaged or not a video"
            raise InputError(f"cannot decode {self.name}: {cause}") from error
        streams = container.streams.video
        if not streams or not streams[0].codec_context or container.format.name == "tty":
            container.close()
            raise InputError(f"cannot decode {self.name}: it holds no video of a known kind")
        return container

    def _images(self, indices: Sequence[int], color: bool | None) -> Images:
        convert = FrameConverter(color)
        with self._open() as container, closing(self._unspoiled(self._decoded(container, indices))) as frames:
            found, frame = -1, None
            for index in indices:
                while found < index:
                    found, frame = next(frames, (self.count, None))
                if found > index:
                    yield Lost()
                else:
                    yield frame if isinstance(frame, Lost) else convert(frame)

    def _unspoiled(self, frames: Decoded) -> Decoded:
        """Put `Lost` for each damaged frame, and for those that were predicted from it."""
        held: list[tuple[int, Any]] = []  # B-frames, which depend on a frame that is shown after them
        spoiled_until, lost = 0, Lost()
        with closing(frames):
            for index, frame in frames:
                if frame is None and index >= spoiled_until:
                    spoiled_until, lost = self._loss(held[0][0] if held else index, index)
                    held = [(earlier, lost) for earlier, _ in held]
                held.append((index, lost if index < spoiled_until else frame))
                if index < spoiled_until or frame.pict_type != _B_FRAME or len(held) > _MOST_HELD:
                    yield from held
                    held = []
        yield from held

    def _loss(self, first: int, damaged: int) -> tuple[int, Lost]:
        """The first frame to use after a damaged one, and what to say of those from `first` up to it."""
        cause = f"{self.name} is corrupt or truncated at frame {first} ({self.times[first]:.2f} s)"
        keys = self._timeline.keys
        following = bisect_right(keys, damaged, key=itemgetter(0))
        mended = keys[following][0] if following < len(keys) else self.count
        if mended - damaged <= _MOST_GIVEN_UP:
            return mended, Lost(cause)
        return damaged + 1, Lost(f"{cause}, and may be smeared up to frame {mended - 1}")

    def _decoded(self, container: Any, indices: Sequence[int]) -> Decoded:
        """A frame that does not come is damaged if there was an error, and otherwise is none: a field, say."""
        timeline = self._timeline
        expected = 0
        failed: int | None = None  # the packet of the last error, until a later key frame has come
        index_of = _Counter(timeline).index_of if timeline.counted else lambda number, _: timeline.frames[number]
        for number, frame in self._pictures(container, indices):
            index = index_of(number, frame) if frame else None
            if frame is None:
                failed = number
                if timeline.counted and expected < self.count:  # no gap in the count would show the loss
                    yield expected, None
                    expected += 1
            if index is None or not expected <= index < self.count:
                continue
            yield from self._missing(range(expected, index), failed is not None)
            yield index, None if frame.is_corrupt else frame
            expected = index + 1
            if failed is not None and frame.key_frame and number > failed:
                failed = None
        yield from self._missing(range(expected, self.count), failed is not None)

    def _missing(self, indices: range, failed: bool) -> Iterator[tuple[int, None]]:
        damaged = failed or not self._timeline.lost.isdisjoint(indices)
        return ((index, None) for index in indices if damaged)

    def _pictures(self, container: Any, indices: Sequence[int]) -> Iterator[tuple[int, Any]]:
        """What the decoder gives, with the number of its packet; None for an error."""
        import av

        decoder = container.streams.video[0].codec_context
        if decoder.name != "h264":  # which marks a damaged frame itself, and would stop at harmless slips too
            decoder.options = {"err_detect": "crccheck+explode"}
        decoder.thread_type, decoder.thread_count = "AUTO", codec_threads()
        number = 0
        try:
            for number, packet in self._packets(container, indices):
                try:
                    frames = decoder.decode(packet)
                except av.FFmpegError:
                    frames = []
                    yield number, None
                for frame in frames:
                    yield frame.pts if frame.pts is not None and 0 <= frame.pts <= number else number, frame
                if packet is None:
                    decoder.flush_buffers()
        except av.FFmpegError:  # the file could be read a moment ago
            yield number, None

    def _packets(self, container: Any, indices: Sequence[int]) -> Iterator[tuple[int, Any]]:
        """The packets that these frames need, with their numbers for time stamps. None ends each unbroken series."""
        needed = self._needed(indices)
        packets = (packet for packet in container.demux(video=0) if packet.size)
        for number, packet in zip(range(len(needed)), packets, strict=False):
            if needed[number]:
                packet.pts = packet.dts = number
                yield number, packet
                if number + 1 == len(needed) or not needed[number + 1]:
                    yield number, None

    def _needed(self, indices: Sequence[int]) -> Flags:
        """For each packet, whether it lies between one of these frames and the key frame before that."""
        keys, frames = self._timeline.keys, self._timeline.frames
        needed = np.zeros(len(frames), bool)
        if self._timeline.counted:
            needed[keys[0][1] :] = True
            return needed
        wanted, lasts = set(indices), {}
        for number, index in enumerate(frames):
            if index is not None and index in wanted:
                _, key = keys[bisect_right(keys, index, key=itemgetter(0)) - 1]
                lasts[key] = number
        for key, last in lasts.items():
            needed[key : last + 1] = True
        return needed


class _Counter:
    """Numbers frames that have no times. Each key frame sets the count right again."""

    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._index = -1
        self._recent: deque[int] = deque(maxlen=_MOST_HELD)  # the packets of the last frames

    def index_of(self, packet: int, frame: Any) -> int:
        self._index += 1
        if frame.key_frame and (place := self._timeline.frames[packet]) is not None:
            self._index = place + sum(earlier > packet for earlier in self._recent)  # those were shown before it
        self._recent.append(packet)
        return self._index + (self._index in self._timeline.lost)
