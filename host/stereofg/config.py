"""The one description of how to segment, which the API, the commands and `evaluate` all build."""

import os
from dataclasses import dataclass, field, fields
from typing import Any, Self

import numpy as np

from stereofg.backends.selection import check_backend
from stereofg.errors import InputError
from stereofg.models import DEFAULT_METHOD, model_class
from stereofg.parameters.arrays import Flags
from stereofg.parameters.limits import check_choice, check_flag, check_number
from stereofg.rig import load_calibration
from stereofg.rig.options import RigOptions

_RIG_NAMES = [each.name for each in fields(RigOptions)]
_OWN_NAMES = ["backend", "fps", "shadows", "ignore"]


@dataclass(frozen=True, kw_only=True)
class Config:
    """Checked throughout, so that a mistake is refused before any input is opened."""

    method: str
    settings: Any  # the method's own `Settings`
    rig: RigOptions = field(default_factory=RigOptions)
    backend: str = "auto"
    fps: float = 30  # of frames that come without a timestamp
    shadows: bool = False
    ignore: Flags | None = field(default=None, compare=False)
    trains_online: bool = False  # `training_frames` was given, so no run fits the model first

    def __post_init__(self) -> None:
        check_backend(self.backend)
        check_number("fps", self.fps, 1e-6, 1e6)
        check_flag("shadows", self.shadows)
        if self.ignore is not None:
            if not isinstance(self.ignore, np.ndarray) or self.ignore.ndim not in (2, 3):
                raise InputError("ignore must be an array of the frame's size, not 0 where foreground is ignored")
            object.__setattr__(self, "ignore", np.atleast_3d(self.ignore)[..., :3].any(axis=2))

    @classmethod
    def of(cls, method: Any = DEFAULT_METHOD, **options: Any) -> Self:
        """From the keywords of `Segmenter`."""
        options = {spelled(name): value for name, value in options.items()}
        for name in options:
            check_choice(f"setting of {method}", name, option_names(method))
        if isinstance(options.get("calibration"), str | os.PathLike):
            options["calibration"] = load_calibration(options["calibration"])
        rig, own = (
            {name: options.pop(name) for name in names if name in options} for names in (_RIG_NAMES, _OWN_NAMES)
        )
        settings = model_class(method).Settings(**options)
        return cls(
            method=method, settings=settings, rig=RigOptions(**rig), trains_online="training_frames" in options, **own
        )

    def options(self) -> dict[str, Any]:
        """The keywords that `of` takes."""
        own = {name: getattr(self, name) for name in ("method", *_OWN_NAMES)}
        return own | vars(self.rig) | vars(self.settings)


def option_names(method: str) -> list[str]:
    return [*(each.name for each in fields(model_class(method).Settings)), *_RIG_NAMES, *_OWN_NAMES]


def spelled(name: str) -> str:
    """An option's name as the code has it. Users may write "colour" either way."""
    return name.replace("colour", "color")
