"""The damaged frames that a run goes past."""

import logging
from typing import Self

from stereofg.errors import InputError

log = logging.getLogger(__name__)

_MOST_LISTED = 10  # stretches in the closing message; the log has them all


class Losses:
    """Logs each stretch of lost frames. If there was any, the `with` block ends in an `InputError` that lists them."""

    def __init__(self) -> None:
        self._stretches: list[range] = []
        self._causes: list[str] = []

    def add(self, index: int, cause: str) -> None:
        if self._stretches and index == self._stretches[-1].stop:
            self._stretches[-1] = range(self._stretches[-1].start, index + 1)
            return
        log.warning("Going past damage: %s", cause)
        self._stretches.append(range(index, index + 1))
        self._causes.append(cause)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if not self._stretches:
            return
        listed = [f"{lost[0]} to {lost[-1]}" if len(lost) > 1 else str(lost[0]) for lost in self._stretches]
        if len(listed) > _MOST_LISTED:
            log.warning("The lost frames are %s", ", ".join(listed))
            listed[_MOST_LISTED:] = ["..."]
        count = sum(map(len, self._stretches))
        summary = f"{count} {'frames were' if count > 1 else 'frame was'} lost ({', '.join(listed)})"
        if error is None:
            raise InputError(f"{summary}, and the rest is done: {self._causes[0]}")
        log.warning("%s", summary)
