"""An open bag and its messages. This is the only module that calls `rosbags`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

from stereofg.errors import InputError

_FIRST_LEAP = 10_000_000  # nanoseconds, in the search for the far side of damage


class Unreadable(Exception):
    """A part of the bag is damaged. `rosbags` lets the errors of each storage and compression library through."""


class Bag:
    def __init__(self, path: Path) -> None:
        from rosbags.highlevel import AnyReader
        from rosbags.typesys import Stores, get_typestore

        self.path = path
        self.files = sorted(path.iterdir()) if path.is_dir() else [path]
        # Older ROS 2 bags hold no definitions of their types. Those of images and cameras have never changed.
        types = None if path.suffix == ".bag" else get_typestore(Stores.ROS2_HUMBLE)
        try:
            self._reader = AnyReader([path], default_typestore=types)
            self._reader.open()
        except Exception as error:
            remedy = {".bag": "rosbag reindex", ".mcap": "mcap recover"}.get(path.suffix, "ros2 bag reindex")
            raise InputError(
                f"cannot open the bag {path} ({str(error).rstrip('.')}): if its recording was cut off, run '{remedy}'"
            ) from error
        self.start: int = self._reader.start_time  # nanoseconds, by the recorder's clock
        self.end: int = self._reader.end_time

    def topics(self, *kinds: str) -> dict[str, int]:
        """How many messages each topic of these `sensor_msgs` types has, if it has any."""
        types = [f"sensor_msgs/msg/{kind}" for kind in kinds]
        found = self._reader.topics.items()
        return {name: topic.msgcount for name, topic in found if topic.msgtype in types and topic.msgcount}

    def messages(self, topic: str, start: int | None = None) -> Iterator[tuple[int, Any]]:
        """A topic's messages from `start` on, with the times at which they were recorded. A damaged one is None."""
        connections = [connection for connection in self._reader.connections if connection.topic == topic]
        try:
            for connection, recorded, content in self._reader.messages(connections, start=start):
                yield recorded, self._parsed(content, connection.msgtype)
        except Exception as error:
            raise Unreadable from error

    def whole_messages(self, topic: str) -> Iterator[tuple[int, Any]]:
        """All of `messages`, with one None in the place of each stretch of the file that cannot be read."""
        last, leap = self.start - 1, 1
        while last + leap <= self.end:
            try:
                for recorded, message in self.messages(topic, last + leap):
                    last, leap = recorded, 1
                    yield recorded, message
                return
            except Unreadable:
                if leap == 1:
                    yield last, None
                leap = max(_FIRST_LEAP, leap + leap // 4)

    def _parsed(self, content: bytes, kind: str) -> Any:
        try:
            return self._reader.deserialize(content, kind)
        except Exception:
            return None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._reader.close()
