"""OpenCV's FileStorage, as its stereo sample and most tutorials name the matrices. It states no unit of length."""

import logging
import os
from contextlib import suppress
from dataclasses import replace

import cv2
import numpy as np

from stereofg.errors import InputError
from stereofg.media.drafts import replacing
from stereofg.parameters.limits import METRES_IN, check_choice, check_number
from stereofg.rig.calibration import Calibration, Mode
from stereofg.rig.camera import Camera, rotation_matrix
from stereofg.rig.formats.fields import Fields, Hints
from stereofg.rig.formats.lenses import lens_camera, projected_pair
from stereofg.rig.sizes import width_first

log = logging.getLogger(__name__)

SUFFIXES = (".yml", ".yaml", ".xml", ".json")

_MATRIX = ("M", "K", "cameraMatrix", "mtx", "intrinsics")
_DISTORTION = ("D", "distCoeffs", "distortion", "dist", "distortion_coefficients")
_SIDES = (("1", "left", "l"), ("2", "right", "r"))
_TRANSLATION = ("T", "translation", "trans", "translation_vector")
_ROTATION = ("R", "rotation", "rot", "rotation_matrix")
_STEREOLABS_FISHEYE = ("D_LEFT_FE", "D_RIGHT_FE")

# Between these two, a baseline may count centimetres, inches or the squares of the chessboard.
_MOST_METRES = 0.6
_LEAST_MILLIMETRES = 40
_LIKELY_UNIT = METRES_IN["cm"]  # only stands in: no metres come of it


def _spellings(stems: tuple[str, ...], side: int) -> list[str]:
    return [name for stem in stems for tag in _SIDES[side] for name in (stem + tag, tag + stem)]


def recognises(fields: Fields) -> bool:
    return bool(fields.find(*_spellings(_MATRIX, 0), *_TRANSLATION, "P1", "Q"))


def read(fields: Fields, hints: Hints) -> Calibration:
    if not fields.find(*_spellings(_MATRIX, 0), *_TRANSLATION, "R1"):
        left, right, baseline = _rectified_pair(fields)
        unit = _unit(fields, hints, abs(baseline))
        mode = Mode.of_rectified(left, right, baseline * (unit or _LIKELY_UNIT), None)
        return Calibration((_sized(mode, fields),), metric=unit is not None)
    model = hints.lens or _lens_model(fields)
    left, right = (_camera(fields, side, model or "pinhole") for side in (0, 1))
    translation = fields.numbers(_name(fields, _TRANSLATION, "extrinsics"), 3)
    name = _name(fields, _ROTATION, "extrinsics")
    rotation = rotation_matrix(fields.numbers(name)) if fields.numbers(name).size == 3 else fields.numbers(name, 3, 3)
    unit = _unit(fields, hints, float(np.linalg.norm(translation)))
    mode = Mode.of_pair(left, right, rotation, translation * (unit or _LIKELY_UNIT), None)
    with suppress(InputError):  # they are optional
        ideal = Mode.of_rectified(*_rectified_pair(fields), None)
        mode = replace(mode, projections=(ideal.left, ideal.right))
    # `cv2.calibrateCamera` gives five terms or more, and `cv2.fisheye` four. But people also write four by hand.
    either = not model and all(len(camera.distortion) == 4 and any(camera.distortion) for camera in (left, right))
    return Calibration((_sized(mode, fields),), metric=unit is not None, names_lens=not either)


def _name(fields: Fields, names: tuple[str, ...] | list[str], part: str) -> str:
    if name := fields.find(*names):
        return name
    raise InputError(f"{names[0]} is missing: if the {part} are in a second file, pass both")


def _lens_model(fields: Fields) -> str:
    """As the file names it, or nothing."""
    if fields.find(*_spellings(("xi",), 0), *_spellings(("xi",), 1)):
        raise InputError("the omnidirectional camera model is not supported: calibrate as pinhole or fisheye")
    if _STEREOLABS_FISHEYE[0] in fields:
        return "fisheye"
    return fields.word(fields.find("distortion_model", "camera_model", "model") or "", "")


def _camera(fields: Fields, side: int, model: str) -> Camera:
    return lens_camera(
        fields.numbers(_name(fields, _spellings(_MATRIX, side), "intrinsics"), 3, 3),
        fields.numbers(_name(fields, [*_spellings(_DISTORTION, side), _STEREOLABS_FISHEYE[side]], "intrinsics")),
        model,
    )


def _rectified_pair(fields: Fields) -> tuple[Camera, Camera, float]:
    """A file with projections or Q alone describes views that are rectified already."""
    if "P1" in fields:
        return projected_pair(fields.numbers("P1", 3, 4), fields.numbers("P2", 3, 4))
    (*_, x), (*_, y), (*_, focal), (*_, inverse, gap) = fields.numbers("Q", 4, 4).tolist()
    if not inverse:
        raise InputError("Q holds no baseline")
    return Camera(focal, focal, -x, -y), Camera(focal, focal, gap / inverse - x, -y), 1 / inverse


def _sized(mode: Mode, fields: Fields) -> Mode:
    if name := fields.find("imageSize", "size", "img_size", "frame_size", "resolution"):
        size = fields.size(name)
    elif name := fields.find("image_width", "width"):
        size = fields.size(name, name.replace("width", "height"))
    else:
        return mode
    mode = replace(mode, size=size)  # which checks it
    return replace(mode, size=width_first(mode.principal_point, size))


def _unit(fields: Fields, hints: Hints, baseline: float) -> float | None:
    """Metres in the file's unit, or None if its baseline could be in several."""
    unit = (fields.word("unit", "") or None) if hints.unit is None else hints.unit
    if unit is None:
        if _MOST_METRES < baseline < _LEAST_MILLIMETRES:
            return None
        unit = "m" if baseline <= _MOST_METRES else "mm"
        log.info("The calibration names no unit: its baseline is taken as %.4g %s", baseline, unit)
    if not isinstance(unit, str):
        return check_number("`load_calibration(unit=)`, in metres,", unit, 1e-6, 1e3)
    check_choice("unit", unit, METRES_IN)
    return METRES_IN[unit]


def write(path: str | os.PathLike[str], mode: Mode) -> None:
    """Write YAML, XML or JSON, by the suffix, that both OpenCV and `load_calibration` read."""
    with replacing(path) as draft:
        storage = cv2.FileStorage(draft.suffix.lower(), cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
        for name, side in zip(("image_width", "image_height"), mode.size or (), strict=False):
            storage.write(name, side)
        storage.write("unit", "m")
        storage.write("distortion_model", "fisheye" if mode.left.fisheye else "pinhole")
        for number, camera in enumerate((mode.left, mode.right), 1):
            storage.write(f"M{number}", camera.matrix)
            storage.write(f"D{number}", np.array([camera.distortion]))
        storage.write("R", rotation_matrix(mode.rotation))
        storage.write("T", np.array([mode.translation]).T)
        draft.write_text(storage.releaseAndGetString(), encoding="utf-8")
