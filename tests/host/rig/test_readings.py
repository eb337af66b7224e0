"""A wall at a known distance, seen through calibrations that leave something open: the right metres, or none."""

import json
import logging
from dataclasses import replace

import cv2
import numpy as np
import pytest

from stereofg import Frame, InputError, Segmenter
from stereofg.rig import Calibration, Camera, Mode
from stereofg.rig.camera import rotation_matrix

SIZE = 320, 240
DISTANCE = 2.0
LEFT, RIGHT = Camera(260, 261, 163, 118, (-0.2, 0.05, 0, 0)), Camera(258, 260, 156, 122, (-0.19, 0.04, 0, 0))
RAW = Mode(LEFT, RIGHT, (0.004, 0.02, -0.006), (-0.1, 0.001, 0.001), SIZE)
IDEAL = Camera(235, 235, 165, 120)
WITH_PROJECTIONS = Calibration((replace(RAW, projections=(IDEAL, IDEAL)),))
DARK = Frame(*np.zeros((2, 240, 320), np.uint8))
WALL = cv2.normalize(cv2.GaussianBlur(np.random.default_rng(0).random((500, 500)), (0, 0), 1.5), None, 0, 255, 32, 0)


def photograph(mode):
    rows, cols = np.indices(SIZE[::-1], float)
    views = []
    for camera, turn, shift in (mode.left, (0, 0, 0), (0, 0, 0)), (mode.right, mode.rotation, mode.translation):
        rays = np.dstack([*camera.unproject(cols, rows), np.ones_like(cols)]) @ rotation_matrix(turn)
        origin = -np.array(shift) @ rotation_matrix(turn)
        places = 100 * (origin + rays * (DISTANCE - origin[2]) / rays[..., 2:])[..., :2] + 250
        views.append(cv2.remap(WALL, places.astype(np.float32), None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP))
    return Frame(*views)


RAW_PAIR, RECTIFIED_PAIR = photograph(RAW), photograph(Mode.of_rectified(IDEAL, IDEAL, RAW.baseline, SIZE))


def distances(frames, calibration, **options):
    results = Segmenter(backend="cpu", calibration=calibration, **options).stream(frames)
    return [None if result.points is None else np.nanmedian(result.points[..., 2]) for result in results]


def right(count=1):
    return [pytest.approx(DISTANCE, rel=0.02)] * count


def sizeless(mode, factor):
    return replace(mode, left=mode.left.resized(factor, factor), right=mode.right.resized(factor, factor), size=None)


def test_rectified_views_with_their_raw_calibration():
    assert distances([RAW_PAIR], WITH_PROJECTIONS) == right()
    assert distances([RECTIFIED_PAIR], WITH_PROJECTIONS) == right()
    assert distances([RECTIFIED_PAIR], WITH_PROJECTIONS, rectified=True, check=False) == right()
    assert distances([RAW_PAIR], WITH_PROJECTIONS, check=False) == right()


def test_raw_views_that_are_said_to_be_rectified():
    tilted = photograph(replace(RAW, rotation=(0.04, 0, 0)))
    with pytest.raises(InputError, match="leave out `rectified`"):
        distances([tilted], WITH_PROJECTIONS, rectified=True)


def test_rectified_views_whose_focal_length_is_not_in_the_file(caplog):
    assert distances([RECTIFIED_PAIR] * 2, Calibration((RAW,))) == [None, None]
    assert caplog.text.count("pass `intrinsics`") == 1
    assert distances([RECTIFIED_PAIR], Calibration((RAW,)), intrinsics=(235, 235, 165, 120)) == right()


@pytest.mark.parametrize("factor", [1, 2, 2.5])
def test_a_calibration_that_names_no_size(factor, caplog):
    calibration = Calibration((sizeless(RAW, factor),))
    assert distances([RAW_PAIR], calibration) == right()
    assert distances([RAW_PAIR], calibration, check=False) == (right() if factor == 1 else [None])
    assert ("`load_calibration(size=)`" in caplog.text) == (factor != 1)


