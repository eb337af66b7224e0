"""The calibration files of the KITTI and Middlebury data sets."""

from dataclasses import replace

from stereofg.parameters.limits import METRES_IN
from stereofg.rig.calibration import Calibration, Mode
from stereofg.rig.camera import Camera
from stereofg.rig.formats.fields import Fields, Hints
from stereofg.rig.formats.lenses import projected_pair


def is_kitti(fields: Fields) -> bool:
    return bool(fields.find("P_rect_00", "P_rect_02", "P0", "P3"))


def read_kitti(fields: Fields, hints: Hints) -> Calibration:
    """Cameras 0 and 1 are the grey pair and 2 and 3 the color pair, in metres from camera 0."""
    pair = hints.cameras or ((2, 3) if fields.find("P_rect_03", "P3") else (0, 1))
    raw = bool(fields.find("P_rect_00", "P_rect_02"))
    first, second = (fields.numbers(f"P_rect_0{number}" if raw else f"P{number}", 3, 4) for number in pair)
    size = fields.size(f"S_rect_0{pair[0]}") if f"S_rect_0{pair[0]}" in fields else None
    modes = [Mode.of_rectified(*projected_pair(first, second), size)]
    if f"K_0{pair[0]}" in fields:  # the recordings before rectifying, which have a size of their own
        left, right = (Camera.from_matrix(fields.numbers(f"K_0{n}", 3, 3), fields.numbers(f"D_0{n}")) for n in pair)
        left_turn, right_turn = (fields.numbers(f"R_0{number}", 3, 3) for number in pair)
        left_shift, right_shift = (fields.numbers(f"T_0{number}", 3) for number in pair)
        turn = right_turn @ left_turn.T
        modes.append(Mode.of_pair(left, right, turn, right_shift - turn @ left_shift, fields.size(f"S_0{pair[0]}")))
    return Calibration(tuple(modes))


def read_middlebury(fields: Fields) -> Calibration:
    """Rectified views, with depth = baseline * f / (disparity + doffs) in millimetres."""
    left, right = (Camera.from_matrix(fields.numbers(name, 3, 3)) for name in ("cam0", "cam1"))
    right = replace(right, cx=left.cx + fields.number("doffs", right.cx - left.cx))
    baseline = fields.number("baseline") * METRES_IN["mm"]
    return Calibration((Mode.of_rectified(left, right, baseline, fields.size("width", "height")),))
