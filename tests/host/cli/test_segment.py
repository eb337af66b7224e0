import json
import signal
import subprocess
import sys
from functools import partial

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

import stereofg
from stereofg.cli import main
from stereofg.media import Recording, VideoWriter, read_disparity, read_image, write_image
from stereofg.rig import Camera, Mode
from stereofg.rig.formats import opencv
from stereofg.scenes import scene

PAIR = "left.mkv", "--right", "right.mkv"
QUICK = "--method", "range-color", "--backend", "cpu"


@pytest.fixture(scope="module")
def walking():
    return scene("walking", size=(161, 121), fps=4)


@pytest.fixture(scope="module")
def shots(walking):
    return list(walking)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, shots):
    monkeypatch.chdir(tmp_path)
    record("left.mkv", [shot.image for shot in shots])
    record("right.mkv", [shot.right for shot in shots])
    return tmp_path


def record(name, images):
    with VideoWriter(name, 4, lossless=True) as writer:
        for image in images:
            writer.write(image)


def save(name, images, start=0):
    for index, image in enumerate(images, start):
        write_image(f"{name}/frame{index}.png", image)


def run(*arguments, fails=None):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert (result.exit_code != 0) == bool(fails), result.output
    assert not fails or fails in result.stderr.splitlines()[-1]
    return result


def segment(*arguments, fails=None):
    return run("segment", *QUICK, *arguments, fails=fails)


def masks(name="out"):
    return np.array([frame.image for frame in Recording(name)])


def score(found, shots):
    found, truth = found == 255, np.array([shot.mask for shot in shots]) == 255
    return 2 * (found & truth).sum() / (found.sum() + truth.sum())


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("method", ["range-color", "fused", "lss"])
def test_masks_are_those_of_the_api_fitted_on_the_input(method, shots):
    segment(*PAIR, "--method", method, "--masks", "out")
    frames = list(Recording("left.mkv", "right.mkv"))
    segmenter = stereofg.Segmenter(method, "cpu", fps=4).fit_frames(frames)
    assert len(frames) <= 60
    assert np.array_equal(masks(), [result.mask for result in segmenter.stream(frames)])
    assert masks().any()


def test_every_output_at_an_odd_size(folder, shots, walking):
    lens = Camera(walking.rig.focal, walking.rig.focal, 80, 60, (0, 0, 0, 0))
    opencv.write("rig.yml", Mode(lens, lens, (0, 0, 0), (-walking.rig.baseline, 0, 0), (161, 121)))
    outputs = "--masks out --overlay o.mp4 --cues cues --json o.jsonl --background b.png --background-range r.jpg"
    segment(*PAIR, "--calibration", "rig.yml", *outputs.split())
    assert score(masks(), shots) > 0.75
    for name in "o.mp4", *(folder / "cues").iterdir():
        assert masks(name).shape[:3] == (len(shots), 121, 161)
    assert np.median(cv2.absdiff(read_image("b.png"), walking.empty()[0].image)) < 6
    assert read_image("r.jpg").shape == (121, 161, 3)
    lines = [json.loads(line) for line in (folder / "o.jsonl").read_text().splitlines()]
    assert [(line["frame"], line["timestamp"]) for line in lines] == [(n, n / 4) for n in range(len(shots))]
    errors = []
    for line, shot in zip(lines, shots, strict=True):
        if len(line["blobs"]) == 1 and shot.mask.any() and line["blobs"][0]["distance"]:
            truth = walking.rig.focal * walking.rig.baseline / np.median(shot.disparity[shot.mask > 0])
            errors.append(line["blobs"][0]["distance"] / truth)
    assert np.median(errors) == pytest.approx(1, abs=0.05)


def test_every_form_of_input_gives_the_same_masks(shots):
    segment(*PAIR, "--masks", "out")
    save("gauche é", [shot.image for shot in shots])
    save("右", [shot.right for shot in shots])
    record("both.mkv", [np.hstack([shot.right, shot.image]) for shot in shots])
    for inputs in ("gauche é", "--right", "右/*.png"), ("both.mkv", "--side-by-side", "--swap"):
        segment(*inputs, "--masks", "again")
        assert np.array_equal(masks("again"), masks())


