"""OpenCV's FileStorage, as its stereo sample and most tutorials name the matrices. It states no unit of length."""

import logging
import os

import cv2
import numpy as np

from stereofg.errors import InputError
from stereofg.media.drafts import replacing
from stereofg.parameters.limits import METRES_IN, check_choice
from stereofg.rig.calibration import Calibration, Mode
from stereofg.rig.camera import Camera, rotation_matrix
from stereofg.rig.formats.fields import Fields, Hints
from stereofg.rig.formats.lenses import lens_camera, projected_pair

log = logging.getLogger(__name__)

SUFFIXES = (".yml", ".yaml", ".xml", ".json")

_MATRIX = ("M", "K", "cameraMatrix", "mtx", "intrinsics")
_DISTORTION = ("D", "distCoeffs", "distortion", "dist", "distortion_coefficients")
_SIDES = (("1", "left", "l"), ("2", "right", "r"))
_TRANSLATION = ("T", "translation", "trans", "translation_vector")
_ROTATION = ("R", "rotation", "rot", "rotation_matrix")


def _spellings(stems: tuple[str, ...], side: int) -> list[str]:
    return [name for stem in stems for tag in _SIDES[side] for name in (stem + tag, tag + stem)]


def recognises(fields: Fields) -> bool:
    return bool(fields.find(*_spellings(_MATRIX, 0), *_TRANSLATION, "P1", "Q"))


def read(fields: Fields, hints: Hints) -> Calibration:
    size = _size(fields)
    if not fields.find(*_spellings(_MATRIX, 0), *_TRANSLATION, "R1"):
        left, right, baseline = _rectified_pair(fields)
        return Calibration((Mode.of_rectified(left, right, baseline * _unit(fields, hints, abs(baseline)), size),))
    left, right = (_camera(fields, side) for side in (0, 1))
    translation = fields.numbers(_name(fields, _TRANSLATION, "extrinsics"), 3)
    name = _name(fields, _ROTATION, "extrinsics")
    rotation = rotation_matrix(fields.numbers(name)) if fields.numbers(name).size == 3 else fields.numbers(name, 3, 3)
    translation *= _unit(fields, hints, float(np.linalg.norm(translation)))
    return Calibration((Mode.of_pair(left, right, rotation, translation, size),))


def _name(fields: Fields, names: tuple[str, ...] | list[str], part: str) -> str:
    if name := fields.find(*names):
        return name
    raise InputError(f"{names[0]} is missing: if the {part} are in a second file, pass both")


def _camera(fields: Fields, side: int) -> Camera:
    if fields.find(*_spellings(("xi",), side)):
        raise InputError("the omnidirectional camera model is not supported: calibrate as pinhole or fisheye")
    model = fields.word(fields.find("distortion_model", "camera_model", "model") or "", "pinhole")
    return lens_camera(
        fields.numbers(_name(fields, _spellings(_MATRIX, side), "intrinsics"), 3, 3),
        fields.numbers(_name(fields, _spellings(_DISTORTION, side), "intrinsics")),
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


def _size(fields: Fields) -> tuple[int, int] | None:
    if name := fields.find("imageSize", "size", "img_size", "resolution"):
        return fields.size(name)
    if name := fields.find("image_width", "width"):
        return fields.size(name, name.replace("width", "height"))
    return None


def _unit(fields: Fields, hints: Hints, baseline: float) -> float:
    """Metres in the file's unit. Unless told, it is the one that puts the cameras 2.5 cm to 2 m apart."""
    unit = hints.unit or fields.word("unit", "")
    if not unit:
        unit = "m" if baseline < 2 else "cm" if baseline < 25 else "mm"
        log.log(
            logging.INFO if baseline < 1 else logging.WARNING,
            "The calibration names no unit: taking its baseline as %.4g %s (`load_calibration(unit=)` sets it)",
            baseline,
            unit,
        )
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
