"""A network stream, through PyAV. Its URL may hold a password, so nothing here shows more of it than the host."""

import re
import time
from collections.abc import Generator, Iterator
from typing import Any

from stereofg.live.feed import OPENING_TIMEOUTS, Capture, SourceLost
from stereofg.media.pixels import FrameConverter

_URL = re.compile(r"([a-z][a-z0-9+.-]+)://([^/?#]*)(.*)", re.IGNORECASE | re.DOTALL)
_HOST = re.compile(r"([\w.-]+|\[[\w:.%]+\])(:\d+)?")
_OPTIONS = {
    "rtsp_flags": "prefer_tcp",  # a lost UDP packet smears the picture, and the smear is foreground
    "analyzeduration": "500000",  # microseconds
    "fpsprobesize": "0",
}


def is_stream(text: str) -> bool:
    return _URL.fullmatch(text.strip()) is not None


def public_name(url: str) -> str:
    """The scheme and host. Cameras take passwords and keys in the user part, in the path and in the query."""
    parts = _URL.fullmatch(url)
    assert parts
    scheme, authority, rest = parts.groups()
    host = authority.rpartition("@")[2]
    # With a slash in the password, what looks like the host is a piece of the password.
    return f"{scheme}://{host if '@' not in rest and _HOST.fullmatch(host) else '...'}"


class StreamSource:
    def __init__(self, url: str, timeout: float) -> None:
        self._url, self._timeout = url.strip(), timeout
        self.name = public_name(self._url)

    def captures(self) -> Generator[Capture, None, None]:
        import av  # only here: importing it before OpenCV hangs `cv2.imshow` in the user's own program

        # Both limits end before the feed's own, so that FFmpeg can name the cause.
        timeouts = 0.8 * OPENING_TIMEOUTS * self._timeout, 0.8 * self._timeout
        try:
            with av.open(self._url, options=_OPTIONS, timeout=timeouts) as container:
                if not container.streams.video or not container.streams.video[0].codec_context:
                    raise SourceLost("it holds no video of a known kind")
                yield from _decoded(container, self._timeout)
        except av.FFmpegError as error:
            cause = "it does not answer" if isinstance(error, av.ExitError) else error.strerror
            raise SourceLost(f"{cause} (check the address, the password and the network)") from None
        raise SourceLost("the stream ended")


def _decoded(container: Any, patience: float) -> Generator[Capture, None, None]:
    import av

    # A color stream that is opened at night must not start a grey model.
    convert = FrameConverter(color=not (container.streams.video[0].codec_context.pix_fmt or "").startswith("gray"))
    # These come in bursts of many seconds, of which the newest frame alone would be too little.
    in_bursts = container.duration is not None or container.format.name in ("hls", "dash")
    start = None
    packets = container.demux(video=0)
    for packet in packets if in_bursts else _keeping_up(packets, patience):
        try:
            frames = packet.decode()
        except av.InvalidDataError:
            continue  # a stream is joined between key frames, and the next one mends it
        for frame in frames:
            if in_bursts and frame.time is not None:
                now = time.monotonic()
                if start is None or abs(start + frame.time - now) > 1:
                    start = now - frame.time
                time.sleep(max(0, start + frame.time - now))
            if not frame.is_corrupt:
                arrived = time.monotonic()
                yield Capture(convert(frame), arrived)


def _keeping_up(packets: Iterator[Any], patience: float) -> Iterator[Any]:
    """A reader that never waits for a packet is falling behind, and only a new connection drops the backlog."""
    since = asked = time.monotonic()
    waited = 0.0
    for packet in packets:
        now = time.monotonic()
        waited += now - asked
        if now - since > patience:
            if waited < 0.02 * (now - since):
                raise SourceLost("it comes faster than it can be decoded (lower its size or its rate)")
            since, waited = now, 0.0
        yield packet
        asked = time.monotonic()
