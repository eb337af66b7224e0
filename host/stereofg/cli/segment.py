"""`stereofg segment`: from a recording to masks."""

import logging
import signal
from functools import partial
from pathlib import Path
from typing import Any

import click

from stereofg.cli import options
from stereofg.errors import InputError


@click.command(cls=options.RigCommand)
@click.argument("left")
@options.view_options
@click.option("--depth", metavar="DEPTH", help="Depth for each frame: 16-bit millimetres or float metres.")
@options.depth_unit_option
@options.output_options
@options.writing_options
@options.model_file_option
@options.model_options
@options.settings_options
@click.option("--fit/--no-fit", default=True, help="First learn the background from frames across the input.")
@click.option("--fit-frames", type=click.IntRange(1), default=60, metavar="N", help="How many frames that takes.")
@options.file_options
@click.option("--fps", type=float, help="The frame rate. [a video's own times, or 30]")
@click.option("--color/--grey", "color", default=None, help="Use or drop colour. [grey if sampled frames have none]")
@options.rig_options
@options.engine_options
def segment(
    outputs: dict[str, Any],
    writing: dict[str, Any],
    chosen: dict[str, Any],
    model: Path | None,
    fit: bool,
    fit_frames: int,
    **inputs: Any,
) -> None:
    """Mask the foreground in LEFT: a video, a folder of images, a quoted glob or a ROS bag.

    Masks line up with LEFT as it is given, whatever rectifying and scaling happen inside. A camera or a stream URL
    is run as `stereofg live --no-preview` would.
    """
    if not any([*outputs.values(), writing["track"], writing["lines"], writing["zones"]]):
        raise InputError("there is nothing to write: pass --masks DIR, --overlay VIDEO or another output")
    from stereofg.app.cameras import camera_options
    from stereofg.app.outputs import OutputPaths, Outputs, check_output_paths
    from stereofg.app.recorded import read_as_learned, segment_recording
    from stereofg.app.signals import handling_stop_signals
    from stereofg.cli.console import progress
    from stereofg.cli.settings import keywords, named_files, open_segmenter
    from stereofg.cli.writing import output_keywords
    from stereofg.live import is_live
    from stereofg.media import Recording

    if is_live(inputs["left"]):
        return _hand_to_live()
    given, paths, recording = keywords(**chosen), OutputPaths(**outputs), Recording(**inputs)
    if paths.background_range and not (recording.stereo or recording.has_depth):
        raise InputError("--background-range needs range: pass --right, --side-by-side or --depth")
    check_output_paths(paths, [*recording.files, *named_files(chosen)], model)
    given = given if model else camera_options(recording, given)
    with (
        handling_stop_signals(signal.default_int_handler),
        output_keywords(**writing) as output_options,
        open_segmenter(given, model, recording.fps) as segmenter,
    ):
        if inputs["color"] is None:
            read_as_learned(recording, segmenter)
        open_outputs = partial(Outputs, paths, **output_options)
        segment_recording(segmenter, recording, open_outputs, fit_frames if fit else 0, progress)


def _hand_to_live() -> None:
    from stereofg.cli.live import live

    context = click.get_current_context()
    shared = {option.name for option in live.params}
    logging.getLogger(__name__).info("Running as `stereofg live --no-preview`: Ctrl-C ends it")
    context.invoke(live, preview=False, **{name: value for name, value in context.params.items() if name in shared})
