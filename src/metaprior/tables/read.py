"""A user's file, as a table of studies."""

import io
import os
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import Literal, Unpack

import numpy as np
import pandas as pd
import pyarrow as pa

from metaprior.errors import MetapriorError, listed
from metaprior.tables import limits
from metaprior.tables.grids import SAMPLE, Grid, text_grid, workbook_grids
from metaprior.tables.labels import folded, require_distinct_names, text_of
from metaprior.tables.layout import find_table
from metaprior.tables.numbers import BLANKS, Mark, decimal_mark, is_number, numbers_in, read_numbers
from metaprior.tables.options import Missing, ReadOptions, Rows, Stated, checked
from metaprior.tables.units import with_units

CELL = (str, float, Decimal)
"""What may turn out to be a number. Parquet's other types are left as they are."""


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
    """Read a CSV, TSV, Excel, OpenDocument or Parquet file with a row a study.

    Columns of numbers come back as numbers, and placeholders such as `NR` as NaN. A column with
    text among its numbers stays text, and a formula that uses it names the cell. What was left
    out, such as a row of totals, is listed in the table's `attrs["notes"]`.

    Parameters
    ----------
    sheet
        The sheet to read, if several hold a table.
    decimal
        The decimal mark, if the file does not show it.
    """
    stated = checked(
        ReadOptions(
            sheet=sheet,
            header=header,
            sep=sep,
            encoding=encoding,
            decimal=decimal,
            missing=missing,
            columns=columns,
            pooled=pooled,
        )
    )
    return _read(path, stated, studies=True)


def read_matrix(path: str | os.PathLike, **options: Unpack[ReadOptions]) -> pd.DataFrame:
    """Like `read_studies`, where rows count by position and columns may be named 1, 2, 3."""
    return _read(path, checked(options), studies=False)


def _read(path: str | os.PathLike, stated: Stated, studies: bool) -> pd.DataFrame:
    if not isinstance(path, str | os.PathLike):
        raise MetapriorError(f"Give the path of a file, not a {type(path).__name__}.")
    content = limits.file_bytes(Path(path).expanduser())
    try:
        if content.startswith(b"PAR1"):
            return _from_parquet(content, stated.decimal)
        if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            return _from_grid(
                _only_table(workbook_grids(content, stated.sheet)), stated, None, studies
            )
        grid, separator = text_grid(content, stated.encoding, stated.sep)
        # Semicolons come from places where 1.355 may be a thousand and more.
        return _from_grid(grid, stated, "?" if separator == ";" else None, studies)
    except MetapriorError as error:
        raise MetapriorError(f"{path}: {error}") from None


def _only_table(sheets: dict[str, Grid]) -> Grid:
    def studies(grid: Grid) -> int:
        return sum(any(map(is_number, row)) for row in grid[:SAMPLE])

    counts = {name: min(studies(grid), 2) for name, grid in sheets.items()}
    most = max(counts.values())
    tables = [name for name, count in counts.items() if count == most]
    if len(tables) > 1 and most:
        raise MetapriorError(
            f"Several sheets hold numbers: {listed([repr(name) for name in tables])}. "
            "Choose one, with --sheet or sheet=."
        )
    return sheets[tables[0]]


def _from_grid(grid: Grid, stated: Stated, otherwise: Mark, studies: bool) -> pd.DataFrame:
    layout, decimal = find_table(grid, stated, studies), stated.decimal
    require_distinct_names(layout.names)
    cells = pd.DataFrame(dict(zip(layout.names, layout.columns, strict=True)))
    table = _typed(cells, decimal or layout.mark or otherwise)
    if layout.mark == "?" and not decimal and not otherwise:
        # Beside decimal points, "22,24" may be a list. It is a number only if a formula uses it so.
        for name, column in cells.items():
            if decimal_mark(column.iloc[:SAMPLE]) == ",":
                table[name] = _levels(_text(column))
    if layout.notes:
        table.attrs["notes"] = layout.notes
    return with_units(table, layout.units)


