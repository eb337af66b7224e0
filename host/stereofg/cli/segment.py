"""`stereofg segment`: from a recording to masks."""

import logging
from typing import Any

import click

from stereofg.choices import EngineChoices, ModelChoices, OutputChoices, RigChoices
from stereofg.cli import options
from stereofg.errors import InputError

_CHECKED_FRAMES = 5


@click.command(cls=options.RigCommand)
@click.argument("left")
@options.view_options
@click.option("--depth", metavar="DEPTH", help="Depth for each frame: 16-bit millimetres or float metres.")
@options.output_options
@options.model_options
@click.option("--fit/--no-fit", default=True, help="First learn the background from frames across the input.")
@click.option("--fit-frames", type=click.IntRange(1), default=60, metavar="N", help="How many frames that takes.")
@options.file_options
@click.option("--fps", type=float, help="The frame rate. [a video's own times, or 30]")
@click.option("--color/--grey", "colour", default=None, help="Use or drop colour. [grey if sampled frames have none]")
@options.rig_options
@options.engine_options
def segment(
    outputs: OutputChoices,
    model: ModelChoices,
    rig: RigChoices,
    engine: EngineChoices,
    fit: bool,
    fit_frames: int,
    **inputs: Any,
) -> None:
    """Mask the foreground in LEFT: a video, a folder of images or a quoted glob.

    Masks line up with LEFT as it is given, whatever rectifying and scaling happen inside. A camera or a stream URL
    is run as `stereofg live --no-preview` would.
    """
    if outputs == OutputChoices():
        raise InputError("there is nothing to write: pass --masks DIR, --overlay VIDEO or another output")
    from stereofg.cli.console import progress
    from stereofg.live import is_live
    from stereofg.media import Recording
    from stereofg.run import Sinks, Startup, check_sinks
    from stereofg.run.batch import mask_frames, stopping_on_sigterm

    if is_live(inputs["left"]):
        return _hand_to_live()
    startup = Startup(rig, engine, model)
    recording = Recording(**inputs)
    if outputs.background_range and not (recording.stereo or inputs["depth"]):
        raise InputError("--background-range needs range: pass --right, --side-by-side or --depth")
    check_sinks(outputs, [*recording.files, *startup.files], model.model)
    digits = max(6, len(str(recording.indices[-1])))
    with (
        stopping_on_sigterm(),
        startup.segmenter(recording.sample(_CHECKED_FRAMES), recording.fps) as segmenter,
        Sinks(outputs, segmenter, recording.fps, digits=digits) as sinks,
    ):
        if inputs["colour"] is None and (learned := segmenter.background_image) is not None:
            recording.colour = learned.ndim == 3  # a colour camera's night is read as its day was
        if fit and not model.model and "training_frames" not in startup.settings:
            segmenter.fit_frames(progress(recording.sample(fit_frames), "Fitting", min(fit_frames, len(recording))))
        frames = progress(startup.watch(recording, segmenter), "Segmenting", len(recording))
        mask_frames(segmenter, frames, recording.indices, sinks, own_clock=bool(model.model) and not recording.timed)


def _hand_to_live() -> None:
    from stereofg.cli.live import live

    context = click.get_current_context()
    shared = {option.name for option in live.params}
    logging.getLogger(__name__).info("Running as `stereofg live --no-preview`: Ctrl-C ends it")
    context.invoke(live, preview=False, **{name: value for name, value in context.params.items() if name in shared})
