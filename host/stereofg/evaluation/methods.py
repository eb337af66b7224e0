"""Whatever gives masks for a sequence: one of our methods, one of OpenCV's, or a folder of them."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Generator, Mapping
from dataclasses import dataclass, fields
from itertools import islice
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from stereofg.choices import EngineChoices, ModelChoices, RigChoices
from stereofg.errors import InputError
from stereofg.evaluation import PEERS
from stereofg.evaluation.dataset import Sequence, images_by_frame, read_labels
from stereofg.evaluation.metrics import FOREGROUND, Bytes
from stereofg.media import Display, Recording
from stereofg.media.overlap import map_ahead
from stereofg.models import model_class
from stereofg.parameters.limits import check_choice
from stereofg.run import Startup
from stereofg.run.settings import GENERAL

log = logging.getLogger(__name__)

Masks = Generator[tuple[int, Bytes], None, None]

_CHECKED_FRAMES = 5


@dataclass(frozen=True)
class Protocol:
    """How methods are run on a sequence."""

    fit: bool = False  # learn from the whole clip first
    fps: float = 30
    range_source: str = "auto"  # or "right", "depth" or "none"
    rig: RigChoices = RigChoices()  # noqa: RUF009 - frozen
    engine: EngineChoices = EngineChoices()  # noqa: RUF009


@dataclass(frozen=True)
class Method(ABC):
    name: str

    @abstractmethod
    def masks(self, sequence: Sequence, protocol: Protocol) -> Masks:
        """Frame numbers in order, with their masks. The scored frames are among them."""

    def check(self, sequence: Sequence, protocol: Protocol) -> None:  # noqa: B027 - most need nothing
        """Refuse now what would fail later."""


@dataclass(frozen=True)
class OwnMethod(Method):
    """Set up as `stereofg segment` does. A static model is trained only on the frames before the scored ones."""

    settings: Mapping[str, Any]

    def check(self, sequence: Sequence, protocol: Protocol) -> None:
        self._startup(protocol)
        _recording(sequence, protocol)

    def masks(self, sequence: Sequence, protocol: Protocol) -> Masks:
        recording = _recording(sequence, protocol)
        startup = self._startup(protocol, None if protocol.fit else self._training_frames(sequence))
        with startup.segmenter(recording.sample(_CHECKED_FRAMES), recording.fps) as segmenter:
            if protocol.fit:
                segmenter.fit_frames(recording)
            results = segmenter.stream(startup.watch(recording, segmenter))
            yield from zip(sequence.inputs, (result.mask for result in results), strict=True)

    def _startup(self, protocol: Protocol, training_frames: int | None = None) -> Startup:
        assignments = tuple(f"{name}={value}" for name, value in self.settings.items())
        choices = ModelChoices(self.name, assignments=assignments, training_frames=training_frames)
        return Startup(protocol.rig, protocol.engine, choices)

    def _training_frames(self, sequence: Sequence) -> int | None:
        if model_class(self.name).adapts:
            return None
        if not sequence.lead:
            log.warning(
                "%s has no frames before the scored ones, so the masks of %s are empty while it trains:"
                " pass --score-from or --fit",
                sequence.name,
                self.name,
            )
            return None
        return min(sequence.lead, self.settings.get("training_frames", sequence.lead))


@dataclass(frozen=True)
class Peer(Method):
    """An OpenCV subtractor with its defaults, less its shadows, under a 5x5 median."""

    def masks(self, sequence: Sequence, protocol: Protocol) -> Masks:
        cv2.setRNGSeed(0)  # KNN draws its samples at random
        subtractor = getattr(cv2, f"createBackgroundSubtractor{self.name.upper()}")()
        recording, to_bytes = Recording(sequence.folder / "input", colour=True), Display()
        for frame in recording if protocol.fit else ():
            subtractor.apply(to_bytes(frame.image))
        for number, frame in zip(sequence.inputs, recording, strict=True):
            labels = subtractor.apply(to_bytes(frame.image))
            yield number, cv2.medianBlur((labels == FOREGROUND) * np.uint8(FOREGROUND), 5)


@dataclass(frozen=True)
class ReadyMasks(Method):
    """Masks on disk, in which the upper half of the grey levels is foreground."""

    folder: Path
    alone: bool  # with one sequence, its masks may lie in `folder` itself

    def check(self, sequence: Sequence, protocol: Protocol) -> None:
        self._files(sequence)

    def masks(self, sequence: Sequence, protocol: Protocol) -> Masks:
        files = self._files(sequence)

        def read(number: int) -> tuple[int, Bytes]:
            return number, (read_labels(files[number], sequence.shape) > FOREGROUND // 2) * np.uint8(FOREGROUND)

        return map_ahead(read, sequence.truths)

    def _files(self, sequence: Sequence) -> dict[int, Path]:
        places = [self.folder / sequence.name, self.folder / sequence.folder.name, *[self.folder] * self.alone]
        place = next((place for place in places if place.is_dir()), None)
        if place is None:
            raise InputError(f"there are no masks for {sequence.name}: put them in {places[0]} or {places[1]}")
        files = images_by_frame(place, list(sequence.inputs))
        if missing := [number for number in sequence.truths if number not in files]:
            some = ", ".join(map(str, islice(missing, 3)))
            raise InputError(f"{place} lacks the masks of {len(missing)} scored frames, starting with {some}: add them")
        return files


def choose_methods(names: list[str], folders: list[Path], settings: Mapping[str, Any], *, alone: bool) -> list[Method]:
    """The methods of a run. Each of ours takes those of `settings` that it has."""
    accepted = {name: _setting_names(name) for name in names if name not in PEERS}
    for setting in settings:
        if not accepted:
            raise InputError(f"{setting} is set, but no method of this run takes settings: leave it out")
        check_choice(f"setting of {' or '.join(accepted)}", setting, sorted(set().union(*accepted.values())))
    methods: list[Method] = [
        OwnMethod(name, {key: value for key, value in settings.items() if key in accepted[name]})
        if name in accepted
        else Peer(name)
        for name in dict.fromkeys(names)
    ]
    for folder in dict.fromkeys(folders):
        if not folder.is_dir():
            raise InputError(f"{folder} is not a folder of masks: check the path")
        name = folder.resolve().name
        while name in (method.name for method in methods):
            name += "+"
        methods.append(ReadyMasks(name, folder, alone))
    return methods


def _setting_names(method: str) -> set[str]:
    return {*GENERAL, *(field.name for field in fields(model_class(method).Settings))} - {"method", "shadows"}


def _recording(sequence: Sequence, protocol: Protocol) -> Recording:
    folders = {name: sequence.folder / name for name in ("right", "depth")}
    if protocol.range_source == "auto":
        chosen = [name for name, folder in folders.items() if folder.is_dir()][:1]
    else:
        chosen = [name for name in folders if name == protocol.range_source]
    right, depth = (folder if name in chosen else None for name, folder in folders.items())
    return Recording(sequence.folder / "input", right, depth=depth, fps=protocol.fps)
