"""From each released format of the model file to the next."""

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
        "waited": None,
        "learned": max(header["learned"], trained),
    }
    kept = {name: header[name] for name in ("calibration", "has_model", "frozen", "clock")}
    renamed = {name.replace("colour", "color").replace("surmise", "inpainted"): array for name, array in arrays.items()}
    return kept | {"options": options, "source": source}, renamed


MIGRATIONS = (_from_format_1,)
