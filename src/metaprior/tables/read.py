"""A user's file, as a table of studies."""

import os
from collections.abc import Sequence
from typing import Literal, Unpack

import numpy as np
import pandas as pd

from metaprior.common import files
from metaprior.common.errors import MetapriorError
from metaprior.tables import binary_files, column_types, limits, workbooks
from metaprior.tables.layout import find_table
from metaprior.tables.numbers import ambiguity, decimal_mark
from metaprior.tables.options import Missing, ReadOptions, Rows, Stated, checked, option
from metaprior.tables.pooled import pooled_rows, stated_rows
from metaprior.tables.raw_table import RawTable, columns_called, lettered
from metaprior.tables.sheets import SAMPLE
from metaprior.tables.text_files import text_sheet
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

    Examples:
        >>> from pathlib import Path
        >>> _ = Path("herring.csv").write_text("study;lm;n\\nA;21,5;40\\nB;23;75\\nTotal;;115")
        >>> mp.read_studies("herring.csv").to_dict("list")
        {'study': ['A', 'B'], 'lm': [21.5, 23.0], 'n': [40, 75]}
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
        raw = column_types.without_missing(_raw_table(content, stated, studies), stated)
        if stated.pooled:
            raw = raw.without(*stated_rows(raw, stated.pooled))
        return _typed_table(raw, stated, seek_pooled=studies and stated.pooled is None)
    except MetapriorError as error:
        raise MetapriorError(f"{path}: {error}") from None


def _raw_table(content: bytes, stated: Stated, studies: bool) -> RawTable:
    if binary_files.PARQUET.match(content):
        _refuse_options(stated, "Parquet", "header", "sep", "encoding")
        return binary_files.parquet_table(content, stated)
    if binary_files.STATA.match(content) or binary_files.SPSS.match(content):
        _refuse_options(stated, "a file of Stata or SPSS", "header", "sep")
        return binary_files.stata_or_spss_table(content, stated)
    if binary_files.R_FILE.match(content):
        _refuse_options(stated, "a file of R", "header", "sep")
        return binary_files.r_table(content, stated)
    if content.startswith(workbooks.SIGNATURES):
        _refuse_options(stated, "a workbook", "sep", "encoding")
        sheet = workbooks.workbook_sheet(content, stated.sheet)
    else:
        sheet = text_sheet(content, stated)
    return find_table(sheet, stated, studies=studies)


def _refuse_options(stated: Stated, kind: str, *names: str) -> None:
    for name in names:
        if getattr(stated, name) is not None:
            raise MetapriorError(f"It is {kind}, to which {option(name)} does not apply.")


def _typed_table(raw: RawTable, stated: Stated, *, seek_pooled: bool) -> pd.DataFrame:
    readings, texts = {}, {}
    for name, cells in raw.columns.items():
        reading = readings[name] = column_types.reading_of(name, cells, raw.mark, stated)
        if column_types.holds_cells(cells) and (reading is None or reading.text.any()):
            texts[name] = column_types.as_text(cells)
    notes: list[str] = []
    if seek_pooled:
        numbers = {name: reading.values for name, reading in readings.items() if reading}
        rows, notes = pooled_rows(raw, numbers, texts)
        if rows:
            # Their words and blanks must not decide the types of the studies' columns.
            return _typed_table(raw.without(rows, notes), stated, seek_pooled=False)

    names = list(raw.columns)
    if stated.columns and not lettered(stated.columns):
        asker = f"{option('columns')} asks for"
        names = [found for name in stated.columns for found in columns_called(names, name, asker)]
    columns = {}
    for name in names:
        cells, text = raw.columns[name], texts.get(name)
        if raw.comma_lists and not stated.decimal and decimal_mark(cells.iloc[:SAMPLE]) == ",":
            readings[name] = None  # A list is a number only if a formula uses it so.
        columns[name] = column_types.typed_column(name, cells, readings[name], text, stated)
    table = pd.DataFrame(columns, copy=False)
    for name, column in columns.items():
        if (reading := readings[name]) and column.dtype.kind in "fiu":
            if reading.ambiguous.any():
                as_typed = table.assign(**{name: raw.columns[name]})
                raise ambiguity(as_typed, as_typed[name], reading.ambiguous)
            notes += column_types.missing_code_note(table, name, reading.values)
    if raw.notes or notes:
        table.attrs["notes"] = [*raw.notes, *notes]
    if raw.empty:
        table.attrs["empty_rows"] = np.flatnonzero(np.isin(raw.rows, raw.empty)).tolist()
    return with_units(table, raw.units)
