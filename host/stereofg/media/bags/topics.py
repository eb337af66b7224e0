"""Which of a bag's topics to read, and what their `camera_info` says."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, permutations
from typing import Any

import numpy as np

from stereofg.errors import InputError
from stereofg.frames import size_text
from stereofg.media.bags.images import encoding_of, message_image
from stereofg.media.bags.messages import Bag
from stereofg.parameters.arrays import Array

log = logging.getLogger(__name__)

_TRIED = 8  # messages at the start of a topic, of which one has to be readable
_TRANSPORT = re.compile(r"/compressed(Depth)?$")
_PAIRS = ("left", "right"), ("cam0", "cam1"), ("infra1", "infra2"), ("fisheye1", "fisheye2")


@dataclass(frozen=True)
class CameraInfo:
    """What a bag says of the camera behind one image topic."""

    fields: dict[str, Any]  # width, height, distortion_model, D, K, R and P, as in the message
    rectified: bool  # the topic's name says that its images are
    shape: tuple[int, ...]  # (rows, cols) of the images

    def intrinsics(self) -> tuple[float, float, float, float]:
        """fx, fy, cx and cy of the images, which may be binned."""
        projection = np.reshape(self.fields["P"], (3, 4))
        matrix = projection if self.rectified and projection.any() else np.reshape(self.fields["K"], (3, 3))
        across, down = self.shape[1] / self.fields["width"], self.shape[0] / self.fields["height"]
        (fx, _, cx), (_, fy, cy) = matrix[:2, :3].tolist()
        return fx * across, fy * down, (cx + 0.5) * across - 0.5, (cy + 0.5) * down - 0.5

    @property
    def shift(self) -> float:
        """0 for the left camera of a pair, and -fx * baseline for the right."""
        return self.fields["P"][3]

    def same_rows(self, other: "CameraInfo") -> bool:
        """Whether both are rectified with one fy and cy, as the cameras of a pair are."""
        return bool(np.allclose(self.fields["P"][5:7], other.fields["P"][5:7]))


@dataclass(frozen=True)
class Topic:
    name: str
    encoding: str
    frame_id: str
    sample: Array | None  # None if it cannot be read
    trouble: str | None
    camera: CameraInfo | None

    @property
    def is_deep(self) -> bool:
        return self.sample is not None and self.sample.ndim == 2 and self.sample.itemsize > 1

    @property
    def is_depth(self) -> bool:
        """Thermal and infrared cameras give 16 bits too, so the name has a say."""
        return self.is_deep and ("depth" in f"{self.name} {self.encoding}".lower() or "32F" in self.encoding)

    def __str__(self) -> str:
        size = "unreadable" if self.sample is None else size_text(self.sample.shape)
        return f"{self.name} ({size}, {'depth' if self.is_depth else self.encoding})"


def choose_topics(bag: Bag, names: Sequence[str], views: int | None) -> tuple[list[Topic], bool]:
    """The topics with these names or, without any, the only ones that make sense; and whether the second is depth."""
    infos = {name: found[0] for name in bag.topics("CameraInfo") if (found := _first_messages(bag, name))}
    topics = [_topic(bag, name, infos) for name in bag.topics("Image", "CompressedImage")]
    if not topics:
        raise InputError(f"the bag {bag.path} has no sensor_msgs/Image or CompressedImage messages")
    listing = ", ".join(map(str, topics))
    if len(names) > (views or 2) or len(set(names)) < len(names):
        raise InputError("`topics` takes an image topic and, without `side_by_side`, perhaps one other")
    by_name = {topic.name.strip("/"): topic for topic in topics}
    if unknown := [name for name in names if name.strip("/") not in by_name]:
        raise InputError(f"the bag {bag.path} has no images on {unknown[0]}: choose `topics` from {listing}")
    chosen = [by_name[name.strip("/")] for name in names] or _only_choice(topics, views)
    if not chosen:
        raise InputError(f"choose an image, and perhaps a right view or depth, with `topics` from {listing}")
    if unreadable := [topic for topic in chosen if topic.trouble]:
        raise InputError(f"cannot read {unreadable[0].name} of {bag.path}: {unreadable[0].trouble}")
    chosen.sort(key=lambda topic: topic.is_depth)
    first, last = chosen[0], chosen[-1]
    depth = first is not last and (last.is_depth or (last.is_deep and not first.is_deep))
    if depth and not _registered(last, first):
        log.warning("%s may not be registered to %s, and then its depth is out of place", last.name, first.name)
    return chosen, depth


def _only_choice(topics: list[Topic], views: int | None) -> list[Topic]:
    if len(topics) == 1:
        return topics
    names = {topic.name for topic in topics if topic.sample is not None}
    # A topic that was recorded both raw and compressed is one choice.
    topics = [topic for topic in topics if topic.name in names and _raw_name(topic.name) not in names - {topic.name}]
    pictures = [topic for topic in topics if not topic.is_depth]
    depths = [topic for topic in topics if topic.is_depth and not views]
    choices = [list(pair) for pair in permutations(pictures, 2) if views != 1 and _is_pair(*pair)]
    choices += [[picture, depth] for picture in pictures for depth in depths if _registered(depth, picture)]
    if views != 2:
        choices += [
            [picture] for picture in pictures if not any(picture is one for choice in choices for one in choice)
        ]
    if len(choices) != 1:
        return []
    if depths and len(choices[0]) == 1:
        log.warning("The bag's depth is not registered to %s, and is left out", pictures[0].name)
    return choices[0]


def _is_pair(left: Topic, right: Topic) -> bool:
    if left.camera and right.camera and left.camera.shift != right.camera.shift:
        return right.camera.shift < left.camera.shift and left.camera.same_rows(right.camera)
    return any(ours in left.name and left.name.replace(ours, theirs) == right.name for ours, theirs in _PAIRS)


def _registered(depth: Topic, picture: Topic) -> bool:
    """Whether the two see the same point at each pixel."""
    if depth.sample is None or picture.sample is None or depth.sample.shape[:2] != picture.sample.shape[:2]:
        return False
    if depth.frame_id == picture.frame_id or re.search("aligned|registered", depth.name):
        return True
    return bool(depth.camera and picture.camera and np.allclose(depth.camera.fields["K"], picture.camera.fields["K"]))


def _topic(bag: Bag, name: str, infos: dict[str, Any]) -> Topic:
    unreadable = Topic(name, "", "", None, "its messages are damaged", None)
    for message in _first_messages(bag, name):
        encoding, frame_id = encoding_of(message), message.header.frame_id
        try:
            sample = message_image(message)
        except InputError as error:
            unreadable = Topic(name, encoding, frame_id, None, str(error), None)
        else:
            return Topic(name, encoding, frame_id, sample, None, _camera(name, frame_id, sample.shape[:2], infos))
    return unreadable


def _camera(name: str, frame_id: str, shape: tuple[int, ...], infos: dict[str, Any]) -> CameraInfo | None:
    """From the `camera_info` beside an image topic, or else from the only one of its `frame_id`."""
    namespace, _, last = _raw_name(name).rpartition("/")
    alike = [info for info in infos.values() if info.header.frame_id == frame_id]
    info = infos.get(f"{namespace}/camera_info", alike[0] if len(alike) == 1 else None)
    if info is None:
        return None
    # ROS 2 spells the matrices in lower case.
    fields = {key: np.ravel(getattr(info, key if hasattr(info, key) else key.lower())).tolist() for key in "DKRP"}
    cropped = info.roi.width not in (0, info.width) or info.roi.height not in (0, info.height)
    if not (fields["K"][0] > 0 and info.width and info.height) or cropped:  # zeros mean that it is not calibrated
        return None
    described = {"width": info.width, "height": info.height, "distortion_model": info.distortion_model}
    return CameraInfo(described | fields, "rect" in last and "unrect" not in last, shape)


def _first_messages(bag: Bag, name: str) -> list[Any]:
    return [message for _, message in islice(bag.whole_messages(name), _TRIED) if message is not None]


def _raw_name(name: str) -> str:
    return _TRANSPORT.sub("", name)
