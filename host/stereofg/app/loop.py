"""The one loop from a source to sinks, behind `segment`, `live`, `demo` and `evaluate`."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

from stereofg.frames import Frame
from stereofg.result import Result
from stereofg.segmenter import Segmenter

FIT_FRAMES = 60  # enough for a background that shows in a tenth of them


class Item(Protocol):
    """A frame with the number that its source gives it. A source may tell its sinks more."""

    @property
    def index(self) -> int: ...

    @property
    def frame(self) -> Frame: ...


T = TypeVar("T", bound=Item)
Progress = Callable[[Iterable[Any], str, int | None], Iterable[Any]]


@dataclass(frozen=True)
class Source(Generic[T]):
    items: Iterable[T]
    length: int | None = None  # None for a live source
    sample: Callable[[int], Iterable[Frame]] | None = None  # at most so many frames from across it, to fit on


def no_progress(items: Iterable[Any], label: str, total: int | None) -> Iterable[Any]:
    return items


def run(
    segmenter: Segmenter,
    source: Source[T],
    sinks: Sequence[Callable[[T, Result], object]],
    *,
    fit_frames: int = 0,
    progress: Progress = no_progress,
) -> None:
    """Segment each item of `source`, and hand it to each sink with its result.

    First the model is fitted on `fit_frames` frames, unless it has learned something or is to train as it goes.
    """
    if fit_frames and source.sample and segmenter.source is None and not segmenter.config.trains_online:
        segmenter.fit_frames(progress(source.sample(fit_frames), "Fitting", min(fit_frames, source.length or 0)))
    in_flight: deque[T] = deque()

    def frames() -> Iterator[Frame]:
        for item in progress(source.items, "Segmenting", source.length):
            in_flight.append(item)
            yield item.frame

    results: Iterable[Result]
    if source.length is None:  # reading ahead would add to the delay
        results = (segmenter.process(frame.image, frame.right, frame.depth, frame.timestamp) for frame in frames())
    else:
        results = segmenter.stream(frames())
    for result in results:
        item = in_flight.popleft()
        for sink in sinks:
            sink(item, result)
