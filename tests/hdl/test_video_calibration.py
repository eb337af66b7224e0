# amaranth: UnusedElaboratable=no
from dataclasses import replace

import numpy as np
import pytest

from stereofg import InputError
from stereofg.backends.golden.rectifier import source_positions
from stereofg.parameters.rectifier import POSITION_BITS, VIEWS
from stereofg.rig import Calibration, Camera, Geometry, Mode, load_calibration
from stereofg_hdl.video import fit_rectifier
from stereofg_hdl.video.rectifier import Rectifier

SHAPE = 240, 320
CAMERA = Camera(300, 301, 165, 118, (-0.1, 0.02, 0.001, -0.002, 0))
MODE = Mode(CAMERA, CAMERA, (0.02, 0.03, -0.02), (-0.1, 0.002, 0.002), SHAPE[::-1])
RIG = Calibration((MODE,))


def distance_from_the_hosts_maps(geometry):
    """The host shows its maps by rectifying pictures whose pixels hold their own column and row."""
    rectifier, ramps = fit_rectifier(geometry), np.indices(geometry.input_shape, np.float32)[::-1]
    hosts = [[geometry.to_working(ramp.copy(), view) for ramp in ramps] for view in VIEWS]
    ours = np.divide([source_positions(rectifier, view) for view in VIEWS], 2**POSITION_BITS)
    return np.linalg.norm(ours - hosts, axis=1).max()


@pytest.mark.parametrize(
    "rig", [{"calibration": RIG}, {"calibration": RIG, "vertical_offset": 2.3}, {"vertical_offset": -1.4}]
)
def test_the_mesh_follows_the_hosts_maps(rig):
    assert distance_from_the_hosts_maps(Geometry(SHAPE, **rig)) < 0.1


@pytest.mark.parametrize("offset", [0, 0.7])
def test_the_mesh_follows_the_overhead_clips_maps(data, offset):
    calibration = load_calibration(data / "stereo-video/overhead-people/calib.json")
    distance = distance_from_the_hosts_maps(Geometry((400, 640), calibration=calibration, vertical_offset=offset))
    print(f"{distance:.3f} px")
    assert distance < 0.1


def test_a_rig_that_needs_more_lines_than_the_build_has_is_refused_with_the_number():
    rig = fit_rectifier(Geometry(SHAPE, calibration=RIG))
    needed = Rectifier(rig).lines
    assert Rectifier(rig, lines=needed).lines == needed > 5
    with pytest.raises(InputError, match=f"needs {needed} lines of buffer, and the build has {needed - 1}"):
        Rectifier(rig, lines=needed - 1)


@pytest.mark.parametrize(
    ("geometry", "cause"),
    [
        (Geometry(SHAPE, working_width=160), "does not shrink"),
        (Geometry((600, 8), vertical_offset=520), "moves pixels by more"),
        (Geometry((600, 8), vertical_offset=-520), "moves pixels by more"),
        (Geometry(SHAPE, calibration=replace(RIG, names_lens=False)), "fisheye"),
        (Geometry((480, 640), calibration=Calibration((replace(MODE, size=None),))), "what frame size"),
    ],
)
def test_a_rig_that_the_mesh_cannot_follow_for_certain_is_refused(geometry, cause):
    with pytest.raises(InputError, match=cause):
        fit_rectifier(geometry)
