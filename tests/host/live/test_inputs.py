import logging
import queue
import threading
import time
import traceback
from itertools import count, islice

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stereofg import Frame, InputError
from stereofg.live import CameraMode, Playback, is_live, open_live
from stereofg.live.feed import Capture, SourceLost
from stereofg.live.inputs import LiveInput
from stereofg.live.stream import StreamSource, public_name
from stereofg.media import VideoWriter


def picture(number):
    return np.full((4, 6), number, np.uint8)


class Scripted:
    """A source whose frames, each a number and a time, the test hands in one by one."""

    name = "scripted"

    def __init__(self):
        self._queue = queue.Queue()

    def give(self, *frames):
        for frame in frames:
            self._queue.put(frame)
        self._queue.join()

    def captures(self):
        while True:
            number, moment = self._queue.get()
            try:
                yield Capture(picture(number), moment)
            finally:
                self._queue.task_done()


class Sessions:
    """A source that runs the next of some generator functions each time that it is opened."""

    name = "camera 7"

    def __init__(self, *sessions):
        self._sessions, self.opened = sessions, 0

    def captures(self):
        self.opened += 1
        for number in self._sessions[min(self.opened, len(self._sessions)) - 1]():
            time.sleep(0.005)
            yield Capture(picture(number), time.monotonic())


def healthy():
    return (100 + number % 100 for number in count())


def unplugged():
    yield from (1, 2)
    raise SourceLost("unplugged")


def absent():
    raise SourceLost("there is no such camera")


def hung():
    yield 1
    threading.Event().wait(60)


def frozen():
    return (1 for _ in count())


def numbers(arrival):
    return arrival.frame.image[0, 0], arrival.frame.right[0, 0]


def test_a_slow_reader_gets_the_newest_frame_and_the_rest_are_counted():
    camera = Scripted()
    source = LiveInput([camera], timeout=60)
    camera.give((0, 0.0))
    frames = iter(source)
    next(frames)
    camera.give(*((number, number / 30) for number in range(1, 21)))
    assert next(frames).image[0, 0] == 20 and source.dropped == 19
    assert next(source.arrivals()) is None


def test_two_cameras_are_paired_by_time_and_not_by_order():
    left, right = Scripted(), Scripted()
    source = LiveInput([left, right], timeout=60)
    arrivals = source.arrivals()
    left.give((0, 0.0), (1, 0.033), (2, 0.067))
    right.give((11, 0.038))
    first = next(arrivals)
    assert numbers(first) == (1, 11) and first.skew == pytest.approx(0.005)
    right.give((13, 0.105))  # its frame 12 was lost
    assert next(arrivals) is None
    left.give((3, 0.1))
    assert numbers(next(arrivals)) == (3, 13) and source.dropped == 1


@pytest.mark.parametrize("phase", [0.0, 0.2, 0.5, 0.8])
def test_free_running_cameras_lose_no_frames_and_a_large_skew_is_reported_once(phase, caplog):
    cameras = Scripted(), Scripted()
    source = LiveInput(cameras, swap=True, timeout=60)
    skews = []
    for moment, side in sorted((number + side * phase, side) for number in range(130) for side in (0, 1)):
        cameras[side].give((side, moment / 30))
        with source._arrived:
            if captures := source._take():
                arrival = source._arrival(captures)
                skews.append(abs(arrival.skew))
    assert len(skews) >= 129 and max(skews) == pytest.approx(min(phase, 1 - phase) / 30) and source.dropped == 0
    assert numbers(arrival) == (1, 0)
    assert caplog.text.count("ms apart") == (phase == 0.5)


@pytest.mark.parametrize("faults", [(unplugged, absent, absent), (hung,), (frozen,)], ids=["gone", "hung", "frozen"])
def test_a_failing_camera_is_reopened(faults, caplog):
    with LiveInput([Sessions(*faults, healthy)], timeout=0.5) as source:
        next(frame for frame in source if frame.image[0, 0] >= 100)
        assert list(source.events)[:2] == ["source_lost", "source_restored"]
    assert "camera 7" in caplog.text and caplog.text.count("no such camera") <= 1


def test_a_picture_that_is_truly_still_keeps_coming_and_is_reopened_ever_more_rarely():
    camera = Sessions(frozen)
    with LiveInput([camera], timeout=0.3) as source:
        start = time.monotonic()
        next(frame for frame in source if camera.opened == 3)
        assert time.monotonic() - start > 0.3 + 1.2


def test_readers_that_hang_do_not_pile_up(until):
    camera = Sessions(hung)
    source = LiveInput([camera], timeout=0.05)
    until(lambda: source._feeds[0].received)
    list(islice(source.arrivals(), 20))
    assert 2 <= camera.opened <= 4 and "no frame came" in source.trouble


def test_a_source_that_never_worked_is_an_error_and_so_is_a_fault_in_the_reader():
    with pytest.raises(InputError, match="cannot open camera 7: there is no such camera"):
        next(iter(LiveInput([Sessions(absent)])))
    with pytest.raises(ZeroDivisionError):
        list(LiveInput([Sessions(unplugged, lambda: 1 / 0)]))


def test_a_file_keeps_its_pace_and_loses_nothing_to_a_slow_reader():
    frames = [Frame(picture(0), timestamp=moment) for moment in (5.0, 5.01, 5.02, 5.03, 5.4)]
    start, given = time.monotonic(), []
    for frame in Playback(frames, "clip"):
        given.append(frame.timestamp)
        time.sleep(0.03)
    assert given == [frame.timestamp for frame in frames] and time.monotonic() - start > 0.4


