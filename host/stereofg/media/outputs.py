"""Outputs that grow frame by frame, and the rules that keep earlier work and the inputs safe.

Each is written under a hidden name and takes its place when its `with` block ends. If the block fails, what was done
is kept too: in place if nothing is there, and otherwise beside it, as NAME.partial.
"""

import logging
import os
import shutil
import struct
import threading
import zlib
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Self, TextIO

import cv2

from stereofg.errors import InputError
from stereofg.media.drafts import draft_in, put_in_place
from stereofg.media.overlap import WriteBehind, codec_threads
from stereofg.media.stills import IMAGE_SUFFIXES, PathLike, check_suffix
from stereofg.parameters.arrays import Array

log = logging.getLogger(__name__)

_PNG_HEADER = 33  # bytes of the signature and the IHDR chunk
# Masks are long runs, which need no row filter (key 19, value 8, which OpenCV before 4.12 passes over).
_PNG_FOR_MASKS = (cv2.IMWRITE_PNG_STRATEGY, cv2.IMWRITE_PNG_STRATEGY_RLE, 19, 8)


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
    return _partial_name(path, path.suffix) if failed and path.exists() else path


def _partial_name(path: Path, suffix: str) -> Path:
    stem = path.name.removesuffix(suffix)
    names = (path.with_name(f"{stem}.partial{number if number > 1 else ''}{suffix}") for number in count(1))
    return next(name for name in names if not name.exists())


class Output(ABC):
    """A file that takes its place when it is closed or, with `in_place` (for a run with no end), at its first frame."""

    def __init__(self, path: PathLike, *, in_place: bool = False) -> None:
        self._in_place = in_place
        self.path = Path(path).resolve()
        self.count = 0  # frames written
        self._draft = self._make_draft()

    def _make_draft(self) -> Path:
        check_file(self.path)
        draft = draft_in(self.path.parent, self.path.suffix)
        return self.path if self._in_place else draft

    @abstractmethod
    def flush(self) -> None:
        """Finish the draft. Flush every output of a run before any takes its place, in case the disk is full."""

    def _place(self, failed: bool) -> Path:
        return self.path if self._in_place else put_in_place(self._draft, destination(self.path, failed))

    def _discard(self) -> None:
        if not self._in_place:
            self._draft.unlink(missing_ok=True)

    def close(self, *, failed: bool = False) -> None:
        try:
            self.flush()
            if self.count and self._draft.exists():
                place = self._place(failed)
                if failed:
                    log.warning("Kept the work done so far in %s", place)
        finally:
            self._discard()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        self.close(failed=error is not None)


class LineWriter(Output):
    """A text file, a line for each frame."""

    _file: TextIO | None = None

    def write(self, line: str) -> None:
        self._file = self._file or self._draft.open("w", encoding="utf-8")
        print(line, file=self._file, flush=self._in_place)
        self.count += 1

    def flush(self) -> None:
        if self._file:
            self._file.close()


class MaskFolder(Output):
    """A folder of PNG files, `PREFIX000000.png` and on, or with `grouped` one such folder for each group.

    Each file is marked inside with its `kind`. Marked files of an earlier run are removed; no others are touched.
    Where there are none, the files appear as they are written.
    """

    def __init__(
        self,
        path: PathLike,
        *,
        kind: str = "mask",
        prefix: str = "mask",
        digits: int = 6,
        grouped: bool = False,
        in_place: bool = False,
    ) -> None:
        text = b"tEXtSoftware\0stereofg " + kind.encode()
        self._mark = struct.pack(">I", len(text) - 4) + text + struct.pack(">I", zlib.crc32(text))
        self._prefix, self._digits = prefix, digits
        self._pattern = f"{'*/' if grouped else ''}{prefix}[0-9]*.png"
        super().__init__(path, in_place=in_place)
        self._writer = WriteBehind(codec_threads())

    def write(self, index: int, mask: Array, group: str = "") -> None:
        """Queue a picture, which must not change afterwards."""
        if not self.count and (self._in_place or not self._files(self.path)):
            self._folder = self._place(failed=False)
        self._writer.submit(self._store, self._folder / group / f"{self._prefix}{index:0{self._digits}d}.png", mask)
        self.count += 1

    def flush(self) -> None:
        self._writer.close()

    def _make_draft(self) -> Path:
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file: give the name of a folder")
        if foreign := next((file for file in self._files(self.path) if not self._is_ours(file)), None):
            raise InputError(f"{foreign} was not written by stereofg, and is in the way: choose another folder")
        self._is_new = not self.path.exists()
        self._folder = draft_in(self.path)  # inside, since the folder may be a file system of its own
        self._folder.mkdir()
        return self._folder

    def _store(self, path: Path, mask: Array) -> None:
        content = cv2.imencode(".png", mask, _PNG_FOR_MASKS if mask.itemsize == 1 else ())[1].tobytes()
        path.parent.mkdir(exist_ok=True)
        unfinished = self._draft / f".{threading.get_ident()}"  # so that no reader meets half a file
        try:
            unfinished.write_bytes(content[:_PNG_HEADER] + self._mark + content[_PNG_HEADER:])
            unfinished.replace(path)
        finally:
            unfinished.unlink(missing_ok=True)

    def _files(self, folder: Path) -> list[Path]:
        return [file for file in folder.glob(self._pattern) if not file.relative_to(folder).parts[0].startswith(".")]

    def _is_ours(self, path: Path) -> bool:
        with suppress(OSError), path.open("rb") as file:
            return file.read(_PNG_HEADER + len(self._mark))[_PNG_HEADER:] == self._mark
        return False

    def _place(self, failed: bool) -> Path:
        if self._folder != self._draft:
            return self._folder
        stale = list(filter(self._is_ours, self._files(self.path)))
        if failed and stale:
            return Path(shutil.move(self._draft, _partial_name(self.path, "")))
        for file in stale:
            file.unlink()
        for group in {file.parent for file in stale} - {self.path}:
            _remove_if_empty(group)
        for file in sorted(self._files(self._draft)):
            target = self.path / file.relative_to(self._draft)
            target.parent.mkdir(exist_ok=True)
            file.replace(target)
        return self.path

    def _discard(self) -> None:
        shutil.rmtree(self._draft, ignore_errors=True)
        if self._is_new:
            _remove_if_empty(self.path)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
