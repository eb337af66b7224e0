"""What the live loop reads: cameras and streams, which give their newest frame, and files, which give every one."""

import logging
import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Self

from stereofg.errors import InputError
from stereofg.frames import Frame
from stereofg.live.camera import CameraMode, CameraSource, is_camera
from stereofg.live.feed import Capture, Feed, Source
from stereofg.live.stream import StreamSource, is_stream
from stereofg.media import split_views
from stereofg.media.source import MOST_SKEW
from stereofg.parameters.limits import check_number

log = logging.getLogger(__name__)

_IDLE = 0.1  # seconds after which a reader gets control back without a frame
_NOTABLE_SKEW = 0.010  # seconds, in which a walker moves by about a pixel


@dataclass(frozen=True)
class Arrival:
    frame: Frame
    captured: float  # on the clock of `time.monotonic`
    skew: float | None = None  # seconds by which the second camera's frame came after the first's
    index: int = 0  # its number in the run's outputs


class Input(ABC):
    """Frames as they arrive. Iterating gives the frames alone."""

    name: str
    recorded = False  # the frames come from files, so they are all of one kind and they end
    dropped = 0  # frames that were passed over

    def __init__(self) -> None:
        self.events: deque[str] = deque(maxlen=64)  # for the reader to take

    @property
    def trouble(self) -> str | None:
        """Why no frames are coming."""
        return None

    @abstractmethod
    def arrivals(self) -> Iterator[Arrival | None]:
        """Each frame, and None whenever there has been none for a moment."""

    def close(self) -> None:  # noqa: B027
        """Release the devices."""

    def __iter__(self) -> Iterator[Frame]:
        return (arrival.frame for arrival in self.arrivals() if arrival)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Playback(Input):
    """Every one of some timestamped frames, none before its time."""

    recorded = True

    def __init__(self, frames: Iterable[Frame], name: str) -> None:
        super().__init__()
        self._frames, self.name = frames, name

    def arrivals(self) -> Iterator[Arrival | None]:
        start = None
        for frame in self._frames:
            offset = frame.timestamp or 0.0
            due = time.monotonic() if start is None else start + offset
            while (early := due - time.monotonic()) > _IDLE:
                time.sleep(_IDLE)
                yield None
            time.sleep(max(0, early))
            yield Arrival(frame, due)
            if start is None:  # the first frame opens the back end, which is no part of the playing time
                start = time.monotonic() - offset


class LiveInput(Input):
    """The newest frame of one source, or the newest pair of two. Timestamps are Unix times that never step."""

    def __init__(
        self, sources: Sequence[Source], *, side_by_side: bool = False, swap: bool = False, timeout: float = 5.0
    ) -> None:
        super().__init__()
        if side_by_side and len(sources) > 1:
            raise InputError("give only one of `right` and `side_by_side`")
        if swap and not (side_by_side or len(sources) > 1):
            raise InputError("`swap` needs two views: pass `right` or `side_by_side`")
        self.name = " + ".join(source.name for source in sources)
        self._side_by_side, self._swap = side_by_side, swap
        self._epoch = time.time() - time.monotonic()
        self._arrived = threading.Condition()
        self._feeds = [Feed(source, self._arrived, self.events, timeout) for source in sources]
        self._first_counts: list[int] | None = None
        self._taken = 0
        self._skews: deque[float] | None = deque(maxlen=60)

    @property
    def trouble(self) -> str | None:
        return "; ".join(filter(None, (feed.trouble for feed in self._feeds))) or None

    def arrivals(self) -> Iterator[Arrival | None]:
        while True:
            with self._arrived:
                for feed in self._feeds:
                    feed.watch()
                captures = self._arrived.wait_for(self._take, _IDLE)
            yield self._arrival(captures) if captures else None

    def close(self) -> None:
        for feed in self._feeds:
            feed.close()

    def _take(self) -> tuple[Capture, ...] | None:
        tolerance = MOST_SKEW * min(feed.period for feed in self._feeds)
        matches = [
            (min(times), -spread, captures)
            for captures in product(*(feed.waiting for feed in self._feeds))
            for times in [[capture.time for capture in captures]]
            if (spread := max(times) - min(times)) <= tolerance
        ]
        if not matches:
            return None
        captures = max(matches, key=lambda match: match[:2])[2]
        for feed, capture in zip(self._feeds, captures, strict=True):
            while feed.waiting.popleft() is not capture:
                pass
        counts = [feed.received - len(feed.waiting) for feed in self._feeds]
        self._first_counts = self._first_counts or counts
        self.dropped = max(now - first for now, first in zip(counts, self._first_counts, strict=True)) - self._taken
        self._taken += 1
        return captures

    def _arrival(self, captures: tuple[Capture, ...]) -> Arrival:
        views = [capture.image for capture in captures]
        if self._side_by_side:
            # An odd width is the user's mistake in the first frame, and the source's slip in a later one.
            width = views[0].shape[1]
            views = list(split_views(views[0][:, : width - width % 2] if self._taken > 1 else views[0]))
        left, *right = views[::-1] if self._swap else views
        captured, skew = min(capture.time for capture in captures), None
        if len(captures) > 1:
            self._note_skew(skew := captures[1].time - captures[0].time)
        return Arrival(Frame(left, right[0] if right else None, timestamp=self._epoch + captured), captured, skew)

    def _note_skew(self, skew: float) -> None:
        if self._skews is None:
            return
        self._skews.append(abs(skew))
        if len(self._skews) == self._skews.maxlen and (mean := sum(self._skews) / len(self._skews)) > _NOTABLE_SKEW:
            log.warning("The cameras are %.0f ms apart, so what moves gets a wrong range: synchronise them", 1e3 * mean)
            self._skews = None  # once is enough


def is_live(text: str) -> bool:
    """Whether an input names a camera or a stream, and not files."""
    return is_stream(text) or is_camera(text)


def open_live(
    left: str,
    right: str | None = None,
    *,
    mode: CameraMode | None = None,
    side_by_side: bool = False,
    swap: bool = False,
    timeout: float = 5.0,
) -> LiveInput:
    """Start reading cameras or streams. One that gives no new picture for `timeout` seconds is reopened."""
    check_number("timeout", timeout, 0.01, 3600)
    names = [left] if right is None else [left, right]
    if not all(map(is_live, names)):
        raise InputError("a file cannot be paired with a camera or a stream: give two of a kind")
    if left == right:
        raise InputError("both views are the same source: give each its own, or pass `side_by_side`")
    compressed = side_by_side or right is not None
    sources: list[Source] = [
        StreamSource(name, timeout)
        if is_stream(name)
        else CameraSource(name, mode or CameraMode(), compressed=compressed)
        for name in names
    ]
    if right is not None and sources[0].name == sources[1].name:
        sources[0].name += " (left)"
        sources[1].name += " (right)"
    return LiveInput(sources, side_by_side=side_by_side, swap=swap, timeout=timeout)
