from dataclasses import replace

import cv2
import numpy as np
import pytest

from stereofg import InputError
from stereofg.models.interface import Decision
from stereofg.result import Result
from stereofg.scenes import Figure, Material, Mount, Route, Scene
from stereofg.tracking import foreground_cloud

RED = Material((20, 20, 200), 0)
OVERHEAD = Scene(
    [Figure(Route.standing(0.4, 3.5), shirt=RED, trousers=RED, skin=RED)],
    mount=Mount(height=3, z=3.5, pitch=90, rise=0, focal=0.6),
    seconds=0.01,
)


def test_no_points_trail_from_an_outline_to_the_floor(perfect):
    ((shot, exact),) = perfect(OVERHEAD)
    mask = cv2.dilate(shot.mask, np.ones((7, 7), np.uint8))
    working = replace(exact.working, mask=mask, disparity=cv2.blur(shot.disparity, (3, 3)))
    result = Result(
        Decision(mask, {}),
        working,
        image=working.image,
        depth=None,
        ignore=None,
        shadows=False,
        index=0,
        timestamp=0,
        events=(),
    )
    points, colors = foreground_cloud(result, shot.image)

    def strays(cloud):
        return np.mean(np.hypot(cloud[:, 0] - 0.4, cloud[:, 1]) > 0.4)

    assert strays(result.points[mask > 0]) > 0.1 and strays(points) < 0.005
    assert len(points) > 0.7 * np.count_nonzero(shot.mask)
    assert (points.dtype, colors.dtype, np.median(colors, axis=0).argmax()) == (np.float32, np.uint8, 0)
    assert np.ptp(foreground_cloud(result, shot.image[..., 0])[1], axis=1).max() == 0


def test_it_needs_metres_and_the_left_view(perfect):
    ((shot, result),) = perfect(OVERHEAD, calibrated=False)
    assert foreground_cloud(result, shot.image) is None
    with pytest.raises(InputError, match="320x240"):
        foreground_cloud(result, shot.image[1:])