def test_depth_in_millimetres_or_metres(folder, shots):
    millimetres = [np.nan_to_num(20000 / shot.disparity).astype(np.uint16) for shot in shots]
    record("depth.mkv", millimetres)
    (folder / "metres").mkdir()
    for index, depth in enumerate(millimetres):
        np.save(f"metres/{index}.npy", depth.astype(np.float32) / 1000)
    segment("left.mkv", "--depth", "depth.mkv", "--masks", "out", "--background-range", "range.png")
    segment("left.mkv", "--depth", "metres", "--masks", "again")
    assert score(masks(), shots) > 0.85
    assert np.array_equal(masks("again"), masks())
    assert read_image("range.png").any()


def test_a_thermal_sequence_of_300_counts_does_as_well_as_its_8_bit_copy():
    shots = list(scene("thermal", size=(160, 120), fps=4))
    save("shallow", [shot.image for shot in shots])
    record("deep.mkv", [(29000 + shot.image * (300 / 255)).astype(np.uint16) for shot in shots])
    for name in "shallow", "deep.mkv":
        segment(name, "--method", "fused", "--fps", 4, "--masks", f"{name}-masks", "--overlay", "o.mp4")
    assert score(masks("deep.mkv-masks"), shots) > max(0.7, score(masks("shallow-masks"), shots) - 0.03)
    assert np.ptp(masks("o.mp4")[0]) > 30


def test_large_frames_are_shrunk_inside_and_come_back_at_their_size(shots):
    for name, view in ("l", "image"), ("r", "right"):
        save(name, [cv2.resize(getattr(shot, view), None, fx=4, fy=4) for shot in shots[::4]])
    assert "at 320x240" in segment("l", "--right", "r", "--masks", "out").stderr
    assert masks().shape[1:] == (484, 644)
    assert score(masks()[:, 2::4, 2::4], shots[::4]) > 0.7


@pytest.mark.parametrize("method", ["range-color", "fused"])
def test_training_frames_select_the_causal_form(method, shots):
    busy = next(index for index, shot in enumerate(shots) if shot.mask.mean() > 5) + 2
    segment(*PAIR, "--method", method, "--training-frames", busy, "--masks", "out")
    assert not masks()[:busy].any()
    assert masks()[busy:].any()


def test_a_saved_model_goes_on_exactly_and_a_stretch_keeps_its_numbers(folder, shots):
    causal = *PAIR, "--method", "fused", "--no-fit"
    segment(*causal, "--masks", "out")
    segment(*causal, "--frames", ":20", "--save-model", "m.npz")
    run("segment", *PAIR, "--frames", "20:", "--model", "m.npz", "--save-model", "m.npz", "--masks", "rest")
    assert np.array_equal(masks("rest"), masks()[20:])
    assert min((folder / "rest").iterdir()).name == "mask000020.png"
    run("segment", *PAIR, "--model", "m.npz", "--hold", 5, "--masks", "x", fails="made with hold")
    save("small", [shots[0].image[:50]])
    run("segment", "small", "--model", "m.npz", "--masks", "x", fails="161x50 but the model's is 161x121")


def test_the_options_that_made_a_model_can_be_repeated_with_it():
    lens = Camera(150, 150, 80, 60, (0, 0, 0, 0))
    opencv.write("rig.yml", Mode(lens, lens, (0, 0, 0), (-4, 0, 0), (161, 121)))
    options = "--calibration rig.yml --calibration-unit 25mm --calibration-lens pinhole --working-width 999"
    for model in [], ["--model", "m.npz"]:
        segment(*PAIR, *options.split(), "--frames", ":3", "--save-model", "m.npz", *model)
    assert stereofg.Segmenter.load("m.npz").config.rig.calibration.baseline == pytest.approx(0.1)


def test_a_recording_without_color_is_read_as_the_models_was(shots):
    segment("left.mkv", "--frames", ":4", "--save-model", "m.npz")
    save("night", [shots[0].image[..., 1]] * 2)
    segment("night", "--model", "m.npz", "--masks", "out")
    assert len(masks()) == 2


