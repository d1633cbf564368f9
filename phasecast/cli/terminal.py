"""Progress bars, tables and logs."""

import logging
import signal
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from phasecast.cli.printing import escape_control_characters

if TYPE_CHECKING:
    from rich.console import Console
    from rich.table import Table


@contextmanager
def show_progress() -> Iterator[Callable[[str, int], Callable[[], None]]]:
    """Yield a function that takes (description, step_count) and returns a per-step callback."""
    if not sys.stderr.isatty():
        yield _print_task
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bars:

        def start_task(description: str, step_count: int) -> Callable[[], None]:
            task = bars.add_task(escape_control_characters(description), total=step_count)
            return lambda: bars.advance(task)

        yield start_task


def _print_task(description: str, step_count: int) -> Callable[[], None]:
    if step_count > 1:
        print(f"{escape_control_characters(description)}…", file=sys.stderr)
    return lambda: None


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table to standard output.

    Args:
        title: The line above the table.
        header: The column names.
        rows: The cell values. Columns that contain numbers are right-aligned.
    """
    console = create_console()
    console.print(escape_control_characters(title), style="bold")
    console.print(build_table(header, rows))
    console.print()


def build_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    """Build a table of `rows` under `header`, for a console from `create_console`."""
    from rich import box
    from rich.table import Table

    rows = list(rows)
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for column, name in enumerate(header):
        numeric = any(isinstance(row[column], int | float) for row in rows)
        table.add_column(name, justify="right" if numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(_format_cell, row))
    return table


def create_console() -> Console:
    """Create a console on standard output that interprets no markup in text."""
    from rich.console import Console

    return Console(
        markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 200
    )


def _format_cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.3f}"
    return "" if value is None else escape_control_characters(str(value))


def configure_service() -> None:
    """Exit cleanly on SIGTERM, and log JSON lines unless standard error is a terminal."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    if not sys.stderr.isatty():
        from pythonjsonlogger.json import JsonFormatter

        names = {"levelname": "level", "name": "logger"}
        formatter = JsonFormatter(
            ["levelname", "name", "message"], rename_fields=names, timestamp=True
        )
        logging.root.handlers[0].setFormatter(formatter)
