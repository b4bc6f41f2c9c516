"""Finding the table on a sheet, among titles, totals, footnotes and side calculations."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, islice, zip_longest
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd

from metaprior.errors import MetapriorError
from metaprior.tables import limits
from metaprior.tables.grids import SAMPLE, Grid
from metaprior.tables.labels import folded, text_of
from metaprior.tables.numbers import NO_NUMBER, Mark, decimal_mark, is_number, read_numbers
from metaprior.tables.options import Stated

MOST_TITLE_ROWS = 30
SUMMARY = re.compile(r"(grand |sub-?)?totals?|sum|summe|gesamt|mean|average|median|overall|pooled")


@dataclass(frozen=True)
class Layout:
    names: list[str]
    columns: list[pd.Series]
    """The cells under each name, as they were typed."""
    mark: Mark
    notes: list[str]
    """What was left out."""
    units: dict[str, str]
    """By column, from a row of units."""


def find_table(grid: Grid, stated: Stated, studies: bool = True) -> Layout:
    """Messages count rows as a spreadsheet does, from the top of the sheet."""
    limits.check_shape(len(grid) - SAMPLE, max(map(len, grid), default=0), "It")
    lines = [line for line, row in enumerate(grid) if _has_cells(row)]
    sample = [grid[line] for line in lines[:SAMPLE]]
    if len(sample) < 2:
        raise MetapriorError(
            "It has no studies. It needs a row of column names, then a row a study."
        )
    numbered = [i for i, row in enumerate(sample[:MOST_TITLE_ROWS]) if _counts_columns(row)]
    if (
        stated.header is None
        and not studies
        and numbered
        and not any(is_number(cell) for row in sample[: numbered[0]] for cell in row)
        and len(list(filter(_filled, sample[numbered[0] - 1] if numbered[0] else []))) < 2
    ):
        header, lines = sample[numbered[0]], lines[numbered[0] + 1 :]
    elif stated.header is None:
        top = _header(sample, lines)
        header, lines = sample[top], lines[top + 1 :]
    elif not stated.header:
        header = list(stated.columns or map(_letter, range(max(map(len, sample)))))
    elif stated.header[-1] - 1 in lines:
        header = grid[stated.header[-1] - 1]
        lines = [line for line in lines if line >= stated.header[-1]]
    else:
        raise MetapriorError(f"Row {stated.header[-1]} is empty, so it is not the header.")
    if not studies and lines:
        if all(len(grid[line]) == len(header) + 1 for line in lines):
            header = ["", *header]
        lines = [line for line in range(lines[0], len(grid)) if grid[line]]
    _require_names(header, grid, lines)
    notes: list[str] = []
    kept = _kept_columns(header, [grid[line] for line in lines], notes)
    if stated.columns:
        kept = [i for i, name in enumerate(header) if folded(name) in map(folded, stated.columns)]
    if len(kept) < len(header):
        grid = [[row[i] for i in kept if i < len(row)] for row in grid]
        lines = [line for line in lines if _has_cells(grid[line])]
    names = [" ".join(text_of(header[i]).split()) for i in kept]
    header = [header[i] for i in kept]
    lines = [line for line in lines if grid[line] != header or not studies]
    units: dict[str, str] = {}
    if studies and len(lines) > 1 and _is_units(grid[lines[0]], grid[lines[1]]):
        notes.append(f"Left out row {lines[0] + 1}, which gives units.")
        units = dict(zip(names, map(text_of, grid[lines.pop(0)]), strict=False))
    lines = _without_footnotes(grid, lines, notes)
    if not lines:
        raise MetapriorError("It has column names, but no studies under them.")
    texts = (cell for line in lines[:SAMPLE] for cell in grid[line] if isinstance(cell, str))
    mark = decimal_mark(islice(texts, 20 * SAMPLE))
    if studies and stated.pooled is None:
        lines = _without_summaries(grid, lines, mark, notes)
    else:
        lines = [line for line in lines if line + 1 not in (stated.pooled or ())]
    rows, width = [grid[line] for line in lines], len(names)
    rows = [row if len(row) >= width else row + [""] * (width - len(row)) for row in rows]
    columns = [_series(list(map(itemgetter(i), rows))) for i in range(width)]
    names = [name or f"column {_letter(i)}" for name, i in zip(names, kept, strict=True)]
    for name, code in stated.missing or ():
        for i, column in enumerate(columns):
            if name is None or folded(name) == folded(names[i]):
                columns[i] = column.mask(column.map(folded) == folded(code), "")
    if not _filled(header[0]) and len(names) > 1:
        names, columns = _with_row_names(names, columns)
    return Layout(names, columns, mark, notes, units)


def _counts_columns(row: list) -> bool:
    names = [text_of(cell).strip() for cell in row if _filled(cell)]
    names = names[1:] if names and not is_number(names[0]) else names
    counters = (list(map(str, range(first, first + len(names)))) for first in (0, 1))
    return bool(names) and names in counters


def _filled(cell: Any) -> bool:
    return not isinstance(cell, str) or bool(cell.strip())


def _has_cells(row: list) -> bool:
    # The first cell nearly always settles it.
    return bool(row) and (_filled(row[0]) or any(map(_filled, row)))


def _is_word(cell: Any) -> bool:
    return (
        isinstance(cell, str) and cell.strip().casefold() not in NO_NUMBER and not is_number(cell)
    )


def _letter(column: int) -> str:
    return (_letter(column // 26 - 1) if column >= 26 else "") + chr(65 + column % 26)


def _series(cells: Sequence) -> pd.Series:
    return pd.Series(cells, dtype="str" if set(map(type, cells)) == {str} else object)


def _header(sample: Grid, lines: list[int]) -> int:
    """The first row with the most names over the columns that hold the data."""
    data = [row for row in sample if any(map(is_number, row))] or sample
    counts = [sum(map(_filled, column)) for column in zip_longest(*data, fillvalue="")]
    usual = [i for i, count in enumerate(counts) if 2 * count > max(counts)]

    def filled(row: list, test: Any) -> int:
        return sum(test(row[i]) for i in usual if i < len(row))

    # In a table of one column, only the blank row after a title tells it from the name.
    scores = [
        (
            filled(row, lambda cell: _filled(cell) and not is_number(cell)),
            len(usual) > 1 or b == a + 1,
        )
        for row, a, b in zip(sample[:MOST_TITLE_ROWS], lines, [*lines[1:], -1], strict=False)
    ]
    top = scores.index(max(scores))
    # A study above the row chosen shows that the row is itself a study, not the names.
    above = [row for row in sample[:top] if filled(row, _filled) == len(usual) > 2]
    numbers = sum(map(is_number, sample[top]))
    if any(map(is_number, (cell for row in above for cell in row))) or (
        numbers and not all(re.fullmatch(r"\d{4}", text_of(c)) for c in sample[top] if is_number(c))
    ):
        raise MetapriorError(
            f"Row {lines[0] + 1} is not a row of column names. Put a name above every column, "
            "such as study, lm and se."
        )
    return top


def _require_names(header: list, grid: Grid, lines: list[int]) -> None:
    width = len(header)
    for line in lines:
        if len(grid[line]) > width and any(map(_filled, grid[line][width:])):
            raise MetapriorError(
                f"Row {line + 1} has {len(grid[line])} cells, but there are {width} column names. "
                "Name every column, and put a cell that holds the separator in quotation marks."
            )


def _kept_columns(header: list, rows: Grid, notes: list[str]) -> list[int]:
    """All but empty columns, and blocks that stand apart and stop short of the table's rows."""
    if all(map(_filled, header)):
        return list(range(len(header)))
    counts = [sum(map(_filled, column)) for column in zip_longest(header, *rows, fillvalue="")]
    kept: list[int] = []
    for used, group in groupby(range(len(header)), key=lambda i: counts[i] > 0):
        block = list(group)
        if used and 2 * (max(counts[i] for i in block) - 1) >= max(counts) - 1:
            kept += block
        elif used:
            letters = ", ".join(map(_letter, block))
            notes.append(f"Left out column {letters}, which stands apart from the table.")
    return kept


