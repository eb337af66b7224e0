"""What several formats share: the names of lens models, and rectified projection matrices."""

from numpy.typing import ArrayLike

from stereofg.errors import InputError
from stereofg.parameters.arrays import Doubles
from stereofg.rig.camera import Camera

_PINHOLE = ("pinhole", "plumb_bob", "rational_polynomial", "radtan", "radial-tangential", "perspective", "none", "")
_FISHEYE = ("fisheye", "equidistant", "equi")


def lens_camera(matrix: ArrayLike, distortion: ArrayLike, model: str) -> Camera:
    if model not in _PINHOLE + _FISHEYE:
        raise unsupported(model)
    return Camera.from_matrix(matrix, distortion, fisheye=model in _FISHEYE)


def unsupported(model: str) -> InputError:
    return InputError(
        f"the lens model {model!r} is not supported: calibrate as pinhole with radial-tangential or equidistant"
        " distortion"
    )


def projected_pair(first: Doubles, second: Doubles) -> tuple[Camera, Camera, float]:
    """The cameras of two rectified 3x4 projections, and how far the second is to the right of the first."""
    left, right = Camera.from_matrix(first), Camera.from_matrix(second)
    across, down, _ = (first - second)[:, 3]
    if abs(down) > abs(across):
        raise InputError("the cameras are not side by side: a vertical rig is not supported")
    return left, right, float(across / left.fx)
