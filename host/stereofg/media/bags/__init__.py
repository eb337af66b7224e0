"""ROS 1 and ROS 2 bags, through `rosbags`, which is loaded only when one is opened."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path

from stereofg.media.bags.messages import Bag
from stereofg.media.bags.series import paired, topic_source
from stereofg.media.bags.topics import CameraInfo, choose_topics
from stereofg.media.source import Source
from stereofg.media.stills import PathLike

__all__ = ["CameraInfo", "is_bag", "open_bag"]

log = logging.getLogger(__name__)

_SUFFIXES = (".bag", ".db3", ".mcap")


def is_bag(where: PathLike) -> bool:
    """Whether a path is a bag's file, or the folder of a ROS 2 bag."""
    path = Path(where)
    if path.is_dir():
        return (path / "metadata.yaml").is_file() and any(any(path.glob(f"*{suffix}*")) for suffix in _SUFFIXES)
    return path.suffix in _SUFFIXES and path.is_file()


def open_bag(where: PathLike, names: Sequence[str], views: int | None) -> tuple[list[Source], bool, list[CameraInfo]]:
    """One or two sources whose frames belong together, whether the second is depth, and the cameras that are known.

    `views` is how many image topics are wanted, with no depth. None takes what the bag has.
    """
    with Bag(Path(where)) as bag:
        topics, depth = choose_topics(bag, [names] if isinstance(names, str) else names, views)
        log.info("Reading %s from %s", " and ".join(topic.name for topic in topics), os.fspath(where))
        sources = [topic_source(bag, topic.name, depth=depth and topic is topics[-1]) for topic in topics]
    cameras = [] if views == 1 else [topic.camera for topic in topics if topic.camera]
    return list(paired(*sources) if len(sources) > 1 else sources), depth, cameras
