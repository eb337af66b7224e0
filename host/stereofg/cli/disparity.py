"""`stereofg disparity`: stereo alone."""

from pathlib import Path
from typing import Any

import click

from stereofg.cli import options
from stereofg.errors import InputError
from stereofg.parameters.limits import MAX_SIDE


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
@options.overwrite_option
@options.file_options
@options.rig_options
@options.engine_options
def disparity(
    output: Path | None, picture: Path | None, overwrite: bool, chosen: dict[str, Any], **inputs: Any
) -> None:
    """Write the disparity of LEFT against RIGHT: two images, videos, folders or globs, or one ROS bag.

    Maps line up with LEFT as it is given, and count its pixels. Nothing is shrunk without --working-width.
    """
    if not output and not picture:
        raise InputError("there is nothing to write: pass --output FILE or --picture IMAGE")
    from stereofg.app.cameras import camera_options
    from stereofg.app.disparity import check_targets, disparity_maps, write_maps
    from stereofg.app.losses import Losses
    from stereofg.backends.selection import check_backend
    from stereofg.cli.console import progress
    from stereofg.cli.settings import keywords, named_files
    from stereofg.media import Recording, check_outputs
    from stereofg.rig.options import RigOptions
    from stereofg.rig.setup import CHECKED_FRAMES, RigSetup

    given: dict[str, Any] = {"working_width": MAX_SIDE} | keywords(**chosen)
    check_backend(backend := given.pop("backend"))
    recording = Recording(**inputs)
    check_outputs({"--output": output, "--picture": picture}, [*recording.files, *named_files(chosen)])
    check_targets(output, picture, len(recording))
    rig = RigSetup.of_sample(RigOptions(**camera_options(recording, given)), recording.sample(CHECKED_FRAMES))
    with Losses() as losses:
        maps = disparity_maps(progress(recording.numbered(losses.add), "Matching", len(recording)), rig, backend)
        write_maps(maps, output, picture, overwrite=overwrite, stretch=recording.stretch)
