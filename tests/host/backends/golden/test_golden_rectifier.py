from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stereofg import InputError
from stereofg.backends.golden.rectifier import rectify, source_positions
from stereofg.parameters.rectifier import MESH_STEPS, RectifierParameters

SIDES = st.integers(1, 70)


def noise(height, width):
    return np.random.default_rng(0).integers(0, 256, (height, width), np.uint8)


def bilinear(table, x, y):
    """In floating point, as a sum of tent functions."""
    weights = [
        np.maximum(0, 1 - abs(at[..., None] - np.arange(side))) for at, side in zip((y, x), table.shape, strict=True)
    ]
    return np.einsum("yxr,rc,yxc->yx", weights[0], table.astype(float), weights[1], optimize=True)


@given(SIDES, SIDES, st.sampled_from(MESH_STEPS))
def test_the_identity_changes_nothing(width, height, step):
    image = noise(height, width)
    np.testing.assert_array_equal(
        rectify(image, RectifierParameters.identity(width, height, step=step), "right"), image
    )


@given(SIDES, SIDES, st.sampled_from(MESH_STEPS), st.sampled_from([100, 32767]))
def test_it_is_bilinear_interpolation_but_for_rounding(width, height, step, reach):
    rig = RectifierParameters.identity(width, height, step=step)
    rig = replace(rig, mesh=np.random.default_rng(1).integers(-reach, reach, rig.mesh.shape, np.int16))
    rows, cols = np.indices((height, width))
    x, y = (position / 64 for position in source_positions(rig, "left"))
    for axis, (got, pixels, side) in enumerate([(x, cols, width), (y, rows, height)]):
        exact = pixels + bilinear(rig.mesh[0, ..., axis], cols / step, rows / step) / 64
        assert abs(got - exact.clip(0, side - 1)).max() <= 0.75 / 64
    image = noise(height, width)
    assert abs(rectify(image, rig, "left") - bilinear(image, x, y)).max() <= 0.5


def test_a_frame_or_a_mesh_of_the_wrong_shape_is_refused():
    rig = RectifierParameters.identity(8, 6)
    with pytest.raises(InputError, match=r"shape \(6, 8\), not uint8 of \(8, 6\)"):
        rectify(noise(8, 6), rig, "left")
    with pytest.raises(InputError, match="unknown view"):
        rectify(noise(6, 8), rig, "Left")
    with pytest.raises(InputError, match="the mesh must be"):
        replace(rig, step=4)
