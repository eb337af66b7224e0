"""`stereofg export`."""

from pathlib import Path
from typing import Any

import click

from stereofg.errors import InputError
from stereofg.parameters.stereo import AGGREGATIONS

_CORES = {"stereo": ("disparities", "aggregation"), "similarity": ("lanes",)}


@click.command()
@click.argument("core", type=click.Choice(list(_CORES)))
@click.option(
    "--out", type=click.Path(dir_okay=False, path_type=Path), help="The file to write.  [default: stereofg_CORE.v]"
)
@click.option("--name", help="The top module's name.  [default: stereofg_CORE]")
@click.option("--max-width", default=640, help="The widest frame.")
@click.option("--disparities", type=int, help="Stereo: the most that a frame may search.  [default: 64]")
@click.option("--aggregation", type=click.Choice(AGGREGATIONS), help="Stereo: how costs are summed.  [default: box]")
@click.option("--lanes", type=int, help="Similarity: a multiple of 4, up to 32.  [default: 28]")
def export(core: str, out: Path | None, name: str | None, max_width: int, **options: Any) -> None:
    """Write a core as stand-alone Verilog-2005 with AXI-Stream ports.

    A comment at the top of the file gives the layout of each port's data.
    """
    from stereofg.media.drafts import replacing
    from stereofg_hdl.export import export_similarity, export_stereo

    given = {option: value for option, value in options.items() if value is not None}
    if stray := [option for option in given if option not in _CORES[core]]:
        raise InputError(f"--{stray[0]} does not apply to the {core} core: leave it out")
    name = name or f"stereofg_{core}"
    verilog = (export_stereo if core == "stereo" else export_similarity)(name, max_width=max_width, **given)
    out = out or Path(f"{name}.v")
    with replacing(out) as draft:
        draft.write_text(verilog)
    click.echo(f"Wrote module {name} to {out}")
