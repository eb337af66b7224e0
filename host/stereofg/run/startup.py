"""From the user's choices and the first frames to a segmenter."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

import cv2

from stereofg.backends.selection import check_backend
from stereofg.choices import EngineChoices, ModelChoices, RigChoices
from stereofg.errors import InputError
from stereofg.images import Frame, check_image
from stereofg.media import read_image
from stereofg.models import DEFAULT_METHOD, model_class
from stereofg.parameters.limits import check_choice
from stereofg.run.rig import RigPlan, checked, chosen_calibration, plan_rig
from stereofg.run.settings import GENERAL, given_settings
from stereofg.segmenter import Segmenter
from stereofg.threads import set_threads

log = logging.getLogger(__name__)

_LONGEST_WAIT = 256  # frames between two tries of a rig check that has found nothing to match


def start_engine(choices: EngineChoices) -> None:
    check_backend(choices.backend)
    if choices.threads is not None:
        set_threads(choices.threads)
    cv2.setNumThreads(1)  # its pool spins between calls, on the cores that the kernels and the codecs need


class Startup:
    """Checks every choice at once, before any input is opened; `segmenter` then needs a few frames."""

    def __init__(self, rig: RigChoices, engine: EngineChoices, model: ModelChoices) -> None:
        start_engine(engine)
        options = asdict(rig) | asdict(engine) | asdict(model)
        self.settings = given_settings(model, {name: options[name] for name in (*GENERAL, "hold", "training_frames")})
        self.files: list[Path] = [*rig.calibration, *filter(None, (model.settings, model.ignore))]
        self._backend = engine.backend
        self._ignore = check_image(read_image(model.ignore), str(model.ignore)) if model.ignore else None
        self._loaded = Segmenter.load(model.model, engine.backend) if model.model else None
        self._plan: RigPlan | None = None
        method = self.settings.get("method", self._loaded.method if self._loaded else DEFAULT_METHOD)
        names = [*GENERAL, *(field.name for field in fields(model_class(method).Settings))]
        for name, value in self.settings.items():
            check_choice(f"setting of {method}", name, names)
            if value is None:
                raise InputError(f"{name} has no value: give one, or leave the setting out")
        check_choice("value of shadows", self.settings.get("shadows", False), (False, True))
        Segmenter(**self.settings | {"method": method})  # refuses a value that is out of range
        self._rig = replace(rig, **{name: value for name, value in self.settings.items() if hasattr(rig, name)})
        if self._loaded:
            self._check_against(self._loaded)

    def segmenter(self, opening: Iterable[Frame], fps: float) -> Segmenter:
        """The model file's segmenter, or a new one that suits these few frames. The rig is checked on them."""
        segmenter = self._loaded
        if segmenter is None:
            self._plan = plan = plan_rig(self._rig, opening)
            chosen: dict[str, Any] = {
                "calibration": plan.geometry.calibration,
                "working_width": plan.geometry.shape[1],
                "vertical_offset": plan.geometry.vertical_offset,
                "disparities": plan.disparities,
            }
            segmenter = Segmenter(backend=self._backend, fps=fps, **chosen | self.settings)
        elif segmenter.geometry and self._rig.check:
            plan = RigPlan(segmenter.geometry, segmenter.stereo.disparities)
            self._plan = checked(plan, opening, shift=False, widen=False)
        if self._ignore is not None:
            segmenter.ignore = self._ignore
        segmenter.shadows = bool(self.settings.get("shadows", segmenter.shadows))
        return segmenter

    def watch(self, frames: Iterable[Frame], segmenter: Segmenter) -> Iterator[Frame]:
        """Pass frames on. If the opening ones were dark or blank, go on with the rig check now and then."""
        shift = self._loaded is None and self._rig.vertical_offset is None
        due = 0
        for count, frame in enumerate(frames):
            if self._plan and self._plan.check and count == due:
                self._plan = checked(self._plan, [frame], shift=shift, widen=False)
                if self._plan.geometry.vertical_offset != segmenter.vertical_offset:
                    segmenter.vertical_offset = self._plan.geometry.vertical_offset
                due += min(due + 1, _LONGEST_WAIT)
            yield frame
        if self._plan and self._plan.check:
            log.warning("The rig could not be checked: the views had too few points in common")

    def _check_against(self, loaded: Segmenter) -> None:
        """A model file holds every parameter. A choice may repeat one, but not change it."""
        saved = asdict(loaded.settings) | asdict(loaded.stereo)
        saved |= {name: getattr(loaded, name) for name in ("method", "working_width", "vertical_offset")}
        for name, value in self.settings.items():
            if name != "shadows" and value != saved[name]:
                raise InputError(f"the model was made with {name} {saved[name]}, not {value}: leave out one of the two")
        if self._rig.calibration and chosen_calibration(self._rig) != loaded.calibration:
            raise InputError("the model was not made with this calibration: leave out --calibration or --model")
