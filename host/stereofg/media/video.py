"""Video files, through PyAV.

FFmpeg ends quietly at a cut and paints over a damaged frame. So a first pass lists the packets without decoding them,
which gives the exact count and times and shows a cut; and the decoder is told to stop at any error.
"""

import os
from bisect import bisect_right
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from stereofg.errors import InputError
from stereofg.media.overlap import codec_threads, read_ahead
from stereofg.media.pixels import FrameConverter
from stereofg.media.source import Images, Source
from stereofg.media.stills import PathLike
from stereofg.parameters.limits import check_frame_size

_WORTH_SKIPPING = 4  # frames between samples, from which it pays to move a sample to a key frame


class VideoFile(Source):
    def __init__(self, path: PathLike) -> None:
        self.name = os.fspath(path)
        self.files = [Path(path)]
        with self._open() as container:
            stream = container.streams.video[0]
            if stream.width:
                check_frame_size(stream.height, stream.width)
            interval = 1 / float(stream.average_rate or stream.guessed_rate or 30)
            stamps, keys, cut = _list_packets(container, stream, interval)
            # Raw streams have no times, and AVI has those of the decoding order: there, frames can only be counted.
            reordered = container.format.name == "avi" and stream.codec_context.has_b_frames
            self._counted = reordered or None in stamps or len(set(stamps)) < len(stamps)
            tick = float(stream.time_base)
        if not stamps:
            raise InputError(f"{path} holds no whole frame: it is truncated or damaged")
        if self._counted:
            self._stamps = []
            self._keys = [(0, 0)]
            self.times = [index * interval for index in range(len(stamps))]
        else:
            # A recording that starts between key frames shows nothing before the first.
            self._stamps = sorted(stamp for stamp in stamps if stamp >= (keys[0][0] if keys else min(stamps)))
            self._keys = [(max(0, self._index_of(stamp)), packet) for stamp, packet in keys] or [(0, 0)]
            self.times = [(stamp - self._stamps[0]) * tick for stamp in self._stamps]
        self.count = len(self.times)
        if cut:
            self.damage = f"{path} is truncated: it ends at frame {self.count} ({self.times[-1]:.2f} s)"

    def spread(self, stretch: range, count: int) -> Sequence[int]:
        """Each index moves to a key frame if one is nearer to it than to its neighbours: that decodes at once."""
        indices = super().spread(stretch, count)
        if len(stretch) < _WORTH_SKIPPING * count:
            return indices
        reach = (len(stretch) // count - 1) // 2
        keys = np.array([index for index, _ in self._keys])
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
            container = av.open(str(self.files[0].absolute()), metadata_errors="replace")
        except av.FFmpegError as error:
            cause = error.strerror if isinstance(error, OSError) else "it is truncated, damaged or not a video"
            raise InputError(f"cannot decode {self.name}: {cause}") from error
        streams = container.streams.video
        if not streams or not streams[0].codec_context or container.format.name == "tty":
            container.close()
            raise InputError(f"cannot decode {self.name}: it holds no video of a known kind")
        return container

    def _index_of(self, stamp: int) -> int:
        return bisect_right(self._stamps, stamp) - 1

    def _images(self, indices: Sequence[int], color: bool | None) -> Images:
        import av

        convert = FrameConverter(color)
        with self._open() as container, closing(self._frames(container, indices)) as frames:
            for index in indices:
                try:
                    found, frame = next(((at, frame) for at, frame in frames if at >= index), (None, None))
                except av.FFmpegError:
                    found = frame = None
                if found != index or frame is None or frame.is_corrupt:
                    assert self.times is not None
                    raise InputError(
                        f"{self.name} is corrupt or truncated at frame {index} ({self.times[index]:.2f} s)"
                    )
                yield convert(frame)

    def _frames(self, container: Any, indices: Sequence[int]) -> Generator[tuple[int, Any], None, None]:
        """Decoded frames with their indices. Packets before the key frame that the next index needs are passed over."""
        stream = container.streams.video[0]
        decoder = stream.codec_context
        if decoder.name != "h264":  # which marks a damaged frame itself, and would stop at harmless slips too
            decoder.options = {"err_detect": "crccheck+explode"}
        decoder.thread_type, decoder.thread_count = "AUTO", codec_threads()
        wanted, decoded, skipped = 0, 0, False
        for number, packet in enumerate(container.demux(stream)):
            key = max(0, bisect_right(self._keys, indices[wanted], key=lambda key: key[0]) - 1)
            if number < self._keys[key][1] and packet.size:
                skipped = True
                continue
            if skipped:
                decoder.flush_buffers()
                skipped = False
            for frame in _decode(decoder, packet):
                index = decoded if self._counted or frame.pts is None else self._index_of(frame.pts)
                decoded = index + 1
                yield index, frame
                wanted = min(bisect_right(indices, index), len(indices) - 1)


def _decode(decoder: Any, packet: Any) -> Iterator[Any]:
    """A packet's frames. At damage, the whole frames that the decoder still holds come before the error."""
    import av

    try:
        if packet.is_corrupt:
            raise av.InvalidDataError(0, "the packet is incomplete")
        yield from decoder.decode(packet)
    except av.FFmpegError:
        if packet.is_corrupt:
            yield from decoder.decode(None)
        raise


def _list_packets(container: Any, stream: Any, interval: float) -> tuple[list[Any], list[tuple[Any, int]], bool]:
    """Each frame's time stamp; each key frame's stamp and packet number; and whether the file ends too soon."""
    import av

    stamps, keys, number, end, cut = [], [], 0, 0.0, False
    try:
        for packet in container.demux():
            if packet.size and (stamp := packet.pts if packet.pts is not None else packet.dts) is not None:
                end = max(end, float((stamp + (packet.duration or 0)) * packet.time_base))
            if packet.stream.index != stream.index:
                continue
            if packet.size and packet.is_keyframe:
                keys.append((packet.pts, number))
            if packet.size and not packet.is_discard:
                stamps.append(packet.pts)
                cut = packet.is_corrupt
            number += 1
    except (av.FFmpegError, IndexError):
        return stamps, keys, True
    if cut:
        stamps.pop()
    promised = (container.duration or 0) / av.time_base
    if container.format.name == "avi":  # FFmpeg shortens its duration to suit the file's size, but not its count
        promised = float(stream.frames * stream.time_base)
    return stamps, keys, cut or end + 1.5 * interval < promised
