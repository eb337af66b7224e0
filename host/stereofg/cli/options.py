"""Options that several commands share. Each group reaches its command as one dictionary."""

import re
import unicodedata
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from stereofg.errors import InputError
from stereofg.models import DEFAULT_METHOD, METHODS
from stereofg.parameters.limits import MAX_DISPARITIES, MAX_SIDE, METRES_IN
from stereofg.parameters.stereo import AGGREGATIONS, StereoParameters

Callback = Callable[..., Any]
Decorator = Callable[[Callback], Callback]

PATH = click.Path(path_type=Path, readable=False)
_CALIBRATION_SUFFIXES = (".yml", ".yaml", ".xml", ".json", ".txt", ".conf", ".ini", ".npz")


class RigCommand(click.Command):
    """Takes `--calibration A B` for `--calibration A --calibration B`; Click has no option of varying length."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        spelled: list[str] = []
        for word in args:
            after_one = spelled[-2:-1] == ["--calibration"] or "".join(spelled[-1:]).startswith("--calibration=")
            if after_one and not word.startswith("-") and word.lower().endswith(_CALIBRATION_SUFFIXES):
                spelled.append("--calibration")
            spelled.append(word)
        return super().parse_args(ctx, spelled)


class Pair(click.ParamType):
    """Two whole numbers, as in 640x480 or 0,1."""

    name = "pair"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> tuple[int, int]:
        if isinstance(value, tuple):
            return value
        if not (match := re.fullmatch(r"\s*(\d{1,6})\s*[x\N{MULTIPLICATION SIGN},]\s*(\d{1,6})\s*", value.lower())):
            self.fail(f"{value!r} is not two whole numbers, as in {param.metavar if param else 'AxB'}")
        return int(match[1]), int(match[2])


class Stretch(click.ParamType):
    """START:STOP or START:STOP:STEP, as in Python."""

    name = "start:stop"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> slice:
        if not re.fullmatch(r"\d{0,12}:\d{0,12}(:[1-9]\d{0,11})?", text := value.replace(" ", "")):
            self.fail(f"{value!r} is not a stretch: write 100:200 for frames 100 to 199, or :50 for the first 50")
        return slice(*(int(part) if part else None for part in text.split(":")))


class Length(click.ParamType):
    """A number with a unit, a unit alone, or a number of metres; as metres."""

    name = "length"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        pattern = rf"\s*(\d*\.?\d+(?:e-?\d+)?)?\s*({'|'.join(METRES_IN)})?\s*"
        if not (match := re.fullmatch(pattern, str(value).lower())) or not any(match.groups()):
            self.fail(f"{value!r} is not a length: write it as 25mm, 2.5cm, 1in or 0.025")
        return float(match[1] or 1) * METRES_IN[match[2] or "m"]


class Numbers(click.ParamType):
    """Numbers with commas between them."""

    name = "numbers"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> tuple[float, ...]:
        try:
            return tuple(map(float, value.split(",") if isinstance(value, str) else value))
        except ValueError:
            self.fail(f"{value!r} is not a list of numbers, as in {param.metavar if param else 'A,B'}")


class NamedPoints(click.ParamType):
    """NAME=X,Y,X,Y..., as the name and its points."""

    name = "named points"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> tuple[str, list[Any]]:
        if isinstance(value, tuple):
            return value
        name, _, numbers = value.rpartition("=")
        if not name.strip() or any(unicodedata.category(letter) in ("Cc", "Cs") for letter in name):
            self.fail(f"{value!r} does not start with a name: write {param.metavar if param else 'NAME=X,Y'}")
        coordinates = Numbers().convert(numbers, param, ctx)
        if len(coordinates) % 2:
            self.fail(f"{value!r} has {len(coordinates)} numbers, but each point takes two")
        return name.strip(), list(zip(coordinates[::2], coordinates[1::2], strict=True))


def _together(*options: Decorator) -> Decorator:
    def decorate(command: Callback) -> Callback:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _bundled(argument: str, *options: Decorator) -> Decorator:
    """Pass the values of these options on in the dictionary `argument`, which several groups may share."""
    names = [option.name for option in click.command("names")(_together(*options)(lambda: None)).params]

    def bundle(command: Callback) -> Callback:
        @wraps(command)
        def call(**values: Any) -> Any:
            chosen = values.pop(argument, {}) | {name: values.pop(str(name)) for name in names}
            return command(**values, **{argument: chosen})

        return call

    return _together(*options, bundle)


view_options = _together(
    click.option("--right", metavar="RIGHT", help="The right view, in the same form as LEFT."),
    click.option("--side-by-side", is_flag=True, help="Each frame holds the left view and then the right."),
    click.option("--swap", is_flag=True, help="Exchange the two views."),
)


def _with_two_views(command: Callback) -> Callback:
    @wraps(command)
    def call(second: str | None, right: str | None, **values: Any) -> Any:
        if second and right:
            raise InputError("two views are needed, not three: give LEFT RIGHT, or LEFT --right RIGHT")
        return command(right=second or right, need_pair=True, **values)

    return call


pair_arguments = _together(
    click.argument("left"), click.argument("second", metavar="[RIGHT]", required=False), view_options, _with_two_views
)

file_options = _together(
    click.option("--frames", "stretch", type=Stretch(), default=":", help="Use only these frames, counted from 0."),
    click.option("--pair-by-order", is_flag=True, help="Pair images even if their names are numbered differently."),
    click.option(
        "--topics",
        callback=lambda _, __, text: [name.strip() for name in text.split(",")] if text else [],
        metavar="IMAGE[,SECOND]",
        help="Of a ROS bag: the image, and a right view or depth. [the only choice]",
    ),
)

overwrite_option = click.option("--overwrite", is_flag=True, help="Remove what earlier runs wrote to these outputs.")

calibration_options = _bundled(
    "chosen",
    click.option(
        "--calibration",
        type=PATH,
        multiple=True,
        metavar="FILE...",
        help="One or two files from OpenCV, ROS, Kalibr, EuRoC, DepthAI, ZED, KITTI or Middlebury.",
    ),
    click.option("--calibration-unit", type=Length(), help="Of an OpenCV file's lengths: m, cm, mm, in, or as 25mm."),
    click.option("--calibration-lens", type=click.Choice(("pinhole", "fisheye")), help="Of an OpenCV file."),
    click.option("--calibration-size", type=Pair(), metavar="WxH", help="The calibrated size. [the file's]"),
    click.option("--calibration-cameras", type=Pair(), metavar="A,B", help="Which two of a file's cameras to use."),
    click.option(
        "--vertical-offset",
        type=float,
        metavar="PX",
        help="How much lower the right view is. [measured, where there are frames]",
    ),
)

_search_options = _bundled(
    "chosen",
    click.option(
        "--working-width", type=click.IntRange(1, MAX_SIDE), metavar="PX", help="Shrink frames to this width inside."
    ),
    click.option(
        "--disparities",
        type=click.IntRange(1, MAX_DISPARITIES),
        metavar="N",
        help=f"The search range in working pixels. [{StereoParameters.disparities}, or more for a near scene]",
    ),
    click.option("--check/--no-check", default=None, help="Stop if the views are swapped or not rectified. [check]"),
)

_camera_options = _bundled(
    "chosen",
    click.option("--rectified/--no-rectified", default=None, help="The views are rectified already. [measured]"),
    click.option("--intrinsics", type=Numbers(), metavar="FX,FY,CX,CY", help="Of depth maps or rectified views."),
)

rig_options = _together(calibration_options, _camera_options, _search_options)

depth_unit_option = _bundled(
    "chosen",
    click.option("--depth-unit", type=Length(), help="One unit of depth, as in 0.25mm. [1mm, or 1m for floats]"),
)

engine_options = _bundled(
    "chosen",
    click.option(
        "--backend", default="auto", metavar="NAME", help="auto, cpu, golden, sim, usb, udp:HOST, serial:PORT or pcie."
    ),
    click.option("--aggregation", type=click.Choice(AGGREGATIONS), help=f"[default: {StereoParameters.aggregation}]"),
    click.option("--threads", type=int, metavar="N", help="Threads for the CPU kernels. [one a core]"),
)

settings_options = _bundled(
    "chosen",
    click.option("--set", "assignments", multiple=True, metavar="NAME=VALUE", help="Any setting of the method."),
    click.option("--settings", type=PATH, metavar="FILE", help="Settings as NAME = VALUE lines, YAML or JSON."),
)

model_options = _bundled(
    "chosen",
    click.option("--method", type=click.Choice(METHODS), help=f"[default: {DEFAULT_METHOD}]"),
    click.option("--hold", type=float, metavar="SECONDS", help="How long a still object stays foreground."),
    click.option("--training-frames", type=int, metavar="N", help="Learn from the first N frames, with empty masks."),
    click.option("--ignore", type=PATH, metavar="IMAGE", help="Never foreground where this picture is not black."),
    click.option("--shadows/--no-shadows", default=None, help="Label cast shadows 127."),
)
model_file_option = click.option(
    "--model", type=PATH, metavar="FILE", help="Go on from a saved model, with all its parameters."
)

output_options = _bundled(
    "outputs",
    click.option("--masks", type=PATH, metavar="DIR", help="A PNG mask for each frame."),
    click.option("--overlay", type=PATH, metavar="VIDEO", help="The left view with the foreground marked."),
    click.option("--json", type=PATH, metavar="FILE", help="A line of blobs and events for each frame; - is stdout."),
    click.option("--cues", type=PATH, metavar="DIR", help="What each cue saw, in a folder for each."),
    click.option("--cutouts", type=PATH, metavar="DIR", help="The foreground as an RGBA PNG for each frame."),
    click.option("--points", type=PATH, metavar="DIR", help="The foreground as a PLY cloud for each frame."),
    click.option("--clips", type=PATH, metavar="DIR", help="A video of each stretch with activity, and their times."),
    click.option("--background", type=PATH, metavar="IMAGE", help="The background's colour at the end."),
    click.option("--background-range", type=PATH, metavar="IMAGE", help="A picture of the background's range."),
    click.option("--save-model", type=PATH, metavar="FILE", help="The model at the end, for --model."),
)

writing_options = _bundled(
    "writing",
    overwrite_option,
    click.option("--track", is_flag=True, help="Give each object an identity, and with metres a place and a height."),
    click.option(
        "--line", "lines", type=NamedPoints(), multiple=True, metavar="NAME=X0,Y0,X1,Y1", help="Count its crossings."
    ),
    click.option(
        "--zone", "zones", type=NamedPoints(), multiple=True, metavar="NAME=X,Y,X,Y,X,Y...", help="Tell who is inside."
    ),
    click.option(
        "--clip-min-area",
        "min_area",
        type=click.IntRange(1),
        metavar="PX",
        help="The least blob that is activity. [0.1% of the frame]",
    ),
    click.option(
        "--clip-min-duration", "min_duration", default=0.5, metavar="SECONDS", help="The least activity in a clip."
    ),
    click.option("--clip-margin", "margin", default=2.0, metavar="SECONDS", help="How much is kept before and after."),
)
