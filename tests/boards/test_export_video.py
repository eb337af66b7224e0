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

from stereofg.backends.golden.stereo import match
from stereofg.cli import main
from stereofg.parameters import StereoParameters
from stereofg.parameters.rectifier import VIEWS
from stereofg.parameters.stereo import SUBPIXEL_BITS, UNKNOWN
from stereofg.rig import Geometry, load_calibration
from stereofg_hdl.video import VideoCore, fit_rectifier
from stereofg_hdl.video.register_file import Access
from stereofg_sim.camera import FAULTS, Shot, timeline
from stereofg_sim.simulators import find_simulator

MANUAL = Path(__file__).parents[2] / "docs/export.md"
CLIP, CLIP_OFFSET = "stereo-video/overhead-people", 0.7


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


def verilate(folder, *arguments):
    if not (found := find_simulator("verilator")):
        pytest.skip("Verilator is not installed")
    subprocess.run([found[0], "-Wno-fatal", "-Wno-lint", *arguments], cwd=folder, check=True, stdout=subprocess.DEVNULL)


def compile_with_verilator(folder, *sources):
    verilate(folder, "--binary", "-MAKEFLAGS", "CXX=c++ LINK=c++ AR=ar OPT_FAST=-O1", "-o", "run", *sources)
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


def test_verilator_reads_the_example_bench(exported):
    verilate(exported[0], "--lint-only", "--timing", "bench.v", "rtl/d.v")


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


def test_the_manual_gives_every_register_its_offset(exported):
    documented = {}
    for offset, names in re.findall(r"^\| (0x\w+) \| (.*?) \|", MANUAL.read_text(), re.M):
        documented |= {name: int(offset, 16) + 4 * n for n, name in enumerate(re.findall(r"\w+", names))}
    assert documented == exported[2].register_map.offsets


def test_the_manuals_loader_compiles(exported):
    source = re.search(r"```c\n(.*?)```", MANUAL.read_text(), re.S)[1].replace("stereofg_video.h", "d.h")
    source = source.replace("STEREOFG_VIDEO", "DEPTH").replace("stereofg_video", "depth")
    compiler = ["cc", "-Wall", "-Werror", "-fsyntax-only", "-I", exported[0] / "rtl", "-x", "c", "-"]
    subprocess.run(compiler, input=source, text=True, check=True)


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


def overhead_geometry(data):
    return Geometry((400, 640), calibration=load_calibration(data / CLIP / "calib.json"), vertical_offset=CLIP_OFFSET)


@pytest.fixture(scope="module")
def overhead(data, tmp_path_factory):
    """The clip's raw pairs, a twin of the core exported for its rig, and a program that replays cameras into that."""
    clip, folder = data / CLIP, tmp_path_factory.mktemp("overhead")
    rig_options = "--calibration", clip / "calib.json", "--vertical-offset", CLIP_OFFSET, "--size", "640x400"
    export(*rig_options, "--out", folder / "core.v")
    pairs = zip(*(raw_frames(clip / f"{view}.mp4") for view in VIEWS), strict=True)
    program = compile_with_verilator(folder, Path(__file__).with_name("replay.v"), "core.v")
    return pairs, twin(StereoParameters(), fit_rectifier(overhead_geometry(data))), program


def check_replay(core, program, shots, folder, **timing):
    """Cameras that cannot wait send `shots`. Every disparity, marker and counter must be as the golden model says."""
    timeline(shots, **timing).astype(">i2").tofile(folder / "cameras.bin")
    subprocess.run(program, cwd=folder, check=True)

    stereo, rig = core.stereo.parameters, core.rectifier.parameters
    rows, cols = np.indices((rig.output_height, rig.width))
    results = np.loadtxt(folder / "results.txt", np.uint16).reshape(len(shots), *rows.shape, 3)
    for shot, frame in zip(shots, results, strict=True):
        expected = np.dstack([shot.disparities(stereo, rig), rows + cols == 0, cols == rig.width - 1])
        np.testing.assert_array_equal(frame, expected, err_msg=str(shot.fault))

    registers = zip(core.register_map.registers, np.loadtxt(folder / "registers.txt", int), strict=False)
    counted = Counter({each.name: value for each, value in registers if each.access is Access.COUNTER})
    assert counted == Counter(name for shot in shots for name in shot.counts)


@pytest.mark.full
def test_the_overhead_clip_gives_the_disparities_that_the_hosts_rectifier_does(overhead, data):
    pairs, core, _ = overhead
    shot, stereo, geometry = Shot(next(pairs)), core.stereo.parameters, overhead_geometry(data)
    ours = shot.disparities(stereo, core.rectifier.parameters)
    hosts = match(*map(geometry.to_working, shot.images, VIEWS), stereo)
    known, hosts_known = ours != UNKNOWN, hosts != UNKNOWN
    agreeing = np.mean(abs(ours.astype(int) - hosts)[known & hosts_known] <= 2**SUBPIXEL_BITS)
    print(f"known: {known.mean():.1%}, and {hosts_known.mean():.1%} on the host; within a pixel: {agreeing:.1%}")
    assert known.mean() > 0.98 * hosts_known.mean() and agreeing > 0.98


@pytest.mark.full
def test_the_overhead_clip_goes_through_at_full_rate(overhead, tmp_path):
    pairs, core, program = overhead
    shots, line_clocks = [Shot(next(pairs)) for _ in range(4)], 640 + 2
    blank_lines = core.rectifier.parameters.output_height + 10 - 400
    check_replay(
        core, program, shots, tmp_path, line_clocks=line_clocks, blank_lines=blank_lines, skew=-core.skew * line_clocks
    )


@pytest.mark.full
def test_the_overhead_clip_is_exact_again_after_each_fault(overhead, tmp_path):
    pairs, core, program = overhead
    shots = [Shot(next(pairs))]
    for n, fault in enumerate(FAULTS):
        shots += [Shot(next(pairs), fault, [VIEWS[n % 2]], row=30 + 45 * n), Shot(next(pairs))]
    check_replay(core, program, shots, tmp_path, line_clocks=2 * 640, blank_lines=20, skew=5 * 640)
