"""Internal: progress bars and tables, which look the same in every command."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich import box
from rich.console import Console
from rich.progress import Progress
from rich.table import Column, Table

_Item = TypeVar("_Item")


def progress_bar() -> Progress:
    """Use it in a `with` block. It draws on standard error if that is a terminal, and leaves no line behind."""
    console = Console(stderr=True)
    console.quiet = not console.is_terminal  # older rich ends even a disabled bar with an empty line
    return Progress(console=console, transient=True, disable=not console.is_terminal)


def track(items: Iterable[_Item], description: str, total: int | None = None) -> Iterator[_Item]:
    """Yield the items, with a progress bar."""
    with progress_bar() as progress:
        yield from progress.track(items, total, description=description)


def table(label: str, *figures: str) -> Table:
    """An empty table with these headings: a column of labels, and columns of figures aligned to the right."""
    return Table(label, *(Column(heading, justify="right") for heading in figures), box=box.SIMPLE)


def print_tables(*tables: Table) -> None:
    """Cells are printed as they are, so that brackets in a user's names are not taken for styles."""
    Console(markup=False, emoji=False).print(*tables)
