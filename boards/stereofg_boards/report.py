"""What a build achieved: the content of report.json."""

import json
import math
import re
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from stereofg.cli.console import print_table

# nextpnr gives this target to each clock that has no constraint. No real one is so slow, so it marks them.
UNCONSTRAINED_MHZ = 0.125

_PINS = "<async>"  # nextpnr's name for a path's end that no clock times
# nextpnr's delays stop at the pads, and leave out the clock tree. This much is kept for those: an estimate.
_PAD_RESERVE_NS = 3.0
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
class PinBudget:
    """What a chip that clocks the FPGA leaves of each period for the paths between them."""

    clock: str
    period_ns: float
    arrival_ns: float  # of its outputs, after the clock
    setup_ns: float  # of its inputs

    def limits(self) -> dict[tuple[str, str], tuple[str, float]]:
        """The name and the allowed delay of each kind of path, by the events at which nextpnr starts and ends it."""
        usable = self.period_ns - _PAD_RESERVE_NS
        return {
            (_PINS, self.clock): ("pin to register", usable - self.arrival_ns),
            (self.clock, _PINS): ("register to pin", usable - self.setup_ns),
            (_PINS, _PINS): ("pin to pin", usable - self.arrival_ns - self.setup_ns),
        }


@dataclass(frozen=True)
class PathTiming:
    allowed_ns: float
    achieved_ns: float


@dataclass(frozen=True)
class Report:
    """Figures after routing. `lut` counts every 4-input cell: logic, carry chains and distributed RAM."""

    part: str
    clocks: dict[str, ClockTiming]
    resources: dict[str, Usage]
    tools: dict[str, str]
    frames_per_second: dict[str, float] = field(default_factory=dict)  # by kind of work, at the required clocks
    pin_paths: dict[str, PathTiming] = field(default_factory=dict)  # the slowest of each kind

    @classmethod
    def from_nextpnr(
        cls, report: dict[str, Any], *, part: str, tools: dict[str, str], pin_budget: PinBudget | None = None
    ) -> Self:
        clocks = {_clock_name(net): _timing(**mhz) for net, mhz in report["fmax"].items()}
        resources = {name: Usage(**report["utilization"][cell]) for cell, name in _RESOURCES.items()}
        pin_paths = _pin_paths(report["critical_paths"], pin_budget) if pin_budget else {}
        return cls(part, clocks, resources, tools, pin_paths=pin_paths)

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
        for name, path in self.pin_paths.items():
            if path.achieved_ns > path.allowed_ns:
                faults.append(
                    f"the slowest path from {name} takes {path.achieved_ns:g} ns and may take {path.allowed_ns:g}:"
                    " try another --seed"
                )
        return faults

    def to_json(self) -> str:
        return json.dumps(asdict(self), indent=2) + "\n"

    def print(self) -> None:
        clocks = [(name, clock.required_mhz, clock.achieved_mhz) for name, clock in self.clocks.items()]
        print_table(("clock", "required MHz", "achieved MHz"), clocks)
        if self.pin_paths:
            paths = [(name, path.allowed_ns, path.achieved_ns) for name, path in self.pin_paths.items()]
            print_table(("path", "allowed ns", "achieved ns"), paths)
        resources = [(name, usage.used, usage.available) for name, usage in self.resources.items()]
        print_table((self.part, "used", "available"), resources)
        if self.frames_per_second:
            print_table(("work", "frames/s"), self.frames_per_second.items())


def _clock_name(event: str) -> str:
    return re.sub(r"^(posedge )?(\$glbnet\$)?|\$TRELLIS_IO_IN$", "", event)


def _pin_paths(paths: list[dict[str, Any]], budget: PinBudget) -> dict[str, PathTiming]:
    """Every design on such a chip has all three kinds, so one that is not found counts as endless."""
    delays = {
        (_clock_name(path["from"]), _clock_name(path["to"])): sum(step["delay"] for step in path["path"])
        for path in paths
    }
    return {
        name: PathTiming(round(allowed, 2), round(delays.get(ends, math.inf), 2))
        for ends, (name, allowed) in budget.limits().items()
    }


def _timing(constraint: float, achieved: float) -> ClockTiming:
    constrained = not math.isclose(constraint, UNCONSTRAINED_MHZ, rel_tol=0.01)
    return ClockTiming(
        round(constraint, 2) if constrained else None, math.floor(100 * achieved) / 100
    )  # rounding up could pass a miss