def test_ignore_and_settings_reach_the_segmenter(folder):
    region = np.zeros((121, 161), np.uint8)
    region[:, :80] = 255
    write_image("ignore.png", region)
    (folder / "s.ini").write_bytes(b"\xef\xbb\xbfdeviations = 5e0 \r\ncoverage=0.3\r\ndisparities = 32\r\n")
    options = "--settings s.ini --set coverage=0.2 --ignore ignore.png --masks out --save-model m.npz"
    segment(*PAIR, *options.split())
    saved = stereofg.Segmenter.load("m.npz")
    assert (saved.config.settings.deviations, saved.config.settings.coverage, saved.source.rig.stereo.disparities) == (
        5,
        0.2,
        32,
    )
    assert masks().any()
    assert not masks()[..., :80].any()


def test_a_small_offset_is_corrected(shots):
    record("low.mkv", [np.roll(shot.right, 3, axis=0) for shot in shots])
    assert "vertical offset of 3.0 px" in segment("left.mkv", "--right", "low.mkv", "--save-model", "m.npz").stderr
    known = np.isfinite(stereofg.Segmenter.load("m.npz").background_disparity).mean()
    segment("left.mkv", "--right", "low.mkv", "--save-model", "m.npz", "--no-check")
    assert known > 1.3 * np.isfinite(stereofg.Segmenter.load("m.npz").background_disparity).mean()


def test_a_scene_that_is_too_near_is_reported_or_reached(shots):
    record("near.mkv", [np.roll(shot.right, -60, axis=1) for shot in shots[:6]])
    record("far.mkv", [shot.image for shot in shots[:6]])
    near = "far.mkv", "--right", "near.mkv", "--masks", "out"
    assert "nearer than 64 disparities reach: searching 80" in segment(*near).stderr
    assert "nearer than 32 disparities reach: pass --disparities 80" in segment(*near, "--disparities", 32).stderr


FAILURES = {
    "gone.mp4 does not exist": "gone.mp4",
    "cannot decode junk.mp4": "junk.mp4",
    "differ in size": "left.mkv --right small.mkv",
    "differ in length": "left.mkv --right short.mkv",
    "the views look swapped: exchange them, or turn the source's --swap": "right.mkv --right left.mkv",
    "needs an even width": "left.mkv --side-by-side",
    "only one of": "left.mkv --right right.mkv --side-by-side",
    "depth must be an array of 16-bit": "left.mkv --depth right.mkv",
    "no frame is in that stretch": "left.mkv --frames 900:",
    "would overwrite an input": "left.mkv --overlay left.mkv",
    "cannot tell what to write": "left.mkv --overlay o.xyz",
    "needs range": "left.mkv --background-range r.png",
    "cannot read the calibration file b.yml": "left.mkv --calibration b.yml c.yml",
    "did you mean 'deviations'": "left.mkv --set deviatons=3",
    "deviations must be a number": "left.mkv --set deviations=3,5",
    "unknown back end": "left.mkv --backend gpu",
    "1<=x<=1024": "left.mkv --disparities 5000",
    "not a stereofg model": "left.mkv --model junk.mp4",
    "the ignore mask is 3x2": "left.mkv --ignore b.png --background other.png",
}


def test_each_failure_names_its_cause_and_changes_nothing(folder, shots):
    outputs = "--masks", "out", "--overlay", "o.mp4", "--save-model", "m.npz", "--background", "b.png"
    segment(*PAIR, *outputs, "--frames", ":3")
    write_image("b.png", np.zeros((2, 3), np.uint8))
    (folder / "junk.mp4").write_bytes(b"junk" * 100)
    record("small.mkv", [shot.right[:100] for shot in shots])
    record("short.mkv", [shot.right for shot in shots[1:]])
    before = snapshot(folder), sorted(folder.rglob("*"))
    for cause, arguments in FAILURES.items():
        segment(*outputs, *arguments.split(), fails=cause)
        assert (snapshot(folder), sorted(folder.rglob("*"))) == before


