"""The model file: an `.npz` of a format version, a JSON header and plain arrays, all by name."""

import json
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from stereofg.errors import InputError
from stereofg.frames import Clock, FrameFormat, Levels
from stereofg.media.drafts import replacing
from stereofg.models import model_class
from stereofg.models.intake import Source
from stereofg.models.interface import BackgroundModel
from stereofg.models.migration import MIGRATIONS, Arrays, Header
from stereofg.parameters import StereoParameters
from stereofg.parameters.limits import check_choice, check_flag, check_integer
from stereofg.rig import Calibration
from stereofg.rig.options import RigOptions
from stereofg.rig.readings import DOUBTS, Reading
from stereofg.rig.setup import RigSetup

FORMAT_VERSION = len(MIGRATIONS) + 1
_PREFIX = "model."
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError)
_MISSHAPEN = (AttributeError, LookupError, TypeError, ValueError)


@dataclass
class Learned:
    """All that a segmenter has taken from its frames."""

    source: Source | None = None
    model: BackgroundModel | None = None
    clock: Clock = Clock()  # noqa: RUF009 - frozen
    frozen: bool = False


def write_model(path: str | os.PathLike[str], options: dict[str, Any], learned: Learned) -> None:
    """`options` are those of `Segmenter`. Of a frozen model, only what frames do not change is written."""
    options = {name: value for name, value in options.items() if name != "backend"}
    ignore, calibration = options.pop("ignore"), options.pop("calibration")
    header = {
        "options": options,
        "calibration": calibration and calibration.to_dict(),
        "source": learned.source and _source_values(learned.source, learned.frozen),
        "has_model": learned.model is not None,
        "frozen": learned.frozen,
        "clock": {"learning_time": learned.clock.learning_time} if learned.frozen else vars(learned.clock),
    }
    contents: dict[str, Any] = {
        "format_version": np.array(FORMAT_VERSION),
        "header": np.array(json.dumps(header, default=lambda scalar: scalar.item())),
    }
    for name, array in learned.model.state.items() if learned.model else ():
        # One that is all zero, such as a spent training summary, is a single 0.
        contents[_PREFIX + name] = array if array.any() else np.zeros((), array.dtype)
    if ignore is not None:
        contents["ignore"] = ignore
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez(file, **contents)


@dataclass(frozen=True)
class ModelFile:
    header: Header
    arrays: Arrays

    def options(self) -> dict[str, Any]:
        calibration = self.header["calibration"]
        return self.header["options"] | {
            "calibration": None if calibration is None else Calibration.from_dict(calibration),
            "ignore": self.arrays.get("ignore"),
        }

    def learned(self, rig: RigOptions, settings: Any) -> Learned:
        """`rig` and `settings` are those that `options` describe."""
        header = self.header
        source = None if header["source"] is None else _source_from(header["source"], rig)
        model = None
        if check_flag("has_model", header["has_model"]):
            if source is None:
                raise ValueError("it has a background but no frame size")
            method = model_class(header["options"]["method"])
            model = method(settings, source.rig.geometry.shape, source.format.channels)
            self._restore(model.state)
        return Learned(source, model, Clock(**header["clock"]), check_flag("frozen", header["frozen"]))

    def _restore(self, state: Arrays) -> None:
        for name, blank in state.items():
            saved = self.arrays[_PREFIX + name]
            if saved.shape not in (blank.shape, ()) or saved.dtype != blank.dtype:
                raise ValueError(f"{name} is {saved.dtype} {saved.shape}, not {blank.dtype} {blank.shape}")
            if saved.shape or saved or blank.any():  # zeros that nobody has written to take no memory
                blank[...] = saved


@contextmanager
def reading_model(path: str | os.PathLike[str]) -> Iterator[ModelFile]:
    """Give a file in today's format. Whatever the block finds missing or misshapen is reported as damage."""
    try:
        file = Path(path).open("rb")  # noqa: SIM115
    except OSError as error:
        raise InputError(f"cannot open the model {path}: {error.strerror}") from error
    try:
        with file, np.lib.npyio.NpzFile(file) as archive:
            version = check_integer("its format", archive["format_version"].item(), 1, 2**31)
            if version <= FORMAT_VERSION:
                arrays = dict(archive)
                header = json.loads(arrays["header"].item())
                for migrate in MIGRATIONS[version - 1 :]:
                    header, arrays = migrate(header, arrays)
                yield ModelFile(header, arrays)
                return
    except (*_DAMAGE, *_MISSHAPEN) as error:
        raise InputError(f"{path} is truncated, damaged or not a stereofg model ({error})") from error
    raise InputError(
        f"{path} was saved by a newer version (format {version}, and this one reads {FORMAT_VERSION}): upgrade stereofg"
    )


def _source_values(source: Source, frozen: bool) -> dict[str, Any]:
    rig = source.rig
    return {
        "format": asdict(source.format),
        "working_width": rig.geometry.shape[1],
        "vertical_offset": rig.geometry.vertical_offset,
        "stereo": asdict(rig.stereo),
        "reading": asdict(rig.reading),
        "doubts": rig.doubts,
        "waited": None if frozen or rig.settled else rig.waited,  # None once the rig is settled
        "learned": source.learned,
    }


def _source_from(values: dict[str, Any], options: RigOptions) -> Source:
    """Whatever was settled stays so. The views are checked again, since they may now come from another rig."""
    levels, waited = values["format"]["levels"], values["waited"]
    frames = FrameFormat(**values["format"] | {"levels": None if levels is None else Levels(**levels)})
    chosen = replace(options, working_width=values["working_width"], vertical_offset=values["vertical_offset"])
    size, doubts = values["reading"]["size"], tuple(values["doubts"])
    reading = Reading(**values["reading"] | {"size": None if size is None else tuple(size)})
    for doubt in doubts:
        check_choice("doubt about the calibration", doubt, DOUBTS)
    rig = replace(
        RigSetup.start(chosen, frames, reading if waited is None else None, doubts),
        options=options,
        stereo=StereoParameters(**values["stereo"]),
        settled=waited is None,
        waited=0 if waited is None else check_integer("waited", waited, 0, 2**63),
    )
    return Source(frames, rig, check_integer("learned", values["learned"], 0, 2**63))
