import json
import logging

import pytest
from amaranth.build import Pins, Resource
from amaranth.hdl import ClockDomain, Elaboratable, Instance, Module, Signal
from amaranth.lib import io

from stereofg.errors import DeviceError
from stereofg_boards.cores import CORES
from stereofg_boards.harness import HarnessPlatform, build_core
from stereofg_boards.report import UNCONSTRAINED_MHZ, PinBudget, Report
from stereofg_boards.toolchain import build_bitstream
from stereofg_hdl.similarity.normalize import Exponential

CELLS = dict.fromkeys(("TRELLIS_COMB", "TRELLIS_FF", "DP16KD", "MULT18X18D"), {"used": 1, "available": 2})  # noqa: RUF024


class Counters(Elaboratable):
    """One on the constrained clock, and one on a pin that nothing declares to be a clock."""

    def elaborate(self, platform):
        m = Module()
        platform.add_resources([Resource("other", 0, Pins("P25", dir="i"))])
        m.submodules.pin = pin = io.Buffer("i", platform.request("other", dir="-"))
        m.submodules.out = out = io.Buffer("o", platform.request("scan_out", dir="-"))
        m.domains.other = other = ClockDomain(reset_less=True)
        first, second = Signal(24), Signal(24)
        m.d.sync += first.eq(first + 1)
        m.d.other += second.eq(second + 1)
        m.d.comb += [other.clk.eq(pin.i), out.o.eq(first[-1] ^ second[-1])]
        return m


class Unknown(Elaboratable):
    def elaborate(self, platform):
        m = Module()
        m.submodules.cell = Instance("no_such_cell")
        return m


def test_a_core_is_built_whole_and_then_found_in_the_cache(tmp_path, caplog):
    built = build_core(Exponential(), mhz=50).copy_to(tmp_path / "out")
    report = json.loads((tmp_path / "out/report.json").read_text())
    (clock,) = report["clocks"].values()
    assert clock["achieved_mhz"] > clock["required_mhz"] == 50
    assert report["resources"]["multiplier"] == {"used": 2, "available": 156}
    assert report["resources"]["block_ram"]["used"] == 1
    assert b"LFE5UM5G-85F" in built.bitstream.read_bytes()[:100]

    with caplog.at_level(logging.INFO, "stereofg.build"):
        caplog.clear()
        assert build_core(Exponential(), mhz=50).report == built.report
    assert not caplog.records


def test_missed_timing_and_a_missing_constraint_both_fail():
    with pytest.raises(DeviceError, match="and needs 1000") as raised:
        build_bitstream(HarnessPlatform(1000), Counters())
    assert str(raised.value).count("has no constraint") == 1


def test_a_failing_tool_is_named_with_its_error():
    with pytest.raises(DeviceError, match=r"yosys failed: ERROR.*no_such_cell"):
        build_bitstream(HarnessPlatform(50), Unknown())


@pytest.mark.parametrize(
    ("clocks", "fault"),
    [
        ({}, "no clock"),
        ({"$glbnet$a": {"constraint": 60.0, "achieved": 59.9}}, "clock a reaches 59.9 MHz and needs 60"),
        ({"$glbnet$a": {"constraint": 60.0, "achieved": 59.999}}, "clock a reaches 59.99 MHz"),
        ({"b$TRELLIS_IO_IN": {"constraint": UNCONSTRAINED_MHZ, "achieved": 300}}, "clock b has no constraint"),
    ],
)
def test_faults(clocks, fault):
    (found,) = Report.from_nextpnr({"fmax": clocks, "utilization": CELLS}, part="", tools={}).faults()
    assert fault in found


@pytest.mark.parametrize(
    ("start", "end", "delay_ns", "fault"),
    [
        ("<async>", "<async>", 3.6, None),
        ("<async>", "<async>", 3.8, "pin to pin takes 3.8 ns and may take 3.67"),
        ("<async>", "posedge $glbnet$phy$TRELLIS_IO_IN", 9, "pin to register takes 9 ns"),
        ("posedge $glbnet$phy$TRELLIS_IO_IN", "<async>", 9, "register to pin takes 9 ns"),
        ("posedge $glbnet$leds", "<async>", 9, None),
    ],
)
def test_a_path_to_or_from_a_pin_is_reported_and_held_to_its_budget(start, end, delay_ns, fault):
    clock = "posedge $glbnet$phy$TRELLIS_IO_IN"
    delays = dict.fromkeys([("<async>", "<async>"), ("<async>", clock), (clock, "<async>")], 1) | {
        (start, end): delay_ns
    }
    paths = [{"from": a, "to": b, "path": [{"delay": ns / 2}] * 2} for (a, b), ns in delays.items()]
    routed = {"fmax": {"phy": {"constraint": 60, "achieved": 99}}, "utilization": CELLS, "critical_paths": paths}
    report = Report.from_nextpnr(routed, part="", tools={}, pin_budget=PinBudget("phy", 1000 / 60, 5, 5))
    assert set(json.loads(report.to_json())["pin_paths"]) == {"pin to register", "register to pin", "pin to pin"}
    assert [fault in found for found in report.faults()] == [True] * bool(fault)


@pytest.mark.full
@pytest.mark.parametrize("name", CORES)
def test_each_core_meets_its_clock(name):
    report = build_core(CORES[name].make(), mhz=CORES[name].mhz, placer=CORES[name].placer).report
    assert min(clock.achieved_mhz for clock in report.clocks.values()) >= CORES[name].mhz
