import errno
import json
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
import pytest

from stereofg import InputError
from stereofg.media import (
    Display,
    JsonLines,
    MaskFolder,
    Recording,
    VideoWriter,
    check_outputs,
    disparity_picture,
    overlay,
    write_image,
)
from stereofg.media.outputs import Stretch

MASK = np.array([[0, 127, 255]], np.uint8)


def names(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*"))


def run(output, frames, fail=False, mask=MASK):
    with suppress(KeyboardInterrupt), output:
        for index in range(frames) if isinstance(frames, int) else frames:
            record = {"frame": index, "level": int(mask.min())}
            output.write(*{MaskFolder: (index, mask), VideoWriter: (mask,), JsonLines: (record,)}[type(output)])
        if fail:
            raise KeyboardInterrupt


def run_stretch(kind, path, frames, fail=False, mask=MASK, **rules):
    run(kind(path, stretch=Stretch(frames, 10), **rules), frames, fail, mask)


def lines(path):
    return [tuple(json.loads(line).values()) for line in path.read_text().splitlines()]


def frames_in(path):
    return len(lines(path) if path.suffix == ".jsonl" else Recording(path))


def test_a_shorter_run_replaces_its_own_frames_and_deletes_nothing(tmp_path, caplog):
    run(MaskFolder(tmp_path), 5)
    run(MaskFolder(tmp_path), 2, mask=MASK | 1)
    assert [cv2.imread(str(tmp_path / name), 0)[0, 0] for name in names(tmp_path)] == [1, 1, 0, 0, 0]
    assert "keeps 3 files of an earlier run" in caplog.text
    assert b"stereofg" not in (tmp_path / "mask000000.png").read_bytes()


@pytest.mark.parametrize("in_place", [False, True])
def test_overwrite_removes_the_earlier_masks_and_no_other_file(tmp_path, in_place):
    run(MaskFolder(tmp_path), range(1, 5))
    for name in "photo000001.png", "mask1.png", "mask000004 best.png":
        write_image(tmp_path / name, MASK)
    run(MaskFolder(tmp_path, in_place=in_place, overwrite=True), 1)
    first = "mask0000000000.png" if in_place else "mask000000.png"
    assert names(tmp_path) == [first, "mask000004 best.png", "mask1.png", "photo000001.png"]


def test_masks_appear_at_once_only_where_they_replace_none(tmp_path):
    for start, level in (0, 0), (20, 0), (0, 1):
        with MaskFolder(tmp_path) as folder:
            for index in range(start, start + 20):
                folder.write(index, MASK | level)
            assert cv2.imread(str(tmp_path / f"mask{start:06d}.png"), 0)[0, 0] == 0
    assert len(names(tmp_path)) == 40


def test_overwrite_takes_an_earlier_runs_groups_but_not_the_masks_beside_them(tmp_path):
    run(MaskFolder(tmp_path / "masks"), 1)
    for group in "shape", "range":
        with MaskFolder(tmp_path, prefix="cue", grouped=True, overwrite=True) as cues:
            cues.write(0, MASK, group)
    assert names(tmp_path) == ["masks", "masks/mask000000.png", "range", "range/cue000000.png"]


def test_the_lines_of_stretches_are_merged_in_order_and_a_whole_run_replaces_them(tmp_path):
    path = tmp_path / "o.jsonl"
    run_stretch(JsonLines, path, range(6, 9))
    run_stretch(JsonLines, path, range(3), fail=True)
    run_stretch(JsonLines, path, range(2, 8, 2), mask=MASK | 1)
    assert lines(path) == [(0, 0), (1, 0), (2, 1), (4, 1), (6, 1), (7, 0), (8, 0)]
    run(JsonLines(path, stretch=Stretch(range(2), 2)), 2)
    assert lines(path) == [(0, 0), (1, 0)]
    assert names(tmp_path) == ["o.jsonl"]


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("ending", [b"", b"\n", b'\n{"fra', b'\n{"frame": 12, "lev', b"\n\0\0\0"])
def test_lines_follow_the_last_whole_one_of_a_killed_run(tmp_path, in_place, ending):
    path = tmp_path / "o.jsonl"
    path.write_bytes(b'{"note": "mine"}\n{"frame": 4, "level": 0}\n{"frame": null, "level": 0}' + ending)
    output = JsonLines(path, in_place=in_place, stretch=None if in_place else Stretch(range(5, 6), 10))
    run(output, [output.next_index()])
    assert lines(path) == [("mine",), (4, 0), (None, 0), (5, 0)]


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi"])
def test_a_video_is_replaced_only_by_one_that_has_all_its_frames(tmp_path, suffix):
    for frames in range(2, 4), range(1, 5), range(4, 10), range(4, 10):
        run_stretch(VideoWriter, tmp_path / f"o{suffix}", frames)
    assert {file.stem: frames_in(file) for file in tmp_path.iterdir()} == {"o": 4, "o.frames-4-9": 6}


def test_the_video_of_each_endless_run_gets_the_next_number(tmp_path):
    for count in 1, 2, 3:
        run(VideoWriter(tmp_path / "o.mp4", in_place=True), count)
    (tmp_path / "o.mp4").unlink()
    run(VideoWriter(tmp_path / "o.mp4", in_place=True), 4)
    assert {file.stem: frames_in(file) for file in tmp_path.iterdir()} == {"o.2": 2, "o.3": 3, "o.4": 4}


KINDS = pytest.mark.parametrize(("kind", "suffix"), [(MaskFolder, ""), (VideoWriter, ".mp4"), (JsonLines, ".jsonl")])


@KINDS
def test_overwrite_leaves_only_the_new_frames(tmp_path, kind, suffix):
    run_stretch(kind, tmp_path / f"out{suffix}", range(6))
    run_stretch(kind, tmp_path / f"out{suffix}", range(5, 8), overwrite=True)
    assert [frames_in(file) for file in tmp_path.iterdir()] == [3]


@KINDS
@pytest.mark.parametrize("rules", [{}, {"overwrite": True}, {"stretch": Stretch(range(5), 10)}])
def test_a_failed_run_keeps_its_work_and_destroys_none(tmp_path, kind, suffix, rules):
    path = tmp_path / f"out{suffix}"
    run(kind(path, **rules), 0, fail=True)
    assert names(tmp_path) == []
    for count in 4, 0, 2, 3:
        run(kind(path, **rules), count, fail=True)
    kept = {file.name.removesuffix(suffix): frames_in(file) for file in tmp_path.iterdir()}
    assert kept == {"out": 4, "out.partial": 2, "out.partial2": 3}


@KINDS
def test_a_second_run_is_refused_and_leaves_the_first_alone(tmp_path, kind, suffix):
    first = kind(tmp_path / f"out{suffix}")
    with pytest.raises(InputError, match="another run is writing"):
        kind(tmp_path / f"out{suffix}", in_place=True, overwrite=True)
    run(first, 2)
    assert [frames_in(file) for file in tmp_path.iterdir()] == [2]


KILLED = """
import numpy as np
from stereofg.media import JsonLines, MaskFolder
from stereofg.media.drafts import replacing

masks, lines = MaskFolder("."), JsonLines("o.jsonl")
masks.write(0, np.ones((2, 2), np.uint8))
lines.write({"frame": 0})
with replacing("model.npz") as draft:
    draft.write_text("half")
    input("ready\\n")
"""


def test_drafts_are_cleared_once_their_run_is_dead_and_not_before(tmp_path):
    run(MaskFolder(tmp_path), 1)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", KILLED], cwd=tmp_path, **pipes) as process:
        process.stdout.readline()
        drafts = set(tmp_path.glob(".*"))
        run(JsonLines(tmp_path / "other.jsonl"), 1)
        assert set(tmp_path.glob(".*")) == drafts and len(drafts) == 5
        process.kill()
    run(JsonLines(tmp_path / "other.jsonl"), 1)
    assert names(tmp_path) == ["mask000000.png", "o.jsonl", "other.jsonl"] and frames_in(tmp_path / "o.jsonl") == 1


def full(*_):
    raise OSError(errno.ENOSPC, "No space left on device")


def test_a_full_disk_is_reported_and_leaves_the_earlier_masks(tmp_path, monkeypatch):
    run(MaskFolder(tmp_path), 2)
    monkeypatch.setattr(Path, "write_bytes", full)
    with pytest.raises(OSError, match="No space"):
        run(MaskFolder(tmp_path, overwrite=True), 1)
    assert names(tmp_path) == ["mask000000.png", "mask000001.png"]


NO_ROOM = """
import resource, sys
import numpy as np
from stereofg.media import VideoWriter

resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
with VideoWriter(sys.argv[1], in_place=True) as video:
    for _ in range(30):
        video.write(np.zeros((16, 16), np.uint8))
"""


@pytest.mark.skipif(sys.platform == "win32", reason="no limit on a file's size")
def test_a_video_that_starts_on_a_full_disk_is_an_error_and_leaves_nothing(tmp_path):
    failure = subprocess.run([sys.executable, "-Bc", NO_ROOM, tmp_path / "o.mp4"], capture_output=True, text=True)
    assert failure.returncode == 1 and "cannot write" in failure.stderr and not names(tmp_path)


def test_lines_that_there_is_no_room_to_merge_are_kept_beside_the_earlier_ones(tmp_path, monkeypatch):
    run_stretch(JsonLines, tmp_path / "o.jsonl", range(3))
    monkeypatch.setattr("heapq.merge", lambda *_, key: full())
    with pytest.raises(OSError, match="No space"):
        run_stretch(JsonLines, tmp_path / "o.jsonl", range(3, 5))
    assert {file.stem: frames_in(file) for file in tmp_path.iterdir()} == {"o": 3, "o.partial": 2}


def test_outputs_never_replace_inputs_by_any_name(tmp_path):
    video, frame = tmp_path / "in.mp4", tmp_path / "frames" / "1.png"
    video.touch()
    write_image(frame, MASK)
    (tmp_path / "soft.mp4").symlink_to(video)
    (tmp_path / "hard.mp4").hardlink_to(video)
    for name in "in.mp4", "soft.mp4", "hard.mp4", "frames/../in.mp4", "frames/1.png", "frames", "in.mp4/out":
        with pytest.raises(InputError, match="--out"):
            check_outputs({"--out": tmp_path / name}, [video, frame])
    with pytest.raises(InputError, match="--a and --b are both"):
        check_outputs({"--a": tmp_path / "x", "--b": tmp_path / "frames/../x"}, [])
    check_outputs({"--a": tmp_path / "new/deep/out.mp4", "--b": None, "--c": tmp_path}, [video, frame])


def test_a_folder_is_not_a_file_nor_a_file_a_folder(tmp_path):
    (tmp_path / "a.mp4").mkdir()
    (tmp_path / "b").touch()
    with pytest.raises(InputError, match="is a folder"):
        VideoWriter(tmp_path / "a.mp4")
    with pytest.raises(InputError, match="is a file"):
        MaskFolder(tmp_path / "b")


@pytest.mark.parametrize("shape", [(20, 30), (20, 30, 3)])
def test_the_overlay_marks_foreground_and_shadow_and_nothing_else(shape):
    image, mask = np.full(shape, 100, np.uint8), np.zeros((20, 30), np.uint8)
    mask[5:12, 3:10], mask[8:15, 20:25] = 255, 127
    picture = overlay(image, mask)
    assert (image == 100).all()
    assert np.array_equal((picture != 100).any(axis=2), mask > 0)
    assert (picture[8, 6].argmax(), picture[10, 22].argmax()) == (2, 0)


def test_a_disparity_picture_is_blue_far_red_near_and_black_unknown():
    far, near, unknown = disparity_picture(np.array([[1, 60, np.nan]], np.float32), 64)[0]
    assert (far.argmax(), near.argmax(), unknown.max()) == (0, 2, 0)
    assert not disparity_picture(np.full((2, 2), np.nan, np.float32)).any()


def test_a_narrow_sixteen_bit_range_is_shown_with_contrast_and_without_flicker():
    display, image = Display(), np.arange(30000, 30300, dtype=np.uint16).reshape(15, 20)
    first = display(image)
    image[-1] = 31000
    assert np.ptp(first) > 100
    assert np.array_equal(display(image)[:-1], first[:-1])
