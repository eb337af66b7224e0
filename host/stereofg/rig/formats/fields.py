"""A calibration file as named fields, whatever its syntax, and the numbers in them."""

import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from stereofg.errors import InputError
from stereofg.parameters.arrays import Doubles


@dataclass(frozen=True)
class Hints:
    """What the user knows and a file may not say."""

    unit: str | float | None = None
    cameras: tuple[int, int] | None = None
    lens: str | None = None


class Fields:
    """A mapping whose names match in any letter case, with or without underscores."""

    def __init__(self, values: Any, where: str = "") -> None:
        if not isinstance(values, dict):
            raise InputError(f"{where} holds no named values")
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

    def numbers(self, name: str, *shape: int) -> Doubles:
        """The numbers of a list, of a list of rows, of a matrix with `data`, or of a line of text."""
        value = self[name]
        if isinstance(value, dict):
            value = Fields(value, name)["data"]
        value = np.asarray(value, object).tolist() if isinstance(value, np.ndarray | tuple) else value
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
            numbers = [float(word) for word in re.findall(r"""[^\s\[\]();"']+""", re.sub(r",(\s|$)", " ", text))]
        except ValueError:
            numbers = [math.nan]
        if not all(abs(number) < 1e12 for number in numbers):
            raise InputError(f"{name}{self._where} holds {text.strip()[:40]!r}: write numbers as in -1.5 or 1e-05")
        return numbers


def _plain(name: object) -> str:
    return re.sub(r"[\s_]", "", str(name)).lower()
