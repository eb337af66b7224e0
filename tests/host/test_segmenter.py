import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import stereofg
from stereofg import Frame, InputError, Segmenter
from stereofg.backends import queue
from stereofg.models import METHODS

each_method = pytest.mark.parametrize("method", METHODS)


def new(method="fused", **options):
    return Segmenter(method, **{"backend": "cpu", "disparities": 32, "training_frames": 8} | options)


def masks(results):
    return np.array([result.mask for result in results])


@pytest.fixture
def deep_backend(monkeypatch):
    """A software back end that, like a board, has several frames in flight."""
    monkeypatch.setattr("stereofg._jit.threads._threads", 2)


@each_method
def test_stream_gives_what_process_gives_from_a_reused_buffer(method, flatland, deep_backend):
    pairs = flatland.walk()
    segmenter = new(method)
    expected = masks(segmenter.process(*pair) for pair in pairs)

    def reusing():
        buffer = np.empty((2, *pairs[0][0].shape), np.uint8)
        for buffer[...] in pairs:
            yield buffer[0], buffer[1]

    assert expected.any()
    assert np.array_equal(masks(new(method).stream(reusing())), expected)


def test_stream_gives_the_good_frames_before_an_error(flatland, deep_backend):
    results = []
    with pytest.raises(InputError, match="frame size"):
        results.extend(new().stream([*flatland.walk()[:5], np.zeros((9, 9, 3), np.uint8)]))
    assert [result.index for result in results] == [0, 1, 2, 3, 4]


def test_an_abandoned_stream_does_not_shift_later_replies(flatland, deep_backend):
    segmenter, pairs = new(), flatland.walk()
    next(segmenter.stream(pairs))
    expected = stereofg.disparity(*pairs[-1], disparities=32)
    assert np.array_equal(segmenter.process(*pairs[-1]).disparity, expected, equal_nan=True)


@each_method
def test_masks_depend_on_neither_back_end_nor_threads(method, flatland, monkeypatch):
    pairs = flatland.walk()[::2]
    monkeypatch.setattr("stereofg._jit.threads._threads", 1)
    expected = masks(new(method, backend="golden", training_frames=4).stream(pairs))
    monkeypatch.setattr("stereofg.models.fused.network._LEAST_TILES", 1)
    stereofg.set_threads(3)
    assert expected.any()
    assert np.array_equal(masks(new(method, training_frames=4).stream(pairs)), expected)


@each_method
def test_inputs_are_not_changed_and_need_not_be_contiguous(method, flatland):
    pairs = flatland.walk()
    views = [tuple(np.asfortranarray(np.dstack([view, view[..., 0]])) for view in pair) for pair in pairs]
    for view in (view for pair in pairs + views for view in pair):
        view.flags.writeable = False
    assert np.array_equal(masks(new(method).stream(views)), masks(new(method).stream(pairs)))


@given(st.integers(1, 40), st.integers(1, 40), st.sampled_from([np.uint8, np.uint16]), st.integers(0, 2), st.booleans())
def test_any_small_frame_works(rows, cols, kind, source, color):
    rng = np.random.default_rng(rows * cols)
    frames = []
    for gain in (1, 1, 1, 0.5, 0, 1):
        image = (rng.integers(0, np.iinfo(kind).max, (rows, cols, 3)[: 2 + color]) * gain).astype(kind)
        frames.append(Frame(image, image if source == 1 else None, rng.random((rows, cols)) if source == 2 else None))
    for segmenter in (new(training_frames=0), new().fit_frames(frames)):
        for result in segmenter.stream(frames):
            assert result.mask.shape == (rows, cols)
            assert set(np.unique(result.mask)) <= {0, 255}
            assert (result.disparity is None) == (source != 1)
        assert segmenter.background_image.shape == image.shape


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"image": None}, "is None"),
        ({"image": "left.png"}, "NumPy array"),
        ({"image": np.zeros((96, 128, 3))}, "float64"),
        ({"image": np.zeros((96, 128, 2), np.uint8)}, "shape"),
        ({"image": np.zeros((0, 0), np.uint8)}, "empty"),
        ({"image": np.zeros((48, 64, 3), np.uint8)}, "64x48 but the model's is 128x96"),
        ({"image": np.zeros((96, 128), np.uint8)}, "8-bit grey but the model is 8-bit colour"),
        ({"image": np.zeros((96, 128, 3), np.uint16)}, "16-bit"),
        ({"image": np.broadcast_to(np.uint8(0), (100_000, 100_000))}, "over the limit"),
        ({"right": np.zeros((96, 127, 3), np.uint8)}, "views differ in size"),
        ({"right": np.zeros((96, 128, 3), np.uint16)}, "bit depth"),
        ({"depth": np.ones((96, 128))}, "range from depth but the model from stereo"),
        ({"depth": np.ones((96, 128), np.uint8)}, "16-bit millimetres"),
        ({"depth": np.ones((9, 9))}, "register it"),
        ({"depth": np.ones((96, 128)), "right": np.zeros((96, 128), np.uint8)}, "not both"),
        ({"timestamp": float("nan")}, "timestamp"),
    ],
)
def test_a_bad_frame_is_named_and_changes_nothing(flatland, tmp_path, arguments, cause):
    segmenter = new()
    segmenter.process(*flatland.pair())
    segmenter.save(tmp_path / "before")
    with pytest.raises(InputError, match=cause):
        segmenter.process(**{"image": flatland.view()} | arguments)
    segmenter.save(tmp_path / "after")
    assert (tmp_path / "before").read_bytes() == (tmp_path / "after").read_bytes()


