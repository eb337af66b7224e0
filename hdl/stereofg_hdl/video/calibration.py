"""From a calibration to the rectifier's mesh."""

import numpy as np

from stereofg.backends.golden.rectifier import source_positions
from stereofg.errors import InputError
from stereofg.parameters.rectifier import MESH_STEPS, POSITION_BITS, VIEWS, RectifierParameters
from stereofg.rig import Geometry

# In pixels. The host rounds its own maps to a 32nd of a pixel, which leaves the two within a tenth of each other.
TOLERANCE = 1 / 16
_MAX_DISPLACEMENT = np.iinfo(np.int16).max >> POSITION_BITS


def fit_rectifier(geometry: Geometry, *, step: int | None = None) -> RectifierParameters:
    """The mesh that gives the host's working frame, for a `geometry` that keeps the input's width.

    Unless `step` is given, it is the coarsest mesh within TOLERANCE of the exact maps, or else the finest.
    """
    if geometry.shape[1] != geometry.input_shape[1]:
        raise InputError("the rectifier does not shrink frames: leave the working width out")
    _refuse_guesses(geometry)
    for candidate in MESH_STEPS if step is None else [step]:
        parameters = _sample_mesh(geometry, candidate)
        if map_error(parameters, geometry) <= TOLERANCE:
            break
    if abs(parameters.mesh).max() >> POSITION_BITS == _MAX_DISPLACEMENT:
        raise InputError(f"this rig moves pixels by more than the rectifier's {_MAX_DISPLACEMENT}: use smaller frames")
    return parameters


def map_error(parameters: RectifierParameters, geometry: Geometry) -> float:
    """The greatest distance, in pixels, between where the rectifier samples a raw view and where it should."""
    rows, cols = np.indices(geometry.shape, float)
    last = np.reshape([parameters.width - 1, parameters.height - 1], (2, 1, 1))
    errors = (
        np.divide(source_positions(parameters, view), 2**POSITION_BITS)
        - np.clip(geometry.points_to_input(cols, rows, view), 0, last)
        for view in VIEWS
    )
    return max(float(np.hypot(*error).max()) for error in errors)


def _refuse_guesses(geometry: Geometry) -> None:
    """The host settles what a file leaves open by looking at frames. Here there are none."""
    if (calibration := geometry.calibration) is None:
        return
    if not calibration.names_lens:
        raise InputError("the calibration does not say if its lenses are fisheyes: pass `load_calibration(lens=)`")
    if any(len(mode.sizes_for(geometry.input_shape)) > 1 for mode in calibration.modes):
        raise InputError("the calibration does not say what frame size it is for: pass `load_calibration(size=)`")


def _sample_mesh(geometry: Geometry, step: int) -> RectifierParameters:
    (height, width), output_height = geometry.input_shape, geometry.shape[0]
    knots = RectifierParameters.identity(width, output_height, step=step).mesh.shape[1:3]
    rows, cols = np.indices(knots, float) * step
    displacements = np.subtract([geometry.points_to_input(cols, rows, view) for view in VIEWS], [cols, rows])
    mesh = np.rint(displacements.clip(-_MAX_DISPLACEMENT, _MAX_DISPLACEMENT) * 2**POSITION_BITS).astype(np.int16)
    mesh = np.moveaxis(mesh, 1, -1)
    return RectifierParameters(width=width, height=height, output_height=output_height, step=step, mesh=mesh)
