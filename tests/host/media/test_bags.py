import json
import sqlite3
import struct
import sys
from contextlib import closing

import cv2
import numpy as np
import pytest
from click.testing import CliRunner
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

import stereofg
from stereofg import InputError
from stereofg.cli import main
from stereofg.media import Recording, read_disparity

START = 1_700_000_000
TYPES = {True: get_typestore(Stores.ROS1_NOETIC), False: get_typestore(Stores.ROS2_HUMBLE)}
GREY, DEPTH = np.full((6, 8), 90, np.uint8), np.full((6, 8), 1500, np.uint16)


def image(pixels, encoding=None, padding=0):
    encoding = encoding or ("bgr8" if pixels.ndim == 3 else {1: "mono8", 2: "16UC1", 4: "32FC1"}[pixels.itemsize])
    rows = np.pad(np.ascontiguousarray(pixels).reshape(len(pixels), -1).view(np.uint8), ((0, 0), (0, padding)))
    layout = {"height": len(pixels), "width": pixels.shape[1], "step": rows.shape[1], "data": rows.ravel()}
    return "Image", layout | {"encoding": encoding, "is_bigendian": int(pixels.dtype.byteorder == ">")}


def compressed(pixels, kind, header=b""):
    content = header + cv2.imencode(".png", pixels)[1].tobytes()
    return "CompressedImage", {"format": kind, "data": np.frombuffer(content, np.uint8)}


def info(size=(8, 6), focal=100.0, baseline=0.0, raw_focal=None):
    (cx, cy), raw = (np.array(size) - 1) / 2, raw_focal or focal
    matrices = {
        "D": [0.2 if raw_focal else 0, 0, 0, 0, 0],
        "K": [raw, 0, cx, 0, raw, cy, 0, 0, 1],
        "R": np.eye(3).ravel(),
        "P": [focal, 0, cx, -focal * baseline, 0, focal, cy, 0, 0, 0, 1, 0],
    }
    fields = {"width": size[0], "height": size[1], "distortion_model": "plumb_bob", "binning_x": 0, "binning_y": 0}
    return "CameraInfo", fields | {name: np.array(values, float) for name, values in matrices.items()}


@pytest.fixture
def record(tmp_path):
    """Write a bag from {topic: messages}. A message is at its place in tenths of a second, or is (time, message)."""

    def record(topics, form="bag"):
        old = form == "bag"
        store, path = TYPES[old], tmp_path / ("walk.bag" if old else "walk")
        plugin = rosbag2.StoragePlugin.MCAP if "mcap" in form else rosbag2.StoragePlugin.SQLITE3
        writer = rosbag1.Writer(path) if old else rosbag2.Writer(path, version=8, storage_plugin=plugin)
        if old:
            writer.set_compression(writer.CompressionFormat.BZ2)
            writer.chunk_threshold = 1
        entries = []
        with writer:
            for lag, (topic, messages) in enumerate(topics.items()):
                timed = [each if isinstance(each[0], float) else (n / 10, each) for n, each in enumerate(messages)]
                kind = f"sensor_msgs/msg/{timed[0][1][0]}"
                connection = writer.add_connection(topic, kind, typestore=store)
                for time, (_, fields) in timed:
                    nanoseconds = START * 10**9 + round(time * 1e9)
                    stamp = store.types["builtin_interfaces/msg/Time"](*divmod(nanoseconds, 10**9))
                    header = store.types["std_msgs/msg/Header"](*[0] * old, stamp, topic.split("/")[1])
                    if "K" in fields:
                        region = store.types["sensor_msgs/msg/RegionOfInterest"](0, 0, 0, 0, False)
                        fields = {name if old else name.lower(): value for name, value in fields.items()} | {
                            "roi": region
                        }
                    serialize = store.serialize_ros1 if old else store.serialize_cdr
                    content = serialize(store.types[kind](header=header, **fields), kind)
                    entries.append((nanoseconds + lag * 130_000_000, connection, content))  # some topics come late
            for recorded, connection, content in sorted(entries, key=lambda entry: entry[0]):
                writer.write(connection, recorded, content)
        return next(path.glob(f"*{form}")) if form.startswith(".") else path

    return record


