"""Progress bars and tables. Users' text is printed as it is, never read as markup."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Table
from rich.text import Text

T = TypeVar("T")


def progress(items: Iterable[T], label: str, total: int | None = None) -> Iterator[T]:
    """Yield `items` under a progress bar, where standard error is a terminal."""
    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        yield from bar.track(items, total=total, description=label)


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[object]], title: str | None = None, *, stderr: bool = False
) -> None:
    table = Table(*header, title=Text(title) if title else None, box=None, title_justify="left")
    for row in rows:
        table.add_row(*(Text(str(cell)) for cell in row))
    Console(width=10_000, stderr=stderr).print(table)  # a narrow terminal wraps a row; it must not cut a figure
