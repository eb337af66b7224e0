"""What the fused method promises, on generated scenes."""

import cv2
import numpy as np
import pytest

import stereofg

with_and_without_range = pytest.mark.parametrize("stereo", [True, False], ids=["stereo", "one camera"])


@pytest.fixture
def run(footage):
    def segmented(name, stereo=True, **options):
        made, shots = footage(name)
        segmenter = stereofg.Segmenter(backend="cpu", disparities=made.disparities, **options)
        results = [
            segmenter.process(shot.image, shot.right if stereo else None, timestamp=shot.timestamp) for shot in shots
        ]
        return made, shots, results, segmenter

    return segmented


@pytest.fixture
def score(f_measure):
    def scored(shots, results, start):
        return f_measure([result.mask for result in results[start:]], [shot.mask for shot in shots[start:]])

    return scored


def false_share(shot, result):
    """The share of the frame that is marked though no object is near."""
    return np.mean((result.mask == 255) & (cv2.dilate(shot.mask, np.ones((9, 9))) == 0))


@with_and_without_range
def test_a_person_who_stops_stays(run, stereo, score):
    _, shots, results, _ = run("stop", stereo)
    assert score(shots, results, -10) > 0.95


@with_and_without_range
def test_a_parked_object_goes_after_hold(run, stereo, score):
    made, shots, results, _ = run("parked", stereo, hold=4.0)
    before = made.index_at(6.5)
    assert score(shots[:before], results[:before], -3) > 0.9
    assert shots[-1].mask.any()
    assert not results[-1].mask.any()


@pytest.mark.parametrize(("hold", "step", "gone"), [(600, 1, False), (600, 50, True), (float("inf"), 1e6, False)])
def test_hold_counts_seconds_by_timestamp(flatland, f_measure, hold, step, gone):
    segmenter = stereofg.Segmenter(backend="cpu", hold=hold)
    for index in range(30):
        mask = segmenter.process(
            flatland.view(flatland.box if index > 9 else None), timestamp=1.7e9 + index * step
        ).mask
    assert not mask.any() if gone else f_measure(mask, flatland.mask()) > 0.97


@with_and_without_range
def test_a_person_from_the_start_leaves_no_ghost(run, stereo):
    made, shots, results, _ = run("ghost", stereo)
    start = made.index_at(made.moments["clear"]) + (5 if stereo else 30)
    spot = shots[0].mask > 0
    for shot, result in zip(shots[start : start + 5], results[start:], strict=False):
        assert np.mean((result.mask > shot.mask)[spot]) < 0.02


@pytest.mark.parametrize(("stereo", "fps", "frames"), [(True, 30, 5), (False, 30, 60), (False, 5, 10)])
def test_a_ghost_goes_however_long_its_object_stood(flatland, stereo, fps, frames):
    segmenter = stereofg.Segmenter(backend="cpu", disparities=32, fps=fps)
    for box in [flatland.box] * 100 + [None] * frames:
        result = segmenter.process(*flatland.pair(box)[: 1 + stereo])
    assert not result.mask.any()


@with_and_without_range
@pytest.mark.parametrize("name", ["gain-step", "light-switch"])
def test_a_change_of_light_is_an_event_and_not_an_object(run, name, stereo, score):
    made, shots, results, _ = run(name, stereo)
    assert [result.index for result in results if result.lighting_event] == [
        made.index_at(made.moments[moment]) for moment in ("empty", "occupied")
    ]
    assert max(map(false_share, shots, results)) < 0.01
    assert score(shots, results, made.scored_from) > 0.9


@pytest.mark.parametrize("gain", [0.3, 0.6, 0.85, 1.4, 2.0])
@pytest.mark.parametrize("frozen", [False, True])
def test_any_gain_step_spares_the_frame_and_keeps_the_object(flatland, f_measure, gain, frozen):
    segmenter = stereofg.Segmenter(backend="cpu")
    for _ in range(15):
        segmenter.process(flatland.view())
    segmenter.frozen = frozen
    result = segmenter.process(flatland.view(gain=gain))
    assert result.lighting_event
    assert not result.mask.any()
    assert f_measure(segmenter.process(flatland.view(flatland.box, gain=gain)).mask, flatland.mask()) > 0.9


@pytest.mark.parametrize("name", ["highway", "pedestrians", "busStation"])
@pytest.mark.parametrize("gain", [0.6, 1.4])
def test_a_gain_step_on_real_video(data, name, gain):
    frames = [cv2.imread(str(path)) for path in sorted((data / "cdnet" / name / "input").iterdir())[:40]]
    plain, stepped = stereofg.Segmenter(backend="cpu"), stereofg.Segmenter(backend="cpu")
    for index, frame in enumerate(frames):
        result = stepped.process(cv2.convertScaleAbs(frame, alpha=gain if index >= 25 else 1))
        assert np.mean(result.mask > plain.process(frame).mask) < 0.01
        assert result.lighting_event == (index == 25)


@pytest.mark.parametrize(("wall", "cloth"), [(130, 70), (130, 170), (0, 220), (255, 40)])
def test_a_plain_object_walks_off_its_ghost_on_a_plain_wall(f_measure, wall, cloth):
    segmenter = stereofg.Segmenter(backend="cpu")
    for index in range(70):
        truth = np.zeros((120, 160), np.uint8)
        truth[30:95, min(30 + 3 * max(index - 15, 0), 110) :][:, :34] = 255
        mask = segmenter.process(np.where(truth, cloth, wall).astype(np.uint8)).mask
    assert f_measure(mask, truth) > 0.9


