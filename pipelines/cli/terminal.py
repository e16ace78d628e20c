"""How the commands print: prose, tables and progress."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from textwrap import fill

from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.text import Text

from warehouse.prose.grids import BEST, Grid, padded
from warehouse.prose.plain_text import printable

_WIDTH = 100


def console(stderr: bool = False) -> Console:
    """Users' text is never markup, and no line is folded."""
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)


def print_prose(out: Console, text: str, style: str = "") -> None:
    """In a log it stays one line, to be searched, unless COLUMNS asks for a width."""
    text = printable(text)
    if out.is_terminal or "COLUMNS" in os.environ:
        text = fill(text, min(out.width, _WIDTH), break_long_words=False, break_on_hyphens=False)
    out.print(text, style=style)


def print_grid(out: Console, title: str, table: Grid, legend: str = "") -> None:
    """In a narrow terminal, the columns that do not fit follow in another table."""
    out.print()
    if title:
        print_prose(out, title, "bold")
    names, *columns = map(padded, zip(*table, strict=True))
    parts, room = [[names]], out.width if out.is_terminal else 10**6
    for column in columns:
        if len(parts[-1]) > 1 and sum(2 + len(c[0]) for c in [*parts[-1], column]) > room + 2:
            parts.append([names])
        parts[-1].append(column)
    for part in parts:
        for at, row in enumerate(zip(*part, strict=True)):
            cells = (Text(cell, "bold green" if BEST in cell else "") for cell in row)
            line = Text("  ", "" if at else "underline").join(cells)
            line.rstrip()
            out.print(line)
    if legend:
        print_prose(out, legend, "dim")


@contextmanager
def progress() -> Iterator[None]:
    """Show the log on stderr. On a terminal, steps and their progress share one live line."""
    out = console(stderr=True)
    columns = SpinnerColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    live = Progress(*columns, console=out, transient=True, disable=not out.is_terminal)
    line = live.add_task("Starting")

    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            is_done = hasattr(record, "built")
            text = record.getMessage()
            if out.is_terminal and (is_done or hasattr(record, "under_way")):
                live.update(line, description=f"Done: {text}" if is_done else text)
            else:
                out.print(text, style="yellow" if record.levelno > logging.INFO else "dim")

    log = logging.getLogger("recs_bench")
    handler = Handler()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        with live:
            yield
    finally:
        log.removeHandler(handler)
