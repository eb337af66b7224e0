"""The stated limits, and the checks that name a value which is outside its own."""

from collections.abc import Collection
from difflib import get_close_matches
from numbers import Integral, Real

from stereofg.errors import InputError

MAX_SIDE = 16384
MAX_PIXELS = 8192 * 8192
MAX_DISPARITIES = 1024
METRES_IN = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254}


def check_integer(name: str, value: object, low: int, high: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise InputError(f"{name} must be a whole number from {low} to {high}, not {value!r}")
    return int(value)


def check_number(name: str, value: object, low: float, high: float) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not low <= float(value) <= high:
        raise InputError(f"{name} must be a number from {low:g} to {high:g}, not {value!r}")
    return float(value)


def check_flag(name: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise InputError(f"{name} must be true or false, not {value!r}")
    return value


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    if value not in tuple(choices):
        names = [str(choice) for choice in choices]
        words = [choice for choice in choices if isinstance(choice, str)]
        close = get_close_matches(value, words, n=1) if isinstance(value, str) else []
        remedy = f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(names)}"
        raise InputError(f"unknown {name} {value!r}: {remedy}")


def check_frame_size(rows: int, cols: int) -> None:
    if min(rows, cols) < 1:
        raise InputError(f"the frame is empty ({cols}x{rows}): the least size is 1x1")
    if max(rows, cols) > MAX_SIDE or rows * cols > MAX_PIXELS:
        raise InputError(
            f"a {cols}x{rows} frame is over the limit of {MAX_SIDE} pixels a side and {MAX_PIXELS} in all:"
            " scale it down"
        )
