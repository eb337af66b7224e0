import re
import struct
from itertools import islice

import av
import cv2
import numpy as np
import pytest

from stereofg import Frame, InputError
from stereofg._jit import threads
from stereofg.media import Recording, VideoWriter

KINDS = {
    "b-frames.mp4": {"movflags": "faststart"},
    "open-gop.mkv": {"options": {"x264-params": "open-gop=1:b-adapt=0:scenecut=0"}, "cluster_time_limit": "200"},
    "hevc.mp4": {"codec": "libx265", "options": {"x265-params": "log-level=none:pools=none"}, "movflags": "faststart"},
    "transport.ts": {},
    "raw.h264": {},
    "b-frames.avi": {"options": {"x264-params": "b-adapt=0"}},
    "mjpeg.avi": {"codec": "mjpeg", "layout": "yuvj420p"},
    "mpeg4.avi": {"codec": "mpeg4"},
    "ffv1.mkv": {"codec": "ffv1", "layout": "gray"},
}


def number(frame):
    high, low = (round(np.median(digit) / 32) for digit in np.hsplit(frame.image[:8], 2))
    return 8 * high + low


def until_error(recording):
    seen = []
    with pytest.raises(InputError) as error:
        seen.extend(map(number, recording))
    return seen, str(error.value)


def past_damage(recording):
    lost = []
    return {item.index: item.frame for item in recording.numbered(lambda index, _: lost.append(index))}, lost


@pytest.fixture
def clip(encode, numbered):
    return lambda name, count=48: encode(name, [numbered(index) for index in range(count)], **KINDS[name])


@pytest.fixture(params=[1, 8], ids=["one thread", "frame threads"])
def any_threads(request, monkeypatch):
    monkeypatch.setattr(threads, "_threads", request.param)


@pytest.mark.usefixtures("any_threads")
@pytest.mark.parametrize("name", KINDS)
def test_any_frame_can_be_picked_exactly(clip, name):
    recording = Recording(clip(name))
    frames = list(recording)
    assert [number(frame) for frame in frames] == list(range(48))
    assert [frame.timestamp for frame in frames] == pytest.approx(np.arange(48) / 25)
    for indices in [0, 47], [7, 8, 23, 24, 31], [15, 39], [16], recording.spread(5):
        for index, frame in zip(indices, recording.read(indices), strict=True):
            assert np.array_equal(frame.image, frames[index].image)


def test_samples_are_spread_and_lie_in_the_stretch(clip):
    numbers = [number(frame) for frame in Recording(clip("b-frames.mp4"), stretch=slice(5, 45, 2)).sample(4)]
    assert all(index in range(5, 45, 2) for index in numbers)
    assert np.abs(np.array(numbers) - [10, 20, 30, 40]).max() <= 5


