import errno
import gc
import json
import os
import signal
import subprocess
import sys
import threading
import time
from itertools import count
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

from stereofg import Frame, InputError, Segmenter, Tracker
from stereofg.app import conform
from stereofg.app.counting import Counting
from stereofg.app.live import LiveRun
from stereofg.app.outputs import OutputPaths
from stereofg.app.preview.server import Preview
from stereofg.cli import main
from stereofg.live import Playback
from stereofg.live.feed import SourceLost
from stereofg.media import Recording, VideoWriter, list_images, read_image, write_image
from stereofg.rig import Camera as Lens
from stereofg.rig import Mode
from stereofg.rig.formats import opencv
from stereofg.scenes import scene

QUICK = "--side-by-side --method range-color --training-frames 8 --disparities 16"


def records(path):
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [json.loads(line) for line in lines]


def events(path):
    return [event for record in records(path) for event in record["events"]]


@pytest.fixture
def run(tmp_path, monkeypatch, side_by_side):
    monkeypatch.chdir(tmp_path)
    with VideoWriter("clip.mkv", 200, lossless=True) as video:
        for image in side_by_side:
            video.write(image)
    return lambda line: CliRunner().invoke(main, line.split(), catch_exceptions=False)


def masks(folder):
    return np.array([read_image(path) for path in list_images(folder)])


def test_a_file_gives_every_frame_with_the_masks_of_segment(run):
    outcome = run(f"live clip.mkv {QUICK} --backend cpu --port 0 --masks live --json -")
    assert outcome.exit_code == 0 and "28 frames, 0 dropped" in outcome.stderr and "http://127.0.0.1:" in outcome.stderr
    lines = [json.loads(line) for line in outcome.stdout.splitlines()]
    assert [(line["frame"], line["timestamp"]) for line in lines] == [(index, index / 200) for index in range(28)]
    assert not lines[0]["blobs"] and lines[18]["blobs"][0]["height"] > 20
    run(f"segment clip.mkv {QUICK} --backend cpu --masks batch")
    assert np.array_equal(masks("live"), masks("batch"))


@pytest.mark.full
@pytest.mark.parametrize("method", [QUICK, "--side-by-side"], ids=["range-color", "fused"])
def test_the_simulated_gateware_gives_the_same_masks(run, method):
    for backend in ("sim", "cpu"):
        assert run(f"live clip.mkv {method} --backend {backend} --port 0 --masks {backend}").exit_code == 0
    assert masks("sim").any() and np.array_equal(masks("sim"), masks("cpu"))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("clip.mkv --host 0.0.0.0", "STEREOFG_TOKEN"),
        ("clip.mkv --overlay clip.mkv", "overwrite an input"),
        ("clip.mkv --model none.npz", "cannot open the model"),
        ("clip.mkv --size 64x48", "for cameras"),
        ("987 --frames 0:5", "for files"),
        ("987 --swap", "two views"),
    ],
)
def test_bad_options_are_named(run, options, cause):
    outcome = run(f"live {options} --port 0")
    assert outcome.exit_code == 1 and cause in outcome.stderr


def test_swapped_views_are_caught_after_a_dark_opening(running):
    shots = list(scene(fps=1))
    swapped = [np.hstack([shot.right, shot.image]) for shot in shots]
    loop = running([np.zeros_like(swapped[0])] * 2 + swapped * 100)
    with pytest.raises(InputError, match="swapped"):
        loop.finish(stop=False)


def test_a_run_ends_after_its_duration(run, network_camera):
    outcome = run(f"live {network_camera()} {QUICK} --backend cpu --no-preview --duration 0.3 --json -")
    assert outcome.exit_code == 0 and outcome.stdout and "hunter2" not in outcome.output


