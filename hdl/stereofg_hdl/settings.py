"""Passing a frame's settings on to the stages of a core."""

from collections.abc import Sequence

from amaranth.hdl import Cat, Module, Signal
from amaranth.lib import stream

from stereofg_hdl.pipeline import register


def share_settings(m: Module, settings: stream.Interface, takers: Sequence[stream.Interface]) -> None:
    """Hold a frame's settings until each stage has finished the frame before, and taken the fields it needs."""
    offered, empty = Signal(len(takers)), Signal(init=1)
    m.d.comb += settings.ready.eq(empty)
    with m.If(empty):
        held = register(m, settings.payload, "held_settings")
        m.d.sync += [offered.eq(settings.valid.replicate(len(takers))), empty.eq(~settings.valid)]
    with m.Else():
        m.d.sync += [offered.eq(offered & ~Cat(taker.ready for taker in takers)), empty.eq(offered == 0)]
    for valid, taker in zip(offered, takers, strict=True):
        m.d.comb += [taker.valid.eq(valid), *(taker.payload[name].eq(held[name]) for name, _ in taker.payload.shape())]
