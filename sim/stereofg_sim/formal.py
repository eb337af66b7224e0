"""Proving that a block keeps a property in every state that it can reach, with the model checker in Yosys's ABC."""

import os
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from amaranth.back import rtlil
from amaranth.hdl import Array, Cat, ClockDomain, Module, Mux, ShapeLike, Signal, Value, ValueLike
from amaranth.lib import stream, wiring
from amaranth.sim import Simulator, SimulatorContext

from stereofg_hdl.yosys import run_yosys

_CLOCK_SECONDS = 1e-8  # in a waveform
_SECONDS = 600  # after which the checker gives up
_TO_AIGER = "read_rtlil design.il; prep -flatten; memory_map; opt; techmap; dffunmap; aigmap; setundef -zero; opt_clean"
# Property-directed reachability finds an invariant by itself, so a proof needs to know nothing of a block's inside.
# Yosys's `abc` wants its own netlist back, which `&get` and `&put` keep aside.
_ABC_SCRIPT = (
    f"&get -n\nread_aiger design.aig\ndc2\npdr -T {_SECONDS}\nwrite_status status\nwrite_cex -a trace.aiw\n&put\n"
)


class ProofFailure(AssertionError):
    """A property can be broken, or the checker gave up."""


class Proof:
    """A `block` in the domain `sync`, under a reset and inputs that may do anything on any clock.

    Add logic to `m`, state what must `never` happen, and then `run`. There are no assumptions, which could contradict
    each other and prove anything: stimulus is made legal by logic, as in `source`.
    """

    def __init__(self, block: wiring.Component) -> None:
        self.m = Module()
        self.m.domains.sync = sync = ClockDomain()
        self.m.submodules.block = block
        self._clock, self._inputs = sync.clk, [sync.rst]
        self._violations: list[tuple[str, ValueLike]] = []

    def anything(self, shape: ShapeLike = 1) -> Signal:
        """A value that is chosen anew on every clock."""
        chosen = Signal(shape, name=f"anything_{len(self._inputs)}")
        self._inputs.append(Value.cast(chosen))
        return chosen

    def past(self, value: Value) -> Signal:
        """`value` a clock ago, or 0 after a reset."""
        held = Signal(len(value), name="past")
        self.m.d.sync += held.eq(value)
        return held

    def never(self, what: str, happens: ValueLike, *, for_more_than: int = 0) -> None:
        """`happens` is never true, or never `for_more_than` so many clocks in a row."""
        clocks = Signal(range(for_more_than + 1))
        self.m.d.sync += clocks.eq(Mux(happens, clocks + 1, 0))
        self._violations.append((what, happens & (clocks == for_more_than)))

    def source(self, port: stream.Interface, item: ValueLike) -> Value:
        """Offer `item` to `port` at any time, and hold it until it is taken. Returns a strobe for each new offer."""
        waiting, offer = self.past(port.valid & ~port.ready), self.anything()
        held = self.past(Value.cast(port.payload))
        self.m.d.comb += [port.valid.eq(waiting | offer), port.payload.eq(Mux(waiting, held, item))]
        return offer & ~waiting

    def sink(self, port: stream.Interface, *, may_take: ValueLike = 1) -> Value:
        """Take from `port` at any time, which must hold what it offers. Returns a strobe for each transfer."""
        payload = Value.cast(port.payload)
        self.m.d.comb += port.ready.eq(self.anything() & may_take)
        changed = ~port.valid | (payload != self.past(payload))
        self.never("an item is withdrawn or changed", self.past(port.valid & ~port.ready) & changed)
        return port.valid & port.ready

    def run(self) -> None:
        """Return if every property holds for ever. Otherwise raise `ProofFailure`, naming one that does not.

        If `$STEREOFG_WAVES` names a folder, counterexample.vcd in it shows how that happens.
        """
        violations = Signal(len(self._violations))
        self.m.d.comb += violations.eq(Cat(happens for _, happens in self._violations))
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "design.il").write_text(rtlil.convert(self.m, ports=[self._clock, *self._inputs, violations]))
            (folder / "check.abc").write_text(_ABC_SCRIPT)
            run_yosys(f"{_TO_AIGER}; write_aiger -zinit -map design.aim design.aig; abc -script check.abc", folder)
            verdict, *details = (folder / "status").read_text().splitlines()[0].split()
            if verdict == "snl_SAT" and (waves := os.environ.get("STEREOFG_WAVES")):
                Path(waves).mkdir(parents=True, exist_ok=True)
                self._replay(folder, Path(waves, "counterexample.vcd"))
        if verdict == "snl_SAT":
            raise ProofFailure(f"{self._violations[int(details[2])][0]}, on clock {details[3]}")
        if verdict != "snl_UNSAT":
            raise ProofFailure(f"the model checker gave up after {_SECONDS} s: try a smaller block")

    def _replay(self, folder: Path, waves: Path) -> None:
        """The trace has a line of the initial state, and then one for each clock, with a digit for each input bit."""
        inputs = {signal.name: signal for signal in self._inputs}
        wires = [line.split() for line in (folder / "design.aim").read_text().splitlines()]
        bits = {int(n): inputs[name][int(bit)] for kind, n, bit, name in wires if kind == "input" and name in inputs}

        async def drive(context: SimulatorContext) -> None:
            for digits in (folder / "trace.aiw").read_text().partition("#")[0].split()[1:]:
                for n, bit in bits.items():
                    context.set(bit, int(digits[n]))
                await context.tick()

        simulator = Simulator(self.m)
        simulator.add_clock(_CLOCK_SECONDS)
        simulator.add_testbench(drive)
        with simulator.write_vcd(str(waves)):
            simulator.run()


