"""Writing video at any frame size, with each frame's own time."""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from stereofg.errors import InputError
from stereofg.media.drafts import put_in_place
from stereofg.media.outputs import Output, destination, tagged
from stereofg.media.overlap import WriteBehind, codec_threads
from stereofg.media.pixels import with_channels
from stereofg.media.stills import PathLike, check_suffix
from stereofg.media.video import VideoFile
from stereofg.parameters.arrays import Array

log = logging.getLogger(__name__)

# The quickest presets: the next one up doubles the time of the encoder, which is already the largest of a run's.
_H264 = "libx264", {"preset": "ultrafast", "crf": "24"}
_VP9 = "libvpx-vp9", {"deadline": "realtime", "cpu-used": "8", "crf": "32", "b": "0"}
_CODECS = {".mp4": _H264, ".m4v": _H264, ".mov": _H264, ".mkv": _H264, ".avi": _H264, ".webm": _VP9}
# An ordinary MP4 keeps its index in memory until the end, and cannot be played without it.
_FRAGMENTED = {"movflags": "empty_moov+default_base_moof+skip_trailer", "frag_duration": "2000000"}  # microseconds
_PLAYABLE_SO_FAR = dict.fromkeys((".mp4", ".m4v", ".mov"), _FRAGMENTED)
_LONGEST_PAUSE = 10  # seconds
_TICK = Fraction(1, 30000)  # seconds