def test_a_size_that_the_frames_cannot_tell(caplog):
    """Rectified views line up at any scale, and this principal point is between those of 1280 and 1440."""
    camera = Camera(1000, 1000, 678, 508)
    assert distances([RECTIFIED_PAIR], Calibration((Mode.of_rectified(camera, camera, 0.1, None),))) == [None]
    assert "`load_calibration(size=)`" in caplog.text


@pytest.mark.parametrize("fisheye", [False, True])
def test_four_terms_of_no_named_lens(fisheye, caplog):
    mode = RAW
    if fisheye:
        lens = {"fx": 170, "fy": 170, "distortion": (0.02, -0.01, 0.004, 0)}
        mode = replace(RAW, left=replace(LEFT, **lens), right=replace(RIGHT, **lens))
    pair = photograph(
        replace(mode, **{side: replace(getattr(mode, side), fisheye=fisheye) for side in ("left", "right")})
    )
    calibration = Calibration((mode,), names_lens=False)
    assert distances([pair], calibration) == right()
    assert distances([pair], calibration, check=False) == [None]
    assert "`load_calibration(lens=)`" in caplog.text


def test_an_unknown_unit_gives_masks_but_no_metres(caplog):
    segmenter = Segmenter(backend="cpu", calibration=Calibration((RAW,), metric=False)).fit_frames([RAW_PAIR] * 3)
    assert "`load_calibration(unit=)`" in caplog.text
    hidden = [cv2.rectangle(view.copy(), (100, 80), (180, 160), 255, -1) for view in (RAW_PAIR.image, RAW_PAIR.right)]
    result = segmenter.process(*hidden)
    assert (result.depth, result.points, result.blobs[0].distance, segmenter.background_depth) == (None,) * 4


def test_after_a_dark_opening_the_model_starts_again_in_the_new_working_frame(caplog):
    caplog.set_level(logging.INFO)
    frames = [DARK] * 5 + [RECTIFIED_PAIR] * 5
    assert distances(frames, WITH_PROJECTIONS) == [None] * 7 + right(3)
    assert "pass `rectified=True` or `rectified=False`" in caplog.text and "rectified already" in caplog.text
    for method in "fused", "range-color":
        fitted = Segmenter(method, "cpu", calibration=WITH_PROJECTIONS).fit_frames([DARK] * 6 + [RECTIFIED_PAIR] * 6)
        assert [np.nanmedian(fitted.background_depth)] == right()


@pytest.mark.parametrize("frames", [[RECTIFIED_PAIR], [DARK], [RAW_PAIR]], ids=["rectified", "dark", "raw"])
def test_a_saved_model_keeps_what_its_frames_settled(frames, tmp_path):
    segmenter = Segmenter(backend="cpu", calibration=WITH_PROJECTIONS)
    list(segmenter.stream(frames))
    segmenter.save(tmp_path / "room.npz")
    loaded = Segmenter.load(tmp_path / "room.npz", "cpu")
    assert (loaded.source.rig.reading, loaded.source.rig.doubts) == (
        segmenter.source.rig.reading,
        segmenter.source.rig.doubts,
    )
    assert loaded.geometry.metres(10) == segmenter.geometry.metres(10)


def test_a_model_of_format_1_keeps_the_metres_of_its_guessed_size(flatland, tmp_path, request):
    arrays = dict(np.load(request.path.parents[1] / "format-1" / "fused.npz"))
    camera = {"fx": 500, "fy": 500, "cx": 345, "cy": 255, "distortion": [], "fisheye": False, "skew": 0}
    mode = {"left": camera, "right": camera, "rotation": [0] * 3, "translation": [-0.1, 0, 0], "size": None}
    calibration = {"modes": [mode | {"rectified": True}], "crops": False}
    header = json.loads(arrays["header"].item()) | {"calibration": calibration}
    np.savez(tmp_path / "old.npz", **arrays | {"header": np.array(json.dumps(header))})
    depth = Segmenter.load(tmp_path / "old.npz", "cpu").process(*flatland.pair()).depth
    assert np.nanmedian(depth) == pytest.approx(500 * 128 / 640 * 0.1 / 4, rel=0.02)
