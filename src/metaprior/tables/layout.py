"""Finding the table on a sheet, among titles, footnotes and side calculations.

Messages count rows as a spreadsheet does, from the top of the sheet.
"""

import re
from bisect import bisect_left
from itertools import chain, groupby, islice, zip_longest

import numpy as np
import pandas as pd
import pyarrow as pa

from metaprior.common.errors import MetapriorError, listed
from metaprior.tables import limits
from metaprior.tables.headers import header_lines, lacks_corner, names_in
from metaprior.tables.labels import folded, rows_listed, text_of
from metaprior.tables.numbers import decimal_mark, is_number
from metaprior.tables.options import Stated, option
from metaprior.tables.raw_table import RawTable, lettered, named_columns
from metaprior.tables.sheets import SAMPLE, Grid, Sheet, filled, has_cells, is_word, letter

MARK_SAMPLE = 4000
"""The number of cells by which the decimal mark is judged."""


def find_table(sheet: Sheet, stated: Stated, *, studies: bool) -> RawTable:
    """Unless the rows are `studies`, they count by position, and even an empty one is kept."""
    grid, block = sheet.grid, lettered(stated.columns)
    widest = max(map(len, grid), default=0)
    limits.check_shape(len(grid) - SAMPLE, widest, "It")
    if block:
        grid = [[cell if i in block else "" for i, cell in enumerate(row)] for row in grid]
    lines = [line for line, row in enumerate(grid) if has_cells(row)]
    top, names = _header(grid, lines, stated, studies)
    below = top[-1] + 1 if top else 0
    lines = lines[bisect_left(lines, below) :]
    repeats = [grid[line] for line in top]
    if studies and any(grid.count(row) > 1 for row in repeats):
        lines = [line for line in lines if grid[line] not in repeats]
    if top and lacks_corner(sheet, names, [grid[line] for line in lines[:SAMPLE]]):
        names = ["", *names]
    if widest > len(names):
        _require_no_extra_cells(names, grid, lines, sheet.separator)
    if sheet.separator == " ":
        _require_no_missing_cells(names, grid, lines)

    kept, notes = _kept_columns(names, grid, lines, stated)
    if len(kept) < len(names):
        grid = [[row[i] for i in kept if i < len(row)] for row in grid]
        lines = [line for line in lines if has_cells(grid[line])]
    names = [names[i] for i in kept]
    units: dict[str, str] = {}
    if studies and len(lines) > 1 and _is_units(grid[lines[0]], grid[lines[1]]):
        notes.append(f"Left out row {lines[0] + 1}, which gives units.")
        units = dict(zip(names, map(text_of, grid[lines.pop(0)]), strict=False))
    end = _first_footnote(grid, lines)
    if end < len(grid):
        notes.append(f"Left out the footnotes from row {end + 1} on.")
        lines = [line for line in lines if line < end]
    if not lines:
        raise MetapriorError("It has column names, but no studies under them.")
    empty: tuple[int, ...] = ()
    if not studies:
        lines = [line for line in range(below, end) if len(grid[line]) > 1 or has_cells(grid[line])]
        empty = tuple(line + 1 for line in lines if not has_cells(grid[line]))
    if sheet.hidden and (hidden := [line + 1 for line in lines if line + 1 in sheet.hidden]):
        notes.append(
            f"The sheet has hidden {rows_listed(hidden)}. Hidden and filtered rows are read like "
            "the others: delete them, or choose rows with --where, to leave them out."
        )

    rows = [grid[line] for line in lines]
    texts = (cell for row in rows[:SAMPLE] for cell in row if isinstance(cell, str))
    mark = decimal_mark(islice(texts, MARK_SAMPLE))
    comma_lists = mark == "?" and sheet.separator != ";"
    if mark is None and sheet.separator == ";":
        mark = "?"  # Semicolons come from places where 1.355 may be a thousand and more.
    named = named_columns(names, kept, _columns(rows, len(names), sheet))
    return RawTable(named, np.array(lines) + 1, mark, tuple(notes), units, empty, comma_lists)


def _columns(rows: Grid, width: int, sheet: Sheet) -> list[pd.Series]:
    if set(map(len, rows)) != {width}:
        rows = [(row + [""] * width)[:width] for row in rows]
    cells = list(chain.from_iterable(rows))
    if sheet.separator:
        text = pa.array(cells, pa.large_string())
        columns = (text.take(np.arange(i, len(cells), width)) for i in range(width))
        return [pd.Series(column, dtype="str") for column in columns]
    mixed = (cells[i::width] for i in range(width))
    return [pd.Series(c, dtype="str" if set(map(type, c)) == {str} else object) for c in mixed]


