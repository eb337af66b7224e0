import json
import os
import platform
import sys
from itertools import count
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

from stereofg._jit import threads
from stereofg.benchmark import FEATURES, middlebury, suite, timing
from stereofg.benchmark.cases import Case, Peer, all_cases
from stereofg.benchmark.clip import EMPTY, Clip
from stereofg.benchmark.isolation import avx2_environment, in_new_process
from stereofg.benchmark.work import Job
from stereofg.cli import main
from stereofg.media import write_disparity, write_image

QUICK = ("--size", "160x120", "--seconds", "0")


def bench(*words):
    return CliRunner().invoke(main, ["bench", *map(str, words)])


@pytest.fixture
def in_this_process(monkeypatch):
    monkeypatch.setattr(suite, "in_new_process", lambda _, function, *arguments: function(*arguments))
    monkeypatch.setattr(threads, "_threads", threads.thread_count())
    monkeypatch.setattr(timing.logging, "disable", lambda _: None)
    before = cv2.getNumThreads()
    yield
    cv2.setNumThreads(before)


@pytest.fixture
def scenes(tmp_path):
    left = np.random.default_rng(0).integers(0, 256, (60, 100), np.uint8)
    seen = np.full(left.shape, 255, np.uint8)
    seen[:, :12] = 128
    folder = tmp_path / "trainingQ" / "Noise"
    for name, picture in {"im0": left, "im1": np.roll(left, -7, axis=1), "mask0nocc": seen}.items():
        write_image(folder / f"{name}.png", picture)
    write_disparity(folder / "disp0GT.pfm", np.full(left.shape, 7, np.float32))
    (folder / "calib.txt").write_text("cam0=[9 0 5; 0 9 3; 0 0 1]\r\nndisp= 10 \r\n")
    return tmp_path


def test_every_feature_has_a_case_and_every_case_a_peer():
    cases = all_cases()
    assert {case.feature for case in cases} == set(FEATURES) - {"accuracy"}
    assert len({case.name for case in cases}) == len(cases)
    assert all(case.peers for case in cases)


def test_subsense_is_a_peer_only_where_it_is_installed(tmp_path, monkeypatch):
    (tmp_path / "pybgs.py").touch()
    monkeypatch.setattr(sys, "path", [str(tmp_path)])
    assert "SuBSENSE" in {peer.name for case in all_cases() for peer in case.peers}
    monkeypatch.setattr(sys, "path", [])
    assert "SuBSENSE" not in {peer.name for case in all_cases() for peer in case.peers}