def test_a_restart_after_a_signal_or_a_kill_adds_to_the_recording_and_resumes_the_model(
    network_camera, tmp_path, until
):
    outputs = "--overlay out.mp4 --masks masks --json lines --model door.npz --save-model door.npz"
    command = [
        sys.executable,
        "-m",
        "stereofg",
        "live",
        network_camera(),
        *f"{QUICK} --backend cpu --port 0 {outputs}".split(),
    ]
    lines, counts = tmp_path / "lines", [0]
    for number in (signal.SIGINT, signal.SIGKILL, signal.SIGTERM):
        with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
            try:
                until(lambda: len(records(lines)) > counts[-1] + 12 or process.poll() is not None)
            finally:
                process.send_signal(number)
            said = process.communicate()[1]
        assert process.returncode == (-number if number == signal.SIGKILL else 0) and "hunter2" not in said, said
        assert ("Starting a new model" in said) == (number == signal.SIGINT)
        counts.append(len(records(lines)))
    first, _, last = np.diff(counts)
    numbers = [record["frame"] for record in records(lines)]
    assert numbers == sorted(set(numbers)) and events(lines).count("restarted") == 2
    written = {int(path.stem.removeprefix("mask")) for path in (tmp_path / "masks").iterdir()}
    assert written >= {*numbers[:first], *numbers[-last:]} and not list(tmp_path.rglob(".*"))
    videos = list_videos(tmp_path)
    assert (len(list(Recording(videos[0]))), len(list(Recording(videos[-1])))) == (first, last)
    resumed = Segmenter.load(tmp_path / "door.npz", "cpu")
    assert resumed.process(*np.zeros((2, 72, 96, 3), np.uint8)).index == first + last


def list_videos(folder):
    return [folder / "out.mp4", *sorted(folder.glob("out.*.mp4"))]


def test_overwrite_starts_the_recording_afresh(run, tmp_path):
    command = f"live clip.mkv {QUICK} --backend cpu --no-preview --masks masks --json lines --overlay out.mp4"
    run(command)
    run(f"{command} --frames :3 --overwrite")
    assert [record["frame"] for record in records(tmp_path / "lines")] == [0, 1, 2] and len(masks("masks")) == 3
    assert [len(Recording(video)) for video in list_videos(tmp_path)] == [3]


def test_a_damaged_file_is_played_to_its_end(run, tmp_path, side_by_side):
    for index, image in enumerate(side_by_side[:5]):
        write_image(f"frames/{index}.png", image)
    (tmp_path / "frames/2.png").write_bytes(b"junk")
    outcome = run(f"live frames {QUICK} --backend cpu --no-preview --fps 200 --masks masks")
    assert outcome.exit_code == 1 and "1 frame was lost (2)" in outcome.stderr and len(masks("masks")) == 4


def test_lines_without_a_frame_have_the_fields_of_the_others(running, until, tmp_path):
    loop = running(json=tmp_path / "lines", counting=Counting(Tracker(zones={"till": [(0, 0), (50, 0), (50, 50)]})))
    loop.camera.fault = SourceLost("unplugged")
    until(lambda: "source_lost" in events(tmp_path / "lines"))
    first, *_, last = records(tmp_path / "lines")
    assert first.keys() - last.keys() == {"delay", "dropped", "skew"} and last["zones"] == {"till": []}


def test_two_runs_cannot_share_a_model_file(running, tmp_path):
    running(save_model=tmp_path / "model.npz")
    with pytest.raises(InputError, match=r"another run is writing .*model\.npz"):
        running(save_model=tmp_path / "model.npz").finish(stop=False)


@pytest.mark.parametrize("frames_follow", [False, True], ids=["source lost", "training"])
def test_a_model_that_has_learned_nothing_never_replaces_a_good_one(running, until, tmp_path, frames_follow):
    model = tmp_path / "model.npz"
    running(save_model=model).finish()
    good = model.read_bytes()
    loop = running(model={"method": "range-color", "training_frames": 10**6}, save_model=model, save_every=0.01)
    if not frames_follow:
        loop.camera.fault = SourceLost("unplugged")
        until(lambda: loop.panel.status()["trouble"])
    loop.panel.requests.extend(["relearn", "save"])
    until(lambda: "save refused" in [event["text"] for event in loop.panel.status()["events"]])
    assert "no background" in loop.panel.request("save")
    loop.finish()
    assert model.read_bytes() == good


