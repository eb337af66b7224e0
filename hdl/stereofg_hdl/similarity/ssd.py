"""Sums of squared differences: down a patch's column as its pixels come, and then across five columns."""

from collections.abc import Sequence

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from stereofg.parameters.similarity import PATCH, SSD_BITS
from stereofg_hdl.pipeline import delay, register

_SQUARE_BITS = (255**2).bit_length()
COLUMN_SSD_BITS = (PATCH * 255**2).bit_length()
PATCH_SUM_CLOCKS = 3


def _folded_row(bits: Value) -> Value:
    """d (d + 8 u), where d is the radix-4 Booth digit of the lowest three `bits`, and u is the number above it.

    A number 4 u + d has the square 16 u^2 + d (d + 8 u), so these rows add up to the square, each 4 bits above the
    last. Where d is negative, u is one more than the bits above it, so that -u is their complement.
    """
    carry, low, negative, above = bits[0], bits[1], bits[2], bits[3:]
    is_one, is_two = carry ^ low, (carry == low) & (low != negative)
    factor = Mux(negative, ~above, above).as_signed()
    product = Mux(is_one, factor, 0) | Mux(is_two, factor << 1, 0)
    return Cat(is_one, 0, is_two, product).as_signed()


def _add_above(low: Value, high: Value, shift: int) -> Value:
    """`low + (high << shift)`, with no carry chain under the bits that only `low` has."""
    return Cat(low[:shift], low[shift:].as_signed() + high).as_signed()


def _square_in_logic(m: Module, difference: Value, name: str) -> Value:
    """2 clocks later. A fifth row would lie wholly above the square's 16 bits."""
    rows = [_folded_row(Cat(0, difference)[digit:]) for digit in (0, 2, 4, 6)]
    low = register(m, _add_above(rows[0], rows[1], 4), f"{name}_low")
    high = register(m, _add_above(rows[2], rows[3], 4), f"{name}_high", bits=_SQUARE_BITS - 8)
    return register(m, _add_above(low, high, 8), name, bits=_SQUARE_BITS)


def _square_in_multiplier(m: Module, difference: Value, name: str) -> Value:
    """2 clocks later. The first is for the way to the multiplier, which may lie far off."""
    factor = register(m, difference, f"{name}_factor")
    return register(m, factor * factor, name, bits=_SQUARE_BITS)


class ColumnSsds(wiring.Component):
    """For each of several columns, the SSD between its latest five pixels and five reference pixels.

    It is a transposed filter: each pixel meets all five references at once, and the partial sums move on. A column
    has five squarers. `multipliers` says, for each column, how many of them are multipliers and not logic.

    Ports
        pixels: one for each column, on every clock.
        reference: with `pixels`: they are also the newest of the references.
        ssds: one for each column.

    Latency: LATENCY clocks. It cannot stall.
    """

    LATENCY = 4

    def __init__(self, multipliers: Sequence[int]) -> None:
        self.multipliers = multipliers
        inputs = {"pixels": In(data.ArrayLayout(8, len(multipliers))), "reference": In(1)}
        super().__init__({**inputs, "ssds": Out(COLUMN_SSD_BITS).array(len(multipliers))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        for column, (pixel, multipliers) in enumerate(zip(self.pixels, self.multipliers, strict=True)):
            references = Signal(data.ArrayLayout(8, PATCH), name=f"references_{column}", reset_less=True)
            with m.If(self.reference):
                m.d.sync += references.eq(Cat(references[1:], pixel))
            total = 0
            for row, reference in enumerate(references):
                name = f"{column}_{row}"
                difference = register(m, pixel - reference, f"difference_{name}")
                squarer = _square_in_multiplier if row < multipliers else _square_in_logic
                square = squarer(m, difference, f"square_{name}")
                total = register(m, total + square, f"total_{name}", bits=((row + 1) * 255**2).bit_length())
            m.d.comb += self.ssds[column].eq(total)
        return m


def patch_sums(m: Module, columns: Sequence[Value]) -> list[Value]:
    """The sum of every five consecutive `columns`, of which there is an even number, PATCH_SUM_CLOCKS later.

    Two neighboring patches share four columns, so each takes two adders and not four.
    """
    pairs = {x: register(m, columns[x] + columns[x + 1], f"pair_{x}") for x in range(1, len(columns) - 1, 2)}
    sums: list[Value] = []
    for x in range(1, len(columns) - PATCH + 1, 2):
        shared = register(m, pairs[x] + pairs[x + 2], f"shared_{x}")
        for side in (x - 1, x + 4):
            outer = delay(m, columns[side], 2, f"outer_{side}")
            sums.append(register(m, shared + outer, f"patch_{len(sums)}", bits=SSD_BITS))
    return sums