def _header(
    grid: Grid, lines: list[int], stated: Stated, studies: bool
) -> tuple[list[int], list[str]]:
    """The lines of the header, and a name or '' for each column."""
    if stated.header == () and lines:
        if stated.columns and not lettered(stated.columns):
            return [], list(stated.columns)
        used = {i for line in lines for i, cell in enumerate(grid[line]) if filled(cell)}
        return [], [letter(i) if i in used else "" for i in range(max(map(len, grid)))]
    if len(lines) < 2:
        raise MetapriorError(
            "It has no studies. It needs a row of column names, then a row a study."
        )
    if stated.header is None:
        top = header_lines(grid, lines, numbered=not studies)
    else:
        top = [row - 1 for row in stated.header]
        if empty := sorted(set(top) - set(lines)):
            raise MetapriorError(
                f"Row {empty[0] + 1}, which {option('header')} names, is empty. Count rows from "
                "the top of the sheet, blank ones too."
            )
    return top, names_in([grid[line] for line in top])


def _require_no_extra_cells(
    names: list[str], grid: Grid, lines: list[int], sep: str | None
) -> None:
    width = len(names)
    for line in lines:
        if len(grid[line]) > width and any(map(filled, grid[line][width:])):
            raise MetapriorError(
                f"Row {line + 1} has {len(grid[line])} cells, but there are {width} column names. "
                "Name every column, and put a cell that holds the separator in quotation marks. "
                f"If the names are not {listed(names, 4)}, or the separator is not {sep!r}, "
                f"give {option('header')}, or {option('sep')}."
            )


def _require_no_missing_cells(names: list[str], grid: Grid, lines: list[int]) -> None:
    """Between spaces a blank cell cannot be seen, and those after it would move to the left."""

    def width(row: list[str]) -> int:
        return len(row) if row[-1] else len(row) - 1  # A space may end the line.

    for line in lines:
        if width(grid[line]) < width(names) and any(map(is_number, grid[line])):
            raise MetapriorError(
                f"Row {line + 1} has fewer cells between its spaces than there are column names, "
                "so it is unclear which is blank. Write NA for a blank, put a name that has a "
                f"space in quotation marks, or give another separator with {option('sep')}."
            )


def _kept_columns(
    names: list[str], grid: Grid, lines: list[int], stated: Stated
) -> tuple[list[int], list[str]]:
    """All but empty columns, and blocks that an empty column sets apart from the table."""
    if all(names):
        return list(range(len(names))), []
    columns = islice(zip_longest(names, *(grid[line] for line in lines), fillvalue=""), len(names))
    cells = np.array([list(map(filled, column)) for column in columns])
    runs = groupby(range(len(names)), key=lambda i: cells[i].any())
    blocks = [list(block) for used, block in runs if used]
    if lettered(stated.columns) or len(blocks) < 2:
        return [i for block in blocks for i in block], []

    # The table is the leftmost block that is either tall, or has several names.
    heights = [cells[block, 1:].sum(axis=1).max() for block in blocks]
    table = next(
        block
        for block, height in zip(blocks, heights, strict=True)
        if 2 * height >= max(heights) or (height > 1 and sum(bool(names[i]) for i in block) > 2)
    )
    used = cells[table, 1:].any(axis=0)
    own = {folded(names[i]) for i in table}
    wanted = set(map(folded, stated.columns or ())) - own
    # Rows that go on below a table with no gaps are another table's.
    solid = len(table) > 2 and used[: used.sum()].all()
    kept, notes = [], []
    for block in blocks:
        others = cells[block, 1:].any(axis=0)
        repeats = any(names[i] and folded(names[i]) in own for i in block)
        named = all(names[i] for i in block)
        apart = (
            2 * (others & used).sum() < used.sum()
            or (repeats and not (named and (others == used).all()))
            or (solid and (others & ~used).sum() > 1)
            or (not named and len(table) > 1 and (others & ~used).any())
        )
        if block is table or not apart or any(folded(names[i]) in wanted for i in block):
            kept += block
        else:
            first, last = letter(block[0]), letter(block[-1])
            span = first if first == last else f"{first}:{last}"
            notes.append(
                f"Left out column {span}, which stands apart from the table. To choose the "
                f"columns, give {option('columns')}."
            )
    return kept, notes


def _first_footnote(grid: Grid, lines: list[int]) -> int:
    """Its line, or the end of the grid."""
    end = len(lines)
    while end > 1:
        row = grid[lines[end - 1]]
        if sum(map(filled, row)) != 1 or not any(map(is_word, row)):
            break
        end -= 1
    # With no gap above it, a lone name may be a study whose values are still to come.
    for at in range(end, len(lines)):
        text = next(filter(filled, grid[lines[at]])).strip()
        if lines[at] > lines[at - 1] + 1 or re.match(r"(?i)[*†#`]|(notes?|sources?)\s*:", text):
            return lines[at]
    return len(grid)


def _is_units(row: list, below: list) -> bool:
    # A dash stands for no unit, and a row of them may also be a rule under the names.
    if not "".join(map(text_of, row)).strip("-–—=_: "):
        return True
    if any(re.match(r"\s*([<>≤≥~≈]\s*[-.\d]|[-\d.,]+\s*(±|\+/?-))", text_of(c)) for c in row):
        return False  # A study with a bound, or with a value and its error in one cell.
    pairs = [(cell, under) for cell, under in zip(row, below, strict=False) if filled(cell)]
    if any(map(is_number, row)) or not any(is_word(a) and is_number(b) for a, b in pairs):
        return False
    return all(a.strip()[0] in "([" for a, b in pairs if is_word(a) and not is_number(b))