class Webcam:
    """Stands in for `cv2.VideoCapture`. Like many stereo cameras, it has its wide mode only in MJPG."""

    def __init__(self, device, driver):
        self.present = device in (0, 1)
        self.format, self.width = b"YUYV", 32
        self.raw = False

    def isOpened(self):
        return self.present

    def set(self, name, value):
        if name == cv2.CAP_PROP_FOURCC and (code := value.to_bytes(4, "little")) in (b"MJPG", b"Y16 "):
            self.format = code
        if name == cv2.CAP_PROP_FRAME_WIDTH and (value, self.format) == (64, b"MJPG"):
            self.width = value
        self.raw |= (name, value) == (cv2.CAP_PROP_CONVERT_RGB, 0)
        return True  # as real drivers do, whatever they grant

    def get(self, name):
        code = int.from_bytes(self.format, "little")
        return float({cv2.CAP_PROP_FOURCC: code, cv2.CAP_PROP_FPS: 15, cv2.CAP_PROP_FRAME_HEIGHT: 24}.get(name, 0))

    def read(self):
        time.sleep(0.005)
        if self.raw:
            return True, np.full((1, 24 * self.width), 7000, np.uint16).view(np.uint8)
        return True, np.zeros((24, self.width, 3), np.uint8)

    def release(self):
        pass


@pytest.fixture
def first_frame(monkeypatch):
    monkeypatch.setattr(cv2, "VideoCapture", Webcam)

    def take(*names, side_by_side=False, **mode):
        with open_live(*names, side_by_side=side_by_side, mode=CameraMode(**mode), timeout=60) as source:
            return next(iter(source))

    return take


def test_a_side_by_side_camera_is_asked_for_mjpg_and_what_it_granted_is_reported(first_frame, caplog):
    caplog.set_level(logging.INFO, "stereofg")
    frame = first_frame("0", side_by_side=True, size=(64, 24), fps=30)
    assert frame.image.shape == frame.right.shape == (24, 32, 3) and abs(frame.timestamp - time.time()) < 600
    assert "camera 0 gives 64x24 MJPG at 15 frames/s" in caplog.text and "did not grant 30" in caplog.text


def test_a_thermal_camera_keeps_its_sixteen_bits(first_frame):
    assert np.array_equal(first_frame("0", pixel_format="y16").image, np.full((24, 32), 7000))


@pytest.mark.parametrize(
    ("names", "mode", "cause"),
    [
        (["0"], {"size": (64, 24)}, "asked for 64x24 and granted 32x24 YUYV"),
        (["0"], {"pixel_format": "H264"}, "asked for H264 and granted 32x24 YUYV"),
        (["0"], {"pixel_format": "MJPEG"}, "up to four letters"),
        (["0", "987"], {}, "camera 987: there is no such camera"),
        (["0", "0"], {}, "same source"),
        (["0", "right.mp4"], {}, "cannot be paired"),
    ],
)
def test_what_cannot_be_had_is_named(first_frame, names, mode, cause):
    with pytest.raises(InputError, match=cause):
        first_frame(*names, **mode)


def test_a_folder_named_like_a_camera_is_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "1").mkdir()
    assert all(map(is_live, ["0", "/dev/video2", "RTSP://camera/1"])) and not any(map(is_live, ["1", "C://a.mp4", "a"]))


@pytest.mark.parametrize("hang", [False, True], ids=["ends", "hangs"])
def test_a_stream_that_stops_is_reopened_and_its_password_is_not_logged(network_camera, caplog, hang):
    with open_live(network_camera(frames=30, hang=hang), side_by_side=True, timeout=3 if hang else 60) as source:
        frame = next(frame for frame in source if "source_restored" in source.events)
    assert frame.right.shape == (72, 96, 3)
    assert "http://127.0.0.1" in caplog.text and "hunter2" not in caplog.text + source.name


def test_a_stream_that_outruns_its_decoder_is_dropped_before_the_delay_grows(network_camera):
    with pytest.raises(SourceLost, match="faster than it can be decoded"):
        for _ in islice(StreamSource(network_camera(), 2).captures(), 100):
            time.sleep(0.2)


def test_a_wrong_password_is_reported_and_not_shown(network_camera):
    with pytest.raises(InputError, match="401") as caught, open_live(network_camera().replace("2@", "3@")) as source:
        next(iter(source))
    assert "hunter" not in "".join(traceback.format_exception(caught.value))


def test_a_stream_that_comes_all_at_once_is_played_at_its_own_pace(serve, side_by_side, tmp_path):
    with VideoWriter(tmp_path / "clip.mkv", 20) as video:
        for image in side_by_side[:11]:
            video.write(image)

    def answer(request):
        request.send_response(200)
        request.end_headers()
        request.wfile.write((tmp_path / "clip.mkv").read_bytes())

    start = time.monotonic()
    with open_live(f"http://{serve(answer)}/clip.mkv", timeout=60) as source:
        next(arrival for arrival in source.arrivals() if source.events)
        assert time.monotonic() - start > 0.45


@given(st.text("Z@:/?#&%. ", max_size=8))
def test_no_piece_of_a_password_is_in_the_name_of_a_stream(secret):
    for form in ("rtsp://Z:Z{}Z@cam:554/1", "rtsp://cam/user=Z&password=Z{}Z", "http://cam?token=Z{}Z"):
        assert "Z" not in public_name(form.format(secret))
    assert public_name("rtsp://admin:p@ss@[::1]:554/live?key=1") == "rtsp://[::1]:554"
