"""`stereofg export`."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stereofg.cli.options import Pair, RigCommand, calibration_options
from stereofg.errors import InputError
from stereofg.parameters.stereo import AGGREGATIONS, StereoParameters

if TYPE_CHECKING:
    from stereofg.rig import Calibration
    from stereofg_hdl.video import VideoCore

_DEFAULT_WIDTH = 640

_OPTIONS_OF = {
    "stereo": ("max_width", "disparities", "aggregation"),
    "similarity": ("max_width", "lanes", "beat_bins", "multipliers"),
}
_FILE, _FOLDER = click.Path(dir_okay=False, path_type=Path), click.Path(file_okay=False, path_type=Path)


@click.command(cls=RigCommand)
@click.argument("core", type=click.Choice(list(_OPTIONS_OF)))
@click.option("--out", type=_FILE, help="The Verilog file to write.  [default: NAME.v]")
@click.option("--name", help="The top module's name.  [default: stereofg_CORE, or stereofg_video]")
@click.option("--max-width", type=int, help=f"The widest frame.  [default: {_DEFAULT_WIDTH}, or as calibrated]")
@click.option("--disparities", type=int, help="Stereo: the most that a frame may search.  [default: 64]")
@click.option("--aggregation", type=click.Choice(AGGREGATIONS), help="Stereo: how costs are summed.  [default: box]")
@click.option("--lanes", type=int, help="Similarity: a multiple of 4, up to 128.  [default: 28]")
@click.option("--beat-bins", type=int, help="Similarity: bins in a transfer: 4, 8 or 16.  [default: 4]")
@click.option("--multipliers", type=int, help="Similarity: the most DSP blocks to use.  [default: 156]")
@click.option("--video", is_flag=True, help="Stereo: take two raw cameras, and add registers and their C header.")
@click.option(
    "--size", type=Pair(), metavar="WxH", help="Video: the cameras' frames.  [default: as calibrated, or 4:3]"
)
@calibration_options
@click.option("--lines", type=int, help="Video: raw lines that a rectified one can draw on.  [default: as needed]")
@click.option("--mesh-step", type=int, metavar="PX", help="Video: between knots of the maps.  [default: as needed]")
@click.option("--skew", type=int, metavar="LINES", help="Video: how far apart the cameras may be.  [default: 4]")
@click.option("--bench", type=_FOLDER, metavar="DIR", help="Video: write an example bench in plain Verilog here.")
def export(core: str, out: Path | None, name: str | None, video: bool, chosen: dict[str, Any], **options: Any) -> None:
    """Write a core as stand-alone Verilog-2005 with AXI4-Stream ports.

    A comment at the top of the file gives the layout of each port's data.
    """
    from amaranth.hdl import UnusedElaboratable

    from stereofg_hdl.export import export_similarity, export_stereo

    warnings.simplefilter("ignore", UnusedElaboratable)  # a refused option leaves a design half made
    given = {option: value for option, value in (options | chosen).items() if value not in (None, ())}
    _refuse_strays(core, video, given)
    name = name or f"stereofg_{'video' if video else core}"
    out = out or Path(f"{name}.v")
    if video:
        _export_video(name, out, given, chosen)
    else:
        write = export_stereo if core == "stereo" else export_similarity
        _write({out: write(name, **{"max_width": _DEFAULT_WIDTH} | given)})
        click.echo(f"Wrote module {name} to {out}")


def _refuse_strays(core: str, video: bool, given: dict[str, Any]) -> None:
    if video and core != "stereo":
        raise InputError(f"--video does not apply to the {core} core: leave it out")
    for option in (option for option in given if option not in _OPTIONS_OF[core]):
        flag = f"--{option.replace('_', '-')}"
        if core != "stereo" or option in _OPTIONS_OF["similarity"]:
            raise InputError(f"{flag} does not apply to the {core} core: leave it out")
        if not video:
            raise InputError(f"{flag} applies only to the video core: add --video")
        if option.startswith("calibration_") and "calibration" not in given:
            raise InputError(f"{flag} describes a calibration: add --calibration")
    if {"size", "max_width"} <= given.keys():
        raise InputError("--size gives the widest frame already: leave out --max-width")


def _export_video(name: str, out: Path, given: dict[str, Any], rig_options: dict[str, Any]) -> None:
    from stereofg_hdl.export import export_video
    from stereofg_hdl.video.example import example_bench

    core, error = _video_core(given, rig_options)
    header, bench = out.with_suffix(".h"), given.get("bench")
    verilog_and_header = export_video(name, core)
    examples = {bench / file: text for file, text in example_bench(core, name).items()} if bench else {}
    paths = [out, header, *examples, *given.get("calibration", ())]
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError(f"{out} or its header would replace another file of this export: choose another --out")
    _write(dict(zip((out, header), verilog_and_header, strict=True)) | examples)

    rig = core.rectifier.parameters
    click.echo(f"Wrote module {name} to {out}, and its registers to {header}")
    click.echo(f"It takes {rig.width}x{rig.height} frames, and gives {rig.width}x{rig.output_height}")
    click.echo(f"Rectifier: --lines {core.rectifier.lines} --mesh-step {rig.step}, within {error:.3f} px of the maps")
    if bench:
        click.echo(f"Wrote an example bench to {bench}: the top of bench.v says how to run it")


def _video_core(given: dict[str, Any], rig_options: dict[str, Any]) -> tuple["VideoCore", float]:
    """The core, and the greatest error of its maps in pixels."""
    from stereofg.cli.settings import keywords
    from stereofg.rig import Geometry
    from stereofg_hdl.video import VideoCore, fit_rectifier, map_error

    rig = keywords(**rig_options)
    width, height = given.get("size") or _default_size(rig.get("calibration"), given.get("max_width"))
    geometry = Geometry((height, width), **rig)
    rectifier = fit_rectifier(geometry, step=given.get("mesh_step"))
    stereo = StereoParameters(**{field: given[field] for field in ("disparities", "aggregation") if field in given})
    core = VideoCore(stereo, rectifier, **{option: given[option] for option in ("lines", "skew") if option in given})
    return core, map_error(rectifier, geometry)


def _default_size(calibration: "Calibration | None", max_width: int | None) -> tuple[int, int]:
    """The calibrated size, or else VGA's, scaled to `max_width`."""
    sizes = calibration.sizes if calibration else [(_DEFAULT_WIDTH, _DEFAULT_WIDTH * 3 // 4)]
    if len(sizes) != 1:
        raise InputError("the calibration does not name one frame size: give the cameras' with --size")
    width, height = sizes[0]
    return (width, height) if max_width is None else (max_width, round(height * max_width / width))


def _write(files: dict[Path, str]) -> None:
    from stereofg.media.drafts import replacing

    for path, text in files.items():
        with replacing(path) as draft:
            draft.write_text(text)
