# amaranth: UnusedElaboratable=no
import gc
import json
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from stereofg import InputError
from stereofg.cli import main
from stereofg_boards.board import Board, Top
from stereofg_boards.boards import board_names, load_board
from stereofg_boards.pll import Pll

pytestmark = pytest.mark.filterwarnings("ignore::amaranth.hdl.UnusedElaboratable")


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


@pytest.fixture
def loader(tmp_path, monkeypatch):
    """Stands in for openFPGALoader: writes its arguments to `log`, and fails for the board "absent"."""
    program, log = tmp_path / "loader", tmp_path / "log"
    program.write_text(
        f"#!{sys.executable}\nimport json, sys\n"
        f"json.dump(sys.argv[1:], open({str(log)!r}, 'w'))\nsys.exit('absent' in sys.argv)\n"
    )
    program.chmod(0o755)
    monkeypatch.setenv("OPENFPGALOADER", str(program))
    return log


@pytest.fixture
def built(tmp_path, monkeypatch):
    """The boards that were asked to build."""
    boards = []
    monkeypatch.setattr(
        Board, "build", lambda board: boards.append(board) or SimpleNamespace(bitstream=tmp_path / "a b")
    )
    return boards


def test_flash_builds_with_the_changes_and_loads_sram(loader, built, tmp_path):
    result = run("flash", "--board", "ecpix5-85f", "--lanes", 0, "--max-width", 800, "--usb-id", "1209:2")
    assert result.exit_code == 0, result.output
    assert json.loads(loader.read_text()) == ["--board", "ecpix5", "--write-sram", str(tmp_path / "a b")]
    assert (built[0].config.similarity, built[0].config.max_width, built[0].usb_id) == (None, 800, (0x1209, 2))
    assert "--backend usb:1209:0002" in result.output


def test_flash_writes_a_ready_bitstream_for_good(loader, built):
    assert run("flash", "--board", "ulx3s-85f", "--permanent", "--bitstream", __file__).exit_code == 0
    assert (json.loads(loader.read_text()), built) == (["--board", "ulx3s", "--write-flash", __file__], [])


def test_flash_reports_a_failed_load(loader, built):
    result = run("flash", "--board", "ulx3s-85f", "--programmer", "absent")
    assert (result.exit_code, "openFPGALoader failed" in result.output) == (1, True)


def test_a_missing_loader_is_found_before_the_long_build(built, monkeypatch, tmp_path):
    monkeypatch.setenv("OPENFPGALOADER", str(tmp_path / "absent"))
    result = run("flash", "--board", "ecpix5-85f")
    assert (result.exit_code, "not installed" in result.output, built) == (1, True, [])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "either --board"),
        (["--board", "ecpix5"], "did you mean 'ecpix5-85f'"),
        (["--board", "ulx3s-85f", "--usb-id", "1:2"], "--usb-id does not apply"),
        (["--board", "ulx3s-85f", "--lanes", "5"], "number of lanes"),
        (["--board", "ulx3s-85f", "--lanes", "0", "--disparities", "0"], "needs a pipeline"),
        (["--board", "ulx3s-85f", "--mhz", "61"], "PLL cannot make 61 MHz"),
        (["--core", "stereo", "--lanes", "8"], "--lanes does not apply"),
    ],
)
def test_bad_builds_are_refused(arguments, cause):
    result = run("build", *arguments)
    gc.collect()  # while the warnings about its half-made design are off
    assert (result.exit_code > 0, cause in result.output) == (True, True), result.output


def test_the_vivado_project_takes_the_sizes(monkeypatch):
    configs = []
    monkeypatch.setattr("stereofg_boards.litefury.write_project", lambda out, config: configs.append(config))
    assert run("build", "--board", "litefury", "--disparities", 96).exit_code == 0
    assert (configs[0].stereo.disparities, configs[0].lanes, configs[0].word_bits) == (96, 28, 128)


@pytest.mark.parametrize("name", board_names())
def test_every_board_elaborates_on_its_pins(name):
    board = replace(load_board(name), disparities=4, lanes=0)
    constraints = board.platform().prepare(Top(board)).files["top.lpf"]
    assert f'LOCATE COMP "{"ulpi_0__clk" if board.link == "usb" else "uart_0__rx"}__io"' in constraints


@pytest.mark.parametrize(("input_mhz", "mhz"), [(25, 5), (100, 201), (25, 51)])
def test_a_refused_clock_comes_with_one_that_works(input_mhz, mhz):
    with pytest.raises(InputError) as error:
        Pll(input_mhz, mhz)
    Pll(input_mhz, float(str(error.value).split()[-1]))


@pytest.mark.full
@pytest.mark.parametrize("name", board_names())
def test_every_board_meets_timing_on_every_clock(name, tmp_path):
    result = run("build", "--board", name, "--out", tmp_path)
    assert result.exit_code == 0, result.output
    board, clocks = load_board(name), json.loads((tmp_path / "report.json").read_text())["clocks"].values()
    assert {clock["required_mhz"] for clock in clocks} == ({board.mhz, 60} if board.link == "usb" else {board.mhz})
    assert all(clock["achieved_mhz"] >= clock["required_mhz"] for clock in clocks)
    assert (tmp_path / "top.bit").stat().st_size > 100_000
