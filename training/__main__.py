"""`python -m training`: make the shipped weights again, and the figures that are published about them."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import numpy as np

from stereofg.cli.console import print_table
from stereofg.models import fused
from stereofg.models.fused.features import PLANES
from stereofg.models.fused.settings import Rules
from training import scoring
from training.datasets import FOLDERS, video
from training.steps import FOLDS, Training, save_weights

_SHIPPED = Path(fused.__file__).with_name("weights.npz")
_FOLDER = click.Path(file_okay=False, path_type=Path)


@click.group()
@click.option("--data", type=_FOLDER, required=True, envvar="STEREOFG_DATA", help="The public footage.")
@click.option("--work", type=_FOLDER, default="build/training", help="For examples and weights; about 12 GB.")
@click.option("--seed", default=0, help="Of the clips and of the fit.")
@click.option("--jobs", type=click.IntRange(1), default=2, help="Processes that record clips.")
@click.pass_context
def main(context: click.Context, data: Path, work: Path, seed: int, jobs: int) -> None:
    """Each step keeps its result in the work folder. Empty it after a change to the cues or to the clips."""
    logging.basicConfig(format="%(message)s")
    logging.getLogger("training").setLevel(logging.INFO)
    context.obj = Training(data, work, seed, jobs)


@main.command()
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), default=_SHIPPED, help="[the package's own]")
@click.pass_obj
def weights(training: Training, out: Path) -> None:
    """Fit the network on every clip."""
    save_weights(training.weights(), out)


@main.command()
@click.option("--without", multiple=True, type=click.Choice(PLANES), help="Refine and score without this cue.")
@click.pass_obj
def folds(training: Training, without: tuple[str, ...]) -> None:
    """Score each real sequence with weights that never saw it."""
    scores = {}
    for fold in FOLDS:
        with scoring.deciding_with(training.weights(fold, without)):
            for name in scoring.SCORED & set(fold):
                scores[name] = scoring.f_measure(
                    training.data / FOLDERS[name], **{f"use_{cue}": False for cue in without}
                )
    scores["mean of the seven"] = float(np.mean([scores[name] for name in scoring.ONE_CAMERA]))
    print_table(("Sequence", "F-measure"), ((name, f"{score:.4f}") for name, score in sorted(scores.items())))


@main.command()
@click.pass_obj
def rules(training: Training) -> None:
    """Score the shipped weights with each rule turned off."""
    data, rows = training.data, []
    measures: dict[str, Callable[[], list[float]]] = {
        "Seven real": lambda: [scoring.f_measure(data / FOLDERS[name]) for name in scoring.ONE_CAMERA],
        "Foliage": lambda: [scoring.f_measure(data / "sbi" / "Foliage")],
        "Generated, one camera": lambda: [
            scoring.generated_f_measure(name, "one camera") for name in scoring.CATALOGUE
        ],
        "Generated, stereo": lambda: [scoring.generated_f_measure(name, "stereo") for name in scoring.CATALOGUE],
        "Camouflage, depth": lambda: [scoring.generated_f_measure("camouflage", "depth")],
    }
    for rule in "nothing", *Rules._fields:
        turned_off: dict[str, Any] = {rule: 0} if rule in Rules._fields else {}
        with scoring.deciding_with(None, Rules(**turned_off)):
            means = [f"{np.mean(measure()):.4f}" for measure in measures.values()]
            rows.append([rule, *means, str(scoring.false_blobs(video(data, "HighwayI")))])
    print_table(("Turned off", *measures, "False blobs, HighwayI"), rows)


if __name__ == "__main__":
    main()
