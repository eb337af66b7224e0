"""Pieces of a datapath. Its registers have no reset, which keeps that net small: a valid flag beside them has one."""

from amaranth.hdl import Module, Mux, Signal, Value, ValueLike


def register(m: Module, value: ValueLike, name: str, *, bits: int | None = None) -> Signal:
    """`value` a clock later, cut to `bits` if given. Inside `m.If`, the condition is the clock enable."""
    held = Signal.like(value, name=name, reset_less=True) if bits is None else Signal(bits, name=name, reset_less=True)
    m.d.sync += held.eq(value)
    return held


def delay(m: Module, value: ValueLike, clocks: int, name: str) -> Value:
    """`value` after a chain of `clocks` registers."""
    for stage in range(clocks):
        value = register(m, value, f"{name}_{stage + 1}")
    return value


def delay_flag(m: Module, flag: ValueLike, clocks: int, name: str) -> Value:
    """As `delay`, for a valid flag: a reset clears the whole chain."""
    if clocks == 0:
        return flag
    chain = Signal(clocks, name=name)
    m.d.sync += chain.eq(chain << 1 | flag)
    return chain[-1]


def less(a: Value, b: Value) -> Value:
    """`a < b`, as the sign of the difference: Yosys makes that one carry chain, and may add logic to a comparison."""
    return (a - b)[-1]


def lesser(a: Value, b: Value) -> Value:
    return Mux(less(b, a), b, a)