def test_a_failing_device_changes_nothing(flatland, monkeypatch):
    pairs, segmenter = flatland.walk(), new()
    first = masks(segmenter.stream(pairs[:14]))

    def unplugged(*_):
        raise stereofg.DeviceError("unplugged")

    segmenter.close()
    with monkeypatch.context() as patch, pytest.raises(stereofg.DeviceError):
        patch.setattr(queue, "open_backend", unplugged)
        segmenter.process(*pairs[14])
    assert np.array_equal([*first, *masks(segmenter.stream(pairs[14:]))], masks(new().stream(pairs)))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"method": "fuzed"}, "did you mean 'fused'"),
        ({"backend": "gpu"}, "gpu"),
        ({"hodl": 3}, "did you mean 'hold'"),
        ({"hold": -1}, "hold"),
        ({"hold": float("nan")}, "hold"),
        ({"fps": 0}, "fps"),
        ({"disparities": 10**6}, "disparities"),
        ({"use_range": "no"}, "true or false"),
        ({"ignore": "mask.png"}, "ignore"),
        ({"calibration": 3}, "calibration"),
    ],
)
def test_a_bad_option_is_named(options, cause):
    with pytest.raises(InputError, match=cause):
        Segmenter(**options)


def test_a_failed_fit_keeps_the_old_model(flatland):
    lefts, rights = zip(*flatland.walk(), strict=True)
    segmenter = new().fit(lefts[:5], right=rights[:5])
    before = segmenter.background_image
    for arguments, cause in [
        ((lefts, rights[:9]), "right ends after 9"),
        (([],), "no frames"),
        ((lefts[0],), "one image"),
    ]:
        with pytest.raises(InputError, match=cause):
            segmenter.fit(*arguments)
    assert np.array_equal(segmenter.background_image, before)


def test_blobs_background_and_distance_at_a_smaller_working_size(flatland):
    from stereofg.rig.calibration import Calibration, Camera, Mode

    camera = Camera(200, 200, 127.5, 95.5)
    calibration = Calibration((Mode.of_rectified(camera, camera, 0.24, (256, 192)),))
    segmenter = new(calibration=calibration, working_width=128)
    for box in [None] * 10 + [flatland.box]:
        result = segmenter.process(*(view.repeat(2, 0).repeat(2, 1) for view in flatland.pair(box)))
    (blob,) = result.blobs
    assert (blob.x, blob.y, blob.width, blob.height) == pytest.approx((96, 56, 72, 88), abs=3)
    assert blob.distance == pytest.approx(200 * 0.24 / 24, rel=0.02)
    assert np.nanmedian(segmenter.background_disparity) == pytest.approx(8, abs=0.2)
    assert np.nanmedian(segmenter.background_depth) == pytest.approx(6, rel=0.03)
    assert np.abs(segmenter.background_image[::2, ::2] - flatland.wall[:, :128]).mean() < 5


def test_ignored_pixels_are_never_foreground(flatland):
    ignore = np.zeros(flatland.size, np.uint8)
    ignore[:50] = 1
    found = masks(new(ignore=ignore).stream(flatland.walk()))
    assert not found[:, :50].any()
    assert found[-1, 50:].any()
    with pytest.raises(InputError, match="ignore mask is 128x50"):
        new(ignore=ignore[:50]).process(flatland.view())


def test_relearn_takes_the_next_frame_as_background(flatland):
    segmenter = new(training_frames=0)
    assert masks(segmenter.stream(flatland.walk()))[-1].any()
    segmenter.relearn()
    assert not masks(segmenter.stream([flatland.pair(flatland.box)] * 3)).any()


@each_method
def test_after_relearn_the_frames_may_be_of_another_kind(method, flatland):
    segmenter = new(method)
    segmenter.process(*flatland.pair())
    segmenter.relearn()
    assert segmenter.process(flatland.view()[:50, :60, 0].astype(np.uint16)).mask.shape == (50, 60)


@each_method
def test_every_frame_has_the_same_cues(method, flatland):
    pairs = flatland.walk()
    results = list(new(method).stream([*pairs, [0 * view for view in pairs[0]]]))
    assert results[-2].mask.any()
    assert {tuple(result.cues) for result in results} == {tuple(results[-2].cues)}
    assert not any(cue.any() for cue in results[0].cues.values())


@each_method
@pytest.mark.parametrize("odd", [0.0, 0.03, 0.3, 12.0])
@pytest.mark.parametrize("place", [0, 5])
def test_one_dark_or_bright_16_bit_frame_spoils_neither_fit_nor_model(method, odd, place, flatland, f_measure):
    def deep(box=None, gain=1.0):
        return (flatland.view(box) * (16.0 * gain)).astype(np.uint16)

    def score(segmenter):
        return f_measure(segmenter.process(deep(flatland.box)).mask, flatland.mask())

    frames = [deep() for _ in range(12)]
    wanted = score(new(method).fit(frames)) - 0.02
    segmenter = new(method).fit([*frames[:place], deep(gain=odd), *frames[place:]])
    assert score(segmenter) > wanted > 0.7
    segmenter.process(deep(gain=odd))
    segmenter.process(deep())
    assert score(segmenter) > wanted