class VideoWriter(Output):
    """Encodes 8-bit frames on a thread. With `lossless` it takes 16 bits too, and the file is `.mkv` or `.avi`.

    A video cannot be added to. So where an earlier one has to stay, a run with no end writes NAME.2.mp4 and so on, and
    a run on a stretch writes NAME.frames-FIRST-LAST.mp4. `backlog` more frames than usual may wait for the
    encoder. The `rules` are those of every `Output`.
    """

    def __init__(
        self, path: PathLike, fps: float = 30, *, lossless: bool = False, backlog: int = 0, **rules: Any
    ) -> None:
        suffix = check_suffix(path, (".mkv", ".avi") if lossless else _CODECS)
        super().__init__(path, **rules)
        self._file, self._muxing = self._draft, {}
        if self._in_place:
            self._muxing = {"flush_packets": "1"} | _PLAYABLE_SO_FAR.get(suffix, {})
            self._file = self.path if self._overwrite else _next_piece(self.path)
        self._codec = ("ffv1", {}) if lossless else _CODECS[suffix]
        self._lossless = lossless
        self._rate = Fraction(fps).limit_denominator(1001)
        self._tick = 1 / self._rate if suffix == ".avi" else _TICK  # AVI has one slot for each tick
        self._container: Any = None
        self._start: float | None = None
        self._stamp = -1
        self._broken = False  # FFmpeg crashes if a file whose header could not be written is given more
        self._writer = WriteBehind(backlog=backlog)

    def write(self, image: Array, timestamp: float | None = None) -> None:
        """Queue a frame, which must not change afterwards. Times count from the first frame's."""
        self.draw(lambda: image, timestamp)

    def draw(self, picture: Callable[[], Array], timestamp: float | None = None) -> None:
        """`write` a frame that the encoder's thread makes."""
        time = float(self.count / self._rate) if timestamp is None else timestamp
        self._start = time if self._start is None else self._start
        if self._in_place:  # a camera that was away for a day leaves a short pause
            self._start = max(self._start, time - _LONGEST_PAUSE - float(self._stamp * self._tick))
        self._stamp = max(self._stamp + 1, round((time - self._start) / self._tick))
        self._writer.submit(self._encode, picture, self._stamp)
        self.count += 1

    def flush(self) -> None:
        try:
            self._writer.close()
        finally:
            container, self._container = self._container, None
            if container is not None:
                with self._reporting(), container:
                    if not self._broken:
                        container.mux(container.streams.video[0].encode())

    def _place(self, failed: bool) -> Path | None:
        if not self._draft.exists():
            return None
        if failed or self._replaces_all or not self.path.exists():
            return put_in_place(self._draft, destination(self.path, failed))
        assert self._stretch
        frames, target = self._stretch.frames, self.path
        if not _supersedes(frames, self.count, self.path):
            step = f"-every-{frames.step}" if frames.step > 1 else ""
            target = tagged(self.path, f"frames-{frames[0]}-{frames[-1]}{step}")
            log.warning("Wrote %s, since %s has other frames too: `overwrite` replaces it", target, self.path.name)
        return put_in_place(self._draft, target)

    def _encode(self, picture: Callable[[], Array], stamp: int) -> None:
        import av

        if self._broken:
            return
        image = picture()
        with self._reporting():
            stream = self._stream(image)
            encoder = stream.codec_context
            if image.shape[:2] != (encoder.height, encoder.width):  # a camera has changed its mode
                image = cv2.resize(image, (encoder.width, encoder.height), interpolation=cv2.INTER_AREA)
            if encoder.pix_fmt == "yuv420p":  # OpenCV converts in half of FFmpeg's time
                planes = cv2.cvtColor(with_channels(image, color=True), cv2.COLOR_BGR2YUV_I420)
                frame = av.VideoFrame.from_numpy_buffer(planes, "yuv420p")
            else:
                frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), _layouts(image)[0])
            frame.pts, frame.time_base = stamp, self._tick
            self._container.mux(stream.encode(frame))

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        import av

        try:
            yield
        except av.FFmpegError as error:
            self._broken = True
            self._draft.unlink(missing_ok=True)  # without its index, it would not play
            if self._file.is_file() and not self._file.stat().st_size:
                self._file.unlink()  # a service that restarts on a full disk would leave one each time
            raise InputError(f"cannot write {self.path}: {error.strerror}") from error

    def _stream(self, image: Array) -> Any:
        import av

        if self._container is None:
            self._container = av.open(str(self._file), "w", container_options=self._muxing)
            if self._stretch:
                frames = self._stretch.frames
                self._container.metadata["comment"] = f"frames {frames.start}:{frames.stop}:{frames.step}"
            if self._file not in (self._draft, self.path):
                log.info("The video goes on in %s", self._file)
            stream = self._container.add_stream(self._codec[0], self._rate, options=self._codec[1])
            encoder = stream.codec_context
            encoder.height, encoder.width = image.shape[:2]
            odd = encoder.height % 2 or encoder.width % 2  # halved chroma needs even sizes
            encoder.pix_fmt = _layouts(image)[1] if self._lossless else "yuv444p" if odd else "yuv420p"
            stream.time_base = encoder.time_base = self._tick
            encoder.thread_count = codec_threads()
        return self._container.streams.video[0]


def _next_piece(path: Path) -> Path:
    """NAME.mp4, and from then on NAME.2.mp4 and so on. The numbers keep rising when old pieces are deleted."""
    piece = re.compile(rf"{re.escape(path.stem)}\.(\d+){re.escape(path.suffix)}")
    numbers = [int(name[1]) for file in path.parent.iterdir() if (name := piece.fullmatch(file.name))]
    return tagged(path, max([1, *numbers]) + 1) if numbers or path.exists() else path


def _supersedes(frames: range, count: int, path: Path) -> bool:
    """Whether a video that has `count` of these `frames` has all those of the video at `path`."""
    try:
        earlier = VideoFile(path)
    except InputError:
        return True
    noted = re.fullmatch(r"frames (\d+):(\d+):([1-9]\d*)", earlier.comment)
    theirs = range(*map(int, noted.groups())) if noted else range(earlier.count)
    return earlier.count <= count and all(index in frames for index in theirs)


def _layouts(image: Array) -> tuple[str, str]:
    """FFmpeg's names for the array's layout, and for the one in which FFV1 keeps it exactly."""
    if image.ndim == 2:
        return ("gray", "gray") if image.itemsize == 1 else ("gray16le", "gray16le")
    return ("bgr24", "bgr0") if image.itemsize == 1 else ("bgr48le", "gbrp16le")