def _without_footnotes(grid: Grid, lines: list[int], notes: list[str]) -> list[int]:
    end = len(lines)
    while end > 1 and sum(map(_filled, row := grid[lines[end - 1]])) == 1:
        if not any(map(_is_word, row)):
            break
        end -= 1
    # With no gap above it, a lone name may be a study whose values are still to come.
    for at in range(end, len(lines)):
        text = next(filter(_filled, grid[lines[at]])).strip()
        if lines[at] > lines[at - 1] + 1 or re.match(r"(?i)[*†#`]|(notes?|sources?)\s*:", text):
            notes.append(f"Left out the footnotes from row {lines[at] + 1} on.")
            return lines[:at]
    return lines


def _is_units(row: list, below: list) -> bool:
    def bracketed(cell: str) -> bool:
        return cell.strip()[:1] in ("(", "[")

    # A dash stands for no unit, and a row of them may also be a rule under the names.
    if not "".join(map(text_of, row)).strip("-–—=_ "):
        return True
    pairs = [(cell, under) for cell, under in zip(row, below, strict=False) if _filled(cell)]
    if any(map(is_number, row)) or not any(_is_word(a) and is_number(b) for a, b in pairs):
        return False
    return all(is_number(under) or bracketed(cell) or not _is_word(cell) for cell, under in pairs)


def _without_summaries(grid: Grid, lines: list[int], mark: Mark, notes: list[str]) -> list[int]:
    """A closing row of totals or means is no study. It is left out only if its figures show it."""
    labels = [folded(next(filter(_filled, grid[line]))).rstrip(":") for line in lines[-SAMPLE:]]
    count = 0
    while count < len(labels) - 1 and SUMMARY.fullmatch(labels[-1 - count]):
        count += 1
    body = lines[: len(lines) - count]
    # Where the label also occurs above, it is a level, such as sex = pooled.
    if not count or labels[-1] in labels[:-count]:
        return lines
    columns = zip_longest(*(grid[line] for line in lines), fillvalue="")
    values = pd.DataFrame([read_numbers(_series(column), mark).values for column in columns]).T
    above = values.iloc[: len(body)]
    figures = np.array([above.sum(min_count=1), above.mean(), above.median()])
    for at in range(len(body), len(lines)):
        given = values.iloc[at].to_numpy()
        rounded = [figures, *(figures.round(digits) for digits in range(6))]
        agrees = np.isclose(given, rounded).any(axis=(0, 1))[~np.isnan(given)]
        label = labels[at - len(lines)]
        if 2 * agrees.sum() <= len(agrees) and len(agrees):
            raise MetapriorError(
                f"Row {lines[at] + 1} is called {label!r}, so it may be a summary of the others. "
                "Remove it, or give it another name if it is a study."
            )
        notes.append(f"Left out row {lines[at] + 1}, the {label} of the rows above it.")
    return body


def _with_row_names(
    names: list[str], columns: list[pd.Series]
) -> tuple[list[str], list[pd.Series]]:
    """R and pandas write row names with no heading: a counter is dropped, and names are ids."""
    cells = [text_of(cell) for cell in columns[0].tolist()]
    if any(cells == list(map(str, range(start, start + len(cells)))) for start in (0, 1)):
        return names[1:], columns[1:]
    named = {"id", "study"} & set(map(folded, names))
    return (names if named or all(map(is_number, cells)) else ["study", *names[1:]]), columns
