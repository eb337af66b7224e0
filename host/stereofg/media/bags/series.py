"""The images of a topic as a source, and two topics paired by their header stamps."""

import logging
from collections.abc import Iterator, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from stereofg.errors import InputError
from stereofg.media.bags.images import message_image
from stereofg.media.bags.messages import Bag, Unreadable
from stereofg.media.overlap import read_ahead
from stereofg.media.pixels import as_frame_image
from stereofg.media.source import MOST_SKEW, Images, Lost, Source, usual_rate
from stereofg.parameters.arrays import Array

log = logging.getLogger(__name__)

_WORTH_SEEKING = 8  # frames to pass over


class _Entry(NamedTuple):
    stamp: float  # seconds, from the header
    recorded: int | None  # nanoseconds, by which the bag finds the message; None if it is lost


class TopicSource(Source):
    times: list[float]

    def __init__(self, path: Path, files: list[Path], topic: str, entries: list[_Entry], *, depth: bool) -> None:
        self.name, self.files, self.count = f"{topic} of {path}", files, len(entries)
        self.times = list(accumulate((entry.stamp for entry in entries), max))
        self.entries = entries
        self._path, self._topic, self._depth = path, topic, depth

    def subset(self, places: Sequence[int]) -> "TopicSource":
        entries = [self.entries[place] for place in places]
        source = TopicSource(self._path, self.files, self._topic, entries, depth=self._depth)
        source.damage = self.damage
        return source

    def read(self, indices: Sequence[int], color: bool | None) -> Images:
        return read_ahead(self._images(indices, color))

    def _images(self, indices: Sequence[int], color: bool | None) -> Images:
        with Bag(self._path) as bag:
            messages: Iterator[tuple[int, Any]] | None = None
            previous = 0
            for index in indices:
                entry, message = self.entries[index], None
                if entry.recorded is not None:
                    if messages is None or index - previous > _WORTH_SEEKING:
                        messages = bag.messages(self._topic, entry.recorded)
                    message = _find(messages, entry)
                    if message is None:  # damage lay on the way
                        message = _find(messages := bag.messages(self._topic, entry.recorded), entry)
                previous = index
                yield self._image(index, message, color)

    def _image(self, index: int, message: Any, color: bool | None) -> Array | Lost:
        if message is None:
            return Lost(f"{self.name} is corrupt at frame {index}")
        try:
            image = message_image(message)
            return image if self._depth else as_frame_image(image, "the image", color)
        except InputError as error:
            return Lost(f"frame {index} of {self.name}: {error}")


def topic_source(bag: Bag, topic: str, *, depth: bool) -> TopicSource:
    """Read through a topic for its stamps. Damaged messages keep their places, as far as the rate tells them."""
    found = [message and _entry(recorded, message) for recorded, message in bag.whole_messages(topic)]
    period = 1 / usual_rate([entry.stamp for entry in found if entry])
    missing = bag.topics("Image", "CompressedImage")[topic] - sum(map(bool, found))
    entries: list[_Entry] = []
    for before, entry in zip([None, *found], found, strict=False):
        if entry and entries and not before:
            last = entries[-1].stamp
            lost = min(missing, max(1, round((entry.stamp - last) / period) - 1))
            entries += [_Entry(float(stamp), None) for stamp in np.linspace(last, entry.stamp, lost + 2)[1:-1]]
            missing -= lost
        if entry:
            entries.append(entry)
    source = TopicSource(bag.path, bag.files, topic, entries, depth=depth)
    if missing > 0 and not all(found):
        source.damage = f"{source.name} is corrupt: {missing} of its frames cannot be found"
    return source


def paired(first: TopicSource, second: TopicSource) -> tuple[TopicSource, TopicSource]:
    """The frames of each that have a partner in the other: the nearest in time, if it is near enough."""
    ours, theirs = np.array(first.times), np.array(second.times)
    partners, back = _nearest(ours, theirs), _nearest(theirs, ours)
    apart = np.abs(theirs[partners] - ours)
    tolerance = MOST_SKEW / max(usual_rate(first.times), usual_rate(second.times))
    places = np.flatnonzero((back[partners] == np.arange(len(ours))) & (apart <= tolerance))
    if not places.size:
        raise InputError(
            f"no stamps of {first.name} and {second.name} are closer than {apart.min():.3f} s:"
            " record both on one clock, or choose other `topics`"
        )
    if unpaired := first.count - places.size:
        log.warning("%d of the %d frames of %s have no partner, and are left out", unpaired, first.count, first.name)
    return first.subset(places.tolist()), second.subset(partners[places].tolist())


def _nearest(times: Array, among: Array) -> Array:
    """For each time, the place of the nearest in a rising series."""
    return np.searchsorted((among[:-1] + among[1:]) / 2, times)


def _entry(recorded: int, message: Any) -> _Entry:
    stamp = message.header.stamp
    return _Entry(stamp.sec + stamp.nanosec / 1e9 or recorded / 1e9, recorded)  # some drivers set no stamp


def _find(messages: Iterator[tuple[int, Any]], entry: _Entry) -> Any:
    try:
        return next((message for recorded, message in messages if message and _entry(recorded, message) == entry), None)
    except Unreadable:
        return None
