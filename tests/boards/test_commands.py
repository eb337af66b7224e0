# amaranth: UnusedElaboratable=no
import gc
import json
import re
import shutil
import subprocess
import sys
from functools import cache
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from click.testing import CliRunner

from stereofg import InputError
from stereofg.backends.device.transport import NoDevice
from stereofg.cli import main
from stereofg_boards.board import Board
from stereofg_boards.boards import board_names, load_board
from stereofg_boards.links.liteeth_cores import stack_verilog
from stereofg_boards.pll import Pll
from stereofg_hdl.yosys import run_yosys

pytestmark = pytest.mark.filterwarnings("ignore::amaranth.hdl.UnusedElaboratable")


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


FT2232, FT4232 = (0x0403, 0x6010), (0x0403, 0x6011)
LOADER = """
import json, os, sys
with open(os.environ["LOADER_LOG"], "a") as log:
    print(json.dumps(sys.argv[1:]), file=log)
if "--detect" in sys.argv:
    print("index 0:\\n\\tidcode", os.environ.get("LOADER_IDCODE", "0x81113043"))
if os.environ.get("LOADER_FAILS") in sys.argv:
    sys.exit("unable to open ftdi device")
"""


@pytest.fixture
def loader(tmp_path, monkeypatch, usb_bus):
    """Stands in for openFPGALoader, beside an empty USB bus. Calling it gives the arguments of each run so far."""
    program, log = tmp_path / "loader", tmp_path / "log"
    program.write_text(f"#!{sys.executable}{LOADER}")
    program.chmod(0o755)
    monkeypatch.setenv("OPENFPGALOADER", str(program))
    monkeypatch.setenv("LOADER_LOG", str(log))
    usb_bus.unplugged = True
    return lambda: [json.loads(line) for line in log.read_text().splitlines()]


@pytest.fixture
def built(tmp_path, monkeypatch):
    """The boards that were asked to build."""
    boards = []
    monkeypatch.setattr(
        Board, "build", lambda board: boards.append(board) or SimpleNamespace(bitstream=tmp_path / "a b")
    )
    return boards


def attach(usb_bus, usb_id):
    usb_bus.others.append(SimpleNamespace(getVendorID=lambda: usb_id[0], getProductID=lambda: usb_id[1]))


def test_flash_builds_with_the_changes_and_loads_sram(loader, built, tmp_path):
    changes = ["--lanes", 0, "--max-width", 800, "--usb-id", "1209:2", "--usb-serial", "left"]
    result = run("flash", "--board", "ecpix5-85f", *changes)
    assert result.exit_code == 0, result.output
    assert loader()[-1] == ["--board", "ecpix5", "--write-sram", str(tmp_path / "a b")]
    (board,) = built
    assert (board.config.similarity, board.max_width, board.usb_id, board.usb_serial) == (
        None,
        800,
        (0x1209, 2),
        "left",
    )
    assert "--backend usb:1209:0002" in result.output


def test_flash_writes_a_ready_bitstream_for_good(loader, built):
    assert run("flash", "--board", "ulx3s-85f", "--permanent", "--bitstream", __file__).exit_code == 0
    assert (loader()[-1], built) == (["--board", "ulx3s", "--write-flash", __file__], [])


@pytest.mark.parametrize(
    ("bridge", "options", "arguments"),
    [
        (FT4232, [], ["--cable", "ft4232"]),
        (FT2232, [], ["--board", "ecpix5"]),
        (FT4232, ["--programmer", "ecpix5_r03"], ["--board", "ecpix5_r03"]),
    ],
)
def test_flash_chooses_by_the_attached_bridge(loader, built, usb_bus, bridge, options, arguments):
    attach(usb_bus, bridge)
    result = run("flash", "--board", "ecpix5-85f-ethernet", "--ip-address", "192.0.2.7", *options)
    assert (result.exit_code, "--backend udp:192.0.2.7" in result.output) == (0, True)
    assert [each[:3] for each in loader()] == [[*arguments, "--detect"], [*arguments, "--write-sram"]]


