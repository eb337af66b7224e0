import errno
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
import pytest

from stereofg import InputError
from stereofg.media import (
    Display,
    LineWriter,
    MaskFolder,
    Recording,
    VideoWriter,
    check_outputs,
    disparity_picture,
    overlay,
    write_image,
)

MASK = np.array([[0, 127, 255]], np.uint8)


def names(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*"))


def run(output, count, fail=False):
    with suppress(KeyboardInterrupt), output:
        for index in range(count):
            output.write(*{MaskFolder: (index, MASK), VideoWriter: (MASK,), LineWriter: ("line",)}[type(output)])
        if fail:
            raise KeyboardInterrupt


@pytest.mark.parametrize("in_place", [False, True])
def test_a_shorter_run_leaves_no_stale_masks_and_nothing_else_is_deleted(tmp_path, in_place):
    run(MaskFolder(tmp_path), 5)
    write_image(tmp_path / "photo1.png", MASK)
    (tmp_path / "best.png").write_bytes((tmp_path / "mask000004.png").read_bytes())
    run(MaskFolder(tmp_path, in_place=in_place), 2)
    assert names(tmp_path) == ["best.png", "mask000000.png", "mask000001.png", "photo1.png"]
    assert np.array_equal(cv2.imread(str(tmp_path / "mask000001.png"), cv2.IMREAD_UNCHANGED), MASK)


def test_masks_appear_at_once_only_where_they_replace_none(tmp_path):
    for start in 0, 20:
        with MaskFolder(tmp_path) as folder:
            for index in range(start, start + 20):
                folder.write(index, MASK)
            assert min(tmp_path.glob("*.png")).name == "mask000000.png"
    assert names(tmp_path)[0] == "mask000020.png"


def test_masks_that_are_not_ours_are_neither_replaced_nor_mixed_with(tmp_path):
    write_image(tmp_path / "mask000009.png", MASK)
    with pytest.raises(InputError, match=r"mask000009\.png was not written by stereofg"):
        MaskFolder(tmp_path)
    assert names(tmp_path) == ["mask000009.png"]


def test_groups_of_an_earlier_run_go_but_masks_in_the_same_folder_stay(tmp_path):
    run(MaskFolder(tmp_path / "masks"), 1)
    for group in "shape", "range":
        with MaskFolder(tmp_path, prefix="cue", grouped=True) as cues:
            cues.write(0, MASK, group)
    assert names(tmp_path) == ["masks", "masks/mask000000.png", "range", "range/cue000000.png"]


def frames_in(path):
    return len(path.read_text().splitlines() if path.suffix == ".jsonl" else Recording(path))


@pytest.mark.parametrize(("kind", "suffix"), [(MaskFolder, ""), (VideoWriter, ".mp4"), (LineWriter, ".jsonl")])
def test_a_failed_run_keeps_its_work_and_destroys_none(tmp_path, kind, suffix):
    path = tmp_path / f"out{suffix}"
    run(kind(path), 0, fail=True)
    assert names(tmp_path) == []
    for count in 4, 0, 2, 3:
        run(kind(path), count, fail=True)
    kept = {file.name.removesuffix(suffix): frames_in(file) for file in tmp_path.iterdir()}
    assert kept == {"out": 4, "out.partial": 2, "out.partial2": 3}


def test_a_full_disk_is_reported_and_leaves_the_earlier_masks(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    run(MaskFolder(tmp_path), 2)
    monkeypatch.setattr(Path, "write_bytes", full)
    with pytest.raises(OSError, match="No space"):
        run(MaskFolder(tmp_path), 1)
    assert names(tmp_path) == ["mask000000.png", "mask000001.png"]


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
