"""Outputs that grow frame by frame, and the rules that keep earlier work and the inputs safe.

An output is written under a hidden name and takes its place when its `with` block ends. It removes nothing that it
does not replace, unless it is told to `overwrite`. If the block fails, what was done is kept too: in place if that
replaces nothing, and otherwise beside it, as NAME.partial.
"""

import logging
import os
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Self

from stereofg.errors import InputError
from stereofg.media.drafts import claiming
from stereofg.media.stills import IMAGE_SUFFIXES, PathLike, check_suffix

log = logging.getLogger(__name__)


def check_outputs(outputs: Mapping[str, PathLike | None], inputs: Iterable[PathLike]) -> None:
    """Refuse outputs, named by their options, that would replace an input or each other, or lie among input frames."""
    files = [Path(path) for path in inputs]
    identities = {_identity(file) for file in files} - {None}
    folders = set(map(_identity, {file.parent for file in files if file.suffix.lower() in IMAGE_SUFFIXES})) - {None}
    taken: dict[Path, str] = {}
    for option, given in outputs.items():
        if given is None or str(given) == "-":
            continue
        path = Path(given).resolve()
        if _identity(path) in identities:
            raise InputError(f"{option} {given} would overwrite an input: choose another name")
        if _identity(path) in folders:
            raise InputError(f"{option} {given} is the folder of input images: choose another")
        if taken.setdefault(path, option) != option:
            raise InputError(f"{taken[path]} and {option} are both {given}: give each its own name")
        nearest = next(parent for parent in path.parents if parent.exists()) if path.parents else path
        if not nearest.is_dir() or not os.access(path if path.is_dir() else nearest, os.W_OK):
            raise InputError(f"{option} {given} cannot be written: {nearest} is not a folder that you may write to")


def check_file(path: PathLike, suffixes: Collection[str] = ()) -> None:
    """Refuse a path that cannot become a file, or one of these kinds."""
    if suffixes:
        check_suffix(path, suffixes)
    if Path(path).exists() and not Path(path).is_file():
        raise InputError(f"{path} is a folder or a device: give the name of a file")


def _identity(path: Path) -> tuple[int, int] | None:
    """The same for every link to a file, and for every spelling of its name."""
    with suppress(OSError):
        status = path.stat()
        return status.st_dev, status.st_ino
    return None


def destination(path: Path, failed: bool) -> Path:
    """Where a file goes: to `path`, unless the run failed and that would replace one."""
    return partial_name(path, path.suffix) if failed and path.exists() else path


def partial_name(path: Path, suffix: str) -> Path:
    """A free name beside `path` for the work of a run that failed."""
    stem = path.name.removesuffix(suffix)
    names = (path.with_name(f"{stem}.partial{number if number > 1 else ''}{suffix}") for number in count(1))
    return next(name for name in names if not name.exists())


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Let the system's errors name an output. That of a full disk names nothing, and others name a draft."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error


def tagged(path: Path, tag: object) -> Path:
    """NAME.TAG.SUFFIX, beside NAME.SUFFIX."""
    return path.with_name(f"{path.stem}.{tag}{path.suffix}")


@dataclass(frozen=True)
class Stretch:
    """The frames that a run is to write, of a recording of `total` frames."""

    frames: range
    total: int


class Output(ABC):
    """A file or folder that one run at a time may write.

    Args:
        in_place: for a run with no end, write each frame where it belongs at once, after those of earlier runs.
        overwrite: remove all that earlier runs wrote here.
        stretch: the frames to come. Unless they are the whole recording, an earlier run's other frames are kept.
    """

    def __init__(
        self, path: PathLike, *, in_place: bool = False, overwrite: bool = False, stretch: Stretch | None = None
    ) -> None:
        self.path = Path(path).resolve()
        self.count = 0  # frames written
        self._in_place, self._overwrite, self._stretch = in_place, overwrite, stretch
        self._cleanup = ExitStack()
        self._draft = self._claim()

    def next_index(self) -> int:
        """The number that follows those of all the frames that earlier runs wrote here."""
        return 0

    @abstractmethod
    def flush(self) -> None:
        """Finish the draft. Flush every output of a run before any takes its place, in case the disk is full."""

    @abstractmethod
    def _place(self, failed: bool) -> Path | None:
        """Move the draft to where it stays, and say where that is. None means that there was nothing to keep."""

    def _claim(self) -> Path:
        check_file(self.path)
        return self._cleanup.enter_context(claiming(self.path))

    @property
    def _has_begun(self) -> bool:
        return self.count > 0

    @property
    def _replaces_all(self) -> bool:
        return self._overwrite or self._stretch is None or self.count == self._stretch.total

    def close(self, *, failed: bool = False) -> None:
        flushed = False
        with self._cleanup:
            try:
                self.flush()
                flushed = True
            finally:
                failed = failed or not flushed
                place = self._place(failed) if self._has_begun and not self._in_place else None
                if place and failed:
                    log.warning("Kept the work done so far in %s", place)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        self.close(failed=error is not None)
