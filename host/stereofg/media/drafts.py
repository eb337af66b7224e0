"""Writing under a hidden name, so that a crash or a full disk leaves the old file whole.

A process locks each draft that it works on. The system drops the lock when the process dies, and that tells the
drafts of a killed run from those of a run that is still going.
"""

import os
import re
import secrets
import shutil
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from pathlib import Path

from stereofg.errors import InputError

_PREFIX = ".stereofg-"
_DRAFT = re.compile(rf"({re.escape(_PREFIX)}[0-9a-f]{{8}})(\..*)?")
_PATIENCE = 0.5  # seconds to wait for a lock, which another run may hold only to see whether it is abandoned


@contextmanager
def claiming(target: Path) -> Iterator[Path]:
    """Keep other runs from writing `target`, and give the name for a draft beside it, which goes with the block."""
    _clear_abandoned(target.parent)
    with ExitStack() as stack:
        try:
            draft = stack.enter_context(_drafting(target, f"{zlib.crc32(os.fsencode(target.name)):08x}"))
        except TimeoutError:
            raise InputError(f"another run is writing {target}: wait for it, or choose another name") from None
        yield draft


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Give a draft beside `path` that replaces it if the block succeeds."""
    target = Path(path).resolve()
    with draft_beside(target) as draft:
        yield draft
        put_in_place(draft, target)


@contextmanager
def draft_beside(target: Path) -> Iterator[Path]:
    """Give a new hidden name, whose file goes with the block. Libraries choose a format by its suffix."""
    _clear_abandoned_once(target.parent)
    with _drafting(target, secrets.token_hex(4)) as draft:
        yield draft


def put_in_place(draft: Path, target: Path) -> Path:
    """Let a finished file replace `target`, once it is safely on the disk."""
    with draft.open("r+b") as file:
        os.fsync(file.fileno())
    return draft.replace(target)


def _clear_abandoned(folder: Path) -> None:
    """Remove the drafts that killed runs have left in a folder."""
    for path in folder.glob(_PREFIX + "*"):
        if name := _DRAFT.fullmatch(path.name):
            with suppress(OSError), _locked(folder / f"{name[1]}.lock", 0):
                if path.suffix != ".lock":
                    _remove(path)


_clear_abandoned_once = lru_cache(_clear_abandoned)  # listing a folder for each of its files would take too long


@contextmanager
def _drafting(target: Path, tag: str) -> Iterator[Path]:
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f"{_PREFIX}{tag}{target.suffix}")
    with _locked(target.with_name(f"{_PREFIX}{tag}.lock"), _PATIENCE):
        try:
            yield draft
        finally:
            _remove(draft)


@contextmanager
def _locked(path: Path, patience: float) -> Iterator[None]:
    """Hold a lock file, or raise `TimeoutError`."""
    from filelock import FileLock  # only here: it is slow to load, and reading a model needs none

    with FileLock(path, patience, thread_local=False):
        try:
            yield
        finally:
            with suppress(OSError):  # Windows cannot remove an open file, and there the release removes it
                path.unlink()


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
