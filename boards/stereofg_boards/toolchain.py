"""From an Amaranth design to an ECP5 bitstream, with the YoWASP builds of Yosys, nextpnr and ecppack."""

import json
import logging
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from amaranth.build import Platform
from amaranth.hdl import Elaboratable

from stereofg.errors import DeviceError
from stereofg.media.drafts import replacing
from stereofg_boards.report import UNCONSTRAINED_MHZ, PinBudget, Report
from stereofg_hdl.cache import cached_build
from stereofg_hdl.yowasp import run_tool, tool_versions

log = logging.getLogger("stereofg.build")

# What each tool of Amaranth's flow does.
_STEPS = {"yosys": "synthesizing", "nextpnr-ecp5": "placing and routing", "ecppack": "packing the bitstream"}
_OPTIONS = {
    # Amaranth names an array's elements as in `column[1]`. Yosys 0.71's abc9 pass takes that for a bit, and may crash.
    "script_after_read": "rename -hide w:*]",
    "synth_opts": "-nowidelut",
    "nextpnr_opts": f"--freq {UNCONSTRAINED_MHZ} --timing-allow-fail --report nextpnr.json",
    "ecppack_opts": "--compress",
}


@dataclass(frozen=True)
class Build:
    """A design that met timing. Its `folder` also holds the logs: top.rpt from Yosys, and top.tim from nextpnr."""

    folder: Path
    report: Report

    @property
    def bitstream(self) -> Path:
        return self.folder / "top.bit"

    def copy_to(self, out: Path) -> "Build":
        """Put the bitstream, report.json and the logs in the folder `out`."""
        for name in ("top.bit", "top.rpt", "top.tim", "report.json"):
            with replacing(out / name) as draft:
                shutil.copyfile(self.folder / name, draft)
        return Build(out, self.report)


def build_bitstream(
    platform: Platform,
    top: Elaboratable,
    *,
    seed: int = 1,
    placer: str | None = None,
    frames_per_second: Mapping[str, float] = {},
    pin_budget: PinBudget | None = None,
    **overrides: Any,
) -> Build:
    """Build `top` for an ECP5 platform, or find it in the cache. `overrides` are Amaranth's, such as `add_preferences`.

    `placer` names one of nextpnr's other than its default.
    `frames_per_second` has the rates that the design gives at its required clocks, for the report.
    Raises `DeviceError` if a tool fails, if a clock misses timing or has no constraint, or if a path
    exceeds the `pin_budget`.
    """
    options = _OPTIONS | overrides
    options["nextpnr_opts"] += f" --seed {seed}" + (f" --placer {placer}" if placer else "")
    files = platform.prepare(top, "top", emit_src=False, verbose=True, **options).files
    versions = tool_versions(*_STEPS)
    folder = cached_build("bitstream", repr((versions, dict(files))), partial(_run_flow, files))

    report = Report.from_nextpnr(
        json.loads((folder / "nextpnr.json").read_text()), part=platform.device, tools=versions, pin_budget=pin_budget
    )
    report = replace(report, frames_per_second={work: round(rate, 2) for work, rate in frames_per_second.items()})
    with replacing(folder / "report.json") as draft:
        draft.write_text(report.to_json())
    if faults := report.faults():
        raise DeviceError(f"{'; '.join(faults)} (report.json and the slowest paths, in top.tim, are in {folder})")
    return Build(folder, report)


def _run_flow(files: dict[str, str], folder: Path) -> None:
    for name, content in files.items():
        (folder / name).write_text(content)
    commands = json.loads(files["build_top.json"])["commands"]
    for step, (tool, *arguments) in enumerate(commands, 1):
        log.info("%d/%d %s", step, len(commands), _STEPS[tool])
        try:
            run_tool(tool, arguments, folder)
        except DeviceError as error:
            raise DeviceError(f"{error} (its log is in {folder})") from None
    for bulky in ("top.json", "top.config", "top.svf"):
        (folder / bulky).unlink()
