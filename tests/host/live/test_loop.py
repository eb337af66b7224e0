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

import numpy as np
import pytest
from click.testing import CliRunner

from stereofg import Frame, InputError, Segmenter
from stereofg.app.live import LiveRun
from stereofg.app.outputs import OutputPaths
from stereofg.app.preview.server import Preview
from stereofg.cli import main
from stereofg.live import Playback
from stereofg.live.feed import SourceLost
from stereofg.media import Recording, VideoWriter, list_images, read_image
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


def test_a_signal_leaves_a_playable_video_and_a_model_that_the_same_command_resumes(network_camera, tmp_path, until):
    options = f"{QUICK} --backend cpu --port 0 --overlay out.mp4 --model door.npz --save-model door.npz".split()
    for number in (signal.SIGINT, signal.SIGTERM):
        lines = tmp_path / f"{number}.jsonl"
        command = [sys.executable, "-m", "stereofg", "live", network_camera(), *options, "--json", lines]
        with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
            try:
                until(lambda: len(records(lines)) > 12 or process.poll() is not None)  # noqa: B023
            finally:
                process.send_signal(number)
            said = process.communicate()[1]
        assert process.returncode == 0 and "hunter2" not in said, said
        assert ("Starting a new model" in said) == (number == signal.SIGINT)
        assert len(list(Recording(tmp_path / "out.mp4"))) == len(records(lines))
    frames = sum(len(records(path)) for path in tmp_path.glob("*.jsonl"))
    assert Segmenter.load(tmp_path / "door.npz", "cpu").process(*np.zeros((2, 72, 96, 3), np.uint8)).index == frames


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


def test_a_camera_that_comes_back_at_another_size_ends_the_run_with_the_model_saved(running, until, tmp_path):
    loop = running(save_model=tmp_path / "model.npz")
    loop.camera.images, loop.camera.fault = [image[:40] for image in loop.camera.images], SourceLost("unplugged")
    until(lambda: loop.panel.status()["trouble"])
    loop.camera.fault = None
    with pytest.raises(InputError, match="96x40"):
        loop.finish(stop=False)
    assert Segmenter.load(tmp_path / "model.npz").background_image.shape == (72, 96, 3)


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
