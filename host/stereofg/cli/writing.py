"""What the options say of how outputs are written and of what is counted, and the summary of the counts."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click

from stereofg.app.activity import ClipRules
from stereofg.app.counting import Counting
from stereofg.cli.console import print_table
from stereofg.errors import InputError

Named = Sequence[tuple[str, Any]]


@contextmanager
def output_keywords(overwrite: bool, track: bool, lines: Named, zones: Named, **clips: Any) -> Iterator[dict[str, Any]]:
    """Give the keywords of `Outputs`. If anything is counted, its totals are printed however the block ends."""
    keywords = {"overwrite": overwrite, "clip_rules": ClipRules(**clips)}
    if not (track or lines or zones):
        yield keywords
        return
    from stereofg.tracking import Tracker

    counting = Counting(Tracker(lines=_by_name(lines, "lines"), zones=_by_name(zones, "zones")))
    try:
        yield keywords | {"counting": counting}
    finally:
        if totals := counting.totals():
            _print(totals)


def _by_name(shapes: Named, kind: str) -> dict[str, Any]:
    names = [name for name, _ in shapes]
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"two {kind} are named {twice[0]!r}: give each its own name")
    return dict(shapes)


def _print(totals: dict[str, Any]) -> None:
    """On standard error, with the rest of the run's report, since standard output may be carrying JSON lines."""
    click.echo(f"Tracks: {totals['seen']}", err=True)
    if totals["lines"]:
        rows = [(line["name"], f"{line['direction']:+d}, {line['way']}", line["count"]) for line in totals["lines"]]
        print_table(("Line", "Direction", "Crossings"), rows, stderr=True)
    if totals["zones"]:
        columns = {"Zone": "name", "Entries": "entries", "Most at once": "most", "At the end": "inside"}
        print_table(list(columns), [[zone[key] for key in columns.values()] for zone in totals["zones"]], stderr=True)
