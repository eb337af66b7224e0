"""Reading the small text files that users bring: calibrations and settings."""

from pathlib import Path

from stereofg.errors import InputError

_MOST_CHARACTERS = 1 << 20


def read_text(path: Path, kind: str) -> str:
    """The text of a UTF-8 file. Other bytes can only be in comments and names, so they are replaced."""
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(_MOST_CHARACTERS + 1)
    except OSError as error:
        raise InputError(f"cannot read the {kind} file {path}: {error.strerror}") from error
    if "\0" in text or len(text) > _MOST_CHARACTERS:
        raise InputError(f"{path} is not a {kind} file: it must be UTF-8 text of at most 1 MB")
    return text
