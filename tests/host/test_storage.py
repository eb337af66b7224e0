import errno
import json
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from stereofg import InputError, Segmenter
from stereofg.models import METHODS
from stereofg.models.storage import FORMAT_VERSION
from stereofg.rig import Calibration, Camera, Mode


@pytest.fixture
def saved(flatland, tmp_path):
    segmenter = Segmenter(backend="cpu")
    segmenter.process(flatland.view()[:12, :12])
    segmenter.save(tmp_path / "room.npz")
    return segmenter, tmp_path / "room.npz"


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kind", [np.uint8, np.uint16])
def test_a_model_reloaded_at_every_frame_gives_the_same_masks(method, kind, flatland, tmp_path):
    options = {"disparities": 24, "fps": 7, "training_frames": 8, "shadows": True, "ignore": np.eye(*flatland.size)}
    options |= {"hold": 0.5} if method == "fused" else {}
    unbroken, broken = Segmenter(method, "cpu", **options), Segmenter(method, "cpu", **options)
    marked = 0
    for index, pair in enumerate(flatland.walk()):
        pair = [view.astype(kind) * (1 if kind is np.uint8 else 16) for view in pair]
        unbroken.frozen = broken.frozen = index in (15, 16)
        broken.save(tmp_path / "room.npz")
        broken = Segmenter.load(tmp_path / "room.npz", "cpu")
        expected = unbroken.process(*pair).mask
        assert np.array_equal(broken.process(*pair).mask, expected)
        marked += expected.any()
    assert marked > 8


@pytest.mark.parametrize("method", METHODS)
def test_a_frozen_model_keeps_its_bytes(method, flatland, tmp_path):
    pairs = flatland.walk()
    segmenter = Segmenter(method, "cpu").fit_frames(pairs[:12])
    segmenter.process(*pairs[0])
    segmenter.frozen = True
    segmenter.save(tmp_path / "before.npz")
    assert all(result.mask.any() for result in segmenter.stream(pairs[12:]))
    segmenter.process(*flatland.pair(gain=0.6))
    segmenter.save(tmp_path / "after.npz")
    assert (tmp_path / "before.npz").read_bytes() == (tmp_path / "after.npz").read_bytes()


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.floats(0, 0.999))
def test_a_truncated_file_is_refused(saved, share):
    whole, cut = saved[1].read_bytes(), saved[1].with_name("cut.npz")
    cut.write_bytes(whole[: int(share * len(whole))])
    with pytest.raises(InputError, match="truncated"):
        Segmenter.load(cut)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format_version": np.array(FORMAT_VERSION + 1)}, "newer version"),
        ({"header": np.array("{}")}, "not a stereofg model"),
        ({"header": np.array({"pickled": True})}, "not a stereofg model"),
        ({"model.colors.luma": np.ones((3, 3), np.uint8)}, "colors.luma"),
    ],
)
def test_a_foreign_file_is_refused(saved, change, cause):
    with np.load(saved[1]) as archive:
        arrays = dict(archive)
    np.savez(saved[1], **arrays | change)
    with pytest.raises(InputError, match=cause):
        Segmenter.load(saved[1])


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"nowhere\.npz: No such file"):
        Segmenter.load(tmp_path / "nowhere.npz")


def test_a_full_disk_leaves_the_old_file(saved, monkeypatch):
    segmenter, path = saved
    before = path.read_bytes()

    def fill_up(file, **_):
        file.write(b"PK")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(np, "savez", fill_up)
    with pytest.raises(OSError, match="No space"):
        segmenter.save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("method", METHODS)
def test_a_file_of_format_1_opens_and_segments(method, flatland, f_measure):
    """The files hold `Flatland`'s empty wall, compressed. They are never written again."""
    segmenter = Segmenter.load(Path(__file__).parent / "format-1" / f"{method}.npz", "cpu")
    assert np.abs(segmenter.background_image - flatland.wall[:, :128]).mean() < 15
    assert not segmenter.process(*flatland.pair()).mask.any()
    assert f_measure(segmenter.process(*flatland.pair(flatland.box)).mask, flatland.mask()) > 0.7


def leaves(values, path=()):
    for key, value in values.items() if isinstance(values, dict) else enumerate(values):
        yield (*path, key)
        if isinstance(value, dict | list):
            yield from leaves(value, (*path, key))


@pytest.mark.parametrize("wrong", ["word", [1.5], {"a": 1}, None, -1.5])
def test_a_header_with_a_wrong_value_is_refused_or_works(flatland, tmp_path, wrong):
    camera = Camera(100, 100, 16, 12)
    calibration = Calibration((Mode(camera, camera, (0, 0, 0), (-0.1, 0, 0), (32, 24)),))
    pair = [view[:24, :32].astype(np.uint16) * 9 for view in flatland.pair()]
    Segmenter(backend="cpu", calibration=calibration).fit_frames([pair]).save(path := tmp_path / "room.npz")
    arrays, refused = dict(np.load(path)), 0
    for *parents, key in leaves(json.loads(arrays["header"].item())):
        header = json.loads(arrays["header"].item())
        reduce(getitem, parents, header)[key] = wrong
        np.savez(path, **arrays | {"header": np.array(json.dumps(header))})
        try:
            assert Segmenter.load(path, "cpu").process(*pair).mask.shape == (24, 32)
        except InputError:
            refused += 1
    assert refused > 40


def test_a_fused_model_of_format_1_keeps_all_that_it_had(flatland, f_measure, tmp_path):
    """Its size is not one of whole tiles."""
    path = Path(__file__).parent / "format-1" / "fused-calibrated.npz"
    Segmenter.load(path, "cpu").save(tmp_path / "again.npz")
    segmenter, old = Segmenter.load(tmp_path / "again.npz", "cpu"), np.load(path)
    settings = segmenter.config.settings
    assert (settings.hold, settings.threshold, settings.use_color, settings.use_texture) == (123, 3, True, False)
    assert (segmenter.config.shadows, segmenter.source.rig.stereo.disparities) == (True, 32)
    assert np.array_equal(segmenter.config.ignore, old["ignore"])
    assert np.abs(segmenter.background_image - old["model.colours.modes"][0].transpose(1, 2, 0)).max() <= 0.5
    trusted = np.where(old["model.ranges.support"] > 2.5, old["model.ranges.disparity"], np.nan)
    np.testing.assert_array_equal(segmenter.background_disparity, trusted)
    assert np.nanmedian(segmenter.background_depth) == pytest.approx(5, rel=0.02)
    result = segmenter.process(*(view[:70, :100] for view in flatland.pair(flatland.box)))
    assert (result.index, result.events) == (30, ())
    assert f_measure(result.mask, flatland.mask()[:70, :100]) > 0.9
