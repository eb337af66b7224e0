"""`stereofg export stereo --video`: its files, as a user's tools meet them."""

import re
import subprocess
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
import pytest
from amaranth.hdl import Fragment
from click.testing import CliRunner

from stereofg.cli import main
from stereofg.parameters import StereoParameters
from stereofg.parameters.rectifier import VIEWS
from stereofg.parameters.stereo import UNKNOWN
from stereofg.rig import Geometry, load_calibration
from stereofg_hdl.video import VideoCore, fit_rectifier
from stereofg_hdl.video.register_file import Access
from stereofg_sim.camera import FAULTS, Shot, timeline
from stereofg_sim.simulators import find_simulator


def twin(stereo, rig):
    core = VideoCore(stereo, rig)
    Fragment.get(core, None)  # or Amaranth would warn that it is unused
    return core


def export(*options):
    result = CliRunner().invoke(main, ["export", "stereo", "--video", *map(str, options)])
    assert result.exit_code == 0, result.output
    return result


def write_calibration(path):
    """In OpenCV's format, for 64x48 frames."""
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    camera, lens = np.array([[60, 0, 32], [0, 60, 23], [0, 0, 1.0]]), np.array([-0.1, 0.02, 0, 0, 0.001])
    turn = cv2.Rodrigues(np.array([0.02, 0.01, -0.03]))[0]
    values = {"M1": camera, "D1": lens, "M2": camera, "D2": lens, "R": turn, "T": np.array([-0.1, 0, 0])}
    for name, value in (values | {"image_width": 64, "image_height": 48}).items():
        storage.write(name, value)
    storage.release()
    return path