def counting(count, times=None):
    return [(float(time), image(GREY * 0 + n)) for n, time in enumerate(times or np.arange(count) / 10)]


@pytest.mark.parametrize("form", ["bag", "db3 folder", "mcap folder", ".db3", ".mcap"])
def test_views_are_paired_by_their_stamps_in_every_kind_of_bag(record, form):
    right = [(time + 0.004, message) for time, message in counting(30)]
    recording = Recording(record({"/right/image_raw": right[1:12] + right[13:], "/left/image_raw": counting(29)}, form))
    expected = [*range(1, 12), *range(13, 29)]
    frames = list(recording)
    assert [(frame.image[0, 0], frame.right[0, 0]) for frame in frames] == [(n, n) for n in expected]
    assert [frame.timestamp - START for frame in frames] == pytest.approx(np.array(expected) / 10, abs=1e-4)
    assert [frame.right[0, 0] for frame in recording.read([2, 3, 25])] == [3, 4, 27]


def test_an_old_ros2_bag_without_its_types(record):
    path = record({"/image": counting(3)}, ".db3")
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript("DROP TABLE message_definitions; UPDATE schema SET schema_version = 3")
    assert len(list(Recording(path))) == 3


BLUE = np.full((6, 8, 3), (200, 90, 40), np.uint8)
ENCODINGS = {
    "rgb8, padded": (image(BLUE[..., ::-1], "rgb8", padding=5), BLUE),
    "bgra8": (image(np.dstack([BLUE, GREY]), "bgra8"), BLUE),
    "mono16, big-endian": (image(DEPTH.astype(">u2"), "mono16"), DEPTH),
    "bayer": (image(np.tile(np.uint8([[40, 90], [90, 200]]), (3, 4)), "bayer_rggb8"), BLUE),
    "yuv422": (image(np.tile(np.uint8([[184, 91], [98, 91]]), (6, 4, 1)), "yuv422"), BLUE),
    "png": (compressed(BLUE, "rgb8; png compressed bgr8"), BLUE),
    "png of rgb": (compressed(BLUE[..., ::-1], "rgb8; png compressed rgb8"), BLUE),
}


@pytest.mark.parametrize("name", ENCODINGS)
def test_encodings(record, name):
    message, expected = ENCODINGS[name]
    (frame,) = Recording(record({"/image": [message]}))
    np.testing.assert_allclose(frame.image, expected, atol=4)


DEPTHS = {
    "millimetres": image(DEPTH),
    "metres": image(DEPTH / np.float32(1000)),
    "compressed": compressed(DEPTH, "16UC1; compressedDepth png", bytes(12)),
    "inverse": compressed(DEPTH, "32FC1; compressedDepth", struct.pack("<iff", 0, 3000, -500)),
}


@pytest.mark.parametrize("name", DEPTHS)
def test_depth_comes_with_the_cameras_intrinsics(record, name):
    topics = {
        "/a/aligned_depth/image": [DEPTHS[name]],
        "/b/image_raw": [image(BLUE)],
        "/b/camera_info": [info((16, 12))],
    }
    recording = Recording(record(topics))
    options = stereofg.camera_options(recording)
    assert options == {"intrinsics": (50, 50, 3.5, 2.5)}
    (result,) = stereofg.Segmenter("range-color", "cpu", **options).stream(recording)
    np.testing.assert_allclose(result.points[0, 0], [-3.5 * 1.5 / 50, -2.5 * 1.5 / 50, 1.5], rtol=1e-4)


REALSENSE = ["/color/image_raw", "/infra1/image_rect_raw", "/infra2/image_rect_raw", "/depth/image_rect_raw"]


