"""An example bench in plain Verilog for an exported video core, with its stimulus and the golden model's answer."""

import re
from importlib.resources import files

import numpy as np

from stereofg.backends.device.selftest import textured_request
from stereofg.backends.golden.rectifier import rectify, source_positions
from stereofg.backends.golden.stereo import match
from stereofg.errors import InputError
from stereofg.parameters.arrays import Array, Bytes
from stereofg.parameters.rectifier import POSITION_BITS, VIEWS, RectifierParameters
from stereofg_hdl.video.core import VideoCore

_LEAST_WIDTH = 3  # the bench drops a line's second pixel, which must not be its last


def example_bench(core: VideoCore, module: str) -> dict[str, str]:
    """The text of each file, by name, for `core` exported as `module`."""
    stereo, rig = core.stereo.parameters, core.rectifier.parameters
    if rig.width < _LEAST_WIDTH:
        raise InputError(f"the example bench needs frames that are {_LEAST_WIDTH} pixels wide or more")
    values = {
        "MODULE": module,
        **{each.name: each.reset for each in core.register_map.registers},
        **{f"{name.upper()}_OFFSET": f"'h{offset:02X}" for name, offset in core.register_map.offsets.items()},
        "address_bits": len(core.bus.awaddr),
        "skew": core.skew // 2,
    }
    template = (files(__package__) / "example_bench.v").read_text("utf-8")
    scene = textured_request(rig.output_height, rig.width, stereo, None)
    raw = {view: _distort(getattr(scene, view), rig, view) for view in VIEWS}
    left, right = (rectify(raw[view], rig, view) for view in VIEWS)
    return {
        "bench.v": re.sub(r"@(\w+)@", lambda name: str(values[name[1]]), template),
        **{f"{view}.hex": _hex_lines(raw[view]) for view in VIEWS},
        "expected.hex": _hex_lines(match(left, right, stereo)),
    }


def _distort(image: Bytes, rig: RectifierParameters, view: str) -> Bytes:
    """A raw view that rectifies to about `image`, so that there are matches to find."""
    x, y = ((position + 2**POSITION_BITS // 2) >> POSITION_BITS for position in source_positions(rig, view))
    raw = np.full((rig.height, rig.width), image.mean(), np.uint8)
    raw[y, x] = image
    return raw


def _hex_lines(values: Array) -> str:
    return "".join(f"{value:0{2 * values.itemsize}x}\n" for value in values.ravel().tolist())
