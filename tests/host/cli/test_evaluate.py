import json
import shutil

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

from stereofg import Segmenter
from stereofg.cli import main
from stereofg.evaluation.dataset import find_sequences, open_sequence
from stereofg.media import write_image

ROWS, COLS, SIDE = 64, 96, 30
FRAMES, EMPTY = 8, 4
ROOM = np.clip(110 + cv2.GaussianBlur(np.random.default_rng(0).normal(0, 250, (ROWS, COLS, 3)), (0, 0), 2), 0, 255)


def truth_of(index):
    truth = np.zeros((ROWS, COLS), np.uint8)
    if index >= EMPTY:
        truth[15 : 15 + SIDE, 8 * index :][:, :SIDE] = 255
    return truth


def image_of(index):
    stripes = 215 + 40 * np.sin(np.indices((ROWS, COLS)).sum(axis=0) / 2)
    return np.where(truth_of(index)[..., None], stripes[..., None], ROOM).astype(np.uint8)


def write_series(folder, pattern, make, first=1):
    for index in range(FRAMES):
        write_image(folder / (pattern % (first + index)), make(index))
    return folder


def write_sequence(folder, first=1):
    write_series(folder / "input", "in%06d.png", image_of, first)
    write_series(folder / "groundtruth", "gt%06d.png", truth_of, first)
    (folder / "temporalROI.txt").write_text(f"{first + EMPTY} {first + FRAMES - 1}")
    return folder


@pytest.fixture
def hall(tmp_path):
    return write_sequence(tmp_path / "data" / "indoor" / "hall")


@pytest.fixture
def perfect(tmp_path):
    return write_series(tmp_path / "perfect", "bin%06d.png", truth_of)


def run(*arguments):
    return CliRunner().invoke(main, ["evaluate", "--backend", "cpu", *map(str, arguments)], catch_exceptions=False)


def report(*arguments):
    result = run(*arguments, "--json", "-")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def scores(*arguments):
    """Those of the only method on the only sequence."""
    (methods,) = report(*arguments)["sequences"].values()
    (own,) = methods.values()
    return own


def refusal(*arguments):
    result = run(*arguments)
    assert result.exit_code == 1
    return result.stderr.splitlines()[-1]


def test_the_table_and_the_json_rank_every_method(hall, perfect, tmp_path):
    result = run(
        hall, "--method", "lss,MOG2", "--method", "knn", "--from-masks", perfect, "--json", tmp_path / "s.json"
    )
    overall = json.loads((tmp_path / "s.json").read_text())["overall"]
    assert list(overall) == ["lss", "mog2", "knn", "perfect"]
    assert sum(own["rank"] for own in overall.values()) == pytest.approx(1 + 2 + 3 + 4)
    assert overall["perfect"]["rank"] == min(own["rank"] for own in overall.values())
    assert overall["lss"]["f_measure"] > 0.85
    rows = [line.split() for line in result.stdout.splitlines()[1:]]
    assert [(row[1], row[8]) for row in rows] == [(name, f"{own['f_measure']:.4f}") for name, own in overall.items()]


def test_results_hold_every_frame_and_score_the_same_again(hall, tmp_path):
    direct = scores(hall, "--method", "lss", "--results", tmp_path / "out")
    files = sorted((tmp_path / "out" / "lss" / "indoor" / "hall").iterdir())
    assert [file.name for file in files] == [f"bin{number:06d}.png" for number in range(1, FRAMES + 1)]
    mask = cv2.imread(str(files[-1]), cv2.IMREAD_UNCHANGED)
    assert (mask.shape, mask.dtype, set(mask.flat)) == ((ROWS, COLS), np.uint8, {0, 255})
    assert scores(hall, "--from-masks", tmp_path / "out" / "lss") == direct


def test_a_static_method_learns_from_the_frames_before_the_roi_alone(hall, tmp_path):
    write_series(hall / "input", "in%06d.png", lambda index: image_of(0 if index < 2 else 5))
    (hall / "temporalROI.txt").write_text("3 8")
    expected = Segmenter("lss", "cpu").fit([image_of(0)] * 2).process(image_of(5)).mask
    for settings in [], ["--set", "training_frames=7"]:
        run(hall, "--method", "lss", "--results", tmp_path / "out", *settings)
        np.testing.assert_array_equal(cv2.imread(str(tmp_path / "out/lss/indoor/hall/bin000003.png"), 0), expected)
    assert expected.any()
    assert scores(hall, "--method", "lss", "--fit")["tp"] == 0, "over the whole clip, the box is the background"


