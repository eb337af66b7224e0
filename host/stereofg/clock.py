"""A segmenter's two times: that of its frames, and the time for which its model has been learning."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Clock:
    frames: int = 0
    timestamp: float = 0.0  # of the last frame
    learning_time: float = 0.0
    running: bool = False  # whether the last frame was learned, so that the time since it counts

    def after(self, timestamp: float | None, fps: float, *, learn: bool) -> "Clock":
        if timestamp is None:
            timestamp = self.timestamp + 1 / fps if self.frames else 0.0
        elapsed = max(timestamp - self.timestamp, 0.0) if learn and self.running else 0.0
        return Clock(self.frames + 1, timestamp, self.learning_time + elapsed, learn)

    def saved(self, *, frozen: bool) -> dict[str, Any]:
        """What a model file holds. Of a frozen model that is only what frames do not change."""
        return {"learning_time": self.learning_time} if frozen else vars(self)
