"""Compiled simulations and bitstreams, kept under a hash of what they were made from."""

import hashlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path


def cached_build(kind: str, content: str, build: Callable[[Path], None]) -> Path:
    """The folder that `build` fills for this `content`. It is built once, however many processes ask at a time.

    The cache is `$STEREOFG_CACHE`, or else the user's cache folder. Any part of it may be deleted.
    """
    root = Path(os.environ.get("STEREOFG_CACHE") or user_cache_path("stereofg")).resolve()
    folder = root / kind / hashlib.sha256(content.encode()).hexdigest()[:20]
    finished = folder / "finished"
    if not finished.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            if not finished.exists():
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                build(folder)
                finished.touch()
    return folder
