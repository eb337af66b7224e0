"""`python -m stereofg_sim` runs the benches that ship in the package."""

import logging
import time
from fnmatch import fnmatch
from pathlib import Path

import click

from stereofg.errors import DeviceError, InputError
from stereofg_sim.benches import all_benches
from stereofg_sim.junit import JUnitReport
from stereofg_sim.runner import Bench, BenchFailure


def _passes(bench: Bench, report: JUnitReport) -> bool:
    started = time.monotonic()
    try:
        with report.suite(bench.name) as suite:
            count = bench.run(suite)
    except BenchFailure as failure:
        click.echo(f"FAIL {failure}")
        return False
    click.echo(f"pass {bench.name}: {count} tests, {time.monotonic() - started:.1f} s")
    return True


@click.command(context_settings={"help_option_names": ["-h", "--help"]})
@click.argument("patterns", nargs=-1)
@click.option("--full", is_flag=True, help="Run the long benches too.")
@click.option("--list", "only_list", is_flag=True, help="Name the benches and run none.")
@click.option("--junit-xml", type=click.Path(dir_okay=False, path_type=Path), help="Write each test's result here.")
def main(patterns: tuple[str, ...], full: bool, only_list: bool, junit_xml: Path | None) -> None:
    """Run the cocotb benches: all the short ones, or those whose names match PATTERNS, such as 'stereo*'."""
    benches = all_benches()
    for pattern in patterns:
        if not any(fnmatch(bench.name, pattern) for bench in benches):
            raise click.UsageError(f"no bench is called {pattern!r}: --list names them")
    if patterns:
        benches = [bench for bench in benches if any(fnmatch(bench.name, pattern) for pattern in patterns)]
    if only_list:
        click.echo("\n".join(bench.name + " (long)" * bench.full for bench in benches))
        return
    # A long bench also runs when it is asked for by its exact name.
    chosen = [bench for bench in benches if full or not bench.full or bench.name in patterns]
    if not chosen:
        raise click.UsageError("only long benches match: add --full")
    try:
        report = JUnitReport(junit_xml)
        failed = [bench.name for bench in chosen if not _passes(bench, report)]
    except (InputError, DeviceError, OSError) as error:
        raise click.ClickException(str(error)) from error
    if failed:
        raise click.ClickException(f"{len(failed)} of {len(chosen)} benches failed: {', '.join(failed)}")


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    logging.getLogger("stereofg").setLevel(logging.INFO)  # so that Yosys's long first start is explained
    main()