@pytest.mark.skipif(not shutil.which("openFPGALoader"), reason="openFPGALoader is not installed")
def test_the_installed_loader_knows_every_bridge_by_its_name():
    listed = {
        f"--{kind}": subprocess.check_output(["openFPGALoader", f"--list-{kind}s"], text=True).split()
        for kind in ("board", "cable")
    }
    for option, name in {bridge.arguments for board in board_names() for bridge in load_board(board).bridges}:
        assert name in listed[option]


@pytest.mark.parametrize(
    ("variable", "value", "cause"),
    [("LOADER_FAILS", "--detect", "finds no board (unable to open"), ("LOADER_IDCODE", "0x1112043", "no LFE5UM5G-85F")],
)
def test_a_missing_or_smaller_fpga_is_found_before_the_long_build(loader, built, monkeypatch, variable, value, cause):
    monkeypatch.setenv(variable, value)
    result = run("flash", "--board", "ecpix5-85f")
    assert (result.exit_code, cause in result.output, built) == (1, True, [])


def test_flash_reports_a_failed_load(loader, built, monkeypatch):
    monkeypatch.setenv("LOADER_FAILS", "--write-sram")
    result = run("flash", "--board", "ulx3s-85f")
    assert (result.exit_code, "openFPGALoader failed" in result.output) == (1, True)


def test_flash_names_the_third_port_of_an_ft4232(loader, built, usb_bus, monkeypatch):
    attach(usb_bus, FT4232)
    ports = [
        SimpleNamespace(vid=0x0403, pid=0x6011, location=f"1-2:1.{n}", device=f"/dev/ttyUSB{n + 1}") for n in range(4)
    ]
    monkeypatch.setattr("stereofg_boards.programmer.comports", lambda: ports)
    assert "--backend serial:/dev/ttyUSB3" in run("flash", "--board", "ecpix5-85f-serial").output


@pytest.mark.parametrize(("appears_after", "warned"), [(3, False), (60, True)])
def test_flash_waits_until_the_board_answers(loader, built, usb_bus, monkeypatch, caplog, appears_after, warned):
    def transport(address):
        if usb_bus.seconds < appears_after:
            raise NoDevice("usb: no device")

    monkeypatch.setattr("stereofg_boards.programmer.UsbTransport", transport)
    monkeypatch.setattr("stereofg_boards.programmer.DeviceBackend", lambda _: SimpleNamespace(close=lambda: None))
    assert run("flash", "--board", "ecpix5-85f").exit_code == 0
    assert (3 <= usb_bus.seconds < 12, "cannot be used yet" in caplog.text) == (True, warned)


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
        (["--board", "ecpix5-85f", "--ip-address", "192.0.2.7"], "--ip-address does not apply"),
        (["--board", "ecpix5-85f", "--usb-serial", "a:b"], "not a serial number"),
        (["--board", "ecpix5-85f-ethernet", "--ip-address", "192.0.2"], "Expected 4 octets"),
        (["--board", "ecpix5-85f-ethernet", "--ip-address", "192.0.2.255"], "cannot be a board's address"),
        (["--board", "litefury", "--disparities", "4", "--lanes", "0", "--mhz", "397"], "PLL cannot make"),
        (["--core", "stereo", "--lanes", "8"], "--lanes does not apply"),
    ],
)
def test_bad_builds_are_refused(arguments, cause):
    result = run("build", *arguments)
    gc.collect()  # while the warnings about its half-made design are off
    assert (result.exit_code > 0, cause in result.output) == (True, True), result.output


def test_the_vivado_project_takes_the_sizes(monkeypatch):
    calls = []
    monkeypatch.setattr("stereofg_boards.litefury.write_project", lambda out, *arguments: calls.append(arguments))
    assert run("build", "--board", "litefury", "--disparities", 96, "--mhz", 100).exit_code == 0
    ((config, mhz),) = calls
    assert (config.stereo.disparities, config.word_bits, mhz) == (96, 128, {"stereo": 100, "similarity": 100})


def test_sgm_comes_with_sizes_that_fit_unless_others_are_given():
    board = load_board("ecpix5-85f-ethernet")
    assert (board.disparities, board.changed(aggregation="sgm").disparities) == (128, 64)
    assert 0 < board.changed(aggregation="sgm").lanes < board.lanes
    assert board.changed(aggregation="sgm", disparities=32).disparities == 32