def test_objects_are_found_under_light_of_one_color(flatland, f_measure):
    segmenter = stereofg.Segmenter(backend="cpu")
    for box in [None] * 10 + [flatland.box]:
        mask = segmenter.process((flatland.view(box)[..., 1:2] * (1, 0.5, 0.9)).astype(np.uint8)).mask
    assert f_measure(mask, flatland.mask()) > 0.95


def test_black_frames_are_not_objects(flatland, f_measure):
    segmenter = stereofg.Segmenter(backend="cpu")
    for gain in [0] * 30 + [1] * 10 + [0] * 30 + [1]:
        assert not segmenter.process(flatland.view(gain=gain)).mask.any()
    assert f_measure(segmenter.process(flatland.view(flatland.box)).mask, flatland.mask()) > 0.97


@with_and_without_range
def test_an_object_that_fills_the_view_is_found(run, stereo, score):
    made, shots, results, _ = run("fills-view", stereo)
    assert max(np.mean(shot.mask > 0) for shot in shots) > 0.7
    assert score(shots, results, made.scored_from) > 0.97
    assert not any(result.lighting_event for result in results)


@with_and_without_range
def test_shadows_are_background_and_can_be_labelled(run, stereo):
    _, shots, results, _ = run("shadows", stereo, shadows=True)
    # The shadow between two feet is often filled in with the figure.
    apart = [shot.shadows > cv2.dilate(shot.mask, np.ones((15, 15))) for shot in shots]
    labels = np.array([result.mask for result in results])[np.array(apart)]
    assert np.mean(labels == 255) < (0.05 if stereo else 0.12)
    assert np.mean(labels == 127) > 0.5


def test_camouflage_is_found_by_range(run, score):
    made, shots, results, _ = run("camouflage")
    assert score(shots, results, made.scored_from) > 0.9


@pytest.mark.parametrize("unknown", [0, np.nan])
def test_a_depth_map_finds_what_the_image_cannot_show(flatland, f_measure, unknown):
    segmenter = stereofg.Segmenter(backend="cpu")
    for index in range(12):
        depth = np.where(flatland.mask() * (index > 8), 1.5, 3.0) + flatland.rng.normal(0, 0.01, flatland.size)
        depth[flatland.rng.random(flatland.size) < 0.05] = unknown
        result = segmenter.process(flatland.view(), depth=depth if unknown else (depth * 1000).astype(np.uint16))
    assert f_measure(result.mask, flatland.mask()) > 0.97
    assert result.blobs[0].distance == pytest.approx(1.5, abs=0.01)
    assert np.nanmedian(segmenter.background_depth) == pytest.approx(3, abs=0.01)


@pytest.mark.parametrize("name", ["blank-wall", "textureless"])
def test_outlines_hold_where_range_fails_and_have_no_halo(run, name, score):
    made, shots, results, _ = run(name)
    assert score(shots, results, made.scored_from) > 0.95
    assert sum(np.sum(result.mask > 0) for result in results) < 1.07 * sum(np.sum(shot.mask > 0) for shot in shots)


@with_and_without_range
@pytest.mark.parametrize("name", ["dappled", "waving-leaves", "flicker", "shake"])
def test_a_restless_background_is_learned(run, name, stereo, score):
    made, shots, results, _ = run(name, stereo)
    # One camera takes some hard-edged sun on the blank wall for objects.
    most, least = (0.03, 0.75) if name == "dappled" and not stereo else (0.005, 0.88)
    assert np.mean(list(map(false_share, shots, results))[made.scored_from :]) < most
    assert score(shots, results, made.scored_from) > least


@with_and_without_range
def test_the_background_of_a_crowd_is_found(run, stereo):
    made, shots, _, segmenter = run("crowd", stereo)
    hidden = np.mean([shot.mask > 0 for shot in shots], axis=0) > 0.5
    error = cv2.absdiff(segmenter.background_image, made.empty()[0].image).max(axis=2)
    assert hidden.mean() > 0.1
    assert np.mean(error[hidden] < 25) > (0.9 if stereo else 0.7)


def test_sixteen_bit_thermal_does_as_well_as_its_eight_bit_copy(run, f_measure):
    _, shots, results, _ = run("thermal-16")
    low, high = min(shot.image.min() for shot in shots), max(shot.image.max() for shot in shots)
    copies = [((shot.image - low) * (255 / (high - low))).astype(np.uint8) for shot in shots]
    truths = [shot.mask for shot in shots]
    eight = f_measure([result.mask for result in stereofg.Segmenter(backend="cpu").stream(copies)], truths)
    assert f_measure([result.mask for result in results], truths) > max(eight - 0.01, 0.93)


def test_sixteen_bit_levels_follow_a_drift(flatland, f_measure):
    segmenter = stereofg.Segmenter(backend="cpu")
    results = [segmenter.process(flatland.view()[..., 1] + np.uint16(20000 + 3 * index)) for index in range(120)]
    assert any(result.lighting_event for result in results)
    assert not any(result.mask.any() for result in results)
    warm = flatland.view(flatland.box)[..., 1] + np.uint16(20360)
    assert f_measure(segmenter.process(warm).mask, flatland.mask()) > 0.95


def test_fit_sees_past_someone_who_stands_for_most_of_the_recording(flatland, f_measure):
    frames = [flatland.view(flatland.box if index < 45 else None) for index in range(60)]
    segmenter = stereofg.Segmenter(backend="cpu").fit(frames)
    assert f_measure(segmenter.process(frames[0]).mask, flatland.mask()) > 0.97


def test_training_frames_have_empty_masks(flatland):
    results = stereofg.Segmenter(backend="cpu", training_frames=15).stream(flatland.walk())
    assert [bool(result.mask.any()) for result in results] == [False] * 15 + [True] * 9
