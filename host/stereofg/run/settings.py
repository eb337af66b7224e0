"""The segmenter's arguments as the user gave them: in a file, by `--set`, or by options of their own."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from stereofg.choices import ModelChoices
from stereofg.errors import InputError
from stereofg.textfiles import read_values

# Those that do not depend on the method.
GENERAL = ("method", "disparities", "aggregation", "working_width", "vertical_offset", "shadows")

_WORDS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False, "none": None, "null": None}


def given_settings(choices: ModelChoices, options: Mapping[str, object]) -> dict[str, Any]:
    """`--set` overrules the file, and `options` that are not None overrule both."""
    written = _from_file(choices.settings) if choices.settings else []
    for assignment in choices.assignments:
        name, equals, value = assignment.partition("=")
        if not equals:
            raise InputError(f"--set takes NAME=VALUE, not {assignment!r}")
        written.append((name, value))
    settings = {"_".join(name.lower().replace("-", " ").split()): _typed(value) for name, value in written}
    return settings | {name: value for name, value in options.items() if value is not None}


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
