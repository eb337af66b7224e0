"""`stereofg live`: from cameras to masks, with a preview, until it is stopped."""

import logging
from contextlib import ExitStack
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stereofg.cli import options
from stereofg.errors import InputError

if TYPE_CHECKING:
    from stereofg.live.inputs import Input
    from stereofg.media import Recording
    from stereofg.segmenter import Segmenter

log = logging.getLogger(__name__)

_POSITIVE = click.FloatRange(0, min_open=True)


@click.command(cls=options.RigCommand)
@click.argument("left")
@options.view_options
@click.option("--size", type=options.Pair(), metavar="WxH", help="The frame size to ask a camera for.")
@click.option("--fps", type=click.FloatRange(1e-3, 1e4), help="The rate to ask a camera for, or to play files at.")
@click.option("--pixel-format", metavar="FOURCC", help="Such as MJPG, YUYV or Y16. [MJPG for two views]")
@click.option("--timeout", type=float, default=5.0, metavar="SECONDS", help="Reopen a source that is still this long.")
@click.option("--depth", metavar="DEPTH", help="With files: 16-bit millimetres or float metres for each frame.")
@options.depth_unit_option
@options.file_options
@click.option("--duration", type=_POSITIVE, metavar="SECONDS", help="Stop after this long. [never]")
@click.option("--preview/--no-preview", default=True, help="Serve a page with the pictures and the controls.")
@click.option("--host", default="127.0.0.1", help="The preview's address. Any but loopback needs a token.")
@click.option("--port", type=click.IntRange(0, 65535), default=8750, help="The preview's port; 0 takes a free one.")
@click.option("--token", envvar="STEREOFG_TOKEN", show_envvar=True, help="The preview's password.")
@options.output_options
@options.writing_options
@click.option("--save-every", type=_POSITIVE, default=300, metavar="SECONDS", help="How often --save-model is written.")
@options.model_file_option
@options.model_options
@options.settings_options
@options.rig_options
@options.engine_options
def live(
    outputs: dict[str, Any],
    writing: dict[str, Any],
    chosen: dict[str, Any],
    model: Path | None,
    duration: float | None,
    save_every: float,
    preview: bool,
    host: str,
    port: int,
    token: str | None,
    **inputs: Any,
) -> None:
    """Mask the foreground in LEFT as it comes: a camera (0, /dev/video0), a stream URL, or files at their own pace.

    Ctrl-C finishes the outputs and saves the model. With `--model FILE --save-model FILE`, the same command starts
    a model the first time and resumes it from then on. A restart adds to the outputs.
    """
    from stereofg.app.cameras import camera_options
    from stereofg.app.live import LiveRun
    from stereofg.app.losses import Losses
    from stereofg.app.outputs import OutputPaths, check_output_paths
    from stereofg.app.preview.server import Preview
    from stereofg.app.recorded import read_as_learned
    from stereofg.cli.settings import keywords, named_files, open_segmenter
    from stereofg.cli.writing import output_keywords
    from stereofg.live import Playback

    given, paths = keywords(**chosen), OutputPaths(**outputs)
    if model and paths.save_model and model.resolve() == paths.save_model.resolve() and not model.exists():
        log.info("Starting a new model, since there is no %s yet", model)
        model = None
    recording = _recording(**inputs)
    check_output_paths(paths, [*(recording.files if recording else ()), *named_files(chosen)], model)
    if recording and not model:
        given = camera_options(recording, given)
    fps = recording.fps if recording else inputs["fps"] or 30.0
    with output_keywords(**writing) as output_options, Losses() as losses, ExitStack() as stack:
        segmenter = stack.enter_context(open_segmenter(given, model, fps))
        source: Input
        if recording:
            read_as_learned(recording, segmenter)
            source = Playback((item.frame for item in recording.numbered(losses.add)), inputs["left"])
        else:
            source = stack.enter_context(_cameras(segmenter, **inputs))
        run = LiveRun(
            source, segmenter, paths, fps=fps, save_every=save_every, duration=duration or inf, **output_options
        )
        stack.enter_context(run.stopping_on_signals())
        if preview:
            log.info("Preview at %s", stack.enter_context(Preview(run.panel, host, port, token)).url)
        run.run()


def _recording(
    size: tuple[int, int] | None, pixel_format: str | None, timeout: float, **inputs: Any
) -> "Recording | None":
    """The files that the input options name, or None if they name cameras or streams."""
    from stereofg.live import is_live
    from stereofg.live.camera import is_camera
    from stereofg.media import Recording

    if (size or pixel_format) and not is_camera(inputs["left"]):
        raise InputError("--size and --pixel-format are for cameras: to shrink other input, pass --working-width")
    if not any(map(is_live, filter(None, (inputs["left"], inputs["right"], inputs["depth"])))):
        return Recording(**inputs)
    if inputs["depth"] or inputs["topics"] or inputs["stretch"] != slice(None):
        raise InputError("--depth, --topics and --frames are for files: to end a live run, pass --duration")
    return None


def _cameras(
    segmenter: "Segmenter", left: str, right: str | None, side_by_side: bool, swap: bool, timeout: float, **asked: Any
) -> "Input":
    from stereofg.app.cameras import expected_size
    from stereofg.live import CameraMode, open_live

    view = expected_size(segmenter)
    preferred = view and (view[0] * (2 if side_by_side else 1), view[1])
    mode = CameraMode(
        size=asked["size"], preferred_size=preferred, fps=asked["fps"], pixel_format=asked["pixel_format"]
    )
    return open_live(left, right, mode=mode, side_by_side=side_by_side, swap=swap, timeout=timeout)
