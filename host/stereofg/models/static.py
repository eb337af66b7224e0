"""The training that both papers' methods share: learn once, then never again."""

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from stereofg.models.interface import BackgroundModel, Decision, Observation
from stereofg.parameters.arrays import Bytes, Floats
from stereofg.parameters.limits import check_integer


@dataclass(frozen=True, kw_only=True)
class StaticSettings:
    training_frames: int = 60

    def __post_init__(self) -> None:
        check_integer("training_frames", self.training_frames, 1, 10**9)


class StaticModel(BackgroundModel):
    """A model learned from `fit`, or else from the first `training_frames` frames, whose masks are empty.

    Subclasses keep their training summary in `state` too, so that a model saved during training resumes exactly.
    """

    def __init__(self, settings: Any, shape: tuple[int, int], channels: int) -> None:
        super().__init__(settings, shape, channels)
        self.state |= {"frames": np.zeros((), np.int64), "trained": np.zeros((), np.bool_)}

    @abstractmethod
    def accumulate(self, observation: Observation) -> None:
        """Add a frame to the training summary. `state["frames"]` counts the frames before it."""

    @abstractmethod
    def estimate(self) -> dict[str, Any]:
        """The entries of `state` that follow from the summary, with "image" and perhaps "disparity" among them."""

    @abstractmethod
    def segment(self, observation: Observation) -> Decision:
        """Compare a frame with the trained model."""

    @property
    def trained(self) -> bool:
        return bool(self.state["trained"])

    def relevel(self, gain: float, offset: float, observation: Observation) -> None:
        """Training starts again, since what was clipped or crushed under the old levels cannot be converted."""
        for array in self.state.values():
            array[...] = 0

    def fit(self, observations: Iterable[Observation]) -> None:
        for observation in observations:
            self._learn(observation)
        self._conclude()

    def process(self, observation: Observation, *, learn: bool) -> Decision:
        if self.trained:
            return self.segment(observation)
        if learn:
            self._learn(observation)
            if self.state["frames"] >= self.settings.training_frames:
                self._conclude()
        return self.nothing(observation)

    def background(self) -> tuple[Bytes, Floats]:
        model = self.state if self.trained else self.estimate()
        return model["image"].round().astype(np.uint8), model.get("disparity", np.full(self.shape, np.nan, np.float32))

    def _learn(self, observation: Observation) -> None:
        self.accumulate(observation)
        self.state["frames"] += 1

    def _conclude(self) -> None:
        for name, value in self.estimate().items():
            self.state[name][...] = value
        self.state["trained"][...] = True
