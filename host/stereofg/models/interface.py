"""What every background model takes, returns and offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from stereofg.parameters import SimilarityParameters
from stereofg.parameters.arrays import Array, Bytes, Floats

# The names in `Result.events`.
LIGHTING = "lighting"
VIEW_BLOCKED = "view_blocked"
CAMERA_MOVED = "camera_moved"
SCENE_CHANGED = "scene_changed"


@dataclass(frozen=True)
class Observation:
    """One rectified frame at the working size, with its features. A model neither changes nor keeps the arrays."""

    image: Bytes  # (rows, cols, 1 or 3)
    grey: Bytes  # (rows, cols)
    disparity: Floats | None  # pixels, NaN where unknown; a depth map comes as the disparity of a nominal rig
    descriptors: Bytes | None
    timestamp: float  # seconds, on a clock that stands while the model is frozen
    from_stereo: bool = True  # false for a depth map, whose outlines have no matching window's halo


@dataclass(frozen=True)
class Decision:
    """A model's verdict on one frame. Every picture is (rows, cols), 255 for yes and 0 for no."""

    mask: Bytes
    cues: Mapping[str, Bytes]  # what each cue or stage saw, by name
    shadows: Bytes | None = None
    events: tuple[str, ...] = ()


class BackgroundModel(ABC):
    """A model of frames of one size. All that it has learned is in `state`, which is what a model file holds."""

    Settings: ClassVar[Any]  # a frozen dataclass of JSON values that checks them in `__post_init__`
    uses_range: ClassVar[bool]
    adapts: ClassVar[bool] = False

    def __init__(self, settings: Any, shape: tuple[int, int], channels: int) -> None:
        self.settings = settings
        self.shape = shape
        self.channels = channels
        # Subclasses allocate every array here, at its final shape and type; loading checks a file against them.
        self.state: dict[str, Array] = {}

    @staticmethod
    def similarity(settings: Any) -> SimilarityParameters | None:
        """The descriptors that a model with these settings needs."""
        return None

    @staticmethod
    def descriptor_interval(settings: Any) -> int:
        """One in how many frames needs them while the model learns. When it is frozen, every frame has them."""
        return 1

    @property
    @abstractmethod
    def trained(self) -> bool:
        """Whether masks are more than empty."""

    @abstractmethod
    def cue_names(self, observation: Observation) -> tuple[str, ...]:
        """The keys of the `cues` of this frame's decision."""

    def nothing(self, observation: Observation, events: tuple[str, ...] = ()) -> Decision:
        """The decision on a frame that cannot be judged."""
        mask, *cues = np.zeros((1 + len(names := self.cue_names(observation)), *self.shape), np.uint8)
        return Decision(mask, dict(zip(names, cues, strict=True)), events=events)

    @abstractmethod
    def relevel(self, gain: float, offset: float, observation: Observation) -> None:
        """From `observation` on, each byte is `gain * byte + offset`. A static model is told only while it trains."""

    @abstractmethod
    def fit(self, observations: Iterable[Observation]) -> None:
        """Learn a new model from a recording, in one pass and in bounded memory. There is at least one frame."""

    @abstractmethod
    def process(self, observation: Observation, *, learn: bool) -> Decision:
        """Segment one frame. Without `learn`, no byte of `state` changes."""

    @abstractmethod
    def background(self) -> tuple[Bytes, Floats]:
        """The background's image (rows, cols, channels) and its disparity, NaN where unknown."""