def _from_parquet(content: bytes, decimal: Mark) -> pd.DataFrame:
    from pyarrow import parquet

    try:
        file = parquet.ParquetFile(io.BytesIO(content))
        about = file.metadata
        limits.check_shape(about.num_rows, about.num_columns, "It")
        size = sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups))
        limits.check_size(size, limits.UNPACKED_BYTES, "Unpacked, it")
        table = file.read().to_pandas()
    except (pa.ArrowException, OSError) as error:
        raise MetapriorError(f"It cannot be read as Parquet ({error}). Save it again.") from None
    table = table.reset_index(drop=table.index.names == [None])
    table.columns = [" ".join(str(name).split()) for name in table.columns]
    require_distinct_names(table.columns)
    return _typed(table, decimal)


def _typed(table: pd.DataFrame, mark: Mark) -> pd.DataFrame:
    columns = {}
    for name, column in table.items():
        if folded(name) == "id":
            columns[name] = _text(column).replace("", np.nan)
        elif column.dtype.kind == "O" and isinstance(next(iter(column.dropna()[:1]), ""), CELL):
            columns[name] = _typed_cells(table, name, mark)
        else:
            columns[name] = column
    return pd.DataFrame(columns)


def _typed_cells(table: pd.DataFrame, name: str, mark: Mark) -> pd.Series:
    column = table[name]
    head = column.iloc[:SAMPLE]
    # A few cells settle most columns of text, which spares reading each cell as a number.
    if read_numbers(head, mark).text.any() or _are_codes(column):
        return _levels(_text(column))
    values, text, ambiguous = read_numbers(column, mark)
    if text.any() or np.isinf(values).any():
        return _levels(_text(column))
    if np.isnan(values).all() and not ambiguous.any() and len(set(head)) > 1:
        return _levels(_text(column))
    if ambiguous.any():
        numbers_in(table, name, mark)  # Raises, and names the cell.
    whole = (values == np.round(values)).all() and np.abs(values).max(initial=0) < 2**53
    return pd.Series(values.astype(np.int64) if whole else values)


def _are_codes(column: pd.Series) -> bool:
    """Digits that would not survive as numbers: 007, or more of them than a float holds."""
    if not isinstance(column.dtype, pd.StringDtype):
        column = column[[isinstance(cell, str) for cell in column]].astype("str")
    digits = column.str.strip(" ")
    digits = digits[digits.str.isdecimal()]
    size = digits.str.len()
    return bool(((digits.str.startswith("0") & (size > 1)) | (size >= 16)).any())


def _text(column: pd.Series) -> pd.Series:
    if not isinstance(column.dtype, pd.StringDtype):
        column = column.map(text_of, na_action="ignore").astype("str")
    # Exports and web pages leave characters that nobody can see.
    return column.str.strip().str.strip("\0\u200b\ufeff ")


def _levels(column: pd.Series) -> pd.Series:
    """Text with placeholders as NaN, and each level in its most usual spelling."""
    lower = column.str.lower()
    blank = lower.isin(BLANKS)
    # Among codes such as NO and SE, NA is Namibia or the North Atlantic.
    if blank.any() and (code := column.str.fullmatch("[A-Z]{2}"))[~blank].mean() > 0.5:
        blank &= ~code
    column = column.mask(blank)
    plain = lower[~blank].str.replace("[ \t\r\n]+", " ", regex=True).str.rstrip(".")
    if plain.str.isascii().all() and plain.nunique() == column.nunique():
        return column
    counts = column.value_counts()
    keys = {level: folded(level).removesuffix(".") for level in counts.index}
    # In a tie, the shorter spelling sorts last, and then the one in lower case.
    order = sorted(zip(counts, -counts.index.str.len(), counts.index, strict=True))
    usual = {keys[level]: level for *_, level in order}
    return column.map({level: usual[key] for level, key in keys.items()}).astype("str")