@pytest.mark.usefixtures("any_threads")
@pytest.mark.parametrize("name", [name for name in KINDS if not name.endswith((".ts", ".h264"))])
def test_a_truncated_video_gives_what_it_has_and_then_its_position(clip, name):
    path = clip(name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    seen, message = until_error(Recording(path))
    assert len(seen) > 12
    assert seen == list(range(len(seen)))
    assert re.search(rf"truncated.* frame {len(seen)} \(", message)


@pytest.mark.usefixtures("any_threads")
@pytest.mark.parametrize("name", ["b-frames.mp4", "mjpeg.avi", "mpeg4.avi"])
def test_a_corrupt_frame_is_not_painted_over(clip, name):
    path = clip(name)
    whole = [frame.image for frame in Recording(path)]
    with av.open(str(path)) as container:
        packet = next(bytes(each) for at, each in enumerate(container.demux()) if at >= 20 and each.is_keyframe)
    half = len(packet) // 2
    path.write_bytes(path.read_bytes().replace(packet, packet[:half] + b"\0" * (len(packet) - half)))
    recording, seen = Recording(path, color=False), []
    with pytest.raises(InputError, match="corrupt") as error:
        seen.extend(frame.image for frame in recording)
    assert 12 < len(seen) < 30
    assert f"frame {len(seen)} (" in str(error.value)
    assert np.array_equal(seen, whole[: len(seen)])
    kept, lost = past_damage(recording)
    assert sorted([*kept, *lost]) == list(range(48)) and lost[0] == len(seen) and len(lost) <= 11
    assert all(np.array_equal(frame.image, whole[index]) for index, frame in kept.items())
    assert len(list(recording.sample(48))) == len(kept)


def cut_out(path, number, *, remove=False):
    """Spoil all of a frame's packet, with the container's header before it."""
    with av.open(str(path)) as container:
        start, stop = (packet.pos for packet in islice(container.demux(), number, number + 2))
    content = path.read_bytes()
    path.write_bytes(
        content[:start] + content[stop:]
        if remove
        else content[: start - 8].ljust(stop - 8, b"\0") + content[stop - 8 :]
    )


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize("name", ["open-gop.mkv", "mjpeg.avi", "mpeg4.avi", "transport.ts"])
def test_the_views_stay_together_past_packets_that_one_has_lost(clip, name, side):
    views = [clip("b-frames.mp4")] * 2
    views[side] = clip(name)
    cut_out(views[side], 19, remove=name.endswith(".ts"))
    kept, lost = past_damage(Recording(*views))
    assert sorted([*kept, *lost]) == list(range(48)) and 0 < len(lost) < 24 and 47 in kept
    assert all(number(frame) == number(Frame(frame.right)) == index for index, frame in kept.items())


def test_frames_far_from_the_next_key_frame_are_used_and_called_smeared(encode, numbered):
    path = encode(
        "long.avi", [numbered(index) for index in range(48)], "mpeg4", options={"g": "99", "sc_threshold": "1000000000"}
    )
    cut_out(path, 5)
    causes = []
    assert len(list(Recording(path).numbered(lambda _, cause: causes.append(cause)))) == 47
    assert causes == [f"{path} is corrupt or truncated at frame 5 (0.20 s), and may be smeared up to frame 47"]


def test_a_truncated_view_is_not_called_a_different_length(clip):
    left, right = clip("ffv1.mkv"), clip("mjpeg.avi")
    left.write_bytes(left.read_bytes()[: left.stat().st_size // 2])
    seen, message = until_error(Recording(left, right))
    assert len(seen) > 12
    assert "ffv1.mkv is truncated" in message
    assert len(list(Recording(left, right, stretch=slice(10)))) == 10


@pytest.mark.parametrize("name", ["transport.ts", "raw.h264"])
def test_a_recording_that_starts_between_key_frames(clip, name):
    path = clip(name)
    with av.open(str(path)) as container:
        start = next(islice(container.demux(), 11, None)).pos
    path.write_bytes(path.read_bytes()[start:])
    recording = Recording(path)
    assert [number(frame) for frame in recording] == list(range(16, 48)) and len(recording) == 32


@pytest.mark.usefixtures("any_threads")
@pytest.mark.parametrize(
    ("starts", "last"),
    [((0, 20), 20.92), ((20, 0), 1.88), ((0, 0), 1.88), ((0, 40000), 1.88), ((2**33 / 90000 - 0.5,), 0.92)],
    ids=["joined", "clock restarts", "same times", "clock leaps", "clock wraps"],
)
def test_transport_streams_are_whole_whatever_their_clocks_do(encode, numbered, tmp_path, starts, last):
    with (tmp_path / "all.ts").open("wb") as joined:
        for part, start in enumerate(starts):
            images = [numbered(24 * part + index) for index in range(24)]
            stamps = [round(1000 * start) + 200 + 40 * index for index in range(24)]
            joined.write(encode("part.ts", images, stamps=stamps, options={"bf": str(2 * part)}).read_bytes())
    recording = Recording(tmp_path / "all.ts")
    frames = list(recording)
    assert [number(frame) for frame in frames] == list(range(24 * len(starts)))
    assert (frames[-1].timestamp, recording.fps) == pytest.approx((last, 25), abs=0.01)
    assert [number(frame) for frame in recording.read([9, len(frames) - 3])] == [9, len(frames) - 3]


@pytest.mark.parametrize(
    ("name", "codec", "samples"),
    [("a.mkv", "pcm_s16le", 16000), ("a.mkv", "aac", 1600), ("a.mp4", "aac", 1600), ("a.flv", "aac", 1600)],
)
def test_the_sound_makes_no_video_truncated(tmp_path, numbered, name, codec, samples):
    with av.open(str(tmp_path / name), "w") as container:
        video, audio = container.add_stream("libx264", 25), container.add_stream(codec, 8000, layout="mono")
        video.codec_context.height, video.codec_context.width = 48, 64
        sound = av.AudioFrame.from_ndarray(np.zeros((1, samples), np.int16), "s16", "mono")
        sound.sample_rate, sound.pts = 8000, 0
        for index in range(5):
            container.mux(video.encode(av.VideoFrame.from_ndarray(numbered(index), "gray")))
        container.mux([*video.encode(), *audio.encode(sound), *audio.encode()])
    assert len(list(Recording(tmp_path / name))) == 5


@pytest.mark.parametrize("name", ["a.avi", "a.mp4"])
def test_metadata_that_is_not_utf_8_is_no_obstacle(encode, numbered, name):
    path = encode(name, [numbered(index) for index in range(5)])
    content = path.read_bytes()
    assert b"Lavf" in content  # the tag that names the muxer
    path.write_bytes(content.replace(b"Lavf", "Café".encode("latin-1")))
    assert [number(frame) for frame in Recording(path)] == list(range(5))


def test_reported_recordings_have_the_frames_that_ffmpeg_decodes(data):
    for path in (data / "awkward-video").iterdir():
        with av.open(str(path)) as container:
            assert len(list(Recording(path))) == len(list(container.decode(video=0))), path.name


@pytest.mark.parametrize("content", [b"", b"not a video\n" * 200, bytes(range(256)) * 20])
@pytest.mark.parametrize("name", ["a.mp4", "notes.txt"])
def test_what_is_not_a_video_is_named(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"cannot decode .*{name}"):
        Recording(tmp_path / name)


def test_a_name_that_looks_like_a_protocol_is_a_file(clip, tmp_path, monkeypatch):
    clip("ffv1.mkv", 3).rename(tmp_path / "cam:1 é.mkv")
    monkeypatch.chdir(tmp_path)
    assert len(list(Recording("cam:1 é.mkv"))) == 3


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_variable_frame_rates_keep_their_times_in_and_out(encode, numbered, tmp_path, suffix):
    stamps = [0, 40, 80, 500, 520, 1700, 1740]
    recording = Recording(encode(f"in{suffix}", [numbered(index) for index in range(7)], stamps=stamps))
    with VideoWriter(tmp_path / f"out{suffix}", recording.fps) as writer:
        for frame in recording:
            writer.write(frame.image, 1.8e9 + frame.timestamp)
    assert [round(1000 * frame.timestamp) for frame in Recording(tmp_path / f"out{suffix}")] == stamps


@pytest.mark.parametrize("suffix", [".mp4", ".MOV", ".mkv", ".avi", ".webm"])
@pytest.mark.parametrize("shape", [(33, 47), (32, 48), (1, 1)])
def test_written_videos_keep_their_size_and_color(tmp_path, suffix, shape):
    image = np.full((*shape, 3), (40, 90, 200), np.uint8)
    with VideoWriter(tmp_path / f"out{suffix}", 29.97) as writer:
        for _ in range(3):
            writer.write(image)
    frames = [frame.image for frame in Recording(tmp_path / f"out{suffix}")]
    np.testing.assert_allclose(frames, [image] * 3, atol=5)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("shape", [(33, 47), (33, 47, 3)])
def test_lossless_video_keeps_every_bit(tmp_path, dtype, shape):
    images = np.random.default_rng(0).integers(0, np.iinfo(dtype).max, (3, *shape), dtype)
    with VideoWriter(tmp_path / "out.mkv", lossless=True) as writer:
        for image in images:
            writer.write(image)
    assert np.array_equal([frame.image for frame in Recording(tmp_path / "out.mkv")], images)


def test_alpha_and_ten_bit_video_keep_their_information(encode):
    rgba = np.random.default_rng(0).integers(0, 256, (2, 16, 16, 4), np.uint8)
    frame = next(iter(Recording(encode("alpha.mov", list(rgba), "png", "rgba", given="rgba"))))
    assert np.array_equal(frame.image, rgba[0, ..., 2::-1])
    ramp = (30000 + 64 * np.arange(256, dtype=np.uint16)).reshape(16, 16)
    frame = next(iter(Recording(encode("deep.mkv", [ramp], "ffv1", "yuv420p10le", given="gray16le"))))
    assert len(np.unique(frame.image)) > 200


@pytest.mark.parametrize("layout", ["yuv420p", "yuvj420p"])
def test_grey_video_is_read_as_grey_with_the_levels_of_its_color_form(encode, numbered, layout):
    path = encode("grey.mp4", [numbered(1)], layout=layout)
    (grey,), (color,) = Recording(path), Recording(path, color=True)
    np.testing.assert_allclose(grey.image, color.image[..., 1], atol=2)


def test_color_video_that_opens_black_stays_color(encode):
    images = [np.full((16, 16, 3), (0, 0, 200 * (index > 20)), np.uint8) for index in range(40)]
    assert {frame.image.ndim for frame in Recording(encode("fade.mp4", images))} == {3}


def test_a_change_of_size_is_an_error_with_its_position(encode, numbered):
    first = encode("a.h264", [numbered(index) for index in range(6)])
    second = encode("b.h264", [numbered(6)[:32, :32].copy()] * 4)
    first.write_bytes(first.read_bytes() + second.read_bytes())
    seen, message = until_error(Recording(first))
    assert seen == list(range(6))
    assert re.search("changes at frame 6 .* 64x48 .* 32x32", message)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_a_video_written_in_place_plays_before_it_is_closed(tmp_path, numbered, suffix):
    with VideoWriter(tmp_path / f"live{suffix}", 5, in_place=True) as writer:
        for index in range(60):
            writer.write(numbered(index))
        (tmp_path / f"killed{suffix}").write_bytes((tmp_path / f"live{suffix}").read_bytes())
    assert len(Recording(tmp_path / f"killed{suffix}")) >= 20
    assert len(list(Recording(tmp_path / f"live{suffix}"))) == 60


@pytest.mark.parametrize("suffix", [".mp4", ".avi"])
def test_a_long_outage_becomes_a_short_pause(tmp_path, numbered, suffix):
    with VideoWriter(tmp_path / f"live{suffix}", 10, in_place=True) as writer:
        for time in 0, 0.1, 3e5, 3e5 + 0.1, 3e5 + 0.2:
            writer.write(numbered(0), time)
    times = [frame.timestamp for frame in Recording(tmp_path / f"live{suffix}")]
    assert times[2:] == pytest.approx([10.1, 10.2, 10.3], abs=0.01)


def test_videos_whose_times_part_are_reported(encode, numbered, caplog):
    images = [numbered(index) for index in range(5)]
    left = encode("left.mkv", images)
    Recording(left, encode("same.mkv", images, stamps=[0, 42, 79, 121, 160]))
    assert not caplog.text
    Recording(left, encode("slower.mkv", images, stamps=[0, 60, 120, 180, 240]))
    assert "from frame 2" in caplog.text


def test_videos_that_have_each_dropped_a_frame_are_paired_by_their_times(encode, numbered):
    def dropping(name, dropped):
        kept = [index for index in range(9) if index != dropped]
        return encode(
            name, list(map(numbered, kept)), "ffv1", "gray", stamps=[40 * index for index in kept], options={"g": "1"}
        )

    kept, lost = past_damage(Recording(dropping("left.mkv", 2), dropping("right.mkv", 6)))
    assert lost == [2, 6] and all(number(Frame(frame.right)) == number(frame) == index for index, frame in kept.items())


def test_a_phones_rotation_is_applied_as_players_do(clip):
    path = clip("b-frames.mp4", 2)
    upright = next(iter(Recording(path))).image
    level, clockwise = (struct.pack(">5i", a, b, 0, -b, a) for a, b in ((1 << 16, 0), (0, 1 << 16)))
    head, _, tail = path.read_bytes().rpartition(level)  # the track's display matrix follows the movie's
    path.write_bytes(head + clockwise + tail)
    turned = next(iter(Recording(path))).image
    assert np.array_equal(turned, np.rot90(upright, -1))
    np.testing.assert_allclose(turned, cv2.VideoCapture(str(path)).read()[1][..., 1], atol=3)
