"""`stereofg demo`: a generated stereo scene, segmented, scored and written as a video."""

from pathlib import Path
from typing import Any

import click

from stereofg.cli import options
from stereofg.errors import InputError


@click.command()
@click.option("--scene", "name", default="walking", metavar="NAME", help="One of --list; with --dataset also 'all'.")
@click.option("--list", "listing", is_flag=True, help="Describe the scenes, and stop.")
@click.option("--seed", type=int, default=0, help="Sets the textures, the colors and the paths.")
@click.option("--size", type=options.Pair(), default="320x240", metavar="WxH", help="The frame size.")
@click.option("--fps", type=click.FloatRange(0.5, 1000), default=30, help="The frame rate.")
@click.option("--middlebury", type=options.PATH, metavar="DIR", help="Paste moving cut-outs into this real pair.")
@click.option("--out", type=options.PATH, default="demo", metavar="DIR", help="For the video and the pictures.")
@click.option("--dataset", type=options.PATH, metavar="DIR", help="Only write the scene, for `stereofg evaluate DIR`.")
@options.model_file_option
@options.model_options
@options.settings_options
@options.engine_options
def demo(
    name: str,
    listing: bool,
    middlebury: Path | None,
    out: Path,
    dataset: Path | None,
    model: Path | None,
    chosen: dict[str, Any],
    **look: Any,
) -> None:
    """Generate a stereo scene, segment it, score the masks against the exact ones, and write a video."""
    from stereofg.cli.console import print_table, progress
    from stereofg.cli.settings import keywords, open_segmenter
    from stereofg.scenes import SCENES, Collage, Footage, scene, write_dataset
    from stereofg.scenes.demonstration import demonstrate

    if listing:
        print_table(["scene", "what happens"], [(key, script.__doc__) for key, script in SCENES.items()])
        return
    scenes: dict[str, Footage]
    if middlebury:
        collage = Collage.of_middlebury(middlebury, seed=look["seed"], width=look["size"][0], fps=look["fps"])
        scenes = {middlebury.resolve().name: collage}
    elif name == "all" and not dataset:
        raise InputError("--scene all is for --dataset DIR, which `stereofg evaluate DIR` then scores")
    else:
        scenes = {key: scene(key, **look) for key in (SCENES if name == "all" else [name])}

    for key, footage in scenes.items():
        if dataset:
            folder = write_dataset(footage, dataset / f"{key}-{look['seed']}", progress(footage, key, len(footage)))
            click.echo(f"Wrote {folder}")
            continue
        known = {"check": False} | ({} if model else {"disparities": footage.disparities})  # the rig is perfect
        with open_segmenter(known | keywords(**chosen), model, footage.fps) as segmenter:
            summary = demonstrate(footage, segmenter, out, progress)
        print_table(["generated scene", *summary], [[key, *summary.values()]])
        click.echo(f"Wrote {out / 'demo.mp4'}, with pictures of the background beside it")
