"""Sums over a square window that is clipped at the frame, as running sums down and then across."""

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from stereofg_hdl.memories import READ_CLOCKS, LineRam, Ram
from stereofg_hdl.pipeline import delay, register
from stereofg_hdl.scheduler import position


class WindowSums(wiring.Component):
    """The `window` by `window` sums of `count` images at once, whose values are at most `most`.

    Each column's sum loses its low `shift` bits before the columns are added.

    Ports
        at: the position, from a `LineScheduler` with this `interleave` and at least this `spacing`.
        entering, leaving: for each image, the values that enter and leave the window's column, `lead` clocks after
            `at`. They are 0 outside the frame. So the sums on line y are of the window whose last line is y.
        total: for each image, the sum around `at.x`.

    Latency: `latency` clocks from `at`. It takes a pixel on every clock, and cannot stall. Memory: a line of sums.
    """

    lead = 1

    def __init__(self, count: int, *, most: int, window: int, shift: int, max_width: int, interleave: int = 1) -> None:
        self.most, self.window, self.shift, self.interleave = most, window, shift, interleave
        self.max_width, self.reach = max_width, window // 2
        self.largest = window * (window * most >> shift)
        self.latency = READ_CLOCKS + self.reach * interleave + 4
        self.spacing = max(READ_CLOCKS + 2, self.reach + 1)
        values = In(range(most + 1)).array(count)
        total = Out(range(self.largest + 1)).array(count)
        super().__init__({"at": In(position(max_width)), "entering": values, "leaving": values, "total": total})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        merging = delay(m, self.at, READ_CLOCKS - 1, "merging")
        summed = delay(m, merging, 2, "summed")
        columns = self._sum_down(m, merging, summed)
        self._sum_across(m, summed, [column[self.shift :] for column in columns])
        return m

    def _sum_down(self, m: Module, merging: Value, summed: Value) -> list[Value]:
        bits = (self.window * self.most).bit_length()
        m.submodules.line = line = LineRam(bits * len(self.total), depth=self.max_width)
        columns = []
        for n, (entering, leaving) in enumerate(zip(self.entering, self.leaving, strict=True)):
            change = register(m, entering - leaving, f"change_{n}")
            above = register(m, Mux(merging.top, 0, line.read_data.word_select(n, bits)), f"above_{n}")
            columns.append(register(m, above + change, f"column_{n}", bits=bits))
        m.d.comb += [line.read_address.eq(self.at.x), line.write_address.eq(summed.x)]
        m.d.comb += [line.write_data.eq(Cat(columns)), line.write_enable.eq(summed.valid)]
        return columns

    def _sum_across(self, m: Module, at: Value, columns: list[Value]) -> None:
        """A window's sum is the difference of two prefix sums, which wrap around and so never need clearing.

        At the end of a line the leading one is held, and at its start the trailing one: that clips the window.
        """
        bits, reach, step = len(self.total[0]), self.reach, self.interleave
        m.submodules.history = history = Ram(bits * len(columns), address_bits=(self.window * step).bit_length())
        now = Signal.like(history.write_address, reset_less=True)
        m.d.sync += now.eq(now + 1)

        inside = at.x >= reach
        follow = register(m, at.valid & (inside | at.eol), "follow")
        back = Signal.like(now, reset_less=True)  # clocks from the leading to the trailing prefix, less one
        with m.Switch(at.x):
            for x in range(min(reach, self.max_width)):
                with m.Case(x):
                    m.d.sync += back.eq((reach + 1 + x) * step - 1)
            with m.Default():
                m.d.sync += back.eq(self.window * step - 1)
        trailing = register(m, now - delay(m, back, reach * step - 1, "back"), "trailing", bits=len(now))

        prefixes = [Signal(bits, name=f"prefix_{n}", reset_less=True) for n in range(len(columns))]
        m.d.comb += [history.write_address.eq(now), history.write_data.eq(Cat(prefixes))]
        m.d.comb += history.read_address.eq(trailing)
        for n, (column, prefix) in enumerate(zip(columns, prefixes, strict=True)):
            leading = Signal(bits, name=f"leading_{n}", reset_less=True)
            m.d.sync += prefix.eq(delay(m, prefix, step - 1, f"prefix_{n}") + column)
            m.d.sync += leading.eq(Mux(follow, prefix, delay(m, leading, step - 1, f"leading_{n}")))
            total = register(m, leading - history.read_data.word_select(n, bits), f"sum_{n}", bits=bits)
            m.d.comb += self.total[n].eq(total)
