"""A table that is read between its entries. The rectifier keeps both its mesh and its lines in one."""

from itertools import product

import numpy as np
from amaranth.hdl import Module, Mux, Shape, Signal, Value, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2
from numpy.typing import NDArray

from stereofg.parameters.rectifier import guard_bits
from stereofg_hdl.memories import Ram
from stereofg_hdl.pipeline import delay, register

_ADDRESS_CLOCKS = 4
_FETCH_CLOCKS = _ADDRESS_CLOCKS + 2
_BLEND_CLOCKS = 3


def table_write(value: data.ArrayLayout, rows: int, cols: int) -> data.StructLayout:
    return data.StructLayout({"enable": 1, "row": range(rows), "col": range(cols), "value": value})


class BilinearTable(wiring.Component):
    """Interpolates as `stereofg.backends.golden.rectifier.interpolate` does, at a new position on every clock.

    `init` gives the table's shape, (rows, cols, channels), its integer type and its first content. It has an even
    number of rows, and the first follows the last, so that it can serve as a ring of lines. There is a RAM for each
    parity of row and column, and so the four neighbours of a position are read at once.

    Ports
        write: stores an entry, which takes 2 clocks.
        x, y: a position, with `fraction_bits`. The table is read READ_CLOCKS later.
        value: each channel at that position, LATENCY clocks later.
    """

    READ_CLOCKS = _ADDRESS_CLOCKS
    LATENCY = _FETCH_CLOCKS + 2 * _BLEND_CLOCKS

    def __init__(self, init: NDArray[np.integer], *, fraction_bits: int) -> None:
        self._init, self._bits = init, fraction_bits
        rows, cols, channels = init.shape
        self._value = data.ArrayLayout(Shape(8 * init.itemsize, signed=init.dtype.kind == "i"), channels)
        self._pitch = -(-cols // 2)  # words from one row of a bank to the next
        super().__init__(
            {
                "write": In(table_write(self._value, rows, cols)),
                "x": In(range(cols << fraction_bits)),
                "y": In(range(rows << fraction_bits)),
                "value": Out(self._value),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        cols, x_weight = self._neighbours(m, self.x, "col")
        rows, y_weight = self._neighbours(m, self.y, "row")
        rows = [Mux(rows[0] == len(self._init) // 2, 0, rows[0]), rows[1]]
        starts = [self._row_start(m, register(m, row, "wrapped_row")) for row in rows]
        cols = [delay(m, col, 2, "col") for col in cols]
        words = self._read_banks(m, [register(m, start + col, "address") for start, col in product(starts, cols)])

        # A weight is needed on the second clock of its blend, and is a clock old already.
        x_weight = delay(m, x_weight, _FETCH_CLOCKS, "x_weight")
        y_weight = delay(m, y_weight, _FETCH_CLOCKS + _BLEND_CLOCKS, "y_weight")
        guard = guard_bits(self._value.elem_shape.width, self._bits)
        for channel, result in enumerate(self.value):
            even_row, odd_row = (
                self._blend(m, even[channel], odd[channel], x_weight, guard) for even, odd in (words[:2], words[2:])
            )
            m.d.comb += result.eq(self._blend(m, even_row, odd_row, y_weight, -guard))
        return m

    def _neighbours(self, m: Module, position: Value, name: str) -> tuple[list[Value], Value]:
        """A position's even and odd neighbour, as indices into their banks, and the weight of the odd one."""
        fraction, whole = position[: self._bits], position >> self._bits
        # A position with no fraction has one neighbour. Stepping to a second could leave the table.
        even, odd = (whole + fraction.any())[1:], whole[1:]
        weight = Mux(whole[0], 2**self._bits - fraction, fraction)
        indices = [register(m, even, f"even_{name}"), register(m, odd, f"odd_{name}")]
        return indices, register(m, weight, f"{name}_weight", bits=self._bits + 1)

    def _row_start(self, m: Module, row: Value) -> Value:
        """`row` times the pitch, as a sum of shifts, on which no tool spends a multiplier."""
        shifts = [row << bit for bit in range(self._pitch.bit_length()) if self._pitch >> bit & 1]
        return register(m, sum(shifts), "row_start", bits=(len(self._init) // 2 * self._pitch).bit_length())

    def _read_banks(self, m: Module, addresses: list[Value]) -> list[data.View]:
        write = register(m, self.write, "write")
        write_address = register(m, self._row_start(m, self.write.row >> 1) + (write.col >> 1), "write_address")
        write_data = register(m, write.value, "write_data")
        padded = np.pad(self._init, ((0, 0), (0, self._init.shape[1] % 2), (0, 0)))
        words = []
        for (row, col), address in zip(product(range(2), repeat=2), addresses, strict=True):
            entries = padded[row::2, col::2].astype(padded.dtype.newbyteorder("<"), order="C")
            init = entries.view(f"<u{self._value.size // 8}").ravel().tolist()
            bank = Ram(self._value.size, address_bits=max(1, ceil_log2(len(init))), depth=len(init), init=init)
            m.submodules[f"bank_{row}{col}"] = bank
            chosen = write.enable & ((write.row & 1) == row) & ((write.col & 1) == col)
            m.d.comb += [bank.write_enable.eq(register(m, chosen, "chosen")), bank.write_address.eq(write_address)]
            m.d.comb += [bank.write_data.eq(write_data), bank.read_address.eq(address)]
            words.append(self._value(register(m, bank.read_data, "word")))
        return words

    def _blend(self, m: Module, even: Value, odd: Value, weight: Value, more_bits: int) -> Value:
        """From `even` towards `odd` by `weight`, rounded to `more_bits` of fraction beyond theirs."""
        dropped = self._bits - more_bits
        difference = Signal(signed(len(even) + 1), reset_less=True)
        m.d.sync += difference.eq(odd - even)
        base = register(m, (register(m, even, "even") << self._bits) + 2**dropped // 2, "base")
        scaled = register(m, difference * weight, "scaled")
        blended = Signal(Shape(len(even) + more_bits, even.shape().signed), reset_less=True)
        m.d.sync += blended.eq((base + scaled) >> dropped)
        return blended
