"""The gateware's rectifier in plain NumPy: the definition that it matches bit for bit."""

import numpy as np
from numpy.typing import NDArray

from stereofg.errors import InputError
from stereofg.parameters.arrays import Array, Bytes
from stereofg.parameters.limits import check_choice
from stereofg.parameters.rectifier import POSITION_BITS, VIEWS, RectifierParameters, guard_bits


def rectify(image: Bytes, parameters: RectifierParameters, view: str) -> Bytes:
    """The raw `"left"` or `"right"` view, (height, width), as a rectified one, (output_height, width)."""
    shape = parameters.height, parameters.width
    if image.shape != shape or image.dtype != np.uint8:
        raise InputError(f"this rectifier takes uint8 frames of shape {shape}, not {image.dtype} of {image.shape}")
    return interpolate(image, *source_positions(parameters, view), POSITION_BITS).astype(np.uint8)


def source_positions(parameters: RectifierParameters, view: str) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """The x and the y in the raw view of each rectified pixel, with POSITION_BITS of fraction. Borders replicate."""
    check_choice("view", view, VIEWS)
    y, x = np.indices((parameters.output_height, parameters.width), np.int32)
    mesh = parameters.mesh[VIEWS.index(view)]
    dx, dy = (interpolate(mesh[..., axis], x, y, parameters.step_bits) for axis in range(2))
    return (
        np.clip((x << POSITION_BITS) + dx, 0, (parameters.width - 1) << POSITION_BITS),
        np.clip((y << POSITION_BITS) + dy, 0, (parameters.height - 1) << POSITION_BITS),
    )


def interpolate(table: Array, x: Array, y: Array, bits: int) -> NDArray[np.int32]:
    """`table` at positions that have `bits` of fraction: first along its rows, and then between them."""
    guard, values, below_one = guard_bits(8 * table.itemsize, bits), table.astype(np.int32), 2**bits - 1

    def blend(first: Array, second: Array, position: Array, dropped_bits: int) -> NDArray[np.int32]:
        exact = (first << bits) + (second - first) * (position & below_one)
        return (exact + 2**dropped_bits // 2) >> dropped_bits

    left, right = x >> bits, (x + below_one) >> bits
    upper, lower = (
        blend(values[row, left], values[row, right], x, bits - guard) for row in (y >> bits, (y + below_one) >> bits)
    )
    return blend(upper, lower, y, bits + guard)
