"""The segmenter's keywords as the user gave them: in a file, by `--set`, or by options of their own."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2

from stereofg._jit.threads import set_threads
from stereofg.config import Config, option_names, spelled
from stereofg.errors import InputError
from stereofg.frames import check_image
from stereofg.media import read_image
from stereofg.media.text import read_values
from stereofg.parameters.limits import check_choice
from stereofg.rig import load_calibration
from stereofg.segmenter import Segmenter

_WORDS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False, "none": None, "null": None}
_NOT_TEXT = ("calibration", "ignore")  # they are read from files, through options of their own
_FREE = ("backend", "fps", "shadows", "ignore", "check")  # what a run may change in a saved model


def keywords(
    settings: Path | None = None,
    assignments: Iterable[str] = (),
    calibration: tuple[Path, ...] = (),
    calibration_unit: float | None = None,
    calibration_lens: str | None = None,
    calibration_size: tuple[int, int] | None = None,
    calibration_cameras: tuple[int, int] | None = None,
    ignore: Path | None = None,
    threads: int | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Read the files that the options name. `--set` overrules the settings file, and other options overrule both."""
    if threads is not None:
        set_threads(threads)
    cv2.setNumThreads(1)  # its pool spins between calls, on the cores that the kernels and the codecs need
    given = _written(settings, assignments) | {name: value for name, value in options.items() if value is not None}
    if calibration:
        given["calibration"] = load_calibration(
            *calibration,
            unit=calibration_unit,
            size=calibration_size,
            lens=calibration_lens,
            cameras=calibration_cameras,
        )
    if ignore:
        given["ignore"] = check_image(read_image(ignore), str(ignore))
    return given


def named_files(options: dict[str, Any]) -> list[Path]:
    """The files that `keywords` reads, which no output may replace."""
    return [*options.get("calibration", ()), *filter(None, map(options.get, ("settings", "ignore")))]


def open_segmenter(given: dict[str, Any], model: Path | None, fps: float) -> Segmenter:
    """A new segmenter, or that of a model file. Such a file holds every parameter, which an option may only repeat."""
    if model is None:
        return Segmenter.from_config(Config.of(**{"fps": fps} | given))
    loaded = Segmenter.load(model, check=given.get("check"))
    asked = loaded.config.options()
    saved = dict(asked)
    if loaded.source:
        rig = loaded.source.rig
        saved |= {"working_width": rig.geometry.shape[1], "vertical_offset": rig.geometry.vertical_offset}
        saved |= {"disparities": rig.stereo.disparities, "rectified": rig.reading.rectified}
    for name, value in given.items():
        check_choice(f"setting of {saved['method']}", name, ["method", *option_names(saved["method"])])
        if name == "calibration" and value != saved[name]:
            raise InputError("the model was not made with this calibration: leave out --calibration or --model")
        if name not in _FREE and value not in (asked[name], saved[name]):
            raise InputError(f"the model was made with {name} {saved[name]}, not {value}: leave out one of the two")
    loaded.frozen &= loaded.trained  # or it would never detect anything
    changes = {name: given[name] for name in _FREE if name in given and name != "check"}
    return Segmenter.from_config(replace(loaded.config, **changes), loaded.learned)


def _written(path: Path | None, assignments: Iterable[str]) -> dict[str, Any]:
    pairs = _from_file(path) if path else []
    for assignment in assignments:
        name, equals, value = assignment.partition("=")
        if not equals:
            raise InputError(f"--set takes NAME=VALUE, not {assignment!r}")
        pairs.append((name, value))
    written = {spelled("_".join(name.lower().replace("-", " ").split())): _typed(value) for name, value in pairs}
    for name, typed in written.items():
        if name in _NOT_TEXT:
            raise InputError(f"{name} is not a setting: pass --{name}")
        if typed is None:
            raise InputError(f"{name} has no value: give one, or leave the setting out")
    return written


def _from_file(path: Path) -> list[tuple[str, Any]]:
    """The file's pairs. Section headings only group them."""
    pairs: list[tuple[str, Any]] = []
    for name, value in read_values(path, "settings").items():
        pairs += value.items() if isinstance(value, dict) else [(name, value)]
    if nested := [name for name, value in pairs if isinstance(value, dict | list)]:
        raise InputError(f"{nested[0]} in {path} must be one number or word")
    return pairs


def _typed(value: object) -> object:
    text = str(value).strip().strip("\"'").lower()
    with suppress(ValueError):
        number = float(text)
        return int(number) if number.is_integer() else number
    return _WORDS.get(text, text)
