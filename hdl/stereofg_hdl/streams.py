"""Payloads of the streams between cores."""

from collections.abc import Mapping

from amaranth.hdl import ShapeLike
from amaranth.lib import data, stream

from stereofg.parameters.limits import MAX_SIDE

SIZE_BITS = MAX_SIDE.bit_length()
PIXEL_PAIR = data.StructLayout({"left": 8, "right": 8})


def settings_stream(run_time_bits: Mapping[str, int]) -> stream.Signature:
    """One item a frame, ahead of its pixels: its size, and the run-time fields of a parameters object."""
    return stream.Signature(data.StructLayout({"width": SIZE_BITS, "height": SIZE_BITS, **run_time_bits}))


def image_stream(shape: ShapeLike) -> stream.Signature:
    """Items in raster order. `eol` marks the last of a line and `eof` the last of a frame."""
    return stream.Signature(data.StructLayout({"data": shape, "eol": 1, "eof": 1}))
