"""The video core's registers as a C header."""

from textwrap import wrap

from stereofg.parameters.stereo import SUBPIXEL_BITS, UNKNOWN
from stereofg_hdl.video.register_file import Register
from stereofg_hdl.video.register_map import RegisterMap

_LINE_LENGTH = 120


def c_header(register_map: RegisterMap, module: str, credit: str) -> str:
    """Every name in it starts with that of the Verilog `module`."""
    prefix, offsets = module.upper(), register_map.offsets
    writes = (f"{{0x{offset:X},0x{value:X}}}," for offset, value in register_map.calibration_writes())
    lines = [
        f"/* The AXI4-Lite registers of {module}: 32-bit words, at offsets in bytes.",
        f" * {credit} */",
        f"#ifndef {prefix}_H",
        f"#define {prefix}_H",
        "",
        "#include <stdint.h>",
        "",
        "/* A disparity on m_axis has so many bits of fraction, unless it is unknown. */",
        f"#define {prefix}_FRACTION_BITS {SUBPIXEL_BITS}",
        f"#define {prefix}_UNKNOWN 0x{UNKNOWN:X}u",
        *(line for each in register_map.registers for line in _defines(prefix, each, offsets[each.name])),
        "",
        "/* The core starts with this calibration. These {offset, value} writes load it into another core that is",
        " * stopped, and that has the same width, lines and mesh_step. */",
        f"static const uint32_t {module}_calibration[][2] = {{",
        *wrap(" ".join(writes), _LINE_LENGTH, initial_indent="    ", subsequent_indent="    "),
        "};",
        "",
        "#endif",
    ]
    return "\n".join(lines) + "\n"


def _defines(prefix: str, register: Register, offset: int) -> list[str]:
    name = f"{prefix}_{register.name.upper()}"
    values = {"RESET": register.reset} | dict(zip(("MIN", "MAX"), register.limits or (), strict=False))
    return [
        "",
        f"/* {register.description} ({register.access.value}). */",
        f"#define {name}_OFFSET 0x{offset:02X}u",
        *(f"#define {name}_{kind} {value}u" for kind, value in values.items()),
    ]
