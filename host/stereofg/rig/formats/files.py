"""From a calibration file to named values, and the kinds of file that look like a calibration but are not read."""

import re
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from stereofg.errors import InputError
from stereofg.media.text import read_values

_LARGEST_ARRAY = 4096  # bytes; a calibration's matrices have at most 16 numbers, and a remap table has many more
_HEAD = 1 << 16  # bytes at the start of a file that show its kind
_SAVE_MATRICES = "save K1, D1, K2, D2, R and T with cv2.FileStorage or numpy.savez"
_REMAP_TABLES = f"holds remap tables, which give no distances and are not read: {_SAVE_MATRICES}"
_OTHER_KINDS = {
    rb"(?m)^\s*(ORBextractor\.|Camera[12]?\.fx|LEFT\.K)": (
        "holds ORB-SLAM settings, which are not read: pass the Kalibr, EuRoC, ROS or OpenCV file that they came from"
    ),
    rb"rows\W+\d{2,}\W+(rows\W+)?cols\W+\d{2,}|(?i:map\w*\.npy)": _REMAP_TABLES,
    rb"\A\x80[\x02-\x05]": f"is a pickle, which is not read since it can run code: {_SAVE_MATRICES}",
    rb"\AMATLAB": f"is a MATLAB file, which is not read: export it with stereoParametersToOpenCV, and {_SAVE_MATRICES}",
    rb"\A\x93NUMPY": f"holds one array with no name: {_SAVE_MATRICES}",
}


def read_calibration_values(path: Path) -> dict[str, Any]:
    """The named values of a text file or of NumPy's .npz."""
    if not zipfile.is_zipfile(path):
        return read_values(path, "calibration")
    try:
        with np.load(path, allow_pickle=False) as archive:
            small = [name for name in archive if _size(archive, name) <= _LARGEST_ARRAY]
            return {name: array.tolist() for name in small if (array := _plain_array(archive, name)) is not None}
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
        raise InputError(f"the calibration file {path} is a damaged .npz ({error})") from error


def refuse_other_kinds(path: Path) -> None:
    """For a file that gave no calibration: raise an `InputError` that names its kind, if that is known."""
    if not path.is_file():
        return
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                head = "\n".join(archive.namelist()).encode()
        else:
            with path.open("rb") as file:
                head = file.read(_HEAD)
    except (OSError, zipfile.BadZipFile):
        return
    for pattern, kind in _OTHER_KINDS.items():
        if re.search(pattern, head):
            raise InputError(f"{path} {kind}")


def _size(archive: Any, name: str) -> int:
    return int(archive.zip.getinfo(f"{name}.npy" if f"{name}.npy" in archive.zip.namelist() else name).file_size)


def _plain_array(archive: Any, name: str) -> Any:
    """None for a pickled entry, such as the list of corners that tutorials save beside the matrices."""
    try:
        return np.asarray(archive[name])
    except ValueError:
        return None