def compile_with_verilator(folder, *sources):
    flags = ["--binary", "-Wno-fatal", "-Wno-lint", "-MAKEFLAGS", "CXX=c++ LINK=c++ AR=ar OPT_FAST=-O1"]
    if not (found := find_simulator("verilator")):
        pytest.skip("Verilator is not installed")
    subprocess.run([found[0], *flags, "-o", "run", *sources], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return folder / "obj_dir/run"


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """The folder, what the command printed, and a twin of the core."""
    folder = tmp_path_factory.mktemp("video")
    calibration = write_calibration(folder / "rig.yml")
    sizes = "--max-width", 32, "--disparities", 4
    result = export(
        "--calibration", calibration, *sizes, "--name", "depth", "--out", folder / "rtl/d.v", "--bench", folder
    )
    rig = fit_rectifier(Geometry((24, 32), calibration=load_calibration(calibration)))
    return folder, result, twin(StereoParameters(disparities=4), rig)


def test_it_says_what_it_is_doing_and_what_it_made(exported):
    _, result, core = exported
    assert re.search(r"1/2 elaborating depth\n2/2 writing it as Verilog", result.stderr)
    assert f"It takes 32x24 frames, and gives 32x{core.rectifier.parameters.output_height}\n" in result.stdout
    assert f"--lines {core.rectifier.lines} --mesh-step {core.rectifier.parameters.step}" in result.stdout


def test_the_example_bench_passes_and_can_fail(exported, tmp_path):
    folder, _, core = exported
    subprocess.run(["iverilog", "-g2005", "-o", "bench", "bench.v", "rtl/d.v"], cwd=folder, check=True)
    assert subprocess.check_output(["vvp", "-N", "bench"], cwd=folder, text=True).startswith("PASS")

    expected = (folder / "expected.hex").read_text().split()
    assert np.mean([value != "ffff" for value in expected]) > 0.5
    expected[3 * core.rectifier.parameters.width + 5] = "abcd"
    (tmp_path / "expected.hex").write_text("\n".join(expected))
    for view in VIEWS:
        (tmp_path / f"{view}.hex").write_text((folder / f"{view}.hex").read_text())
    failed = subprocess.run(["vvp", "-N", folder / "bench"], cwd=tmp_path, capture_output=True, text=True)
    assert failed.returncode and re.match(r"Row 3, column 5: .* abcd\nFAIL", failed.stdout)


@pytest.mark.full
def test_the_example_bench_passes_on_verilator(exported):
    program = compile_with_verilator(exported[0], "bench.v", "rtl/d.v")
    assert subprocess.check_output([program], cwd=exported[0], text=True).startswith("PASS")


@pytest.mark.parametrize("compiler", ["cc -std=c99", "c++ -x c++"])
def test_a_compiler_finds_the_registers_and_the_calibration_in_the_header(exported, compiler, tmp_path):
    register_map = exported[2].register_map
    expected = {"DEPTH_UNKNOWN": UNKNOWN, "DEPTH_DISPARITIES_MIN": 1, "DEPTH_DISPARITIES_MAX": 4}
    for each in register_map.registers:
        expected[f"DEPTH_{each.name.upper()}_OFFSET"] = register_map.offsets[each.name]
        expected[f"DEPTH_{each.name.upper()}_RESET"] = each.reset
    for n, write in enumerate(register_map.calibration_writes()):
        expected |= {f"depth_calibration[{n}][{part}]": value for part, value in enumerate(write)}
    expected["sizeof depth_calibration / sizeof *depth_calibration"] = n + 1

    prints = "".join(f'printf("%lu\\n", (unsigned long)({name}));\n' for name in expected)
    (tmp_path / "probe.c").write_text(f'#include "d.h"\n#include <stdio.h>\nint main(void) {{\n{prints}}}\n')
    flags = "-Wall", "-Wextra", "-Werror", "-pedantic", "-I", exported[0] / "rtl"
    subprocess.run([*compiler.split(), *flags, "probe.c", "-o", "probe"], cwd=tmp_path, check=True)
    assert list(map(int, subprocess.check_output([tmp_path / "probe"]).split())) == list(expected.values())


@pytest.mark.parametrize("out", ["core.h", "bench.v", "rig.yml"])
def test_no_file_of_an_export_replaces_another(out, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    calibration = write_calibration(tmp_path / "rig.yml").read_text()
    result = CliRunner().invoke(
        main, f"export stereo --video --calibration rig.yml --max-width 8 --disparities 1 --bench . --out {out}"
    )
    assert "would replace another file" in result.output
    assert [path.read_text() for path in tmp_path.iterdir()] == [calibration]


def raw_frames(path):
    """From where people are in view, and halved as the sensor's 640x400 mode would."""
    video = cv2.VideoCapture(str(path))
    for _ in range(250):
        video.grab()
    while (frame := video.read()[1]) is not None:
        yield cv2.resize(cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY), (640, 400), interpolation=cv2.INTER_AREA)


@pytest.mark.full
def test_the_overhead_clip_goes_through_bit_for_bit_whatever_faults_strike(data, tmp_path):
    clip, offset = data / "stereo-video/overhead-people", 0.7
    rig_options = "--calibration", clip / "calib.json", "--vertical-offset", offset, "--size", "640x400"
    export(*rig_options, "--out", tmp_path / "core.v")
    geometry = Geometry((400, 640), calibration=load_calibration(clip / "calib.json"), vertical_offset=offset)
    stereo, rig = StereoParameters(), fit_rectifier(geometry)

    pairs = zip(*(raw_frames(clip / f"{view}.mp4") for view in VIEWS), strict=True)
    shots = [Shot(next(pairs))]
    for n, fault in enumerate(FAULTS):
        shots += [Shot(next(pairs), fault, [VIEWS[n % 2]], row=30 + 45 * n), Shot(next(pairs))]
    words = timeline(shots, line_clocks=2 * rig.width, blank_lines=20, skew=5 * rig.width)
    words.astype(">i2").tofile(tmp_path / "cameras.bin")
    subprocess.run(
        compile_with_verilator(tmp_path, Path(__file__).with_name("replay.v"), "core.v"), cwd=tmp_path, check=True
    )

    results = np.loadtxt(tmp_path / "results.txt", np.uint16).reshape(len(shots), *geometry.shape, 3)
    rows, cols = np.indices(geometry.shape)
    for shot, frame in zip(shots, results, strict=True):
        expected = np.dstack([shot.disparities(stereo, rig), rows + cols == 0, cols == rig.width - 1])
        np.testing.assert_array_equal(frame, expected, err_msg=str(shot.fault))
    known = np.mean(results[::2, ..., 0] != UNKNOWN)
    print(f"{known:.1%} of the sound frames' pixels have a disparity")
    assert known > 0.5

    registers = zip(twin(stereo, rig).register_map.registers, np.loadtxt(tmp_path / "registers.txt", int), strict=False)
    counted = Counter({each.name: value for each, value in registers if each.access is Access.COUNTER})
    assert counted == Counter(name for shot in shots for name in shot.counts)
