"""`stereofg evaluate`: scores on sequences in the layout of changedetection.net."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from stereofg.cli import options
from stereofg.errors import InputError
from stereofg.evaluation import PEERS
from stereofg.models import DEFAULT_METHOD, METHODS
from stereofg.parameters.limits import check_choice, check_number


def _method_names(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> list[str]:
    names = [name.strip().lower() for value in values for name in value.split(",")]
    for name in names:
        check_choice("method", name, (*METHODS, *PEERS))
    return names


@click.command(cls=options.RigCommand)
@click.argument("data", nargs=-1, required=True, type=options.PATH)
@click.option(
    "--method",
    "names",
    multiple=True,
    callback=_method_names,
    metavar="NAME,...",
    help=f"Any of {', '.join((*METHODS, *PEERS))}. [{DEFAULT_METHOD}, unless --from-masks is given]",
)
@click.option("--from-masks", "masks", multiple=True, type=options.PATH, metavar="DIR", help="Score ready-made masks.")
@options.settings_options
@click.option("--score-from", type=click.IntRange(1), default=1, metavar="N", help="Score from the Nth frame on.")
@click.option("--fit", is_flag=True, help="Let each method learn from the whole clip first.")
@click.option("--fps", type=float, default=30.0, help="The frame rate of the sequences.")
@click.option(
    "--range",
    "range_source",
    type=click.Choice(("auto", "right", "depth", "none")),
    default="auto",
    help="The folder beside input/ that gives range.",
)
@click.option("--results", type=options.PATH, metavar="DIR", help="Write METHOD/CATEGORY/SEQUENCE/bin%06d.png.")
@click.option("--errors", type=options.PATH, metavar="DIR", help="Draw hits white, false alarms red, misses blue.")
@options.overwrite_option
@click.option("--json", "report", type=options.PATH, metavar="FILE", help="Write the scores; - is stdout.")
@click.option("--jobs", "-j", type=click.IntRange(1, 256), default=1, metavar="N", help="Sequences to run at once.")
@options.rig_options
@options.engine_options
def evaluate(
    data: tuple[Path, ...],
    names: list[str],
    masks: tuple[Path, ...],
    score_from: int,
    results: Path | None,
    errors: Path | None,
    overwrite: bool,
    report: Path | None,
    jobs: int,
    chosen: dict[str, Any],
    **rules: Any,
) -> None:
    """Score methods on DATA: sequences, categories or data sets in the layout of changedetection.net.

    A sequence is a folder with input/ and groundtruth/, and perhaps right/ or depth/, ROI.bmp and temporalROI.txt.
    lss and range-color are trained on the frames before the scored ones; the others learn as they go.
    """
    from stereofg.cli.console import progress
    from stereofg.cli.settings import keywords, named_files
    from stereofg.evaluation.dataset import find_sequences, open_sequence
    from stereofg.evaluation.methods import Protocol, choose_methods
    from stereofg.evaluation.report import summarise
    from stereofg.evaluation.scoring import Task, check_tasks, score_all

    check_number("fps", rules["fps"], 1e-3, 1e4)
    given = keywords(**chosen)
    sequences = [open_sequence(folder, score_from) for folder in find_sequences(data)]
    names = names if names or masks else [DEFAULT_METHOD]
    methods = choose_methods(names, list(masks), given, alone=len(sequences) == 1)
    protocol = Protocol(**rules)
    tasks = [
        Task(method, sequence, protocol, results, errors, overwrite) for sequence in sequences for method in methods
    ]
    check_tasks(tasks, None if str(report) == "-" else report, named_files(chosen))
    counts, failures = score_all(tasks, jobs, chosen["threads"], progress)
    settings = [f"{name}={value}" for name, value in given.items() if name not in ("backend", "calibration")]
    run = {"score_from": score_from, **asdict(protocol), "options": chosen, "settings": settings}
    _show({"protocol": run, **summarise(counts), "failures": failures}, report)
    if failures:
        raise InputError("; ".join(f"{name} was left out: {cause}" for name, cause in failures.items()))


def _show(summary: dict[str, Any], report: Path | None) -> None:
    from stereofg.cli.console import print_table
    from stereofg.evaluation.report import HEADER, table_rows
    from stereofg.media.drafts import replacing

    text = json.dumps(summary, indent=2, default=str)
    if str(report) == "-":
        click.echo(text)
        return
    if summary["sequences"]:
        print_table(HEADER, table_rows(summary))
        if report:
            with replacing(report) as draft:
                draft.write_text(text + "\n", encoding="utf-8")