@pytest.mark.parametrize(
    ("names", "options", "chosen"),
    [
        (["/a/image", "/a/image/compressed"], {}, [0]),
        (["/cam1/image_raw", "/cam0/image_raw"], {}, [1, 0]),
        (["/color/image_raw", "/depth/image_raw"], {}, [0]),
        (["/color/image_raw", "/depth/image_raw", "/aligned_depth_to_color/image_raw"], {}, [0, 2]),
        (["/front/image", "/rear/image"], {}, None),
        (REALSENSE, {}, None),
        (REALSENSE, {"need_pair": True}, [1, 2]),
        (REALSENSE, {"topics": ["depth/image_rect_raw", "/infra1/image_rect_raw"]}, [1, 3]),
        (REALSENSE, {"topics": ["/color"]}, None),
    ],
)
def test_topics_are_chosen_where_one_choice_makes_sense_and_else_listed(record, names, options, chosen):
    path = record({name: [image(0 * (DEPTH if "depth" in name else GREY) + n)] for n, name in enumerate(names)})
    if chosen is None:
        with pytest.raises(InputError, match="`topics`") as error:
            Recording(path, **options)
        assert all(f"{name} (8x6" in str(error.value) for name in names)
    else:
        (frame,) = Recording(path, **options)
        assert [view[0, 0] for view in (frame.image, frame.right, frame.depth) if view is not None] == chosen


@pytest.mark.parametrize(
    ("topics", "cause"),
    [
        ({"/a/camera_info": [info()]}, "no sensor_msgs/Image"),
        ({"/image": [image(GREY, "nv21")]}, "'nv21' is not supported"),
        ({"/left/image": counting(2), "/right/image": counting(2, [5, 5.1])}, "closer than 4.900 s"),
    ],
)
def test_what_cannot_be_used_is_named(record, topics, cause):
    with pytest.raises(InputError, match=cause):
        Recording(record(topics))


@pytest.mark.parametrize("form", ["bag", ".mcap", ".db3"])
def test_a_bag_that_was_cut_off_says_how_to_mend_it(record, form):
    path = record({"/image": counting(9)}, form)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match=r"reindex|recover"):
        Recording(path)


def test_a_damaged_chunk_costs_only_its_own_frames(record):
    path = record({"/image": counting(9)})
    chunks = path.read_bytes().split(b"BZh")
    chunks[5] = bytes(20) + chunks[5][20:]
    path.write_bytes(b"BZh".join(chunks))
    lost = []
    kept = {
        item.index: item.frame.image[0, 0] for item in Recording(path).numbered(lambda index, _: lost.append(index))
    }
    assert len(lost) == 1 and kept == {index: index for index in range(9) if index not in lost}


def run(*words):
    return CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)


def test_the_commands_take_the_calibration_from_camera_info(record, flatland, tmp_path):
    """The box has a disparity of 12 pixels. The raw cameras are unlike the rectified ones, and must not count."""
    lefts, rights = zip(*flatland.walk(), strict=True)
    topics = {"/left/image_rect": list(map(image, lefts)), "/right/image_rect": list(map(image, rights))}
    for side, baseline in ("left", 0), ("right", 0.24):
        topics[f"/{side}/camera_info"] = [info((128, 96), 100, baseline, raw_focal=140)]
    path, engine = record(topics, "mcap folder"), ["--backend", "cpu", "--disparities", 32]
    for command in ["segment"], ["live", "--no-preview", "--fps", 500]:
        outcome = run(*command, path, *engine, "--method", "range-color", "--training-frames", 12, "--json", "-")
        assert json.loads(outcome.stdout.splitlines()[-1])["blobs"][0]["distance"] == pytest.approx(2, rel=0.03)
    assert run("disparity", path, *engine, "--frames", "23:", "-o", tmp_path / "d.pfm").exit_code == 0
    assert read_disparity(tmp_path / "d.pfm")[50, 100] == pytest.approx(12, abs=0.3)
    assert "two views are needed" in run("disparity", path, "--topics", "/left/image_rect", "-o", tmp_path).stderr


def test_without_the_extra_the_command_names_it(record, monkeypatch):
    path = record({"/image": counting(1)})
    monkeypatch.setitem(sys.modules, "rosbags.highlevel", None)
    assert "pip install '.[ros]'" in run("segment", path, "--json", "-").stderr
