"""A text file or a workbook's sheet as rows of cells, before a table is found among them."""

from dataclasses import dataclass
from typing import Any

from metaprior.tables.numbers import NO_NUMBER, is_number

type Grid = list[list[Any]]
"""Cells are text, or in a workbook also floats. A blank is ''."""

SAMPLE = 200
"""The number of rows by which a file's layout is judged."""


@dataclass(frozen=True)
class Sheet:
    """A grid, and what its file shows besides the cells."""

    grid: Grid
    separator: str | None = None
    quoted: bool = False
    """Whether the file opens with a quotation mark, as R's do."""
    hidden: frozenset[int] = frozenset()
    """The rows, counted from 1, that a spreadsheet does not show."""


def filled(cell: object) -> bool:
    return not isinstance(cell, str) or bool(cell.strip())


def has_cells(row: list) -> bool:
    # The first cell nearly always settles it.
    if row and type(row[0]) is str and row[0].strip():
        return True
    return any(map(filled, row))


def is_word(cell: object) -> bool:
    return (
        isinstance(cell, str) and cell.strip().casefold() not in NO_NUMBER and not is_number(cell)
    )


def letter(column: int) -> str:
    """A spreadsheet's name for a column, which is counted from 0."""
    return (letter(column // 26 - 1) if column >= 26 else "") + chr(ord("A") + column % 26)


def position(letters: str) -> int:
    """The inverse of `letter`."""
    return sum((ord(c) - ord("A") + 1) * 26**i for i, c in enumerate(reversed(letters))) - 1
