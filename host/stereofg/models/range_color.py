"""Background estimation and removal based on range and color (Gordon, Darrell, Harville and Woodfill, 1999)."""

from dataclasses import dataclass
from functools import partial
from math import inf, sqrt
from typing import Any

import numpy as np

from stereofg.models.clustering import COUNT, MEAN, SCATTER, add_samples, choose_modes, empty_modes
from stereofg.models.interface import Decision, Observation, Range
from stereofg.models.removal import Background, remove_background, surmise_range
from stereofg.models.static import StaticModel, StaticSettings
from stereofg.parameters.limits import check_number
from stereofg.threads import run_bands

# A mode reaches this far in each colour channel, or in range. Scaling disparity by their ratio makes it a sphere.
_MODE_LEVELS = 12.0
_MODE_PIXELS = 1.5
_COLOUR_SLOTS = 4


@dataclass(frozen=True, kw_only=True)
class RangeColorSettings(StaticSettings):
    coverage: float = 0.1  # T: the share of the frames that the background's mode must hold
    deviations: float = 4.0  # k: how many standard deviations from the model make foreground

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("coverage", self.coverage, 0.04, 1)
        check_number("deviations", self.deviations, 0.5, 100)


class RangeColorModel(StaticModel):
    """At each pixel, the farthest steady mode of colour and range; or, without one, the commonest colour."""

    Settings = RangeColorSettings
    uses_range = True

    def __init__(self, settings: RangeColorSettings, shape: tuple[int, int], channels: int) -> None:
        super().__init__(settings, shape, channels)
        self._radius = _MODE_LEVELS * sqrt(channels)
        self._levels_per_pixel = self._radius / _MODE_PIXELS
        self.state |= {
            "joint_modes": empty_modes(shape, int(1 / settings.coverage) + 1, channels + 1),
            "colour_modes": empty_modes(shape, _COLOUR_SLOTS, channels),
            "unknown_count": np.zeros(shape, np.int32),
            "image": np.zeros((*shape, channels), np.float32),
            "disparity": np.zeros(shape, np.float32),
            "surmise": np.zeros(shape, np.float32),
            "sigma": np.zeros(shape, np.float32),
        }

    def accumulate(self, observation: Observation) -> None:
        disparity = self._disparity(observation)
        colour = observation.image.astype(np.float32)
        joint = np.dstack([colour, disparity * np.float32(self._levels_per_pixel)])
        for name, samples in (("joint_modes", joint), ("colour_modes", colour)):
            run_bands(partial(add_samples, self.state[name], samples, self._radius), self.shape[0])
        self.state["unknown_count"] += np.isnan(disparity)

    def estimate(self) -> dict[str, Any]:
        least = max(1.0, self.settings.coverage * int(self.state["frames"]) - 1e-6)
        # Lit and shaded floor are two modes at one range, and noise must not choose between them.
        farthest = choose_modes(self.state["joint_modes"], self._radius, least, self._radius / 2)
        commonest = choose_modes(self.state["colour_modes"], self._radius, 1.0, inf)
        valid = (farthest[..., COUNT] > 0) & (farthest[..., COUNT] >= self.state["unknown_count"])
        mode = np.where(valid[..., None], farthest[..., :-1], commonest)
        disparity = np.where(valid, farthest[..., -1] / self._levels_per_pixel, np.nan)
        return {
            "image": mode[..., MEAN:],
            "disparity": disparity,
            "surmise": surmise_range(disparity),
            "sigma": np.sqrt(mode[..., SCATTER] / (np.maximum(mode[..., COUNT] - 1, 1) * (self.channels + valid))),
        }

    def segment(self, observation: Observation) -> Decision:
        reach = np.float32(self.settings.deviations) * self.state["sigma"]
        model = Background(
            self.state["image"], self.state["disparity"], self.state["surmise"], reach, reach / self._levels_per_pixel
        )
        return remove_background(observation.image, self._disparity(observation), model, halo=observation.from_stereo)

    def _conclude(self) -> None:
        super()._conclude()
        for spent in ("joint_modes", "colour_modes"):  # nine tenths of a model file, unless they are zeros
            self.state[spent][...] = 0

    def _disparity(self, observation: Observation) -> Range:
        return np.full(self.shape, np.nan, np.float32) if observation.disparity is None else observation.disparity
