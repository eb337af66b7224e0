import itertools
import logging
import random
import struct
import subprocess
import sys
import zlib
from dataclasses import replace

import numpy as np
import pytest

import stereofg
from stereofg import DeviceError, InputError
from stereofg.backends.device import capabilities
from stereofg.backends.device.driver import DeviceBackend
from stereofg.backends.device.selftest import VIDEO, textured_request
from stereofg.backends.selection import check_backend, open_backend
from stereofg.backends.software import SoftwareBackend
from stereofg.parameters import SimilarityParameters, StereoParameters
from stereofg.scenes import scene

STEREO = StereoParameters(disparities=8)


def frame(rows=6, cols=20, stereo=STEREO, similarity=None):
    return textured_request(rows, cols, stereo, similarity)


def assert_golden(reply, request):
    np.testing.assert_equal(vars(reply), vars(SoftwareBackend("golden").run(request)))


def test_frames_are_sent_before_the_first_is_collected(board):
    requests = [frame(rows) for rows in (4, 5, 6)]
    with open_backend("usb", requests[0]) as backend:
        for request in requests:
            backend.submit(request)
        assert board.most_unread == backend.capacity == 3
        for request in requests:
            assert_golden(backend.collect(), request)
    assert board.closed


@pytest.mark.parametrize(
    ("asked", "built", "cause"),
    [
        (frame(cols=97), {}, "too large for the build .* --max-width 97"),
        (frame(stereo=StereoParameters(disparities=65)), {}, "64 disparities, not 65"),
        (frame(stereo=StereoParameters(aggregation="sgm")), {}, "no sgm aggregation"),
        (frame(), {"stereo_fingerprint": 0}, "no stereo core"),
        (frame(), {"stereo_fingerprint": 5}, "stereo arithmetic"),
        (frame(similarity=VIDEO), {"similarity_fingerprint": 0}, "no self-similarity correlator"),
        (frame(similarity=VIDEO), {"similarity_fingerprint": 5}, "self-similarity arithmetic"),
    ],
)
def test_a_build_that_falls_short_is_an_error_by_name_and_passed_over_by_auto(board, caplog, asked, built, cause):
    board.capabilities = replace(board.capabilities, **built)
    with pytest.raises(DeviceError, match=cause):
        open_backend("usb", asked)
    assert board.closed
    assert open_backend("auto", asked).name == "cpu"
    assert "attached but is not used" in caplog.text


def test_the_fingerprint_follows_the_arithmetic_and_not_the_settings(monkeypatch):
    before = capabilities.fingerprint(StereoParameters())
    assert capabilities.fingerprint(StereoParameters(disparities=9, texture=1)) == before
    assert capabilities.fingerprint(StereoParameters(aggregation="sgm")) != before
    monkeypatch.setattr(StereoParameters, "column_shift", 0)
    assert capabilities._fingerprint.__wrapped__(StereoParameters()) != before


def test_a_board_flashed_with_other_arithmetic_mid_run_gives_no_frame(board):
    backend = open_backend("usb", frame())
    board.capabilities = replace(board.capabilities, stereo_fingerprint=5)
    with pytest.raises(DeviceError, match="arithmetic"):
        backend.run(frame())


def test_a_failed_frame_is_spent_and_the_rest_stand(board):
    backend = DeviceBackend(board)
    backend.submit(frame(4))
    backend.submit(frame(5))
    board.read = lambda: b""
    with pytest.raises(DeviceError, match="does not answer"):
        backend.collect()
    del board.read
    assert_golden(backend.collect(), frame(5))


@pytest.mark.parametrize("share", [0.02, 0.3])
def test_each_try_fills_the_gaps_of_the_last(board, share):
    """At these rates of loss, a reply of this length almost never arrives whole."""
    request, chance = frame(40, 90, similarity=SimilarityParameters()), random.Random(0)
    backend = DeviceBackend(board)
    board.disturb = lambda packets: [each for each in packets if each.startswith(b"SFGt") or chance.random() > share]
    assert_golden(backend.run(request), request)
    assert 1 <= backend.faults < 10


def test_a_loss_costs_no_other_frame_a_second_try(board):
    backend, answered = DeviceBackend(board), []
    board.disturb = lambda packets: answered.append(len(packets)) or packets[len(answered) == 1 :]
    board.chunk_bytes = 100_000  # all three replies come in one read
    for rows in (40, 20, 10):
        backend.submit(frame(rows, 90))
    for rows in (40, 20, 10):
        assert_golden(backend.collect(), frame(rows, 90))
    assert answered == [5, 3, 2, 1, 5]  # packets of the three replies, of a query's, and of the first again


def test_a_packet_that_never_comes_is_an_error(board):
    backend = DeviceBackend(board)
    board.disturb = lambda packets: packets[-2:]
    with pytest.raises(DeviceError, match="was lost"):
        backend.run(frame(40, 90))


def test_a_board_with_the_bitstream_of_release_0_1_is_to_be_flashed_again(board):
    """It looks for a header of 256 bytes with a sound CRC, and answers with a trailer whose status is 2, refused."""

    def answer(upload):
        assert upload[:4] == b"SFGh" and zlib.crc32(upload[:252]) == int.from_bytes(upload[252:256], "little")
        body = (b"SFGt" + upload[4:8] + struct.pack("<HH", 1, 2)).ljust(252, b"\0")
        return [body + struct.pack("<I", zlib.crc32(body))]

    board.answer = answer
    with pytest.raises(DeviceError, match=r"protocol version 1, .* flash it again"):
        DeviceBackend(board)


@pytest.mark.parametrize("noise", [bytes(64), b"$GPGGA,123519\r\n", b"SFGd" + bytes(12)])
def test_a_device_that_babbles_for_ever_hangs_nothing(board, monkeypatch, noise):
    backend = DeviceBackend(board)
    monkeypatch.setattr(
        "stereofg.backends.device.driver.time", type("Clock", (), {"monotonic": itertools.count().__next__})
    )
    board.read = lambda: noise
    with pytest.raises(DeviceError, match="not this protocol"):
        backend.run(frame())


def test_auto_says_once_which_it_took(board, caplog):
    caplog.set_level(logging.INFO, "stereofg")
    with open_backend("auto", frame()) as backend:
        for _ in range(2):
            assert_golden(backend.run(frame()), frame())
    assert caplog.messages == ["Using the usb back end."]


@pytest.mark.parametrize("replies", [1, 2, 7])
def test_a_board_that_dies_mid_run_loses_no_frame(board, caplog, replies):
    frames = list(scene("walking", size=(64, 48), fps=3).frames(0, 14))
    options = {"method": "range-color", "disparities": 16, "training_frames": 4}
    expected = list(stereofg.Segmenter(backend="cpu", **options).stream(frames))
    board.replies_left = replies
    segmenter = stereofg.Segmenter(backend="auto", **options)
    results = list(segmenter.stream(frames))
    assert any(result.mask.any() for result in expected)
    np.testing.assert_equal([(r.mask, r.disparity) for r in results], [(r.mask, r.disparity) for r in expected])
    assert (segmenter.backend, board.closed, caplog.text.count("goes on with the cpu")) == ("cpu", True, 1)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("cuda", "unknown back end"),
        ("serial", "needs a port"),
        ("usb:12", "VID:PID"),
        (None, "unknown"),
        ("cpu:1", "cpu"),
    ],
)
def test_bad_names(name, cause):
    with pytest.raises(InputError, match=cause):
        check_backend(name)


def test_software_back_ends_load_no_link_library():
    code = "import sys, stereofg.backends.selection; sys.exit(bool({'usb1', 'serial', 'amaranth'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
