"""The video core's registers: the one definition behind its gateware and its C header."""

from dataclasses import dataclass

import numpy as np

from stereofg.parameters import StereoParameters
from stereofg.parameters.rectifier import VIEWS
from stereofg_hdl.video.framing import FAULTS
from stereofg_hdl.video.rectifier import Rectifier
from stereofg_hdl.video.register_file import WINDOW_OFFSET, WORD_BYTES, Access, Register

IDENTITY = int.from_bytes(b"SFGV", "little")

_STEREO_SETTINGS = {
    "disparities": "How many disparities are searched",
    "uniqueness": "The least lead of the best cost over the next best",
    "max_cost": "The most that the best match may cost",
    "texture": "The least sum of the gradient over the window",
    "tolerance": "Pixels by which the left and the right view's matches may differ",
    "step_penalty": "Semi-global: the cost of a change of one disparity",
    "jump_penalty": "Semi-global: the cost of a greater change",
    "edge_step_penalty": "Semi-global: the cost of a change of one disparity across an edge",
    "edge_jump_penalty": "Semi-global: the cost of a greater change across an edge",
    "edge": "Semi-global: a change of more gray levels than this is an edge",
}


@dataclass(frozen=True)
class RegisterMap:
    """Knot (`row`, `col`) of view v is word `(row << knot_col_bits | col) << 1 | v` of the register file's window."""

    stereo: StereoParameters
    rectifier: Rectifier

    @property
    def registers(self) -> list[Register]:
        return [
            Register("identity", Access.CONSTANT, "The bytes SFGV", IDENTITY),
            Register(
                "enable", Access.SETTING, "0 finishes the frame under way as unknown, and drops the input", 1, (0, 1)
            ),
            Register("busy", Access.STATUS, "1 while a frame is being rectified. Stopped means enable and busy are 0"),
            *self._stereo_settings(),
            Register("frames", Access.COUNTER, "Frames sent"),
            Register("damaged_frames", Access.COUNTER, "Frames that were cut to unknown by a fault or by a stop"),
            *(
                Register(f"{view}_{fault}", Access.COUNTER, f"{description}, on the {view}")
                for view in VIEWS
                for fault, description in FAULTS.items()
            ),
            Register("lines", Access.CONSTANT, "Raw lines that a rectified one can draw on", self.rectifier.lines),
            Register("mesh_step", Access.CONSTANT, "Pixels between knots", self.rectifier.parameters.step),
            *self._geometry(),
        ]

    @property
    def offsets(self) -> dict[str, int]:
        return {each.name: WORD_BYTES * number for number, each in enumerate(self.registers)}

    @property
    def knot_col_bits(self) -> int:
        return (self.rectifier.parameters.mesh.shape[2] - 1).bit_length()

    @property
    def window_words(self) -> int:
        return len(VIEWS) * self.rectifier.knot_rows << self.knot_col_bits

    def calibration_writes(self) -> list[tuple[int, int]]:
        """The (offset, value) writes that load this rig into a stopped core of the same width, lines and mesh step."""
        offsets, mesh = self.offsets, self.rectifier.parameters.mesh
        writes = [(offsets[each.name], each.reset) for each in self._geometry()]
        for (view, row, col), knot in np.ndenumerate(mesh.astype("<i2", order="C").view("<u4")[..., 0]):
            writes.append((WINDOW_OFFSET + WORD_BYTES * ((row << self.knot_col_bits | col) << 1 | view), int(knot)))
        return writes

    def _stereo_settings(self) -> list[Register]:
        limits = {name: (0, 2**bits - 1) for name, bits in self.stereo.RUN_TIME_BITS.items()}
        limits["disparities"] = 1, self.stereo.disparities
        return [
            Register(name, Access.SETTING, _STEREO_SETTINGS[name], getattr(self.stereo, name), limits[name])
            for name in limits
        ]

    def _geometry(self) -> list[Register]:
        built, rig = self.rectifier, self.rectifier.parameters
        tallest, lead, lines = built.max_output_height, built.first_lead, built.lines
        return [
            Register("width", Access.GUARDED, "Pixels in a line", rig.width, (1, rig.width)),
            Register("height", Access.GUARDED, "Lines in a raw frame", rig.height, (1, rig.height)),
            Register("output_height", Access.GUARDED, "Lines in a rectified frame", rig.output_height, (1, tallest)),
            Register(
                "lead", Access.GUARDED, "Rectified line y draws on raw lines up to y + lead", lead, (0, lines - 1)
            ),
        ]
