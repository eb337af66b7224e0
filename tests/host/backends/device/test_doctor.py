from dataclasses import replace

import cv2
import pytest
from click.testing import CliRunner

from stereofg.cli import main
from stereofg.scenes import scene


def doctor(*arguments):
    return CliRunner().invoke(main, ["doctor", "--seconds", "0", *map(str, arguments)])


@pytest.fixture
def no_board(monkeypatch, tmp_path):
    monkeypatch.setattr("stereofg.backends.selection.SEARCHED_LINKS", [f"serial:{tmp_path}/absent"])


@pytest.fixture
def views(tmp_path):
    shot = scene("walking", size=(320, 240))[0]
    for name, view in (("left", shot.image), ("right", shot.right)):
        (tmp_path / name).mkdir()
        cv2.imwrite(str(tmp_path / name / "0.png"), view)
    return tmp_path / "left", tmp_path / "right"


def test_a_sound_board(board):
    result = doctor("--size", "40x20", "--seconds", "0.3")
    assert result.exit_code == 0, result.output
    for finding in ("64 disparities, box", "4 lanes", "match the golden model", "frames/s at 40x20", "MB/s"):
        assert finding in result.output


def test_another_protocol_version(board):
    board.version = 3
    result = doctor()
    assert (result.exit_code, "protocol version 3" in result.output) == (1, True)


def test_a_frame_too_large_for_the_build(board):
    result = doctor("--size", "640x480")
    assert (result.exit_code, "too large for the build" in result.output) == (1, True)


def test_wrong_results_over_a_sound_link(board):
    board.tamper = lambda reply: reply if reply.disparity is None else replace(reply, disparity=reply.disparity ^ 1)
    result = doctor()
    assert (result.exit_code, "disparity values differ" in result.output) == (1, True)


def test_no_device(no_board):
    result = doctor()
    assert (result.exit_code, "no device was found" in result.output) == (1, True)


def test_a_rig_needs_no_board(no_board, views):
    left, right = views
    result = doctor(left, "--right", right)
    assert (result.exit_code, "in order and rectified" in result.output) == (0, True)
    result = doctor(right, "--right", left)
    assert (result.exit_code, "swapped" in result.output) == (1, True)
