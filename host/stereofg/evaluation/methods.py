"""Whatever gives masks for a sequence: one of our methods, one of OpenCV's, or a folder of them."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from stereofg.app.loop import Progress, Source, run
from stereofg.config import Config, option_names
from stereofg.errors import InputError
from stereofg.evaluation import PEERS
from stereofg.evaluation.dataset import Sequence, images_by_frame, read_labels
from stereofg.evaluation.metrics import FOREGROUND
from stereofg.media import Display, Recording
from stereofg.media.overlap import map_ahead
from stereofg.media.recording import NumberedFrame
from stereofg.models import model_class
from stereofg.parameters.arrays import Bytes
from stereofg.parameters.limits import check_choice
from stereofg.result import Result
from stereofg.segmenter import Segmenter

log = logging.getLogger(__name__)

Emit = Callable[[int, Bytes], None]  # takes a frame's number and its mask


@dataclass(frozen=True)
class Protocol:
    """How methods are run on a sequence."""

    fit: bool = False  # learn from the whole clip first
    fps: float = 30
    range_source: str = "auto"  # or "right", "depth" or "none"


@dataclass(frozen=True)
class Method(ABC):
    name: str

    @abstractmethod
    def run(self, sequence: Sequence, protocol: Protocol, count: int, emit: Emit, progress: Progress) -> None:
        """Emit the masks of the first `count` frames in order, or at least of those that are scored."""

    def check(self, sequence: Sequence, protocol: Protocol) -> None:  # noqa: B027 - most need nothing
        """Refuse now what would fail later."""


@dataclass(frozen=True)
class OwnMethod(Method):
    """One of ours. Without a fit, a static model is trained only on the frames before the scored ones."""

    config: Config

    def check(self, sequence: Sequence, protocol: Protocol) -> None:
        _recording(sequence, protocol)

    def run(self, sequence: Sequence, protocol: Protocol, count: int, emit: Emit, progress: Progress) -> None:
        recording, numbers = _recording(sequence, protocol), list(sequence.inputs)

        def sink(item: NumberedFrame, result: Result) -> None:
            emit(numbers[item.index], result.mask)

        with Segmenter.from_config(self.config if protocol.fit else self._causal(sequence)) as segmenter:
            source = Source(islice(recording.numbered(), count), count, recording.sample)
            run(segmenter, source, [sink], fit_frames=len(recording) if protocol.fit else 0, progress=progress)

    def _causal(self, sequence: Sequence) -> Config:
        config = self.config
        if model_class(self.name).adapts:
            return config
        if not sequence.lead:
            log.warning(
                "%s has no frames before the scored ones, so the masks of %s are empty while it trains:"
                " pass `score_from` or `fit`",
                sequence.name,
                self.name,
            )
            return config
        frames = min(sequence.lead, config.settings.training_frames) if config.trains_online else sequence.lead
        return replace(config, settings=replace(config.settings, training_frames=frames))


@dataclass(frozen=True)
class Peer(Method):
    """An OpenCV subtractor with its defaults, less its shadows, under a 5x5 median."""

    def run(self, sequence: Sequence, protocol: Protocol, count: int, emit: Emit, progress: Progress) -> None:
        cv2.setRNGSeed(0)  # KNN draws its samples at random
        subtractor = getattr(cv2, f"createBackgroundSubtractor{self.name.upper()}")()
        recording, to_bytes = Recording(sequence.folder / "input", color=True), Display()
        for frame in recording if protocol.fit else ():
            subtractor.apply(to_bytes(frame.image))
        for number, frame in progress(islice(zip(sequence.inputs, recording, strict=True), count), "Segmenting", count):
            labels = subtractor.apply(to_bytes(frame.image))
            emit(number, cv2.medianBlur((labels == FOREGROUND) * np.uint8(FOREGROUND), 5))


@dataclass(frozen=True)
class ReadyMasks(Method):
    """Masks on disk, in which the upper half of the grey levels is foreground."""

    folder: Path
    alone: bool  # with one sequence, its masks may lie in `folder` itself

    def check(self, sequence: Sequence, protocol: Protocol) -> None:
        self._files(sequence)

    def run(self, sequence: Sequence, protocol: Protocol, count: int, emit: Emit, progress: Progress) -> None:
        files = self._files(sequence)

        def read(number: int) -> tuple[int, Bytes]:
            return number, (read_labels(files[number], sequence.shape) > FOREGROUND // 2) * np.uint8(FOREGROUND)

        with closing(map_ahead(read, sequence.truths)) as masks:
            for number, mask in progress(masks, "Reading", len(sequence.truths)):
                emit(number, mask)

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
    accepted = {name: set(option_names(name)) - {"shadows", "fps"} for name in names if name not in PEERS}
    for setting in settings.keys() - {"backend"}:
        if not accepted:
            raise InputError(f"{setting} is set, but no method of this run takes settings: leave it out")
        check_choice(f"setting of {' or '.join(accepted)}", setting, sorted(set().union(*accepted.values())))
    methods: list[Method] = [
        OwnMethod(name, Config.of(name, **{key: value for key, value in settings.items() if key in accepted[name]}))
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


def _recording(sequence: Sequence, protocol: Protocol) -> Recording:
    folders = {name: sequence.folder / name for name in ("right", "depth")}
    if protocol.range_source == "auto":
        chosen = [name for name, folder in folders.items() if folder.is_dir()][:1]
    else:
        chosen = [name for name in folders if name == protocol.range_source]
    right, depth = (folder if name in chosen else None for name, folder in folders.items())
    return Recording(sequence.folder / "input", right, depth=depth, fps=protocol.fps)
