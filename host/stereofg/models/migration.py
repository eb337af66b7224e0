"""From each released format of the model file to the next."""

import math
from typing import Any

from stereofg.parameters.arrays import Array
from stereofg.parameters.limits import MAX_SIDE

Header = dict[str, Any]
Arrays = dict[str, Array]


def _from_format_1(header: Header, arrays: Arrays) -> tuple[Header, Arrays]:
    """Format 1 left nothing to the frames: no working width meant no shrinking, and the rig was settled."""
    stereo, camera = header["stereo"], header["camera"]
    options = header["options"] | header["settings"] | {name: stereo[name] for name in ("disparities", "aggregation")}
    options |= {"method": header["method"], "working_width": options["working_width"] or MAX_SIDE}
    trained = options["training_frames"] if arrays.get("model.trained") else 0
    source = camera and {
        "format": camera,
        "working_width": options["working_width"],
        "vertical_offset": options["vertical_offset"],
        "stereo": stereo,
        "reading": {"size": _size_of_format_1(header["calibration"], camera["rows"], camera["cols"])},
        "doubts": [],
        "waited": None,
        "learned": max(header["learned"], trained),
    }
    kept = {name: header[name] for name in ("calibration", "has_model", "frozen", "clock")}
    renamed = {name.replace("colour", "color").replace("surmise", "inpainted"): array for name, array in arrays.items()}
    if header["method"] == "fused" and header["has_model"]:
        from stereofg.models.fused.migration import from_format_1

        state = from_format_1({name.removeprefix("model."): array for name, array in renamed.items()})
        renamed |= {f"model.{name}": array for name, array in state.items()}
    return kept | {"options": options, "source": source}, renamed


def _size_of_format_1(calibration: Header | None, rows: int, cols: int) -> tuple[int, int] | None:
    """The size that format 1 took a calibration without one to have. The model was learned in that working frame."""
    if calibration is None or (mode := calibration["modes"][0])["size"]:
        return None
    ratios = [max(mode["left"][name] + mode["right"][name], 1) / side for name, side in (("cx", cols), ("cy", rows))]
    if all(1 / 1.25 < ratio < 1.25 for ratio in ratios):
        return cols, rows
    implied = cols * math.sqrt(math.prod(ratios))
    usual = 160, 320, 640, 752, 800, 1024, 1280, 1440, 1600, 1920, 2048, 2560, 3840
    width = min(*usual, cols * 2, cols * 4, max(1, cols // 2), key=lambda width: abs(math.log(width / implied)))
    return width, round(rows * width / cols)


MIGRATIONS = (_from_format_1,)
