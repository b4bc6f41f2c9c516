"""How commands print."""

import json
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import typer

if TYPE_CHECKING:
    import pandas as pd

WIDEST_COLUMN = 40
"""One long remark should not push the other rows' cells off the screen."""


def say(text: str, *, err: bool = False) -> None:
    """Print with no markup, and with control characters shown instead of obeyed."""
    shown = re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], text)
    typer.echo(shown, err=err)


def print_json(result: object) -> None:
    typer.echo(json.dumps(result, indent=2, allow_nan=False))


def say_notes(notes: Iterable[str]) -> None:
    for note in notes:
        say(f"Note: {note}", err=True)


def records(table: "pd.DataFrame") -> list[dict[Any, Any]]:
    return table.astype(object).where(table.notna(), None).to_dict("records")


def cell_text(cell: object) -> str:
    if isinstance(cell, float):
        return f"{cell:.10g}"
    return "" if cell is None else " ".join(str(cell).split())


def print_table(table: "pd.DataFrame", most: int | None = None) -> None:
    from rich.cells import cell_len

    rows = [table.columns, *(row.values() for row in records(table.iloc[:most]))]
    lines = [list(map(cell_text, row)) for row in rows]
    widths = [min(WIDEST_COLUMN, max(map(cell_len, column))) for column in zip(*lines, strict=True)]
    for line in lines:
        padded = (c + " " * (w - cell_len(c)) for c, w in zip(line, widths, strict=True))
        say("  ".join(padded).rstrip())
    note_rest(table, most or len(table))


def note_rest(table: "pd.DataFrame", shown: int) -> None:
    if len(table) > shown:
        say(f"{len(table) - shown:,} more lines are not shown; --json gives all.", err=True)
