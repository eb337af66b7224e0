"""The model file: an `.npz` of a format version, a JSON header and plain arrays."""

import json
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stereofg.atomic import replacing
from stereofg.errors import InputError

FORMAT_VERSION = 1
Arrays = dict[str, NDArray[Any]]
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, LookupError, TypeError, ValueError, NotImplementedError, OSError)


def write_model(path: str | os.PathLike[str], header: dict[str, Any], arrays: Arrays) -> None:
    contents: dict[str, Any] = {
        "format_version": np.array(FORMAT_VERSION),
        "header": np.array(json.dumps(header, default=lambda scalar: scalar.item())),
        **arrays,
    }
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez(file, **contents)


@contextmanager
def reading_model(path: str | os.PathLike[str]) -> Iterator[tuple[dict[str, Any], Arrays]]:
    """Give a file's header and arrays. Whatever the block finds missing or misshapen is reported as damage."""
    try:
        file = Path(path).open("rb")  # noqa: SIM115
    except OSError as error:
        raise InputError(f"cannot open the model {path}: {error.strerror}") from error
    try:
        with file, np.lib.npyio.NpzFile(file) as archive:
            version = int(archive["format_version"])
            if version <= FORMAT_VERSION:
                arrays = dict(archive)
                yield json.loads(arrays["header"].item()), arrays
                return
    except (*_DAMAGE, RuntimeError) as error:
        raise InputError(f"{path} is truncated, damaged or not a stereofg model ({error})") from error
    raise InputError(
        f"{path} was saved by a newer version (format {version}, and this one reads {FORMAT_VERSION}): upgrade stereofg"
    )


def stored(state: Arrays, prefix: str) -> Arrays:
    """A model's `state` as a file's arrays. One that is all zero, such as a spent training summary, is a single 0."""
    return {prefix + name: array if array.any() else np.zeros((), array.dtype) for name, array in state.items()}


def restore(state: Arrays, arrays: Arrays, prefix: str) -> None:
    """Fill a new model's `state` from a file's arrays."""
    for name, blank in state.items():
        saved = arrays[prefix + name]
        if saved.shape not in (blank.shape, ()) or saved.dtype != blank.dtype:
            raise ValueError(f"{name} is {saved.dtype} {saved.shape}, not {blank.dtype} {blank.shape}")
        blank[...] = saved
