"""Folders with a numbered file for each frame."""

import logging
import re
import shutil
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import cv2

from stereofg.errors import InputError
from stereofg.media.drafts import claiming
from stereofg.media.outputs import Output, naming, partial_name
from stereofg.media.overlap import WriteBehind, codec_threads
from stereofg.media.stills import PathLike
from stereofg.parameters.arrays import Array

log = logging.getLogger(__name__)

_DIGITS = 6  # of a file's number, unless the recording needs more
_NUMBER = rf"\d{{{_DIGITS},}}"
_ENDLESS_DIGITS = 10  # ten years at 30 frames/s
# Masks are long runs, which need no row filter (key 19, value 8, which OpenCV before 4.12 passes over).
_PNG_FOR_MASKS = (cv2.IMWRITE_PNG_STRATEGY, cv2.IMWRITE_PNG_STRATEGY_RLE, 19, 8)


class FrameFolder(Output):
    """A folder of files, `PREFIX000000SUFFIX` and on, or with `grouped` one such folder for each group.

    Files appear as they are written, until one would replace an earlier run's. From then on they wait for the end of
    the run. Files with other names are never touched. The `rules` are those of every `Output`.
    """

    def __init__(self, path: PathLike, prefix: str, suffix: str, *, grouped: bool = False, **rules: Any) -> None:
        self._prefix, self._suffix, self._grouped = prefix, suffix, grouped
        self._name = re.compile(rf"{re.escape(prefix)}(?:{_NUMBER}-)?({_NUMBER}){re.escape(suffix)}")
        super().__init__(path, **rules)
        self._digits = _ENDLESS_DIGITS if self._in_place else _DIGITS
        if self._stretch:
            self._digits = max(self._digits, len(str(self._stretch.total - 1)))
        self._earlier = 0  # files that were here before
        self._waiting = False  # whether files go to the draft
        self._writer = WriteBehind(codec_threads())

    def add(self, index: int, encode: Callable[[], bytes], group: str = "") -> None:
        """Queue a file, whose content another thread makes."""
        self._count_frame()
        self._writer.submit(self._store, self._destination(Path(group, self._file_name(index))), encode)

    def next_index(self) -> int:
        return 0 if self._overwrite else 1 + max((index for index, _ in self._files(self.path)), default=-1)

    def flush(self) -> None:
        self._writer.close()

    def _claim(self) -> Path:
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file: give the name of a folder")
        if not self.path.exists():
            self._cleanup.callback(_remove_if_empty, self.path)
        # The draft lies inside, since the folder may be a file system of its own.
        return self._cleanup.enter_context(claiming(self.path / f"{self._prefix}*{self._suffix}"))

    def _count_frame(self) -> None:
        if not self.count:
            self._begin()
        self.count += 1

    def _file_name(self, *indices: int) -> str:
        """Of the file for one frame, or for those from a first to a last."""
        return self._prefix + "-".join(f"{index:0{self._digits}d}" for index in indices) + self._suffix

    def _destination(self, name: Path) -> Path:
        if self._earlier and (self._overwrite or (self.path / name).exists()):
            self._waiting = True
        return (self._draft if self._waiting else self.path) / name

    def _begin(self) -> None:
        self._draft.mkdir()
        if not self._in_place:
            self._earlier = sum(1 for _ in self._files(self.path))
        elif self._overwrite:
            self._remove_all_but(set())

    def _store(self, path: Path, encode: Callable[[], bytes]) -> None:
        path.parent.mkdir(exist_ok=True)
        unfinished = self._draft / f".{threading.get_ident()}"  # so that no reader meets half a file
        try:
            with naming(self.path):
                unfinished.write_bytes(encode())
            unfinished.replace(path)
        finally:
            unfinished.unlink(missing_ok=True)

    def _files(self, folder: Path) -> Iterator[tuple[int, Path]]:
        """The files that are named as this output's are, each with the number of its last frame."""
        for file in folder.glob(f"{'[!.]*/' if self._grouped else ''}{self._prefix}*"):
            if name := self._name.fullmatch(file.name):
                yield int(name[1]), file

    def _place(self, failed: bool) -> Path | None:
        moves = {self.path / file.relative_to(self._draft): file for _, file in self._files(self._draft)}
        if failed and self._waiting:
            return Path(shutil.move(self._draft, partial_name(self.path, ""))) if moves else None
        kept = self._earlier - sum(target.exists() for target in moves)
        for target, file in moves.items():
            target.parent.mkdir(exist_ok=True)
            file.replace(target)
        if kept and self._overwrite:
            self._remove_all_but(set(moves))
        elif kept:
            log.warning("%s keeps %d files of an earlier run: `overwrite` removes them", self.path, kept)
        return self.path

    def _remove_all_but(self, kept: set[Path]) -> None:
        stale = [file for _, file in self._files(self.path) if file not in kept]
        for file in stale:
            file.unlink()
        for group in {file.parent for file in stale} - {self.path}:
            _remove_if_empty(group)


class MaskFolder(FrameFolder):
    """A folder of PNG pictures, `mask000000.png` and on."""

    def __init__(self, path: PathLike, *, prefix: str = "mask", **rules: Any) -> None:
        super().__init__(path, prefix, ".png", **rules)

    def write(self, index: int, mask: Array, group: str = "") -> None:
        """Queue a picture, which must not change afterwards."""
        settings = _PNG_FOR_MASKS if mask.ndim == 2 and mask.itemsize == 1 else ()
        self.add(index, lambda: cv2.imencode(".png", mask, settings)[1].tobytes(), group)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
