import struct
import threading
import zlib

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from stereofg import InputError
from stereofg.media import Recording, list_images, read_disparity, read_image, write_disparity, write_image


def fill(folder, names, shape=(6, 8)):
    for level, name in enumerate(names):
        write_image(folder / name, np.full(shape, level, np.uint8))
    return folder


def png(width, height, color_type, rows, **chunks):
    chunks = {"IHDR": struct.pack(">IIBBBBB", width, height, 8, color_type, 0, 0, 0), **chunks}
    chunks |= {"IDAT": zlib.compress(b"".join(b"\0" + bytes(row) for row in rows)), "IEND": b""}
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(body)) + name.encode() + body + struct.pack(">I", zlib.crc32(name.encode() + body))
        for name, body in chunks.items()
    )


@pytest.mark.parametrize("pattern", ["", "*", "[fF]rame*"])
def test_frames_sort_naturally_in_any_case_without_strays(tmp_path, pattern):
    names = ["frame1.png", "frame2.PNG", "Frame3.Jpg", "frame10.bmp", "frame100.png"]
    folder = fill(tmp_path / "prise de vue é 摄像", names)
    for stray in "Thumbs.db", "._frame2.png", ".DS_Store", "desktop.ini", "frame5.txt":
        (folder / stray).write_bytes(b"\0\5\26\7")
    (folder / "frame7.png").mkdir()
    assert [path.name for path in list_images(folder / pattern)] == names
    assert [frame.image[0, 0] for frame in Recording(folder / pattern)] == list(range(5))


@pytest.mark.parametrize("pattern", ["", "*.png", "f%03d.png"])
def test_brackets_in_a_folders_name_and_printf_patterns(tmp_path, pattern):
    folder = fill(tmp_path / "take [2]", ["f001.png", "f002.PNG"])
    assert len(list_images(folder / pattern)) == 2


@pytest.mark.parametrize(("name", "cause"), [("x", "does not exist"), ("*.png", "no file matches"), ("", "no images")])
def test_missing_input_is_named(tmp_path, name, cause):
    with pytest.raises(InputError, match=cause):
        Recording(tmp_path / name)


def test_two_series_in_one_folder_are_reported(tmp_path, caplog):
    Recording(fill(tmp_path, ["left1.png", "left2.png", "right1.png", "right2.png"]))
    assert "left* and right*" in caplog.text


def test_views_pair_by_number_whatever_else_is_in_their_names(tmp_path):
    left = fill(tmp_path / "l", ["cam0_2027_8.png", "cam0_2027_9.png", "cam0_2027_10.png"])
    right = fill(tmp_path / "r", ["cam1-0008.png", "cam1-0009.png", "cam1-0010.png"])
    assert [(frame.right[0, 0], frame.timestamp) for frame in Recording(left, right, fps=2)] == [
        (0, 0),
        (1, 0.5),
        (2, 1),
    ]


def test_numbering_that_does_not_match_is_reported(tmp_path):
    left, right = fill(tmp_path / "l", ["1.png", "2.png", "4.png"]), fill(tmp_path / "r", ["1.png", "3.png", "4.png"])
    with pytest.raises(InputError, match=r"numbering does not match: .*2\.png would be paired with .*3\.png"):
        Recording(left, right)
    assert len(list(Recording(left, right, pair_by_order=True))) == 3


def test_views_of_different_lengths_or_sizes_or_the_same_twice(tmp_path):
    left = fill(tmp_path / "l", ["1.png", "2.png", "3.png"])
    with pytest.raises(InputError, match=r"differ in length: .* has 3 frames and .* has 2"):
        Recording(left, fill(tmp_path / "short", ["1.png", "2.png"]))
    with pytest.raises(InputError, match=r"differ in size .* 8x6 and .* 9x6"):
        list(Recording(left, fill(tmp_path / "wide", ["1.png", "2.png", "3.png"], (6, 9))))
    with pytest.raises(InputError, match="both inputs"):
        Recording(left, left)


def test_side_by_side_and_swap(tmp_path):
    write_image(tmp_path / "1.png", np.array([[1, 2, 3, 4]], np.uint8))
    (frame,) = Recording(tmp_path, side_by_side=True, swap=True)
    assert (frame.image.tolist(), frame.right.tolist()) == ([[3, 4]], [[1, 2]])