def test_a_lost_camera_is_announced_at_once_and_the_model_is_kept(running, until, tmp_path):
    lines, model = tmp_path / "lines", tmp_path / "model.npz"
    loop = running(json=lines, save_model=model)
    loop.camera.fault = SourceLost("unplugged")
    until(lambda: "source_lost" in events(lines))
    assert "unplugged" in loop.panel.status()["trouble"]
    loop.panel.request("save")
    until(lambda: "saved" in events(lines))
    assert records(lines)[-1]["frame"] is None
    before = Segmenter.load(model).background_image
    loop.camera.fault = None
    until(lambda: "source_restored" in events(lines))
    loop.finish()
    assert np.array_equal(Segmenter.load(model).background_image, before)


CHANGES = {
    "night": lambda image: image[..., 1],
    "half the size": lambda image: cv2.resize(image, None, fx=0.5, fy=0.5),
    "cropped": lambda image: image[:40],
    "odd width": lambda image: image[:, :101],
    "16 bits": lambda image: image * np.uint16(257),
}


def more_frames(loop, until, count=4):
    goal = loop.panel.frames + count
    until(lambda: loop.panel.frames > goal)


def test_single_frames_of_another_kind_cost_nothing_but_themselves(running, until, tmp_path, side_by_side):
    loop = running(masks=tmp_path / "masks", overlay=tmp_path / "o.mp4", json=tmp_path / "lines")
    model = loop.segmenter.learned.model
    for change in CHANGES.values():
        loop.camera.once += [change(side_by_side[0])] * 3
        until(lambda: not loop.camera.once)
        more_frames(loop, until)
    loop.finish()
    assert masks(tmp_path / "masks").shape[1:] == (72, 96) and loop.segmenter.learned.model is model
    assert set(events(tmp_path / "lines")) == {"format_changed"}


@pytest.mark.parametrize("change", ["night", "half the size"])
def test_a_restart_in_another_mode_goes_on_with_its_model(running, tmp_path, side_by_side, change):
    running(save_model=tmp_path / "model.npz").finish()
    saved = Segmenter.load(tmp_path / "model.npz", "cpu")
    before = saved.background_image
    running(list(map(CHANGES[change], side_by_side)), model=saved, masks=tmp_path / "masks").finish()
    assert masks(tmp_path / "masks").shape[1:] == (72, 96) and np.array_equal(saved.background_image, before)


@pytest.fixture
def cropped(side_by_side, monkeypatch):
    monkeypatch.setattr(conform, "_LASTING_SECONDS", 0.1)
    return list(map(CHANGES["cropped"], side_by_side))


@pytest.mark.parametrize("restart", [False, True])
def test_a_lasting_new_shape_is_learned_anew_and_the_old_model_is_kept(running, until, tmp_path, cropped, restart):
    model = tmp_path / "model.npz"
    loop = running(save_model=model, overlay=tmp_path / "o.mp4")
    if restart:
        loop.finish()
        loop = running(cropped, model=Segmenter.load(model, "cpu"), save_model=model)
    loop.camera.images = cropped
    until(lambda: (source := loop.segmenter.source) and source.format.rows == 40)
    more_frames(loop, until)
    loop.finish()
    sizes = {path.name: Segmenter.load(path).background_image.shape[:2] for path in tmp_path.glob("*.npz")}
    assert sizes == {"model.npz": (40, 96), "model.96x72.npz": (72, 96)}


def test_a_new_shape_that_the_settings_do_not_suit_is_waited_out(running, until, side_by_side, cropped):
    loop = running(model={"method": "range-color", "training_frames": 3, "ignore": np.zeros((72, 96), np.uint8)})
    loop.camera.images = cropped
    assert "96x40" in until(lambda: loop.panel.status()["trouble"])
    time.sleep(0.4)
    assert loop.segmenter.trained
    loop.camera.images = side_by_side
    more_frames(loop, until)
    loop.finish()
    with pytest.raises(InputError, match="96x40"):
        running(cropped, model=loop.segmenter).finish(stop=False)


