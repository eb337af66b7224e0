"""`stereofg disparity`: stereo alone."""

from pathlib import Path
from typing import Any

import click

from stereofg.choices import EngineChoices, RigChoices
from stereofg.cli import options
from stereofg.errors import InputError


@click.command(cls=options.RigCommand)
@options.pair_arguments
@click.option(
    "-o",
    "--output",
    type=options.PATH,
    metavar="FILE|DIR",
    help="A .pfm or KITTI .png file for one pair, or a folder of KITTI PNGs.",
)
@click.option("--picture", type=options.PATH, metavar="IMAGE", help="One pair's disparity in colour, to look at.")
@options.file_options
@options.rig_options
@options.engine_options
def disparity(output: Path | None, picture: Path | None, rig: RigChoices, engine: EngineChoices, **inputs: Any) -> None:
    """Write the disparity of LEFT against RIGHT: two images, videos, folders or globs.

    Maps line up with LEFT as it is given, and count its pixels. Nothing is shrunk without --working-width.
    """
    if not output and not picture:
        raise InputError("there is nothing to write: pass --output FILE or --picture IMAGE")
    from stereofg.cli.console import progress
    from stereofg.media import Recording, check_outputs
    from stereofg.run import plan_rig
    from stereofg.run.disparity import check_targets, disparity_maps, write_maps
    from stereofg.run.startup import start_engine

    start_engine(engine)
    recording = Recording(**inputs)
    check_outputs({"--output": output, "--picture": picture}, [*recording.files, *rig.calibration])
    check_targets(output, picture, len(recording))
    plan = plan_rig(rig, recording.sample(3), shrink=False)
    maps = disparity_maps(progress(recording, "Matching", len(recording)), plan, engine)
    write_maps(maps, recording.indices, output, picture)
