"""A file of JSON lines, each of which begins with the number of its `frame`."""

import heapq
import json
import logging
import mmap
import re
from collections.abc import Container, Iterable, Iterator
from operator import itemgetter
from pathlib import Path
from typing import Any, BinaryIO

from stereofg.media.drafts import draft_beside, put_in_place
from stereofg.media.outputs import Output, destination, naming, partial_name
from stereofg.media.stills import PathLike

log = logging.getLogger(__name__)

_START = b'{"frame":'
_NUMBER = re.compile(re.escape(_START) + rb" ?(\d{1,18})")


class JsonLines(Output):
    """A run on a stretch merges its lines with the file's, and a run with no end appends them."""

    def __init__(self, path: PathLike, **rules: Any) -> None:
        super().__init__(path, **rules)
        self._file: BinaryIO | None = None
        self._begun = False
        self._frames: set[int] = set()
        self._merged: Path | None = None
        self._kept = self._replaced = 0  # lines of the earlier file

    def touch(self) -> BinaryIO:
        """Let there be a file, even if no line follows."""
        self._file = self._file or self._open()
        self._begun = True
        return self._file

    def write(self, record: dict[str, Any]) -> None:
        file = self.touch()
        with naming(self.path):
            file.write(json.dumps(record).encode() + b"\n")
            if self._in_place:
                file.flush()
        if not self._in_place:
            self._frames.add(record["frame"])
        self.count += 1

    def next_index(self) -> int:
        if self._overwrite or not _has_content(self.path):
            return 0
        with self.path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
            place = len(text)
            while (place := text.rfind(_START, 0, place)) >= 0:
                line_end = text.find(b"\n", place)
                line = text[place:] if line_end < 0 else text[place : line_end + 1]
                if (number := _NUMBER.match(line)) and not _is_torn(line):
                    return int(number[1]) + 1
        return 0

    def flush(self) -> None:
        file, self._file = self._file, None
        if file is None:
            return
        with naming(self.path):
            file.close()
            if not self._in_place and not self._replaces_all and self.path.exists():
                self._merge()

    @property
    def _has_begun(self) -> bool:
        return self._begun

    def _open(self) -> BinaryIO:
        self._in_place |= not self.path.exists()  # where lines replace none, a kill should not cost them
        if not self._in_place:
            return self._draft.open("wb")
        if self._overwrite:
            self.path.write_bytes(b"")
        _end_with_whole_line(self.path)
        return self.path.open("ab")

    def _merge(self) -> None:
        merged = self._cleanup.enter_context(draft_beside(self.path))
        with self.path.open("rb") as earlier, self._draft.open("rb") as new, merged.open("wb") as file:
            lines = heapq.merge(self._others(earlier), _numbered(new), key=itemgetter(0))
            file.writelines(line for _, line in lines)
        self._merged = merged

    def _others(self, earlier: Iterable[bytes]) -> Iterator[tuple[int, bytes]]:
        """The earlier lines that this run does not replace."""
        for frame, line in _numbered(earlier):
            if _is_of(line, self._frames):
                self._replaced += 1
            else:
                self._kept += 1
                yield frame, line

    def _place(self, failed: bool) -> Path | None:
        _end_with_whole_line(self._draft)  # the disk may have filled up in the middle of one
        if failed and not _has_content(self._draft):
            return None
        if self._merged is None:
            return put_in_place(self._draft, destination(self.path, failed))
        if failed and self._replaced:
            return put_in_place(self._draft, partial_name(self.path, self.path.suffix))
        if self._kept:
            log.warning("%s keeps %d lines of an earlier run: `overwrite` removes them", self.path, self._kept)
        return put_in_place(self._merged, self.path)


def _numbered(lines: Iterable[bytes]) -> Iterator[tuple[int, bytes]]:
    """Each whole line with its frame. A line that names none counts with the one before it."""
    frame = -1
    for line in lines:
        if number := _NUMBER.match(line):
            frame = int(number[1])
        if not _is_torn(line):
            yield frame, line.removesuffix(b"\n") + b"\n"


def _is_of(line: bytes, frames: Container[int]) -> bool:
    number = _NUMBER.match(line)
    return number is not None and int(number[1]) in frames


def _is_torn(line: bytes) -> bool:
    """Whether a line is the beginning of a record and no more. After a power cut, it may end in zero bytes."""
    if line.endswith(b"\n") or not _START.startswith(line.rstrip(b"\0")[: len(_START)]):
        return False
    try:
        json.loads(line)
    except ValueError:
        return True
    return False


def _end_with_whole_line(path: Path) -> None:
    if not _has_content(path):
        return
    with path.open("r+b") as file:
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
            start = text.rfind(b"\n") + 1
            rest = text[start:]
        if rest and _is_torn(rest):
            file.truncate(start)
        elif rest:
            file.seek(start + len(rest))
            file.write(b"\n")


def _has_content(path: Path) -> bool:
    return path.exists() and path.stat().st_size > 0
