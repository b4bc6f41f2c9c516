"""A user's file, as a table of studies."""

import os
from collections.abc import Sequence
from typing import Literal, Unpack

import numpy as np
import pandas as pd

from metaprior.common import files
from metaprior.common.errors import MetapriorError
from metaprior.tables import limits, programs, typed, workbooks
from metaprior.tables.cells import Cells, chosen_columns, lettered
from metaprior.tables.grids import SAMPLE, text_sheet
from metaprior.tables.labels import folded
from metaprior.tables.layout import find_table
from metaprior.tables.numbers import Mark, Reading, ambiguity, decimal_mark
from metaprior.tables.options import Missing, ReadOptions, Rows, Stated, checked, option
from metaprior.tables.pooled import pooled_rows, stated_rows
from metaprior.tables.r_files import R_FILE, r_cells
from metaprior.tables.units import with_units


def read_studies(
    path: str | os.PathLike,
    *,
    sheet: str | None = None,
    header: Rows | None = None,
    sep: str | None = None,
    encoding: str | None = None,
    decimal: Literal[".", ","] | None = None,
    missing: Missing | None = None,
    columns: str | Sequence[str] | None = None,
    pooled: Rows | None = None,
) -> pd.DataFrame:
    """Read a text, Excel, OpenDocument, Parquet, Stata, SPSS or R file with a row a study.

    Columns of numbers come back as numbers, and placeholders such as `NR` as NaN. A column with
    text among its numbers stays text, and a formula that uses it names the cell. What was left
    out, such as a row of totals, is listed in the table's `attrs["notes"]`.

    Each option takes the place of a guess. Rows count from 1, as in a spreadsheet.

    Args:
        path: The file. Its content decides its format.
        sheet: The sheet of a workbook, or the data frame of an R workspace.
        header: The row of column names, or several rows such as `[1, 2]`; `False` if there is none.
        sep: What separates cells: a character, `"tab"` or `"space"`.
        encoding: Such as `"cp1250"`.
        decimal: The decimal mark.
        missing: More codes for a blank: `-999`, `[-999, "ND"]` or, by column, `{"age": 99}`.
        columns: Those to read, by name or as letters such as `"A:C"`. With `header=False`, names
            for the file's columns.
        pooled: The rows that pool others and are left out; `False` if every row is a study.
    """
    options = ReadOptions(
        sheet=sheet,
        header=header,
        sep=sep,
        encoding=encoding,
        decimal=decimal,
        missing=missing,
        columns=columns,
        pooled=pooled,
    )
    return _read(path, checked(options), studies=True)


def read_matrix(path: str | os.PathLike, **options: Unpack[ReadOptions]) -> pd.DataFrame:
    """Like `read_studies`, where rows count by position and columns may be named 1, 2, 3.

    No row is left out. `attrs["empty_rows"]`, if there, has the positions of those with no cells.
    """
    return _read(path, checked(options), studies=False)


def _read(path: str | os.PathLike, stated: Stated, studies: bool) -> pd.DataFrame:
    if not isinstance(path, str | os.PathLike):
        raise MetapriorError(f"Give the path of a file, not a {type(path).__name__}.")
    content = limits.file_bytes(files.expanded(path))
    try:
        cells, otherwise = _cells(content, stated, studies)
        cells = typed.without_missing(cells, stated)
        if stated.pooled:
            rows, notes = stated_rows(cells, stated.pooled)
            cells = cells.without(rows).noting(notes)
        return _table(cells, otherwise, stated, seek_pooled=studies and stated.pooled is None)
    except MetapriorError as error:
        raise MetapriorError(f"{path}: {error}") from None


def _cells(content: bytes, stated: Stated, studies: bool) -> tuple[Cells, Mark]:
    """The table, and the decimal mark to assume if no cell shows it."""
    if programs.PARQUET.match(content):
        _refuse(stated, "Parquet", "header", "sep", "encoding")
        return programs.parquet_cells(content, stated), None
    if programs.STATA.match(content) or programs.SPSS.match(content):
        _refuse(stated, "a file of Stata or SPSS", "header", "sep")
        return programs.stata_or_spss_cells(content, stated), None
    if R_FILE.match(content):
        _refuse(stated, "a file of R", "header", "sep")
        return r_cells(content, stated), None
    if content.startswith(workbooks.SIGNATURES):
        _refuse(stated, "a workbook", "sep", "encoding")
        sheet = workbooks.workbook_sheet(content, stated.sheet)
    else:
        sheet = text_sheet(content, stated)
    return find_table(sheet, stated, studies=studies), sheet.mark


def _refuse(stated: Stated, kind: str, *names: str) -> None:
    for name in names:
        if getattr(stated, name) is not None:
            raise MetapriorError(f"It is {kind}, to which {option(name)} does not apply.")


def _table(cells: Cells, otherwise: Mark, stated: Stated, *, seek_pooled: bool) -> pd.DataFrame:
    mark = cells.mark or otherwise
    readings = {name: typed.reading_of(name, c, mark, stated) for name, c in cells.columns.items()}
    texts = {
        name: typed.as_text(column)
        for name, column in cells.columns.items()
        if typed.holds_cells(column) and ((r := readings[name]) is None or r.text.any())
    }
    if seek_pooled:
        numbers = {name: reading.values for name, reading in readings.items() if reading}
        rows, notes = pooled_rows(cells, numbers, texts)
        cells = cells.noting(notes)
        if rows:
            # Their words and blanks must not decide the types of the studies' columns.
            return _table(cells.without(rows), otherwise, stated, seek_pooled=False)

    names = list(cells.columns)
    if stated.columns and not lettered(stated.columns):
        names = chosen_columns(names, stated.columns)
    if cells.mark == "?" and not stated.decimal and not otherwise:
        # Beside decimal points, "22,24" may be a list. It is a number only if a formula uses it so.
        lists = [n for n in names if decimal_mark(cells.columns[n].iloc[:SAMPLE]) == ","]
        readings |= dict.fromkeys(lists)
    columns = {n: _column(n, cells.columns[n], readings[n], texts.get(n), stated) for n in names}
    table = pd.DataFrame(columns, copy=False)
    for name, column in columns.items():
        if (reading := readings[name]) and column.dtype.kind in "fiu":
            if reading.ambiguous.any():
                raise ambiguity(table.assign(**{name: cells.columns[name]}), name, reading)
            cells = cells.noting(typed.missing_code_note(table, name, reading.values))
    if cells.notes:
        table.attrs["notes"] = list(cells.notes)
    if cells.empty:
        table.attrs["empty_rows"] = np.flatnonzero(np.isin(cells.rows, cells.empty)).tolist()
    return with_units(table, cells.units)


def _column(
    name: str, cells: pd.Series, reading: Reading | None, text: pd.Series | None, stated: Stated
) -> pd.Series:
    if folded(name) == "id":
        return typed.as_text(cells).replace("", np.nan)
    if reading and (numbers := typed.as_numbers(name, cells, reading)) is not None:
        return numbers
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return cells.cat.remove_unused_categories()
    if not typed.holds_cells(cells):
        return cells
    return typed.as_levels(typed.as_text(cells) if text is None else text, stated)
