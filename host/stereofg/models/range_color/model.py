"""Estimating the background: clustering each pixel's history, and choosing one of its modes."""

from dataclasses import dataclass
from functools import partial
from math import inf, sqrt
from typing import Any

import numpy as np

from stereofg._jit.threads import run_bands
from stereofg.models.inpainting import inpainted_range
from stereofg.models.interface import Decision, Observation
from stereofg.models.range_color.clustering import COUNT, MEAN, SCATTER, add_samples, choose_modes, empty_modes
from stereofg.models.range_color.removal import CUES, Background, remove_background
from stereofg.models.static import StaticModel, StaticSettings
from stereofg.parameters.arrays import Floats
from stereofg.parameters.limits import check_number

# A mode reaches this far in each color channel, or in range. Scaling disparity by their ratio makes it a sphere.
_MODE_LEVELS = 12.0
_MODE_PIXELS = 1.5
_COLOR_SLOTS = 4


@dataclass(frozen=True, kw_only=True)
class RangeColorSettings(StaticSettings):
    coverage: float = 0.1  # T: the share of the frames that the background's mode must hold
    deviations: float = 4.0  # k: how many standard deviations from the model make foreground

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("coverage", self.coverage, 0.04, 1)
        check_number("deviations", self.deviations, 0.5, 100)


class RangeColorModel(StaticModel):
    """At each pixel, the farthest steady mode of color and range; or, without one, the commonest color."""

    Settings = RangeColorSettings
    uses_range = True

    def __init__(self, settings: RangeColorSettings, shape: tuple[int, int], channels: int) -> None:
        super().__init__(settings, shape, channels)
        self._radius = _MODE_LEVELS * sqrt(channels)
        self._levels_per_pixel = self._radius / _MODE_PIXELS
        self.state |= {
            "joint_modes": empty_modes(shape, int(1 / settings.coverage) + 1, channels + 1),
            "color_modes": empty_modes(shape, _COLOR_SLOTS, channels),
            "unknown_count": np.zeros(shape, np.int32),
            "image": np.zeros((*shape, channels), np.float32),
            "disparity": np.zeros(shape, np.float32),
            "inpainted": np.zeros(shape, np.float32),
            "sigma": np.zeros(shape, np.float32),
        }

    def cue_names(self, observation: Observation) -> tuple[str, ...]:
        return CUES

    def accumulate(self, observation: Observation) -> None:
        disparity = self._disparity(observation)
        color = observation.image.astype(np.float32)
        joint = np.dstack([color, disparity * np.float32(self._levels_per_pixel)])
        for name, samples in (("joint_modes", joint), ("color_modes", color)):
            run_bands(partial(add_samples, self.state[name], samples, self._radius), self.shape[0])
        self.state["unknown_count"] += np.isnan(disparity)

    def estimate(self) -> dict[str, Any]:
        least = max(1.0, self.settings.coverage * int(self.state["frames"]) - 1e-6)
        # Lit and shaded floor are two modes at one range, and noise must not choose between them.
        farthest = choose_modes(self.state["joint_modes"], self._radius, least, self._radius / 2)
        commonest = choose_modes(self.state["color_modes"], self._radius, 1.0, inf)
        valid = (farthest[..., COUNT] > 0) & (farthest[..., COUNT] >= self.state["unknown_count"])
        mode = np.where(valid[..., None], farthest[..., :-1], commonest)
        disparity = np.where(valid, farthest[..., -1] / self._levels_per_pixel, np.nan)
        return {
            "image": mode[..., MEAN:],
            "disparity": disparity,
            "inpainted": inpainted_range(disparity),
            "sigma": np.sqrt(mode[..., SCATTER] / (np.maximum(mode[..., COUNT] - 1, 1) * (self.channels + valid))),
        }

    def segment(self, observation: Observation) -> Decision:
        reach = np.float32(self.settings.deviations) * self.state["sigma"]
        model = Background(
            self.state["image"], self.state["disparity"], self.state["inpainted"], reach, reach / self._levels_per_pixel
        )
        return remove_background(observation.image, self._disparity(observation), model, halo=observation.from_stereo)

    def _conclude(self) -> None:
        super()._conclude()
        for spent in ("joint_modes", "color_modes"):  # nine tenths of a model file, unless they are zeros
            self.state[spent][...] = 0

    def _disparity(self, observation: Observation) -> Floats:
        return np.full(self.shape, np.nan, np.float32) if observation.disparity is None else observation.disparity