# From the input's payload and a strobe for a new one: the output items that it makes due, and whether it does.
Conversion = Callable[[Module, Value, Value], tuple[Sequence[Value], Value]]


def unchanged(m: Module, payload: Value, new: Value) -> tuple[Sequence[Value], Value]:
    return [Value.cast(payload)], new


def prove_stream_contract(
    block: wiring.Component, *, capacity: int, latency: int, conversion: Conversion = unchanged
) -> None:
    """Prove that `block` passes the items of its stream `i` to `o`, under any idling, back-pressure and reset.

    It holds what it offers until that is taken. It loses, invents, changes and reorders nothing. It is never more than
    `capacity` items behind what has been offered to it, and offers the next within `latency` clocks, without waiting
    for `ready`. Raises `ProofFailure` otherwise.
    """
    proof = Proof(block)
    m = proof.m
    new = proof.source(block.i, proof.anything(len(Value.cast(block.i.payload))))
    items, become_due = conversion(m, block.i.payload, new)
    # The output is judged a clock late, so that an item which passes straight through is due by then.
    taken = proof.past(proof.sink(block.o))
    offered, payload = proof.past(block.o.valid), proof.past(Value.cast(block.o.payload))

    due = Signal(range(capacity + len(items) + 1))
    m.d.sync += due.eq(due - taken + Mux(become_due, len(items), 0))
    proof.never("an item is invented", offered & (due == 0))
    proof.never("more items are due than its capacity", due > capacity)
    blocked = proof.past(block.i.valid & ~block.i.ready)
    proof.never("the block stalls", ((due != 0) | blocked) & ~offered, for_more_than=latency)

    # One item, which may be any, is followed through. What holds for it holds for all.
    following, ahead, expected = Signal(), Signal.like(due), Signal.like(payload)
    which = proof.anything(range(len(items)))
    with m.If(~following & become_due & proof.anything() & (which < len(items))):
        m.d.sync += [following.eq(1), ahead.eq(due - taken + which), expected.eq(Array(items)[which])]
    with m.If(following & taken):
        m.d.sync += [following.eq(ahead != 0), ahead.eq(ahead - 1)]
    proof.never("an item is wrong or out of order", following & offered & (ahead == 0) & (payload != expected))
    proof.run()