def test_palette_alpha_and_sixteen_bits_keep_their_information(tmp_path):
    path = tmp_path / "image.png"
    path.write_bytes(png(2, 1, 3, [[1, 0]], PLTE=bytes([10, 20, 30, 200, 100, 0]), tRNS=b"\0"))
    assert read_image(path).tolist() == [[[0, 100, 200], [30, 20, 10]]]
    path.write_bytes(png(1, 1, 6, [[200, 100, 50, 0]]))
    assert read_image(path).tolist() == [[[50, 100, 200]]]
    path.write_bytes(png(2, 1, 4, [[77, 0, 99, 255]]))
    assert next(iter(Recording(path))).image.tolist() == [[77, 99]]
    for name in "deep.png", "deep.tif", "deep.pgm":
        write_image(tmp_path / name, np.array([[30000, 30001]], np.uint16))
        assert read_image(tmp_path / name).tolist() == [[30000, 30001]]


def test_a_grey_file_among_color_ones_becomes_color(tmp_path):
    write_image(fill(tmp_path, ["1.png"]) / "2.png", np.full((6, 8, 3), (1, 2, 3), np.uint8))
    assert [frame.image.shape for frame in Recording(tmp_path)] == [(6, 8, 3)] * 2


def test_depth_comes_as_millimetres_or_metres(tmp_path):
    depth = tmp_path / "depth"
    write_image(depth / "1.png", np.full((6, 8), 1500, np.uint16))
    write_image(depth / "2.tif", np.full((6, 8), 1.5, np.float32))
    write_disparity(depth / "3.pfm", np.full((6, 8), 1.5, np.float32))
    np.save(depth / "4.npy", np.full((6, 8), 1.5))
    recording = Recording(fill(tmp_path / "colour", ["1.png", "2.png", "3.png", "4.png"]), depth=depth)
    assert [frame.depth[0, 0] for frame in recording] == [1500, 1.5, 1.5, 1.5]


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".bmp", ".tif", ".pgm"])
@pytest.mark.parametrize("share", [0, 0.01, 0.7])
def test_a_truncated_image_is_reported_with_its_position(tmp_path, numbered, suffix, share):
    for index in range(4):
        write_image(tmp_path / f"{index}{suffix}", numbered(index))
    path = tmp_path / f"2{suffix}"
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    seen = []
    with pytest.raises(InputError, match=rf"frame 2: .*2\{suffix} is truncated"):
        seen.extend(Recording(tmp_path))
    assert len(seen) == 2


def test_a_stack_of_pages_is_not_taken_for_one_frame(tmp_path, numbered):
    cv2.imwritemulti(str(tmp_path / "stack.tif"), [numbered(0), numbered(1)])
    with pytest.raises(InputError, match="stack of pages"):
        Recording(tmp_path / "stack.tif")


def test_a_huge_image_is_refused_from_its_header(tmp_path):
    (tmp_path / "huge.png").write_bytes(png(30000, 30000, 0, []))
    with pytest.raises(InputError, match="30000x30000 frame is over the limit"):
        read_image(tmp_path / "huge.png")


def test_leaving_a_recording_early_leaves_no_thread(tmp_path):
    before = set(threading.enumerate())
    next(iter(Recording(fill(tmp_path, [f"{index}.png" for index in range(20)]))))
    assert set(threading.enumerate()) <= before


@pytest.mark.parametrize("suffix", [".pfm", ".png"])
@given(arrays(np.int16, array_shapes(min_dims=2, max_dims=2), elements=st.integers(-1, 1) | st.integers(0, 4095)))
def test_disparity_is_read_back_exactly(tmp_path_factory, suffix, sixteenths):
    path = tmp_path_factory.getbasetemp() / f"disparity{suffix}"
    disparity = np.where(sixteenths < 0, np.nan, sixteenths / 16).astype(np.float32)
    write_disparity(path, disparity)
    np.testing.assert_array_equal(read_disparity(path), disparity, strict=True)


def test_disparity_files_follow_their_formats(tmp_path):
    disparity = np.array([[1.5, np.nan], [0, 200]], np.float32)
    write_disparity(tmp_path / "d.png", disparity)
    write_disparity(tmp_path / "d.pfm", disparity)
    assert read_image(tmp_path / "d.png").tolist() == [[384, 0], [1, 51200]]
    assert (tmp_path / "d.pfm").read_bytes() == b"Pf\n2 2\n-1\n" + struct.pack("<4f", 0, 200, 1.5, np.inf)
    with pytest.raises(InputError, match=r"under 256: write a \.pfm"):
        write_disparity(tmp_path / "d.png", disparity + 56)


@pytest.mark.parametrize(("header", "order"), [(b"Pf\n2 1\n-0.003922\n", "<"), (b"Pf \r\n2 1\r\n1.0 \r\n", ">")])
def test_only_the_sign_of_a_pfm_scale_counts(tmp_path, header, order):
    (tmp_path / "d.pfm").write_bytes(header + struct.pack(f"{order}2f", 12.25, np.inf))
    np.testing.assert_array_equal(read_disparity(tmp_path / "d.pfm"), [[12.25, np.nan]])
