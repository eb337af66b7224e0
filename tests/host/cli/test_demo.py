import json

import cv2
import pytest
from click.testing import CliRunner

from stereofg.cli import main
from stereofg.media import Recording, write_disparity, write_image
from stereofg.scenes import SCENES, scene


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda line: CliRunner().invoke(main, line.split(), catch_exceptions=False)


def f_measure(outcome):
    assert outcome.exit_code == 0, outcome.output
    return float(outcome.stdout.splitlines()[1].split()[-1])


@pytest.mark.parametrize("options", ["", "--method range-color", "--method range-color --scene thermal-16"])
def test_a_scene_is_segmented_scored_and_filmed(run, tmp_path, options):
    assert f_measure(run(f"demo --size 200x150 --fps 5 --backend cpu {options}")) > 0.85
    video = Recording(tmp_path / "demo" / "demo.mp4")
    assert len(video) == 35 and next(iter(video)).image.shape[:2] == (300, 400)
    assert cv2.imread("demo/background.png").shape == (150, 200, 3)
    assert (tmp_path / "demo" / "background-range.png").exists() == ("thermal" not in options)


def test_the_score_is_measured(run):
    assert f_measure(run("demo --size 64x48 --fps 2 --backend cpu --method range-color --training-frames 99")) == 0


def test_a_written_scene_gets_the_same_score_from_evaluate(run, tmp_path):
    look, method = "--scene shadows --seed 4 --size 128x96 --fps 4", "--method range-color"
    assert run(f"demo {look} --dataset set").exit_code == 0
    outcome = run(f"evaluate set/shadows-4 {method} --backend cpu --disparities 16 --json scores.json")
    assert outcome.exit_code == 0, outcome.output
    expected = f_measure(run(f"demo {look} {method} --training-frames 8 --backend cpu"))
    scores = json.loads((tmp_path / "scores.json").read_text())["overall"]["range-color"]
    assert scores["f_measure"] == pytest.approx(expected, abs=1e-3)


def test_every_scene_is_listed_and_can_be_written(run, tmp_path):
    assert [line.split()[0] for line in run("demo --list").stdout.splitlines()[1:]] == list(SCENES)
    assert run("demo --scene all --size 17x13 --fps 0.5 --dataset set").exit_code == 0
    assert {folder.name for folder in (tmp_path / "set").iterdir()} == {f"{name}-0" for name in SCENES}


def test_cut_outs_are_pasted_into_a_middlebury_folder(run):
    still = scene(size=(200, 150))[0]
    write_image("pair/im0.png", still.image)
    write_image("pair/im1.png", still.right)
    write_disparity("pair/disp0GT.pfm", still.disparity)
    assert f_measure(run("demo --middlebury pair --fps 4 --method range-color --backend cpu")) > 0.85


@pytest.mark.parametrize(
    ("options", "cause"),
    [("--scene all", "--dataset"), ("--size 0x9", "empty"), ("--seed -1", "seed"), ("--middlebury no", "im0.png")],
)
def test_bad_options_are_named(run, options, cause):
    outcome = run(f"demo {options}")
    assert outcome.exit_code == 1 and cause in outcome.stderr
