"""A bench passes only if the gateware is right and its tests really ran."""

from dataclasses import replace
from functools import partial
from xml.etree import ElementTree

import pytest
from amaranth.hdl import Module, Mux, Signal
from click.testing import CliRunner

from stereofg import DeviceError, InputError
from stereofg_hdl import scheduler, window
from stereofg_hdl.memories import Ram
from stereofg_hdl.stereo import census, decision, matcher, paths, search
from stereofg_hdl.streams import SkidBuffer
from stereofg_hdl.video import bilinear
from stereofg_sim import simulators
from stereofg_sim.__main__ import main
from stereofg_sim.benches import all_benches
from stereofg_sim.runner import Bench, BenchFailure

BENCHES = {bench.name: bench for bench in all_benches()}


def less_or_equal(a, b):
    return a <= b


def full(*values):
    return pytest.param(*values, marks=pytest.mark.full)


@pytest.mark.parametrize(
    ("bench", "module", "name", "broken"),
    [
        ("window-5x7", window, "_WRITE_BACK_CLOCKS", 2),
        ("left-search", search, "less", less_or_equal),
        ("rectifier-taller", bilinear, "guard_bits", lambda value_bits, fraction_bits: 0),
        full("scheduler", scheduler, "_SLACK", -8),
        full("paths", paths, "lesser", lambda a, b: Mux(a < b - 1, a, b)),
        full("stereo-box-19", census, "less", less_or_equal),
        full("stereo-box-19", search, "less", less_or_equal),
        full("stereo-box-19", decision, "less", less_or_equal),
        full("stereo-box-19", matcher, "less", less_or_equal),
        full("stereo-sgm-6", paths, "less", less_or_equal),
    ],
    ids=lambda value: getattr(value, "__name__", None),
)
def test_broken_gateware_fails_its_bench(bench, module, name, broken, monkeypatch):
    monkeypatch.setattr(module, name, broken)
    with pytest.raises(BenchFailure, match="AssertionError"):
        BENCHES[bench].run()


@pytest.mark.parametrize(
    "bench", ["window-5x7", "fifo", "rectifier-taller", full("stereo-box-19"), full("stereo-sgm-6")]
)
def test_no_block_reads_a_word_while_it_is_written(bench, monkeypatch):
    """A simulator gives the old word, where a block RAM gives rubbish."""
    sound = Ram.elaborate

    def spoiling(self, platform):
        m = sound(self, platform)
        collided = Signal()
        with m.If(self.read_enable):
            m.d.sync += collided.eq(self.write_enable & (self.read_address == self.write_address))
        with m.If(collided):
            m.d.comb += self.read_data.eq(0x5A5A5A5A)
        return m

    monkeypatch.setattr(Ram, "elaborate", spoiling)
    assert BENCHES[bench].run() > 0


def test_a_withdrawn_item_breaks_the_stream_contract(monkeypatch):
    def impatient(self, platform):
        m = Module()
        m.d.comb += self.i.ready.eq(1)
        m.d.sync += [self.o.valid.eq(self.i.valid), self.o.payload.eq(self.i.payload)]
        return m

    monkeypatch.setattr(SkidBuffer, "elaborate", impatient)
    with pytest.raises(BenchFailure, match="withdrew or changed"):
        BENCHES["skid-buffer"].run()


def test_a_bench_that_runs_no_test_fails():
    with pytest.raises(BenchFailure, match="no cocotb test ran"):
        replace(BENCHES["skid-buffer"], tests="misspelt").run()


def test_a_skipped_test_fails_its_bench(tmp_path, monkeypatch):
    (tmp_path / "lazy.py").write_text("import cocotb\n\n@cocotb.test(skip=True)\nasync def later(dut):\n    pass\n")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(BenchFailure, match="1 of 1 tests did not pass"):
        Bench("lazy", "lazy", partial(SkidBuffer, 12), simulator="icarus").run()


@pytest.mark.parametrize("simulator", ["icarus", full("verilator")])
def test_waveforms_are_written_on_request(simulator, tmp_path, monkeypatch):
    monkeypatch.setenv("STEREOFG_WAVES", str(tmp_path / "waves"))
    replace(BENCHES["skid-buffer"], simulator=simulator).run()
    (waves,) = (tmp_path / "waves").glob("skid-buffer.*")
    assert waves.stat().st_size > 1000


