"""Single images, depth maps and disparity maps. Files are read as bytes, so any path works on any system."""

import io
import os
import re
import struct
from collections.abc import Collection
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from stereofg.errors import InputError
from stereofg.media.drafts import replacing
from stereofg.parameters.arrays import Array, Floats
from stereofg.parameters.limits import check_frame_size

PathLike = str | os.PathLike[str]

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".pgm", ".ppm", ".pbm", ".pnm", ".jp2")
IMAGE_SUFFIXES = (*PICTURE_SUFFIXES, ".pfm", ".npy")
DISPARITY_SUFFIXES = (".pfm", ".png")

_PFM_HEADER = re.compile(rb"P([fF])\s+(\d{1,9})\s+(\d{1,9})\s+(-?)[\d.eE+-]+[ \r]*\n")
_KITTI_STEPS = 256  # to a pixel; 0 is unknown, so a disparity of zero is stored as 1


def read_image(path: PathLike) -> Array:
    """Grey (rows, cols) or BGR (rows, cols, 3), at the file's bit depth. A palette is applied and alpha is dropped."""
    try:
        content = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    return decode_image(content, os.fspath(path))


def decode_image(content: bytes, name: str) -> Array:
    """`read_image` on the bytes of a file."""
    try:
        image = _decode(content)
        check_frame_size(*image.shape[:2])
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
    except (ValueError, EOFError, MemoryError, struct.error, cv2.error) as error:
        raise InputError(f"{name} is truncated, damaged or not an image") from error
    return image


def _decode(content: bytes) -> Array:
    if header := _PFM_HEADER.match(content):  # OpenCV would divide by the scale field, of which only the sign counts
        kind, cols, rows, minus = header.groups()
        values = np.frombuffer(content, "<f4" if minus else ">f4", offset=header.end())
        return values.reshape((int(rows), int(cols), 3)[: 2 if kind == b"f" else 3])[::-1].astype(np.float32)
    if content.startswith(b"\x93NUMPY"):
        image = np.load(io.BytesIO(content))
        if image.ndim not in (2, 3):
            raise InputError(f"an array of shape {image.shape} is not an image")
        return image
    if content.startswith(b"\x89PNG"):
        check_frame_size(*struct.unpack_from(">II", content, 16)[::-1])  # before it is unpacked
    if content.startswith(b"\xff\xd8") and content.rfind(b"\xff\xd9") < content.find(b"\xff\xda"):
        raise EOFError  # libjpeg would fill the missing rows with grey
    image = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)
    if image is None:
        raise EOFError
    return image


def check_suffix(path: PathLike, suffixes: Collection[str]) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in suffixes:
        raise InputError(f"cannot tell what to write to {path}: end its name with one of {' '.join(suffixes)}")
    return suffix


def write_image(path: PathLike, image: Array) -> None:
    """Write a picture in the format of the path's suffix, atomically."""
    done, content = cv2.imencode(check_suffix(path, PICTURE_SUFFIXES), image)
    if not done:
        raise InputError(f"this picture cannot be stored as {path}: use .png")
    _write(path, content.tobytes())


def write_disparity(path: PathLike, disparity: Floats) -> None:
    """Write disparities, NaN where unknown, as Middlebury's `.pfm` or KITTI's 16-bit `.png`."""
    if check_suffix(path, DISPARITY_SUFFIXES) == ".png":
        write_image(path, to_kitti(disparity))
    else:
        values = np.where(np.isnan(disparity), np.inf, disparity).astype("<f4")
        _write(path, b"Pf\n%d %d\n-1\n" % disparity.shape[::-1] + values[::-1].tobytes())


def to_kitti(disparity: Floats) -> NDArray[np.uint16]:
    known = np.isfinite(disparity)
    steps = np.rint(np.where(known, disparity, 0) * _KITTI_STEPS)
    if steps.min() < 0 or steps.max() > 0xFFFF:
        raise InputError("a KITTI PNG holds disparities from 0 to under 256: write a .pfm file")
    return np.maximum(steps, known).astype(np.uint16)


def read_disparity(path: PathLike) -> Floats:
    """Disparities in pixels from a PFM or a KITTI PNG, NaN where unknown."""
    values: Any = read_image(path)
    if values.ndim == 2 and values.dtype == np.uint16:
        return np.select([values == 0, values == 1], [np.nan, 0], values / _KITTI_STEPS).astype(np.float32)
    if values.ndim == 2 and values.dtype.kind == "f":
        return np.where(np.isfinite(values), values, np.nan).astype(np.float32)
    raise InputError(f"{path} is not a disparity map: it must be a grey PFM or a 16-bit grey PNG")


def _write(path: PathLike, content: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content)