def test_a_ratio_is_the_peers_time_over_ours_for_each_frame(tmp_path, monkeypatch, in_this_process):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(timing, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    seen = set()

    def taking(seconds, frames):
        def run():
            clock.now += seconds
            seen.add((threads.thread_count(), cv2.getNumThreads()))

        return lambda _: Job(run, frames)

    case = Case(
        "box", "API", "sleep", taking(0.008, 4), [Peer("fast", taking(0.001, 1)), Peer("slow", taking(0.006, 1))]
    )
    rows = timing.measure(case, tmp_path, [(160, 120)], [1], 0.1)
    assert [(row.ms, row.peer_ms, row.ratio) for row in rows] == [pytest.approx((2, 1, 0.5)), pytest.approx((2, 6, 3))]
    assert seen == {(1, 1)}


def test_the_best_turn_counts(monkeypatch):
    clock, delays = SimpleNamespace(now=0.0), iter([0.9, 0.5, 0.7])
    monkeypatch.setattr(timing, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    job = Job(lambda: setattr(clock, "now", clock.now + next(delays)))
    assert timing.best_times([job], 1) == [pytest.approx(0.5)]


def test_a_clip_starts_empty_and_never_jumps_after(tmp_path):
    clip = Clip(tmp_path, (160, 120))
    np.save(clip.path("views.npy"), np.arange(24).repeat(2).reshape(24, 2))
    order = [left for left, _ in clip.pairs(100)]
    assert order[:24] == list(range(24))
    assert set(abs(np.diff(order))) == {1}
    assert min(order[EMPTY:]) == EMPTY


def test_json_has_each_thread_count_with_ratios_and_memory():
    result = bench(*QUICK, "--feature", "rectify", "--interface", "api", "--threads", 2, "--threads", 1, "--json")
    assert result.exit_code == 0, result.output
    rows = json.loads(result.stdout)["timings"]
    assert [(row["size"], row["threads"]) for row in rows] == [("160x120", 1), ("160x120", 2)]
    for row in rows:
        assert row["ratio"] == pytest.approx(row["peer_ms"] / row["ms"])
        assert 20 < row["peak_mb"] < 20_000


def test_a_case_that_fails_is_named_and_the_others_are_kept(tmp_path, monkeypatch, in_this_process):
    calls = count()
    cases = [
        Case("box", "API", "broken", lambda _: 1 / 0, []),
        Case(
            "box", "API", "[sound]", lambda _: Job(lambda: next(calls)), [Peer("idling", lambda _: Job(lambda: None))]
        ),
    ]
    monkeypatch.setattr(suite, "all_cases", lambda: cases)
    monkeypatch.setattr(Clip, "create", lambda _: None)
    result = bench(*QUICK, "--threads", 1, "--json", tmp_path / "figures.json")
    assert result.exit_code == 1
    assert "`broken` was left out (ZeroDivisionError" in result.stderr
    assert "[sound]" in result.stdout
    assert "idling" in result.stdout
    assert [row["work"] for row in json.loads((tmp_path / "figures.json").read_text())["timings"]] == ["[sound]"]


def test_errors_count_missing_and_wrong_pixels_where_they_are_scored():
    found, scored = np.float32([5, 7, 7.1, np.nan, np.nan, 50]), np.arange(6) < 5
    assert middlebury.errors(found, np.full(6, 5, np.float32), scored) == pytest.approx((60, 100 / 3))


def test_accuracy_is_scored_beside_opencv(scenes, in_this_process):
    result = bench("--feature", "accuracy", "--middlebury", scenes, "--json", "-")
    scores = {row["matcher"]: row["bad"] for row in json.loads(result.stdout)["accuracy"]}
    assert len(scores) == 4
    assert max(scores["box"], scores["sgm"]) < 1
    assert max(scores.values()) < 25
    assert "StereoSGBM" in bench("--feature", "accuracy", "--middlebury", scenes).stdout


def test_middlebury_meets_its_targets(data):
    scores = {row.matcher: row for row in middlebury.score(middlebury.find_scenes(data / "middlebury"))}
    assert scores["box"].bad <= 22
    assert scores["box"].wrong_among_valid <= 7
    assert scores["sgm"].bad <= 14
    assert scores["sgm"].wrong_among_valid <= 10


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--size", "100x100"], "width of --size"),
        (["--size", "640x99999"], "height of --size"),
        (["--seconds", "nan"], "--seconds"),
        (["--feature", "accuracy"], "--middlebury"),
        (["--middlebury", "nowhere"], "nowhere holds no Middlebury scene"),
        (["--json", "."], "is a folder"),
        (["--feature", "start-up", "--interface", "API"], "leave out --interface"),
    ],
)
def test_bad_options_are_refused_before_any_work(words, cause):
    result = bench(*words)
    assert result.exit_code == 1
    assert cause in result.stderr


def test_a_scene_without_a_search_range_is_named(scenes, in_this_process):
    (scenes / "trainingQ/Noise/calib.txt").write_text("width=100\n")
    assert "calib.txt gives no search range" in bench("--feature", "accuracy", "--middlebury", scenes).stderr


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="AVX2 is an x86 extension")
def test_holding_to_avx2_reaches_numba_and_opencv(monkeypatch):
    monkeypatch.setattr(cv2, "getCPUFeaturesLine", lambda: "SSE2 *AVX2 *AVX512-SKX *AVX512-ICL?")
    environment = avx2_environment()
    assert environment["OPENCV_CPU_DISABLE"] == "AVX512-SKX"
    target = "__import__('numba.core.registry').core.registry.cpu_target.target_context.codegen().magic_tuple()[1:]"
    assert in_new_process(environment, eval, target) == ("x86-64-v3", "")
    assert os.environ.get("NUMBA_CPU_NAME") != "x86-64-v3"


@pytest.mark.full
def test_every_case_runs():
    result = bench(*QUICK, "--threads", 2, "--json")
    assert result.exit_code == 0, result.output
    assert {row["work"] for row in json.loads(result.stdout)["timings"]} == {case.name for case in all_cases()}