@pytest.mark.parametrize(
    ("options", "asked"),
    [
        ("0 --side-by-side --calibration rig.yml", (192, 72)),
        ("0 --right 2 --calibration rig.yml", (96, 72)),
        ("0 --side-by-side --calibration rig.yml --size 96x36", (96, 36)),
        ("0 --side-by-side --model model.npz", (192, 72)),
    ],
)
def test_a_camera_is_asked_for_the_size_of_the_calibration_or_the_model(run, monkeypatch, options, asked):
    class Camera:
        def __init__(self, *_):
            self.settings = {cv2.CAP_PROP_FRAME_WIDTH: 640, cv2.CAP_PROP_FRAME_HEIGHT: 480}
            self.set, self.get = self.settings.__setitem__, lambda name: self.settings.get(name, 0)
            self.isOpened = self.release = lambda: True

        def read(self):
            time.sleep(0.005)
            sizes.add(size := (self.get(cv2.CAP_PROP_FRAME_WIDTH), self.get(cv2.CAP_PROP_FRAME_HEIGHT)))
            return True, np.zeros((*size[::-1], 3), np.uint8)

    sizes, lens = set(), Lens(80, 80, 48, 36, (0, 0, 0, 0))
    opencv.write("rig.yml", Mode(lens, lens, (0, 0, 0), (-0.1, 0, 0), (96, 72)))
    run(f"segment clip.mkv {QUICK} --backend cpu --frames :9 --save-model model.npz")
    monkeypatch.setattr(cv2, "VideoCapture", Camera)
    outcome = run(f"live {options} --method range-color --backend cpu --no-preview --duration 0.01")
    assert outcome.exit_code == 0 and sizes == {asked}, outcome.output


def test_the_model_is_saved_now_and_then_and_a_full_disk_does_not_stop_the_masks(running, until, tmp_path, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    lines = tmp_path / "lines"
    loop = running(json=lines, save_model=tmp_path / "model.npz", save_every=0.1)
    until((tmp_path / "model.npz").exists)
    with monkeypatch.context() as patch:
        patch.setattr(Segmenter, "save", fail)
        until(lambda: events(lines).count("save_failed") > 1)
    until(lambda: events(lines)[-1] == "saved")
    loop.finish()


def test_a_second_signal_interrupts_only_if_it_comes_later(monkeypatch):
    loop = LiveRun(Playback([Frame(None)], "none"), Segmenter(), OutputPaths())
    with loop.stopping_on_signals():
        monkeypatch.setattr(time, "monotonic", count(step=1.5).__next__)
        signal.raise_signal(signal.SIGTERM)
        signal.raise_signal(signal.SIGTERM)
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
        monkeypatch.undo()
    loop.run()
    assert loop.panel.frames == 0


@pytest.mark.full
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_is_flat_over_100000_frames(running, until, tmp_path):
    def used():
        gc.collect()
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        handles = len(list(Path("/proc/self/fd").iterdir()))
        return np.array(
            [pages * os.sysconf("SC_PAGE_SIZE"), sys.getallocatedblocks(), handles + threading.active_count()]
        )

    images = [np.hstack([shot.image, shot.right]) for shot in scene(size=(32, 24))]
    outputs = {"json": tmp_path / "lines", "overlay": tmp_path / "out.mp4", "save_model": tmp_path / "model.npz"}
    loop, samples = running(images, fps=1000, model={}, save_every=5, **outputs), []
    with Preview(loop.panel) as preview:
        for goal in range(500, 100_001, 500):
            until(lambda: loop.panel.frames >= goal)  # noqa: B023
            for path in ("status", "view/overlay", "view/disparity"):
                build_opener(ProxyHandler({})).open(preview.url + path).close()
            if goal % 5000 == 0:
                samples.append(used())
                loop.camera.fault = SourceLost("unplugged")
                until(lambda: loop.panel.status()["trouble"])
                loop.camera.fault = None
    growth = np.min(samples[-4:], axis=0) - np.min(samples[4:8], axis=0)
    print("growth in bytes, objects and handles over 60,000 frames:", growth, "from", samples[4])
    assert (growth < (2_000_000, 2000, 2)).all()