def test_a_static_method_without_frames_to_train_on_says_so(hall):
    (hall / "temporalROI.txt").unlink()
    assert "pass --score-from or --fit" in run(hall, "--method", "lss").stderr
    assert "--score-from" not in run(hall, "--method", "fused").stderr
    assert scores(hall, "--method", "lss", "--score-from", EMPTY + 1)["f_measure"] > 0.85


def test_settings_go_to_the_methods_that_have_them(hall):
    overall = report(hall, "--method", "lss,range-color,mog2", "--set", "distance=9")["overall"]
    assert (overall["lss"]["recall"], overall["range-color"]["recall"] > 0.9) == (0, True)
    assert "did you mean 'distance'" in refusal(hall, "--method", "lss", "--set", "distanse=2")
    assert "no method of this run" in refusal(hall, "--method", "knn", "--set", "distance=2")


def test_depth_beside_the_input_finds_what_color_cannot(hall):
    write_series(hall / "input", "in%06d.png", lambda _: image_of(0))
    write_series(hall / "depth", "d%06d.png", lambda index: np.where(truth_of(index), 1000, 3000).astype(np.uint16))
    assert scores(hall, "--method", "range-color")["f_measure"] > 0.9
    assert scores(hall, "--method", "range-color", "--range", "none")["tp"] == 0
    assert "right does not exist" in refusal(hall, "--method", "range-color", "--range", "right")


def test_a_right_view_beside_the_input_finds_what_color_cannot(hall):
    left = np.random.default_rng(1).integers(0, 256, (ROWS, COLS), np.uint8)

    def right(index):
        return np.where(np.roll(truth_of(index), -9, axis=1), np.roll(left, -9, axis=1), np.roll(left, -2, axis=1))

    write_series(hall / "input", "in%06d.png", lambda _: left)
    write_series(hall / "right", "in%06d.png", right)
    assert scores(hall, "--method", "range-color", "--disparities", 16, "--no-check")["f_measure"] > 0.6
    assert scores(hall, "--method", "range-color", "--range", "none")["tp"] == 0


def test_jobs_change_no_figure(hall):
    write_sequence(hall.parents[1] / "outdoor" / "yard", first=0)
    alone, together = (report(hall.parents[1], "--method", "knn,lss", "--jobs", jobs) for jobs in (1, 2))
    assert list(alone["categories"]) == ["indoor", "outdoor"]
    assert together == alone
    assert "one job at a time" in refusal(hall.parents[1], "--method", "lss", "--jobs", 2, "--backend", "usb")


def test_the_region_and_the_temporal_roi_limit_what_is_counted(hall, perfect):
    write_image(hall / "ROI.bmp", np.repeat(np.uint8([255, 0]), [20, ROWS - 20])[:, None].repeat(COLS, axis=1))
    (hall / "temporalROI.txt").write_bytes(b"\xef\xbb\xbf 6\t7 \r\n")
    own = scores(hall, "--from-masks", perfect)
    assert (own["frames"], own["tp"], own["tp"] + own["tn"]) == (2, 2 * 5 * SIDE, 2 * 20 * COLS)


def test_the_quirks_of_public_data_change_nothing(hall, perfect):
    expected = scores(hall, "--from-masks", perfect)
    write_series(hall / "groundtruth", "gt%06d.png", lambda index: np.dstack([truth_of(index)] * 3))
    write_image(hall / "ROI.bmp", np.full((ROWS, COLS + 32), 255, np.uint8))
    (hall / "temporalROI.txt").write_text(f"{EMPTY + 1} {FRAMES + 1}")
    for name in ("Thumbs.db", "._in000001.png"):
        (hall / "input" / name).write_bytes(b"junk")
    assert scores(hall, "--from-masks", perfect) == expected