@pytest.mark.parametrize(
    ("installed", "demanded", "chosen"),
    [
        ({"verilator", "icarus"}, "", "verilator"),
        ({"icarus"}, "", "icarus"),
        ({"verilator", "icarus"}, "icarus", "icarus"),
    ],
)
def test_the_simulator_is_the_demanded_else_the_preferred_else_the_other(installed, demanded, chosen, monkeypatch):
    monkeypatch.setattr(simulators, "find_simulator", installed.__contains__)
    monkeypatch.setenv("STEREOFG_SIMULATOR", demanded)
    assert simulators.choose_simulator("verilator") == chosen


@pytest.mark.parametrize(
    ("installed", "demanded", "error", "message"),
    [
        (set(), "", DeviceError, "install Verilator"),
        ({"icarus"}, "verilator", DeviceError, "verilator is not installed"),
        ({"icarus"}, "icarsu", InputError, "did you mean 'icarus'"),
    ],
)
def test_a_missing_simulator_is_an_error(installed, demanded, error, message, monkeypatch):
    monkeypatch.setattr(simulators, "find_simulator", installed.__contains__)
    monkeypatch.setenv("STEREOFG_SIMULATOR", demanded)
    with pytest.raises(error, match=message):
        BENCHES["skid-buffer"].run()


def test_the_command_runs_benches_by_name():
    result = CliRunner().invoke(main, ["skid*"])
    assert (result.exit_code, result.output[:17]) == (0, "pass skid-buffer:")
    result = CliRunner().invoke(main, ["skid*", "nothing"])
    assert result.exit_code == 2
    assert "no bench is called 'nothing'" in result.output


def test_the_command_fails_when_a_bench_does(monkeypatch):
    def fail(bench, report):
        raise BenchFailure(bench.name)

    monkeypatch.setattr(Bench, "run", fail)
    result = CliRunner().invoke(main, ["skid-buffer", "fifo"])
    assert result.exit_code == 1
    assert "2 of 2 benches failed" in result.output


def junit_cases(path):
    """For each suite: its counts, and the messages of what failed."""
    return {
        suite.get("name"): (
            suite.get("tests"),
            suite.get("failures"),
            [bad.get("message") for bad in suite.iter("failure")],
        )
        for suite in ElementTree.parse(path).getroot()
    }


def test_junit_xml_has_every_test_and_every_way_to_fail(tmp_path, monkeypatch):
    tests = (
        "import cocotb\n@cocotb.test\nasync def good(dut): pass\n@cocotb.test\nasync def bad(dut): assert 0, '<&>'\n"
    )
    (tmp_path / "mixed.py").write_text(f"{tests}@cocotb.test(skip=True)\nasync def lazy(dut): pass\n")
    monkeypatch.syspath_prepend(tmp_path)
    mixed = Bench("mixed", "mixed", partial(SkidBuffer, 12), simulator="icarus")
    benches = [replace(mixed, name="passing", tests="good"), mixed, replace(mixed, name="empty", tests="misspelt")]
    monkeypatch.setattr("stereofg_sim.__main__.all_benches", lambda: benches)
    assert CliRunner().invoke(main, ["--junit-xml", tmp_path / "new/results.xml"]).exit_code == 1

    suites = junit_cases(tmp_path / "new/results.xml")
    assert {name: suite[:2] for name, suite in suites.items()} == {
        "passing": ("1", "0"),
        "mixed": ("3", "2"),
        "empty": ("1", "1"),
    }
    assert "<&>" in suites["mixed"][2][0] and "skipped" in suites["mixed"][2][1]
    assert "no cocotb test ran" in suites["empty"][2][0]
    assert "ATTACHMENT" not in (tmp_path / "new/results.xml").read_text()


def test_junit_xml_says_when_there_is_no_simulator(tmp_path, monkeypatch):
    monkeypatch.setattr(simulators, "find_simulator", lambda simulator: None)
    assert CliRunner().invoke(main, ["fifo", "--junit-xml", tmp_path / "results.xml"]).exit_code == 1
    assert "is not installed" in junit_cases(tmp_path / "results.xml")["fifo"][2][0]


def test_bench_names_are_unique():
    assert len(BENCHES) == len(all_benches())
