"""`stereofg bench`: each feature's speed beside its peer's."""

import json
from pathlib import Path
from typing import Any

import click

from stereofg.benchmark import FEATURES, SIZES
from stereofg.cli import options
from stereofg.errors import InputError
from stereofg.parameters.limits import check_integer, check_number

_LEAST_WIDTH = 144  # OpenCV needs more columns than the 128 disparities and its window
_LEAST_HEIGHT = 32
_LARGEST_SIDE = 4096


@click.command()
@click.option(
    "--feature",
    "features",
    multiple=True,
    type=click.Choice(FEATURES),
    metavar="NAME",
    help=f"Any of {', '.join(FEATURES)}. [all]",
)
@click.option("--interface", type=click.Choice(("API", "CLI"), case_sensitive=False), help="Only this one. [both]")
@click.option("--size", "sizes", multiple=True, type=options.Pair(), metavar="WxH", help="[five, 160x120 to 1280x720]")
@click.option("--threads", multiple=True, type=click.IntRange(1, 1024), metavar="N", help="For both sides. [1 and all]")
@click.option("--seconds", type=float, default=0.06, help="How long each side of a comparison is timed.")
@click.option("--avx2", is_flag=True, help="Hold both sides to AVX2. The kernels are compiled once more.")
@click.option("--middlebury", type=options.PATH, metavar="DIR", help="Also score stereo on these scenes.")
@click.option(
    "--json",
    "report",
    type=options.PATH,
    is_flag=False,
    flag_value="-",
    metavar="[FILE]",
    help="Write the figures there, or print them in place of the tables.",
)
def bench(
    features: tuple[str, ...],
    interface: str | None,
    sizes: tuple[tuple[int, int], ...],
    threads: tuple[int, ...],
    seconds: float,
    avx2: bool,
    middlebury: Path | None,
    report: Path | None,
) -> None:
    """Time each feature beside its peer, on generated video, in a few minutes.

    A ratio is the peer's time over ours: above 1, stereofg is faster. Peak memory is that of a whole process, with its
    libraries and its input. --feature, --size and --threads can be repeated.
    """
    for width, height in sizes:
        check_integer("the width of --size", width, _LEAST_WIDTH, _LARGEST_SIDE)
        check_integer("the height of --size", height, _LEAST_HEIGHT, _LARGEST_SIDE)
    check_number("--seconds", seconds, 0, 60)
    if "accuracy" in features and not middlebury:
        raise InputError("accuracy needs data: pass --middlebury DIR, with scenes such as those of trainingQ")
    from stereofg._jit.threads import thread_count
    from stereofg.benchmark.middlebury import find_scenes
    from stereofg.benchmark.suite import Plan, run
    from stereofg.cli.console import progress
    from stereofg.media.outputs import check_file, check_outputs

    if report and str(report) != "-":
        check_file(report)
        check_outputs({"--json": report}, [])
    scenes = find_scenes(middlebury) if middlebury else []
    interfaces = [interface] if interface else ["API", "CLI"]
    plan = Plan(features or FEATURES, interfaces, sizes or SIZES, threads or (1, thread_count()), seconds, avx2, scenes)
    results = run(plan, progress)
    if not any(results[part] for part in ("timings", "accuracy", "failures")):
        raise InputError(f"none of these features is timed through the {interface}: leave out --interface")
    _show(results, report)
    if failures := results["failures"]:
        raise click.ClickException("; ".join(f"`{name}` was left out ({cause})" for name, cause in failures.items()))


def _show(results: dict[str, Any], report: Path | None) -> None:
    from stereofg.media.drafts import replacing

    text = json.dumps(results, indent=2)
    if str(report) == "-":
        click.echo(text)
        return
    _print_tables(results)
    if report:
        with replacing(report) as draft:
            draft.write_text(text + "\n", encoding="utf-8")


def _print_tables(results: dict[str, Any]) -> None:
    from stereofg.cli.console import print_table

    click.echo(", ".join(f"{name}: {value}" for name, value in results["machine"].items()))
    if results["timings"]:
        header = "Work", "By", "Size", "Threads", "ms", "Peer", "Peer's ms", "Ratio", "Peak MB"
        print_table(header, map(_timing_cells, results["timings"]))
    if scores := results["accuracy"]:
        rows = [(row["matcher"], f"{row['bad']:.1f}", f"{row['wrong_among_valid']:.1f}") for row in scores]
        print_table(
            ("Matcher", "% missing or over 2 px wrong", "% wrong among valid"),
            rows,
            f"Middlebury, {scores[0]['scenes']} scenes",
        )


def _timing_cells(row: dict[str, Any]) -> list[object]:
    peak = row["peak_mb"]
    return [
        *(row[name] for name in ("work", "interface", "size", "threads")),
        f"{row['ms']:.2f}",
        row["peer"],
        f"{row['peer_ms']:.2f}",
        f"{row['ratio']:.2f}",
        f"{peak:.0f}" if peak else "",
    ]
