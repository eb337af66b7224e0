"""`stereofg calibrate`: from views of a chessboard to a calibration file."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stereofg.cli import options

if TYPE_CHECKING:
    from stereofg.media import Recording
    from stereofg.rig.chessboard import Fit

log = logging.getLogger(__name__)

_POOR = 1.0  # pixels of RMS error


@click.command()
@options.pair_arguments
@click.option("--board", type=options.Pair(), default="9x6", metavar="CxR", help="Inner corners across and down.")
@click.option("--square", required=True, type=options.Length(), help="A square's side: 25mm, or metres.")
@click.option("-o", "--output", type=options.PATH, default="calibration.yml", metavar="FILE", help=".yml, .xml, .json.")
@click.option("--picture", type=options.PATH, metavar="IMAGE", help="A rectified pair. [beside the output]")
@click.option("--pairs", type=click.IntRange(4), default=40, metavar="N", help="At most this many, across the input.")
@click.option("--wide", is_flag=True, help="Fit eight distortion terms, for lenses of over about 90 degrees.")
@options.file_options
def calibrate(
    board: tuple[int, int], square: float, output: Path, picture: Path | None, pairs: int, wide: bool, **inputs: Any
) -> None:
    """Calibrate a rig from LEFT and RIGHT: two folders, quoted globs or videos of a chessboard.

    Show the whole board to both cameras, held still, in 15 or more places and tilts that reach the frame's corners.
    """
    from stereofg.cli.console import progress
    from stereofg.media import Recording, check_outputs, write_image
    from stereofg.media.outputs import check_file
    from stereofg.media.stills import PICTURE_SUFFIXES
    from stereofg.rig.chessboard import Board, calibrate_rig, rectified_picture
    from stereofg.rig.formats import opencv

    target = Board(*board, square)
    check_file(output, opencv.SUFFIXES)
    picture = picture or output.with_name(f"{output.stem}-rectified.png")
    check_file(picture, PICTURE_SUFFIXES)
    recording = Recording(**inputs, color=False)
    check_outputs({"--output": output, "--picture": picture}, recording.files)
    indices = recording.spread(pairs)
    frames = progress(recording.read(indices), "Finding the board", len(indices))
    sightings = {}
    for frame, index in zip(frames, indices, strict=True):
        sightings[index] = target.find_pair(frame)
    fit = calibrate_rig(target, sightings, frame.image.shape[1::-1], wide=wide)
    (shown,) = recording.read([min(fit.errors)])
    write_image(picture, rectified_picture(fit.mode, shown))
    opencv.write(output, fit.mode)
    _report(fit, recording)
    click.echo(f"Wrote {output} and {picture}")
    recording.check_whole()


def _report(fit: "Fit", recording: "Recording") -> None:
    from stereofg.cli.console import print_table

    rows = {index: (f"{left:.3f}", f"{right:.3f}", "") for index, (left, right) in fit.errors.items()}
    rows |= {index: ("", "", f"not used: {reason}") for index, reason in fit.passed_over.items()}
    print_table(("Pair", "Left px", "Right px", ""), ((recording.label(index), *rows[index]) for index in sorted(rows)))
    click.echo(f"RMS error {fit.error:.3f} px over {len(fit.errors)} pairs")
    click.echo(f"Baseline {1000 * fit.mode.baseline:.1f} mm, focal length {fit.mode.left.fx:.1f} px")
    if fit.error > _POOR:
        log.warning("That error is large: hold a flat board still, or try --wide")
