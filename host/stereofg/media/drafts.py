"""Writing under a hidden name, so that a crash or a full disk leaves the old file whole."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def draft_in(folder: Path, suffix: str = "") -> Path:
    """A new hidden name. Libraries choose a file's format by its `suffix`."""
    folder.mkdir(parents=True, exist_ok=True)
    return folder / f".stereofg-{secrets.token_hex(4)}{suffix}"


def put_in_place(draft: Path, target: Path) -> Path:
    """Let a finished file replace `target`, once it is safely on the disk."""
    with draft.open("r+b") as file:
        os.fsync(file.fileno())
    return draft.replace(target)


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Give a draft beside `path` that replaces it if the block succeeds."""
    target = Path(path).resolve()
    draft = draft_in(target.parent, target.suffix)
    try:
        yield draft
        put_in_place(draft, target)
    finally:
        draft.unlink(missing_ok=True)