@pytest.fixture(scope="module")
def files():
    """What each board hands to the tools, with a small stereo core."""

    @cache
    def prepared(name):
        def prepare(platform, top, *, seed, placer, frames_per_second, pin_budget, **overrides):
            return platform.prepare(top, **overrides).files

        with patch("stereofg_boards.board.build_bitstream", prepare):
            return load_board(name).changed(disparities=4, lanes=0).build()

    return prepared


@pytest.mark.parametrize("name", board_names())
def test_every_board_elaborates_on_its_pins_and_boots_quickly(files, name):
    pin = {"usb": "ulpi_0__clk", "serial": "uart_0__rx", "ethernet": "eth_rgmii_0__rx_clk"}[load_board(name).link]
    assert f'LOCATE COMP "{pin}__io"' in files(name)["top.lpf"]
    *_, packing = json.loads(files(name)["build_top.json"])["commands"]
    largest_image_bits = 18.35e6  # of an ECP5-85F, uncompressed
    assert largest_image_bits / (1e6 * float(packing[packing.index("--freq") + 1])) < 0.5


@pytest.mark.parametrize("name", ["ecpix5-85f", "ecpix5-85f-ethernet"])
def test_the_same_board_is_the_same_text_and_so_is_found_in_the_cache(files, name):
    stack_verilog.cache_clear()
    assert files.__wrapped__(name) == files(name)


def test_the_ethernet_phy_finds_its_strapping_pins_pulled_up(files):
    settings = re.findall(r'IOBUF PORT "eth_rgmii_0__rx_data.*', files("ecpix5-85f-ethernet")["top.lpf"])
    assert ["PULLMODE=UP" in line for line in settings] == [True] * 4


def test_the_ulx3s_drives_wifi_gpio0_high(files, tmp_path):
    assert 'LOCATE COMP "esp32_0__gpio0__io" SITE "L2"' in files("ulx3s-85f")["top.lpf"]
    (tmp_path / "top.il").write_text(files("ulx3s-85f")["top.il"])
    run_yosys("read_rtlil top.il; proc; flatten; opt_clean -purge; write_json top.json", tmp_path)
    top = json.loads((tmp_path / "top.json").read_text())["modules"]["top"]
    pins = [cell["connections"] for cell in top["cells"].values() if cell["type"] == "OBZ"]
    (gpio0,) = (pin for pin in pins if pin["O"] == top["ports"]["esp32_0__gpio0__io"]["bits"])
    assert (gpio0["I"], gpio0["T"]) == (["1"], ["0"])


@pytest.mark.parametrize(("input_mhz", "mhz"), [(25, 5), (100, 401), (25, 51)])
def test_a_refused_clock_comes_with_one_that_works(input_mhz, mhz):
    with pytest.raises(InputError) as error:
        Pll(input_mhz, mhz)
    Pll(input_mhz, float(str(error.value).split()[-1]))


@pytest.mark.full
@pytest.mark.parametrize(
    ("name", "aggregation"), [*((name, "box") for name in board_names()), ("ecpix5-85f-ethernet", "sgm")]
)
def test_every_board_meets_timing_on_every_clock(name, aggregation, tmp_path):
    result = run("build", "--board", name, "--aggregation", aggregation, "--out", tmp_path)
    assert result.exit_code == 0, result.output
    board, report = (
        load_board(name).changed(aggregation=aggregation),
        json.loads((tmp_path / "report.json").read_text()),
    )
    for domain, mhz in board.clocks.items():
        assert report["clocks"][f"{domain}_clk"]["required_mhz"] == pytest.approx(mhz, rel=1e-3)
    assert all(clock["achieved_mhz"] >= clock["required_mhz"] for clock in report["clocks"].values())
    assert len(report["pin_paths"]) == (3 if board.link == "usb" else 0)
    assert report["frames_per_second"]["disparity"] > 0
    assert (tmp_path / "top.bit").stat().st_size > 100_000
