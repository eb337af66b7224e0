"""A calibration file as named fields, whatever its syntax, and the numbers in them."""

import configparser
import json
import math
import re
from dataclasses import dataclass
from typing import Any
from xml.etree import ElementTree

import numpy as np
import yaml

from stereofg.errors import InputError
from stereofg.rig.camera import Floats

METRES_IN = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254}


@dataclass(frozen=True)
class Hints:
    """What the user knows and a file may not say."""

    unit: str | None = None
    cameras: tuple[int, int] | None = None


class Fields:
    """A mapping whose names match in any letter case, with or without underscores."""

    def __init__(self, values: Any, where: str = "") -> None:
        if not isinstance(values, dict):
            raise InputError(f"{where or 'the file'} holds no named values")
        self.values = {_plain(name): value for name, value in values.items()}
        self._where = f" in {where}" if where else ""

    def find(self, *names: str) -> str | None:
        """The first of these names that is present."""
        return next((name for name in names if _plain(name) in self.values), None)

    def __contains__(self, name: str) -> bool:
        return self.find(name) is not None

    def __getitem__(self, name: str) -> Any:
        if name not in self:
            raise InputError(f"{name} is missing{self._where}")
        return self.values[_plain(name)]

    def section(self, name: str) -> "Fields":
        return Fields(self[name], name)

    def word(self, name: str, default: str) -> str:
        value = self.values.get(_plain(name), default)
        return str(value).strip().strip('"').lower() if isinstance(value, str | int) else default

    def numbers(self, name: str, *shape: int) -> Floats:
        """The numbers of a list, of a list of rows, of a matrix with `data`, or of a line of text."""
        value = self[name]
        if isinstance(value, dict):
            value = Fields(value, name)["data"]
        rows = value if isinstance(value, list) else [value]
        cells = (cell for row in rows for cell in (row if isinstance(row, list) else [row]))
        numbers = np.array([number for cell in cells for number in self._parse(name, cell)], float)
        if shape and numbers.size != math.prod(shape):
            raise InputError(f"{name}{self._where} has {numbers.size} numbers, and needs {math.prod(shape)}")
        return numbers.reshape(shape or -1)

    def number(self, name: str, default: float | None = None) -> float:
        return default if default is not None and name not in self else float(self.numbers(name, 1)[0])

    def size(self, *names: str) -> tuple[int, int]:
        """(width, height), from one field or two."""
        width, height = self.numbers(names[0], 2) if len(names) == 1 else map(self.number, names)
        return round(width), round(height)

    def _parse(self, name: str, cell: object) -> list[float]:
        text = str(cell) if isinstance(cell, str | int | float) else type(cell).__name__
        try:
            numbers = [float(word) for word in re.findall(r"[^\s\[\]();]+", re.sub(r",(\s|$)", " ", text))]
        except ValueError:
            numbers = [math.nan]
        if not all(abs(number) < 1e12 for number in numbers):
            raise InputError(f"{name}{self._where} holds {text.strip()[:40]!r}: write numbers as in -1.5 or 1e-05")
        return numbers


def _plain(name: object) -> str:
    return re.sub(r"[\s_]", "", str(name)).lower()


def parse(text: str) -> Fields:
    """Read XML, JSON, INI, `name=value` lines or YAML. Every format's first line tells which it is."""
    lines = [line.rstrip().expandtabs(4) for line in text.splitlines()]
    content = [line.strip() for line in lines if line.strip() and not line.lstrip().startswith(("#", ";"))]
    if not content:
        raise InputError("the file is empty")
    try:
        if content[0].startswith("<"):
            return Fields(_xml_values(ElementTree.fromstring(text.strip())))
        if content[0].startswith("{"):
            return Fields(json.loads(text))
        if content[0].startswith("["):
            return Fields(_ini_values(lines))
        if re.match(r"\w+\s*=", content[0]):
            return Fields(_ini_values(["[lines]", *lines])["lines"])
        if all(re.match(r"\w+\s*:\s*[^\s\[{]", line) for line in content):  # KITTI's lines, which may be indented
            return Fields(dict(line.split(":", 1) for line in content))
        # OpenCV's first line is not YAML. The base loader passes over its tags, and leaves 1e-05 to `float`.
        body = "\n".join("" if line.lstrip().startswith("%YAML") else line for line in lines)
        return Fields(next(yaml.load_all(body, yaml.BaseLoader), None))
    except (ElementTree.ParseError, json.JSONDecodeError, configparser.Error, yaml.YAMLError, RecursionError) as error:
        raise InputError(f"the file cannot be parsed ({' '.join(str(error).split())[:200]})") from error


def _xml_values(element: ElementTree.Element) -> Any:
    return {child.tag: _xml_values(child) for child in element} if len(element) else element.text or ""


def _ini_values(lines: list[str]) -> dict[str, dict[str, str]]:
    parser = configparser.ConfigParser(interpolation=None, inline_comment_prefixes=("#",))
    parser.read_file((line.strip() for line in lines), "the file")
    return {name: dict(parser[name]) for name in parser.sections()}
