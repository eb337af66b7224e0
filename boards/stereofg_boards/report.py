"""What a build achieved: the content of report.json."""

import json
import math
import re
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from stereofg.cli.console import print_table

# nextpnr gives this target to each clock that has no constraint. No real one is so slow, so it marks them.
UNCONSTRAINED_MHZ = 0.125

_RESOURCES = {"TRELLIS_COMB": "lut", "TRELLIS_FF": "flip_flop", "DP16KD": "block_ram", "MULT18X18D": "multiplier"}


@dataclass(frozen=True)
class ClockTiming:
    required_mhz: float | None  # None without a constraint
    achieved_mhz: float


@dataclass(frozen=True)
class Usage:
    used: int
    available: int


@dataclass(frozen=True)
class Report:
    """Figures after routing. `lut` counts every 4-input cell: logic, carry chains and distributed RAM."""

    part: str
    clocks: dict[str, ClockTiming]
    resources: dict[str, Usage]
    tools: dict[str, str]
    frames_per_second: dict[str, float] = field(default_factory=dict)  # by kind of work, at the required clocks

    @classmethod
    def from_nextpnr(cls, report: dict[str, Any], *, part: str, tools: dict[str, str]) -> Self:
        clocks = {
            re.sub(r"^\$glbnet\$|\$TRELLIS_IO_IN$", "", net): _timing(**mhz) for net, mhz in report["fmax"].items()
        }
        resources = {name: Usage(**report["utilization"][cell]) for cell, name in _RESOURCES.items()}
        return cls(part, clocks, resources, tools)

    def faults(self) -> list[str]:
        """Why the bitstream must not be used, with a remedy for each reason."""
        faults = [] if self.clocks else ["the design has no clock left: connect its outputs to pins"]
        for name, clock in self.clocks.items():
            if clock.required_mhz is None:
                faults.append(f"clock {name} has no constraint: give it a FREQUENCY preference")
            elif clock.achieved_mhz < clock.required_mhz:
                faults.append(
                    f"clock {name} reaches {clock.achieved_mhz:g} MHz and needs {clock.required_mhz:g}:"
                    " try another --seed or a smaller design"
                )
        return faults

    def to_json(self) -> str:
        return json.dumps(asdict(self), indent=2) + "\n"

    def print(self) -> None:
        clocks = [(name, clock.required_mhz, clock.achieved_mhz) for name, clock in self.clocks.items()]
        print_table(("clock", "required MHz", "achieved MHz"), clocks)
        resources = [(name, usage.used, usage.available) for name, usage in self.resources.items()]
        print_table((self.part, "used", "available"), resources)
        if self.frames_per_second:
            print_table(("work", "frames/s"), self.frames_per_second.items())


def _timing(constraint: float, achieved: float) -> ClockTiming:
    constrained = not math.isclose(constraint, UNCONSTRAINED_MHZ, rel_tol=0.01)
    return ClockTiming(
        round(constraint, 2) if constrained else None, math.floor(100 * achieved) / 100
    )  # rounding up could pass a miss