@pytest.mark.parametrize(
    ("pattern", "first", "make"),
    [
        ("mask%06d.png", 0, truth_of),
        ("%d.bmp", 1, lambda index: truth_of(index) // 255),
        ("run2_%d.png", 1, lambda index: truth_of(index).astype(np.uint16) * 257),
        ("bin%06d.png", 1, lambda index: truth_of(index) | 127),
        ("bin%06d.jpg", 1, truth_of),
    ],
)
def test_masks_are_taken_as_other_programs_save_them(hall, tmp_path, pattern, first, make):
    assert scores(hall, "--from-masks", write_series(tmp_path / "theirs", pattern, make, first))["pbc"] == 0


def test_only_frames_with_ground_truth_are_scored(hall, perfect):
    (hall / "groundtruth" / "gt000006.png").unlink()
    assert "3 of 4 frames" in run(hall, "--from-masks", perfect).stderr
    assert scores(hall, "--from-masks", perfect)["tp"] == 3 * SIDE**2


def test_stray_labels_are_reported(hall, perfect):
    write_series(hall / "groundtruth", "gt%06d.png", lambda index: truth_of(index) // 2)
    assert run(hall, "--from-masks", perfect).stderr.count("labels other than") == 1


def test_error_pictures_tell_the_outcomes_apart(hall, tmp_path):
    late = write_series(tmp_path / "late", "bin%06d.png", lambda index: np.roll(truth_of(index), -8, axis=1))
    run(hall, "--from-masks", late, "--errors", tmp_path / "errors")
    files = sorted((tmp_path / "errors" / "late" / "indoor" / "hall").iterdir())
    assert [file.name for file in files] == [f"error{number:06d}.png" for number in range(EMPTY + 1, FRAMES + 1)]
    empty, false_alarm, hit, miss = cv2.imread(str(files[0]))[20, [2, 28, 40, 60]]
    assert (empty.max() < 86, false_alarm.argmax(), hit.min() > 170, miss.argmax()) == (True, 2, True, 0)


def test_a_damaged_sequence_is_left_out_and_the_rest_is_reported(hall, tmp_path):
    yard = write_sequence(hall.parent / "yard")
    (hall / "input" / "in000007.png").write_bytes(b"")
    assert "in000007.png is truncated" in refusal(hall.parent, "--method", "mog2", "--json", tmp_path / "s.json")
    saved = json.loads((tmp_path / "s.json").read_text())
    assert list(saved["failures"]) == ["indoor/hall"]
    assert saved["overall"] == report(yard, "--method", "mog2")["overall"]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda hall: (hall / "temporalROI.txt").write_text("from 5"), "must hold two numbers"),
        (lambda hall: (hall / "temporalROI.txt").write_text("50 60"), "no frame of"),
        (lambda hall: shutil.rmtree(hall / "groundtruth"), "there is no sequence"),
        (lambda hall: write_image(hall / "ROI.bmp", np.eye(9, dtype=np.uint8)), "ROI.bmp is 9x9"),
        (lambda hall: write_image(hall / "groundtruth/gt000006.png", np.eye(9, dtype=np.uint8)), "gt000006.png is 9x9"),
        (lambda hall: write_image(hall / "input/in000002.jpg", image_of(0)), "the same frame number"),
        (lambda hall: write_image(hall / "input/cover.png", image_of(0)), "no frame number"),
        (lambda hall: (hall.parents[2] / "perfect/bin000006.png").unlink(), "starting with 6"),
    ],
)
def test_a_faulty_sequence_gets_its_cause(hall, perfect, spoil, cause):
    spoil(hall)
    assert cause in refusal(hall, "--from-masks", perfect)


def test_outputs_replace_nothing_that_is_the_users(hall, perfect, tmp_path):
    assert "overwrite an input" in refusal(hall, "--method", "knn", "--json", hall / "temporalROI.txt")
    earlier = shutil.copytree(perfect, tmp_path / "out" / "knn" / "indoor" / "hall") / "bin000099.png"
    earlier.touch()
    for option in [], ["--overwrite"]:
        run(hall, "--method", "knn", "--results", tmp_path / "out", *option)
        assert earlier.exists() != bool(option)


def test_names_are_printed_as_they_are(tmp_path, perfect):
    assert "[bold]été/a b" in run(write_sequence(tmp_path / "[bold]été" / "a b"), "--from-masks", perfect).stdout


def test_every_public_sequence_is_taken_as_it_is(data):
    sequences = [open_sequence(folder) for folder in find_sequences([data / "cdnet", data / "sbi"])]
    found = {sequence.name: (sequence.lead, len(sequence.truths)) for sequence in sequences}
    assert found.items() >= {"cdnet/highway": (469, 1231), "cdnet/traffic": (0, 101), "sbi/IBMtest2": (0, 90)}.items()
    assert found["sbi/CaVignal"] == (0, 258)


def test_mog2_has_its_known_score(data):
    own = scores(data / "sbi" / "IBMtest2", "--method", "mog2", "--score-from", 31)
    assert own["f_measure"] == pytest.approx(0.925, abs=0.002)