def test_a_truncated_video_keeps_what_was_done_and_what_was_there(folder):
    outputs = "--masks", "out", "--overlay", "o.mp4", "--save-model", "m.npz"
    (folder / "cut.mkv").write_bytes((content := (folder / "left.mkv").read_bytes())[: len(content) // 2])
    message = segment("cut.mkv", "--right", "right.mkv", *outputs, fails="cut.mkv is truncated").stderr
    assert f"frame {len(masks())} " in message
    assert len(masks("o.mp4")) == len(masks()) > 10
    segment(*PAIR, *outputs)
    before = snapshot(folder)
    segment("cut.mkv", "--right", "right.mkv", *outputs, fails="truncated")
    assert before.items() < snapshot(folder).items()
    assert len(masks("out.partial")) == len(masks("o.partial.mp4")) < len(masks())


def frame_numbers(folder):
    lines = [json.loads(line)["frame"] for line in (folder / "o.jsonl").read_text().splitlines()]
    assert lines == [int(path.stem.removeprefix("mask")) for path in sorted((folder / "out").iterdir())]
    return lines


@pytest.mark.parametrize("view", ["l", "r"])
def test_damaged_frames_are_named_and_all_the_others_are_written(folder, shots, view):
    save("l", [shot.image for shot in shots[:12]])
    save("r", [shot.right for shot in shots[:12]])
    for index in 0, 4, 5:
        (folder / view / f"frame{index}.png").write_bytes(b"junk")
    save(view, [shots[9].image[:50]], start=9)
    outputs = "--masks", "out", "--json", "o.jsonl", "--overlay", "o.mp4", "--save-model", "m.npz"
    for _ in range(2):
        segment("l", "--right", "r", *outputs, fails="4 frames were lost (0, 4 to 5, 9)")
    assert frame_numbers(folder) == [1, 2, 3, 6, 7, 8, 10, 11] and len(masks("o.mp4")) == 8
    assert not list(folder.glob("*.*.*"))
    run("disparity", "l", "r", "-o", "maps", fails="4 frames were lost")
    assert len(list((folder / "maps").iterdir())) == 8


def test_a_later_stretch_adds_to_the_outputs_unless_it_is_to_overwrite_them(folder):
    outputs = "--masks", "out", "--json", "o.jsonl", "--overlay", "o.mp4"
    segment("left.mkv", *outputs, "--frames", ":4")
    segment("left.mkv", *outputs, "--frames", "6:12")
    assert frame_numbers(folder) == [0, 1, 2, 3, 6, 7, 8, 9, 10, 11]
    assert (len(masks("o.mp4")), len(masks("o.frames-6-11.mp4"))) == (4, 6)
    segment("left.mkv", *outputs, "--frames", "2:5", "--overwrite")
    assert frame_numbers(folder) == [2, 3, 4] and len(masks("o.mp4")) == 3


def test_a_model_that_is_still_training_replaces_only_another_that_is(folder):
    training = "left.mkv", "--training-frames", 6, "--save-model", "m.npz"
    segment(*training, "--frames", ":2")
    segment(*training, "--frames", "2:4", "--model", "m.npz")
    segment(*training, "--frames", "4:6", "--model", "m.npz")
    assert stereofg.Segmenter.load("m.npz").trained
    before = snapshot(folder)
    assert "left as it was" in segment(*training, "--frames", ":2").stderr
    assert snapshot(folder) == before


def test_a_change_of_size_leaves_the_model_as_it_was_before_it(shots):
    save("frames", [shot.image for shot in shots[:8]])
    segment("frames", "--method", "fused", "--no-fit", "--save-model", "whole.npz")
    save("frames", [shots[8].image[:100]], start=8)
    segment("frames", "--method", "fused", "--no-fit", "--save-model", "cut.npz", fails="changes at frame 8")
    whole, cut = np.load("whole.npz"), np.load("cut.npz")
    assert all(whole[name].tobytes() == cut[name].tobytes() for name in whole)


@pytest.mark.skipif(sys.platform == "win32", reason="no SIGTERM")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_leaves_playable_outputs(folder, shots, name):
    record("long.mkv", [shots[0].image[:16, :16]] * 3000)
    command = [sys.executable, "-m", "stereofg", "segment", "long.mkv", *QUICK, "--overlay", "o.mp4", "--json", "-"]
    heeding = partial(signal.signal, signal.Signals[name], signal.SIG_DFL)  # the tests may be run under nohup
    with subprocess.Popen(command, stdout=subprocess.PIPE, preexec_fn=heeding) as process:
        process.stdout.readline()  # the rest fills the pipe, so the run cannot end first
        process.send_signal(signal.Signals[name])
        process.communicate()
    assert process.returncode
    assert 0 < len(masks("o.mp4")) < 3000
    assert not list(folder.glob(".*"))


def test_disparity_of_one_pair_is_the_apis_in_both_formats(shots):
    write_image("l.png", shots[9].image)
    write_image("r.png", shots[9].right)
    expected = stereofg.disparity(shots[9].image, shots[9].right, 32, "box")
    for name in "d.pfm", "d.png":
        run(
            "disparity", "l.png", "r.png", "-o", name, "--picture", "d.jpg", "--disparities", 32, "--aggregation", "box"
        )
        np.testing.assert_array_equal(read_disparity(name), expected)
    assert read_image("d.jpg").shape == shots[9].image.shape
    run("disparity", "r.png", "--right", "l.png", "-o", "d.pfm", fails="swapped")
    run("disparity", "l.png", "r.png", "-o", "l.png", fails="would overwrite an input")
    run("disparity", "l.png", "-o", "d.pfm", fails="two views")


def test_disparity_of_a_video_is_a_folder_in_input_pixels(shots):
    run("disparity", "left.mkv", "right.mkv", "-o", "maps", "--frames", "8:10", "--working-width", 120)
    assert np.nanmedian(np.abs(read_disparity("maps/disparity000009.png") - shots[9].disparity)) < 0.3
    run("disparity", "left.mkv", "right.mkv", "-o", "d.pfm", fails="takes one of these")


@pytest.mark.full
def test_the_simulated_gateware_gives_the_same_masks_on_the_real_clip(data):
    clip = data / "stereo-video/overhead-people"
    inputs = clip / "left.mp4", "--right", clip / "right.mp4", "--calibration", clip / "calib.json"
    for backend in "cpu", "sim":
        run("segment", *inputs, "--frames", "200:260:10", "--backend", backend, "--masks", backend)
    assert masks("cpu").any()
    assert np.array_equal(masks("sim"), masks("cpu"))


@pytest.mark.skipif(sys.platform == "win32", reason="no limit on a file's size")
def test_a_disk_that_fills_leaves_every_earlier_output(folder):
    outputs = "--masks", "out", "--overlay", "o.mp4"
    segment(*PAIR, *outputs)
    before = snapshot(folder)
    limited = (
        "import resource, stereofg.cli; resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000)); stereofg.cli.main()"
    )
    command = [sys.executable, "-Bc", limited, "segment", *PAIR, *QUICK, *outputs, "--frames", "5:"]
    failure = subprocess.run(command, capture_output=True, text=True)
    assert failure.returncode
    assert f"cannot write {folder.resolve() / 'o.mp4'}" in failure.stderr.splitlines()[-1]
    assert before.items() < snapshot(folder).items()
    assert sorted(path.name for path in folder.iterdir()) == ["left.mkv", "o.mp4", "out", "out.partial", "right.mkv"]


def test_the_command_the_evaluator_and_the_class_give_the_same_masks(folder):
    """The frames are large, a little too near and a little apart, after a dark opening: all of it has to be settled."""
    shots = [scene("walking", size=(480, 360), fps=2)[index] for index in range(10)]
    pairs = [(shot.image, np.roll(shot.right, (3, -80), axis=(0, 1))) for shot in shots]
    pairs = [[0 * view for view in pairs[0]], *pairs]
    save("set/input", [left for left, _ in pairs])
    save("set/right", [right for _, right in pairs])
    save("set/groundtruth", [shots[0].mask] + [shot.mask for shot in shots])
    run("segment", "set/input", "--right", "set/right", "--no-fit", "--masks", "out")
    run("evaluate", "set", "--results", "scored")
    segmenter = stereofg.Segmenter()
    expected = [segmenter.process(*pair).mask for pair in pairs]
    rig = segmenter.source.rig
    assert (rig.geometry.shape, rig.geometry.vertical_offset, rig.stereo.disparities > 64) == ((240, 320), 3, True)
    assert np.any(expected)
    assert np.array_equal(masks(), expected)
    assert np.array_equal(masks(folder / "scored/fused" / folder.name / "set"), expected)
