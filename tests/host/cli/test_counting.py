import json
import re
import shlex
from collections import Counter
from pathlib import Path

import click
import cv2
import numpy as np
import pytest
import trimesh
from click.testing import CliRunner

import stereofg
from stereofg.cli import main
from stereofg.media import Recording, write_image
from stereofg.media.labels import put_label
from stereofg.scenes import scene

DOCS = Path(__file__).parents[3] / "docs"
QUICK = "--method range-color --backend cpu --training-frames 12 --fps 10"


def run(line, status=0):
    outcome = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
    assert outcome.exit_code == status, outcome.output
    return outcome


def records(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def test_the_walk_through_counts_the_true_crossings(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"^```(\w+)\n(.*?)^```", (DOCS / "counting.md").read_text("utf-8"), re.DOTALL | re.MULTILINE)
    for kind, text in blocks:
        for line in text.replace("\\\n", "").splitlines() if kind == "sh" else ():
            program, arguments = line.split(maxsplit=1)
            if program == "cd":
                monkeypatch.chdir(arguments)
            else:
                said = run(arguments).stderr
        if kind == "text":
            assert " ".join(text.split()) in " ".join(said.split())
        if kind == "py":
            exec(text, {})
    truth = Counter(direction for *_, direction in scene("door-overhead", fps=10).crossings())
    assert Counter(map(int, re.findall(r"went (.*)", capsys.readouterr().out))) == truth
    shown = json.loads(dict(blocks)["json"])
    line = next(line for line in records("door.jsonl") if line["crossings"])
    assert all(line[field][0].keys() == shown[field][0].keys() for field in ("tracks", "crossings"))
    assert records("visits/clips.jsonl")


@pytest.mark.parametrize("command", ["segment", "live", "disparity"])
def test_every_option_is_documented(command):
    pages = ["segment.md", "counting.md", *["live.md"] * (command == "live")]
    documented = set(re.findall(r"--[a-z-]+", "".join((DOCS / page).read_text("utf-8") for page in pages)))
    options = [option for option in main.get_command(None, command).params if isinstance(option, click.Option)]
    assert {option.opts[-1] for option in options} - documented == set()


@pytest.fixture
def walk(tmp_path, monkeypatch, flatland):
    """A box 2 m away crosses from left to right, in frames 12 to 23, before a wall at 4 m."""
    monkeypatch.chdir(tmp_path)
    for index, box in enumerate([None] * 12 + [np.s_[28:72, x : x + 30] for x in range(20, 92, 6)]):
        write_image(f"left/{index}.png", flatland.view(box))
        write_image(
            f"depth/{index}.png", np.where(flatland.mask(box) * (box is not None), 2000, 4000).astype(np.uint16)
        )


@pytest.mark.usefixtures("walk")
@pytest.mark.parametrize("command", ["segment", "live --no-preview"])
def test_names_stay_text_in_the_lines_the_summary_and_the_overlay(command):
    door, till = "[b]入口=`masks` {0}", "Kasse %s é"
    shapes = f"--line '{door}=64,0,64,96' --line back=70,96,70,0 --zone '{till}=80,0,128,0,128,96,80,96'"
    outcome = run(f"{command} left {QUICK} {shapes} --json - --overlay o.mkv")
    lines = [json.loads(line) for line in outcome.stdout.splitlines()]
    crossings = [tuple(crossing.values()) for line in lines for crossing in line["crossings"]]
    assert sorted(crossings) == [(door, 1, 1), ("back", 1, -1)]
    assert (lines[14]["zones"], lines[-1]["zones"]) == ({till: []}, {till: [1]})
    summary = " ".join(outcome.stderr.split())
    assert f"{door} +1, left to right 1 " in summary and "back -1, left to right 1 " in summary
    assert f"{till} 1 1 1" in summary
    picture = next(iter(Recording("o.mkv"))).image
    assert (picture[30, 64].astype(int) - picture[30, 40]).max() > 60


@pytest.mark.parametrize("name", ["Tür", "Жук"])
@pytest.mark.skipif(not hasattr(cv2, "FontFace"), reason="OpenCV 4 draws only ASCII")
def test_a_label_draws_the_letters_of_its_name(name):
    def drawn(text):
        picture = np.zeros((30, 90, 3), np.uint8)
        put_label(picture, text, (80, 25), 14, (255, 255, 255))
        return picture.tobytes()

    assert len({drawn(name), drawn(re.sub("[^ -~]", "?", name)), drawn(re.sub("[^ -~]", "ö", name))}) == 3


@pytest.mark.usefixtures("walk")
def test_clips_are_of_activity_that_is_large_long_and_in_a_zone():
    cases = {
        "": [(9, 23)],
        "--zone end=100,0,128,0,128,96,100,96": [(18, 23)],
        "--zone sky=0,0,128,0,128,10": [],
        "--clip-min-area 2000": [],
        "--clip-min-duration 1.5": [],
    }
    for options, expected in cases.items():
        run(f"segment left {QUICK} --clips clips --overwrite --clip-margin 0.3 --clip-min-duration 0.2 {options}")
        assert [(clip["frame"], clip["last_frame"]) for clip in records("clips/clips.jsonl")] == expected


@pytest.mark.usefixtures("walk")
def test_points_are_the_foreground_in_metres_and_in_its_colors():
    run(f"segment left --depth depth --intrinsics 100,100,64,48 {QUICK} --points points")
    assert len(list(Path("points").iterdir())) == 24
    cloud = trimesh.load("points/points000023.ply")
    np.testing.assert_allclose(cloud.bounds, [[0.44, -0.4, 2], [1.02, 0.46, 2]], atol=0.05)
    assert cloud.colors[:, :3].mean(axis=0).argmax() == 0


@pytest.mark.usefixtures("walk")
def test_cutouts_are_the_left_view_under_the_alpha():
    run(f"segment left {QUICK} --cutouts cutouts")
    frames = list(Recording("left", fps=10))
    *_, result = stereofg.Segmenter("range-color", "cpu", training_frames=12).stream(frames)
    cutout = cv2.imread("cutouts/cutout000023.png", cv2.IMREAD_UNCHANGED)
    assert np.array_equal(cutout[..., 3], result.alpha) and result.alpha.any()
    assert np.array_equal(cutout[..., :3], frames[-1].image * (result.alpha > 0)[..., None])


@pytest.mark.usefixtures("walk")
@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [
        ("--line 1,2,3,4", 2, "does not start with a name"),
        ("--line 'a\x1b[2J=1,2,3,4'", 2, "does not start with a name"),
        ("--line a=1,2,3", 2, "each point takes two"),
        ("--line a=1,2,3,x", 2, "not a list of numbers"),
        ("--line a=1,2,3,4,5,6", 1, "'a'"),
        ("--zone a=1,2,nan,4,5,6", 1, "'a'"),
        ("--line a=1,2,3,4 --line a=5,6,7,8", 1, "two lines are named 'a'"),
        ("--line a=640,0,640,800", 1, "pixels of the 128x96 left view"),
        ("--line a=0.5,0,0.5,1", 1, "pixels of the 128x96 left view"),
        ("--points out", 1, "--points needs metres"),
        ("--points out --intrinsics 100,100,64,48", 1, "--points needs metres"),
        ("--clips out --clip-margin nan", 1, "--clip-margin must be"),
    ],
)
def test_mistakes_are_named(options, status, cause):
    assert cause in run(f"segment left {QUICK} {options}", status).stderr
    assert not Path("out").exists()
