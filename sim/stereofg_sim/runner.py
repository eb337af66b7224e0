"""Running a module of cocotb tests against an Amaranth component."""

import os
import pickle
import re
import shutil
import tempfile
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from amaranth.hdl import UnusedElaboratable
from amaranth.lib import wiring
from cocotb_tools.runner import get_runner

from stereofg_hdl.yosys import to_rtlil
from stereofg_sim.simulators import TOP, WAVES_FILE, choose_simulator, compile_design

_LOG_LINES = 30


class BenchFailure(AssertionError):
    """A cocotb test failed or was skipped, or none ran."""


@dataclass(frozen=True)
class Bench:
    """The cocotb tests of `module`, and the design that they test.

    `design` makes the component and must pickle: a class, or a `functools.partial` of one. `tests` is a regular
    expression that picks tests by name. `simulator` is a preference: Icarus starts at once, Verilator runs faster.
    `full` marks a long bench. `library` returns the RTLIL of modules that the design instantiates.
    """

    name: str
    module: str
    design: Callable[[], wiring.Component]
    tests: str | None = None
    simulator: str = "verilator"
    full: bool = False
    library: Callable[[], str] = str

    def run(self, report: ElementTree.Element | None = None) -> int:
        """Build, run, and return the number of tests, all of which passed. Otherwise raise `BenchFailure`.

        Either way, each test's JUnit `testcase` is appended to `report`.
        """
        simulator = choose_simulator(self.simulator)
        waves = os.environ.get("STEREOFG_WAVES")
        build = compile_design(simulator, to_rtlil(self.design(), TOP) + self.library(), waves=bool(waves))
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            self._simulate(simulator, build, folder, waves=bool(waves))
            if waves and (folder / WAVES_FILE).exists():
                Path(waves).mkdir(parents=True, exist_ok=True)
                # cocotb tells Icarus to write FST, whatever the file is called.
                shutil.move(
                    folder / WAVES_FILE, Path(waves, f"{self.name}.{'fst' if simulator == 'icarus' else 'vcd'}")
                )
            return self._judge(folder, report)

    def _simulate(self, simulator: str, build: Path, folder: Path, *, waves: bool) -> None:
        (folder / "design.pickle").write_bytes(pickle.dumps(self.design))
        runner = get_runner(simulator)
        runner.log.disabled = True
        with suppress(SystemExit, RuntimeError):  # cocotb's ways to report a failure; the results file says more
            runner.test(
                test_module=self.module,
                hdl_toplevel=TOP,
                hdl_toplevel_lang="verilog",
                build_dir=build,
                test_dir=folder,
                test_filter=self.tests,
                seed=os.environ.get("STEREOFG_SEED", 1),
                waves=waves,
                # Rewriting the assertions of every imported library would take longer than most benches.
                extra_env={"COCOTB_REWRITE_ASSERTION_FILES": f"{self.module.rpartition('.')[2]}.py"},
                results_xml=str(folder / "results.xml"),
                log_file=folder / "log",
            )

    def _judge(self, folder: Path, report: ElementTree.Element | None) -> int:
        results = folder / "results.xml"
        cases = list(ElementTree.parse(results).iter("testcase")) if results.exists() else []
        if report is not None:
            report.extend(cases)
        bad = [case for case in cases if any(child.tag in ("failure", "error", "skipped") for child in case)]
        if cases and not bad:
            return len(cases)
        verdict = f"{len(bad)} of {len(cases)} tests did not pass" if cases else "no cocotb test ran"
        names = ", ".join(str(case.get("name")) for case in bad)
        lines = (folder / "log").read_text(errors="replace").splitlines()
        first = next((n for n, line in enumerate(lines) if re.search(r" failed$|^Traceback", line)), 0)
        log = [line.strip() for line in lines[first : first + _LOG_LINES]]
        raise BenchFailure("\n".join([f"{self.name}: {verdict}", names, *log]))


@cache
def design() -> Any:
    """Inside the simulator: a twin of the component under test, from which to read parameters and port shapes."""
    warnings.simplefilter("ignore", UnusedElaboratable)
    return pickle.loads(Path("design.pickle").read_bytes())()
