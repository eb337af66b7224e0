"""A folder with a video of each stretch of activity, and a list of their times."""

from collections import deque
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from stereofg.media.frame_folder import FrameFolder
from stereofg.media.json_lines import JsonLines
from stereofg.media.stills import PathLike
from stereofg.media.video_writer import VideoWriter
from stereofg.parameters.arrays import Bytes

_LIST = "clips.jsonl"
_ROUNDING = 1e-3  # seconds, to which some files store their times
_NEXT_FRAME = 1.5  # frame periods
_MOST_HELD = 512 << 20  # bytes of frames that wait in case activity follows


class _Moment(NamedTuple):
    frame: int
    time: float


@dataclass
class _Clip:
    video: VideoWriter
    first: _Moment
    last: _Moment
    active_from: float
    active_until: float
    active_seconds: float = 0.0


class ClipFolder(FrameFolder):
    """`clipFIRST-LAST.mp4`, by the numbers of its frames. In a run with no end it is `clipFIRST.mp4` while it grows.

    A clip has `margin` seconds before and after its activity, and is kept if that lasts `min_duration` seconds in all.
    """

    def __init__(self, path: PathLike, fps: float, margin: float, min_duration: float, **rules: Any) -> None:
        super().__init__(path, "clip", ".mp4", **rules)
        self.clips = 0
        self._fps, self._margin, self._min_duration = fps, margin + _ROUNDING, min_duration - _ROUNDING
        self._list = JsonLines(self.path / _LIST, **rules)
        self._failed = False
        self._cleanup.callback(lambda: self._list.close(failed=self._failed))
        self._held: deque[tuple[_Moment, Bytes]] = deque()
        self._clip: _Clip | None = None

    def write(self, index: int, timestamp: float, image: Bytes, *, active: bool) -> None:
        """Offer each frame, which must not change afterwards."""
        self._count_frame()
        moment, clip = _Moment(index, timestamp), self._clip
        # Even with no margin, activity in the very next frame belongs to the same clip.
        longest_pause = max(self._margin, _NEXT_FRAME / self._fps) if active else self._margin
        if clip and timestamp - clip.active_until > longest_pause:
            self._finish_clip()
            clip = None
        self._held.append((moment, image))
        while timestamp - self._held[0][0].time > self._margin or (len(self._held) - 1) * image.nbytes > _MOST_HELD:
            self._held.popleft()
        if clip:
            clip.video.write(image, timestamp)
        elif active:
            clip = self._clip = self._start_clip(timestamp)
        else:
            return
        if active:
            clip.active_seconds += timestamp - clip.last.time if timestamp > clip.active_from else 1 / self._fps
            clip.active_until = timestamp
        clip.last = moment

    def flush(self) -> None:
        try:
            self._finish_clip()
            self._list.flush()
        finally:
            super().flush()

    def _place(self, failed: bool) -> Path | None:
        self._failed = failed
        return super()._place(failed)

    def _begin(self) -> None:
        super()._begin()
        self._list.touch()

    def _start_clip(self, active_from: float) -> _Clip:
        first, _ = self._held[0]
        growing = self.path / self._file_name(first.frame) if self._in_place else self._draft / "growing.mp4"
        # The frames that were held go to the encoder at once, so that a live run does not stall on them.
        video = VideoWriter(growing, self._fps, backlog=len(self._held), in_place=self._in_place)
        for moment, image in self._held:
            video.write(image, moment.time)
        return _Clip(video, first, first, active_from, active_from)

    def _finish_clip(self) -> None:
        clip, self._clip = self._clip, None
        if clip is None:
            return
        clip.video.close()
        if clip.active_seconds < self._min_duration:
            clip.video.path.unlink()
            return
        name = self._file_name(clip.first.frame, clip.last.frame)
        clip.video.path.replace(self._destination(Path(name)))
        self.clips += 1
        times = {"start": clip.first.time, "end": clip.last.time}
        times |= {"active_from": clip.active_from, "active_until": clip.active_until}
        frames = {"frame": clip.first.frame, "last_frame": clip.last.frame, "file": name}
        self._list.write(frames | {key: round(time, 6) for key, time in times.items()})
