import numpy as np
import pytest

from stereofg.models.interface import Decision
from stereofg.result import Result, WorkingFrame
from stereofg.rig import Geometry


@pytest.fixture(scope="session")
def perfect():
    """The results of a segmenter that makes no mistake, so that a test is about the tracker alone."""

    def results(scene, *, calibrated=True, ignore=None):
        geometry = Geometry(scene.size[::-1], calibration=scene.calibration if calibrated else None)
        background = scene.empty()[0].disparity if scene.stereo else None
        for shot in scene:
            disparity = shot.disparity if scene.stereo else None
            working = WorkingFrame(geometry, shot.mask, np.atleast_3d(shot.image), disparity, background, True)
            frame = {"index": shot.index, "timestamp": shot.timestamp, "events": ()}
            yield (
                shot,
                Result(
                    Decision(shot.mask, {}),
                    working,
                    image=working.image,
                    depth=None,
                    ignore=ignore,
                    shadows=False,
                    **frame,
                ),
            )

    return results
