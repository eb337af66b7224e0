import numpy as np
import pytest

from stereofg import Frame, InputError, Segmenter
from stereofg.media import Recording
from stereofg.rig.setup import working_width_for
from stereofg.scenes import scene

DARK = Frame(*np.zeros((2, 120, 160, 3), np.uint8))


@pytest.fixture(scope="module")
def shot():
    return scene("walking", size=(160, 120))[0]


@pytest.mark.parametrize(
    ("shape", "pair", "single"),
    [((240, 360), 360, 360), ((480, 720), 336, 720), ((800, 1280), 352, 640), ((2160, 3840), 368, 960)],
)
def test_the_working_width(shape, pair, single):
    assert (working_width_for(*shape, stereo=True), working_width_for(*shape, stereo=False)) == (pair, single)


def after(frames, **options):
    segmenter = Segmenter(backend="cpu", **options)
    assert len(list(segmenter.stream(frames))) == len(frames)
    return segmenter


def test_the_class_refuses_swapped_views_until_they_are_put_right(shot):
    segmenter = Segmenter(backend="cpu")
    for _ in range(3):
        with pytest.raises(InputError, match="swapped") as refusal:
            segmenter.process(shot.right, shot.image)
    assert "--" not in str(refusal.value)
    assert segmenter.process(shot.image, shot.right).index == 0
    assert after([(shot.right, shot.image)], check=False).trained


def test_after_a_dark_opening_the_check_goes_on(shot):
    with pytest.raises(InputError, match="swapped"):
        after([DARK] * 20 + [Frame(shot.right, shot.image)] * 20)
    lowered = Frame(shot.image, np.roll(shot.right, 2, axis=0))
    assert after([DARK] * 20 + [lowered] * 20).geometry.vertical_offset == 2
    assert after([lowered], vertical_offset=0).geometry.vertical_offset == 0


def test_a_model_saved_in_the_dark_is_levelled_at_the_same_frame(shot, tmp_path):
    after([DARK] * 5).save(tmp_path / "dark.npz")
    segmenter, offsets = Segmenter.load(tmp_path / "dark.npz", "cpu"), []
    for _ in range(4):
        segmenter.process(shot.image, np.roll(shot.right, 2, axis=0))
        offsets.append(segmenter.geometry.vertical_offset)
    assert offsets == [0, 0, 2, 2]


def test_a_loaded_model_checks_the_views_again_and_changes_nothing(shot, tmp_path, caplog):
    after([shot.frame]).save(tmp_path / "room.npz")
    with pytest.raises(InputError, match="swapped"):
        Segmenter.load(tmp_path / "room.npz", "cpu").process(shot.right, shot.image)
    Segmenter.load(tmp_path / "room.npz", "cpu", check=False).process(shot.right, shot.image)
    loaded = Segmenter.load(tmp_path / "room.npz", "cpu")
    loaded.process(shot.image, np.roll(shot.right, 2, axis=0))
    assert loaded.geometry.vertical_offset == 0
    assert "offset of 2.0 px, but 0.0 is set" in caplog.text


def test_the_defaults_place_a_real_person_and_leave_out_the_shadow(data):
    clip = data / "stereo-video/overhead-people"
    segmenter = Segmenter(backend="cpu", calibration=clip / "calib.json")
    *_, result = (
        result
        for result in segmenter.stream(Recording(clip / "left.mp4", clip / "right.mp4", stretch=slice(251)))
        if result.index == 250
    )
    assert result.blobs[0].distance == pytest.approx(1.2, abs=0.1)
    assert np.mean(result.mask > 0) < 0.1
