"""Keeping one live source running: a thread reads it, and it is reopened when it fails, stalls or freezes."""

import logging
import threading
import time
from collections import deque
from collections.abc import Generator
from contextlib import closing
from typing import NamedTuple, Protocol

import numpy as np

from stereofg.errors import InputError
from stereofg.parameters.arrays import Array

log = logging.getLogger(__name__)

_KEPT = 8  # frames, among which the other camera's frame can find its partner
_LONGEST_RETRY = 5.0  # seconds
_LONGEST_PATIENCE = 3600.0
_MOST_READERS = 4  # a driver's call cannot be interrupted, so a reader that hangs in one is left behind
OPENING_TIMEOUTS = 3  # opening takes longer than a frame: a stream must reach a key frame


class Capture(NamedTuple):
    image: Array
    time: float  # on the clock of `time.monotonic`


class SourceLost(Exception):
    """A source cannot be opened or has stopped. The message gives the cause, and holds no credentials."""


class Source(Protocol):
    name: str

    def captures(self) -> Generator[Capture, None, None]:
        """Open the source and yield its frames as they come, until `SourceLost`."""


class Feed:
    """The last few frames of a source. `arrived` guards all of its attributes, and is notified of each change."""

    def __init__(self, source: Source, arrived: threading.Condition, events: deque[str], timeout: float) -> None:
        self.source = source
        self.waiting: deque[Capture] = deque(maxlen=_KEPT)
        self.received = 0
        self.period = 1 / 30  # seconds between frames, as measured
        self.trouble: str | None = None
        self._arrived, self._events, self._timeout = arrived, events, timeout
        self._failure: Exception | None = None
        self._readers: list[threading.Thread] = []
        self._last: Capture | None = None
        self._patience = timeout
        self._changed = self._deadline = 0.0
        self._dismissed = threading.Event()
        self._start_reader()

    def watch(self) -> None:
        """Replace a reader that has stalled, and raise what reopening cannot mend."""
        if time.monotonic() > self._deadline:
            self._lose(f"no frame came for {self._timeout:g} s")
            self._readers = [reader for reader in self._readers if reader.is_alive()]
            if len(self._readers) < _MOST_READERS and not self._failure:
                self._start_reader()
        if self._failure:
            raise self._failure

    def close(self) -> None:
        self._dismissed.set()
        self._readers[-1].join(1)

    def _start_reader(self) -> None:
        self._dismissed.set()
        self._dismissed = threading.Event()
        self._deadline = time.monotonic() + OPENING_TIMEOUTS * self._timeout
        self._readers.append(threading.Thread(target=self._run, args=[self._dismissed], name="feed", daemon=True))
        self._readers[-1].start()

    def _run(self, dismissed: threading.Event) -> None:
        pause = 0.0
        while not dismissed.wait(pause) and not self._failure:
            before = self.received
            try:
                self._read(dismissed)
            except Exception as error:
                pause = min(max(0.1, 2 * pause * (self.received == before)), _LONGEST_RETRY)
                with self._arrived:
                    if dismissed.is_set():
                        return
                    self._deadline = time.monotonic() + pause + OPENING_TIMEOUTS * self._timeout
                    if isinstance(error, SourceLost):
                        self._lose(str(error))
                    else:
                        self._failure = error
                    self._arrived.notify_all()

    def _read(self, dismissed: threading.Event) -> None:
        self._changed = time.monotonic()
        with closing(self.source.captures()) as captures:
            for capture in captures:
                if dismissed.is_set():
                    return
                self._check_moving(capture)
                self._offer(capture)

    def _check_moving(self, capture: Capture) -> None:
        """Sensor noise changes every real frame. A black night does not, so each vain reopening waits longer."""
        now = time.monotonic()
        if self._last is None or not np.array_equal(capture.image, self._last.image):
            self._changed, self._patience = now, self._timeout
        elif now - self._changed > self._patience:
            waited, self._patience = self._patience, min(4 * self._patience, _LONGEST_PATIENCE)
            raise SourceLost(f"its picture was frozen for {waited:g} s")

    def _offer(self, capture: Capture) -> None:
        with self._arrived:
            if self.trouble:
                log.info("%s is back", self.source.name)
                self._events.append("source_restored")
            elif self._last:
                self.period += 0.1 * (min(max(capture.time - self._last.time, 1e-3), 4 * self.period) - self.period)
            self.trouble, self._last, self._deadline = None, capture, time.monotonic() + self._timeout
            self.received += 1
            self.waiting.append(capture)
            self._arrived.notify_all()

    def _lose(self, cause: str) -> None:
        if not self.received:
            self._failure = self._failure or InputError(f"cannot open {self.source.name}: {cause}")
            return
        if not self.trouble:
            self._events.append("source_lost")
        if (trouble := f"{self.source.name}: {cause}") != self.trouble:
            log.warning("%s; reopening it", trouble)
        self.trouble = trouble
