"""Parameters of the gateware's rectifier. `stereofg.backends.golden.rectifier` defines the arithmetic."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from stereofg.errors import InputError
from stereofg.parameters.limits import check_choice, check_integer

VIEWS = ("left", "right")
MAX_VIDEO_SIDE = 4096
POSITION_BITS = 6  # of fraction, in a position or a displacement: a 64th of a pixel
MESH_STEPS = (64, 32, 16, 8, 4)  # pixels between knots
_MULTIPLIER_BITS = 18  # of a signed operand, in the narrowest of the common DSP blocks


def guard_bits(value_bits: int, fraction_bits: int) -> int:
    """Bits of fraction kept between the two passes of a bilinear interpolation: as many as one multiplier takes."""
    return min(fraction_bits, _MULTIPLIER_BITS - 1 - value_bits)


def knot_count(pixels: int, step: int) -> int:
    """The knots along a side of `pixels`. The first is on the first pixel, and the last on or past the last."""
    return -(-(pixels - 1) // step) + 1


@dataclass(frozen=True, kw_only=True, eq=False)
class RectifierParameters:
    """Both views' maps, as a mesh of displacements that is interpolated bilinearly.

    `mesh[view, row, col]` is the (x, y) displacement, with POSITION_BITS of fraction, from the rectified pixel
    (`col * step`, `row * step`) to the place in the raw view that it shows.
    """

    width: int  # of the raw and of the rectified frames
    height: int  # of the raw frames
    output_height: int  # of the rectified frames
    step: int
    mesh: NDArray[np.int16]

    def __post_init__(self) -> None:
        shape = self._mesh_shape(self.width, self.height, self.output_height, self.step)
        if self.mesh.shape != shape or self.mesh.dtype != np.int16:
            raise InputError(f"the mesh must be int16 of shape {shape}, not {self.mesh.dtype} of {self.mesh.shape}")

    @classmethod
    def identity(cls, width: int, height: int, *, step: int = MESH_STEPS[0]) -> Self:
        """For views that are rectified already."""
        mesh = np.zeros(cls._mesh_shape(width, height, height, step), np.int16)
        return cls(width=width, height=height, output_height=height, step=step, mesh=mesh)

    @property
    def step_bits(self) -> int:
        return self.step.bit_length() - 1

    @staticmethod
    def _mesh_shape(width: int, height: int, output_height: int, step: int) -> tuple[int, ...]:
        for name, side in (("width", width), ("height", height), ("output_height", output_height)):
            check_integer(name, side, 1, MAX_VIDEO_SIDE)
        check_choice("mesh step", step, MESH_STEPS)
        return len(VIEWS), knot_count(output_height, step), knot_count(width, step), 2
