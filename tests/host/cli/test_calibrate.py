import re

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

from stereofg.cli import main
from stereofg.media import Recording, VideoWriter, read_image
from stereofg.rig import load_calibration
from stereofg.rig.options import RigOptions
from stereofg.rig.setup import RigSetup

LENS = np.array([[300.0, 0, 159.5], [0, 300, 119.5], [0, 0, 1]])
TILTS = [
    (0.5, 0, 0),
    (-0.5, 0.1, 0.2),
    (0, 0.5, -0.2),
    (0.1, -0.5, 0),
    (0.3, 0.3, 1.57),
    (-0.3, -0.4, 0.4),
    (0.4, -0.3, 3),
]


def board_pair(tilt, slip=0.0):
    """A board of 7x5 inner corners and 30 mm squares, which looks the same upside down, from cameras 60 mm apart."""
    squares = np.pad(255 * (np.indices((6, 8)).sum(axis=0) % 2), 1, constant_values=255).astype(np.uint8)
    texture = cv2.resize(squares, None, fx=30, fy=30, interpolation=cv2.INTER_NEAREST)
    to_metres = np.array([[0.001, 0, -0.1495], [0, 0.001, -0.1195], [0, 0, 1]])
    turn = cv2.Rodrigues(np.array(tilt, float))[0]
    finer = np.array([[3, 0, 1], [0, 3, 1], [0, 0, 1]]) @ LENS
    views = [
        cv2.warpPerspective(texture, finer @ np.c_[turn[:, :2], place] @ to_metres, (960, 720), borderValue=128)
        for place in ([0.03, 0, 0.5], [-0.03, slip, 0.5])
    ]
    return cv2.GaussianBlur(cv2.resize(np.hstack(views), (640, 240), interpolation=cv2.INTER_AREA), (3, 3), 0)


@pytest.fixture
def calibrate(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def calibrate(frames, *options):
        with VideoWriter("board.mkv", lossless=True) as writer:
            for frame in frames:
                writer.write(frame)
        arguments = ["calibrate", "board.mkv", "--side-by-side", "--board", "7x5", "--square", "30mm", *options]
        return CliRunner().invoke(main, arguments, catch_exceptions=False)

    return calibrate


@pytest.fixture(scope="module")
def pairs():
    return [board_pair(tilt) for tilt in TILTS]


@pytest.mark.parametrize("name", ["rig.yml", "rig.xml", "rig.json"])
def test_a_known_rig_is_recovered_from_a_video_with_bad_frames(calibrate, pairs, name):
    frames = [*pairs, pairs[0], 0 * pairs[0], board_pair((0.2, 0.2, 0), slip=0.012)]
    result = calibrate(frames, "-o", name)
    assert result.exit_code == 0, result.output
    (mode,) = load_calibration(name).modes
    assert mode.translation == pytest.approx((-0.06, 0, 0), abs=0.002)
    assert (mode.left.fx, mode.right.fy, mode.size) == (pytest.approx(300, abs=4),) * 2 + ((320, 240),)
    assert len(re.findall(r"frame \d +0\.\d+ +0\.\d+", result.stdout)) == len(pairs)
    assert re.search(r"frame 7.*same pose.*\n.*frame 8.*no board.*\n.*frame 9.*an error of", result.stdout)
    assert read_image("rig-rectified.png").shape[1] == 640


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--board", "8x6"], "counts inner corners"),
        (["--swap"], "look swapped"),
        (["--square", "30"], "write it as 25mm"),
        (["-o", "rig.png"], "end its name with"),
    ],
)
def test_mistakes_are_named_and_write_nothing(calibrate, pairs, tmp_path, options, cause):
    result = calibrate(pairs[:4], *options)
    assert result.exit_code
    assert cause in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["board.mkv"]


def test_a_board_that_is_never_tilted_is_refused(calibrate):
    assert "tilt it" in calibrate([board_pair((0, 0, turn)) for turn in (0, 0.2, 0.4, -0.2, -0.4)]).stderr


def test_opencvs_chessboard_pairs(data, tmp_path):
    left, right = (str(data / "calibration/opencv-chessboard" / f"{side}*.jpg") for side in ("left", "right"))
    result = CliRunner().invoke(main, ["calibrate", left, right, "--square", "0.025", "-o", str(tmp_path / "rig.yml")])
    assert float(re.search(r"RMS error (\S+) px over 13 pairs", result.stdout)[1]) < 0.3
    options = RigOptions(calibration=load_calibration(tmp_path / "rig.yml"))
    judged = 0
    for frame in Recording(left, right):
        rig = RigSetup.of_sample(options, [frame])
        if rig.alignment:  # a view that is nearly all board has few corners that can be told apart
            assert abs(rig.alignment.vertical_offset) < 0.5 and not rig.doubts and not rig.reading.rectified
            with pytest.raises(ValueError, match="look swapped"):
                RigSetup.of_sample(options, [(frame.right, frame.image)])
            judged += 1
    assert judged >= 11
