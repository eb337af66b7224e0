import cv2
import numpy as np
import pytest

from stereofg import InputError, Segmenter
from stereofg.rig import Calibration, Camera, Geometry, Mode

INTRINSICS = 100.0, 110.0, 60.0, 50.0


def with_depth(flatland, boxes, scale=1000, kind=np.uint16, **options):
    """A wall at 3 m, and then these boxes at 1.5 m."""
    segmenter = Segmenter(backend="cpu", **options)
    for shown in [[]] * 10 + [boxes]:
        image, depth = flatland.view(), np.full(flatland.size, 3.0)
        for box in shown:
            image[box], depth[box] = flatland.cloth[box], 1.5
        depth[0, 0] = 0
        result = segmenter.process(image, depth=(depth * scale).astype(kind))
    return segmenter, result


def test_labels_and_centroids_follow_the_blobs(flatland):
    _, result = with_depth(flatland, [np.s_[10:30, 10:30], np.s_[40:90, 60:100]])
    assert result.labels.dtype == np.int32
    assert np.array_equal(result.labels > 0, result.mask > 0)
    assert [blob.area for blob in result.blobs] == np.bincount(result.labels.ravel())[1:].tolist()
    assert np.allclose([blob.centroid for blob in result.blobs], [(79.5, 64.5), (19.5, 19.5)], atol=0.6)


@pytest.mark.parametrize("width", [128, 64])
def test_points_of_a_depth_map_need_intrinsics(flatland, width):
    assert with_depth(flatland, [])[1].points is None
    points = with_depth(flatland, [flatland.box], intrinsics=INTRINSICS, working_width=width)[1].points
    assert (points.shape, points.dtype) == ((96, 128, 3), np.float32)
    assert points[61, 70] == pytest.approx((0.15, 0.15, 1.5), abs=1e-4)
    assert np.isnan(points[0, 0]).all()


def test_points_of_a_raw_pair_project_back_onto_their_pixels():
    camera = Camera(300, 305, 165, 118, (-0.2, 0.05, 0.001, 0, 0))
    mode = Mode(camera, camera, (0.02, 0.06, -0.03), (-0.1, 0.004, 0.006), (320, 240))
    geometry = Geometry((240, 320), calibration=Calibration((mode,)), working_width=160)
    points = geometry.points(np.full((240, 320), 2, np.float32), rectified=True)[::7, ::7].reshape(-1, 3)
    pixels = cv2.projectPoints(points, np.zeros(3), np.zeros(3), camera.matrix, np.array(camera.distortion))[0]
    assert np.abs(pixels[:, 0] - np.mgrid[:240:7, :320:7][::-1].reshape(2, -1).T).max() < 0.05
    assert points @ mode.rectifying_rotations()[0][2] == pytest.approx(2, abs=1e-4)


@pytest.mark.parametrize(("unit", "kind"), [(0.00025, np.uint16), (0.001, np.float32)])
def test_the_depth_unit_applies_and_is_saved(flatland, tmp_path, unit, kind):
    segmenter, result = with_depth(flatland, [flatland.box], 1 / unit, kind, depth_unit=unit, intrinsics=INTRINSICS)
    assert result.blobs[0].distance == pytest.approx(1.5)
    segmenter.save(tmp_path / "room.npz")
    loaded = Segmenter.load(tmp_path / "room.npz", "cpu")
    assert loaded.config.rig == segmenter.config.rig
    points = loaded.process(flatland.view(), depth=np.full(flatland.size, 3 / unit, kind)).points
    assert points[50, 60] == pytest.approx((0, 0, 3), abs=1e-4)


@pytest.mark.parametrize(
    "options",
    [
        {"intrinsics": (1, 2, 3)},
        {"intrinsics": (0, 9, 3, 4)},
        {"intrinsics": "1234"},
        {"depth_unit": 0},
        {"rectified": 1},
    ],
)
def test_a_bad_camera_option_is_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        Segmenter(**options)


def test_float_millimetres_are_not_taken_for_metres(flatland):
    with pytest.raises(InputError, match=r"`depth_unit=0\.001`"):
        with_depth(flatland, [], kind=np.float32)
