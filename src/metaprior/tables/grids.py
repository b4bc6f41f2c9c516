"""Text files and workbooks as rows of cells, before anything is made of them."""

import csv
import datetime
import io
import re
import zipfile
import zlib
from itertools import islice
from typing import Any

from metaprior.errors import MetapriorError, suggestion
from metaprior.tables import limits
from metaprior.tables.labels import folded
from metaprior.tables.numbers import is_number

type Grid = list[list[Any]]
"""Cells are text, or in a workbook also floats. A blank is ''."""

# What spreadsheets write. Left to choose among all code pages, the library takes ø for ų.
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
SEPARATORS = "\t;,|"
SAMPLE = 200
"""The number of rows by which a file's layout is judged."""


def text_grid(
    content: bytes, encoding: str | None = None, sep: str | None = None
) -> tuple[Grid, str]:
    """The rows, and the separator."""
    import chardet

    if encoding is None:
        found = chardet.detect(content, max_bytes=len(content) + 1, include_encodings=ENCODINGS)
        encoding = found["encoding"]
    try:
        text = content.decode(encoding or "").removeprefix("\ufeff")
    except (LookupError, UnicodeDecodeError):
        raise MetapriorError(
            "It is not text in a usual encoding. Save it as CSV UTF-8, Excel or Parquet."
        ) from None
    limits.check_shape(max(text.count("\n"), text.count("\r")) - SAMPLE, 1, "It")
    separator = sep or _separator(text[:100_000])
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    grid: Grid = []
    try:
        grid.extend(reader)
    except csv.Error as error:
        raise MetapriorError(
            f"Row {len(grid) + 1} cannot be read ({error}). See that each cell which opens with a "
            'quotation mark ends with one, and that one inside such a cell is doubled ("").'
        ) from None
    return grid, separator


def _separator(text: str) -> str:
    """The one that sets the most numbers apart. csv.Sniffer fails on titles and decimal commas."""
    lines = [line for line in text.splitlines()[:SAMPLE] if line.strip()]
    if lines and not set(lines[0]) & set(SEPARATORS) and all(map(is_number, lines[1:])):
        return "\t"

    def score(separator: str) -> tuple[int, int]:
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator)
        rows = [row for row in islice(reader, SAMPLE) if len(row) > 1]
        return sum(is_number(cell) for row in rows for cell in row[:50]), len(rows)

    return max(SEPARATORS, key=score)


def workbook_grids(content: bytes, sheet: str | None) -> dict[str, Grid]:
    """The sheet of this name, or every visible sheet."""
    import python_calamine as calamine

    try:
        if content.startswith(b"PK"):
            _check_unpacked(zipfile.ZipFile(io.BytesIO(content)))
        book = calamine.load_workbook(io.BytesIO(content))
        names = [
            about.name
            for about in book.sheets_metadata
            if (about.visible == calamine.SheetVisibleEnum.Visible and sheet is None)
            or (sheet is not None and folded(about.name) == folded(sheet))
        ]
        if not names:
            raise MetapriorError(
                f"It has no sheet {sheet!r}. {suggestion(sheet, book.sheet_names)}"
            )
        merges = b"opendocument.spreadsheet" not in content[:100]
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=merges) for name in names}
    except (calamine.CalamineError, zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        raise MetapriorError(
            f"It cannot be opened as a workbook ({error}). Save it again, with no password."
        ) from None
    return {name: _sheet_grid(found, merges) for name, found in sheets.items()}


def _sheet_grid(sheet: Any, merges: bool) -> Grid:
    limits.check_shape(sheet.total_height - SAMPLE, sheet.total_width, "It")
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    grid = [list(map(_cell, row)) for row in rows]
    # A label merged down over several rows is each one's. A number is not: it would count twice.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if merges else ():
        for row in grid[top + 1 : bottom + 1]:
            if left < len(row) and not is_number(grid[top][left]):
                row[left] = grid[top][left]
    return grid


def _check_unpacked(archive: zipfile.ZipFile) -> None:
    if any(name.lower().endswith((".csv", ".tsv")) for name in archive.namelist()):
        raise MetapriorError("It is a ZIP archive. Unpack it, and name the file or package inside.")
    size = sum(member.file_size for member in archive.infolist())
    limits.check_size(size, limits.UNPACKED_BYTES, "Unpacked, it")
    # A sheet is loaded as a full rectangle, so one stray cell far away would exhaust the memory.
    for name in archive.namelist():
        with archive.open(name) as member:
            corner = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', member.read(4096))
        if corner:
            width = sum((c - 64) * 26**i for i, c in enumerate(reversed(corner[1])))
            if width * int(corner[2]) > limits.CELLS:
                raise MetapriorError(
                    f"A sheet reaches to cell {(corner[1] + corner[2]).decode()}, past the limit "
                    f"of {limits.CELLS:,} cells. Copy the table into a new workbook."
                )


def _cell(cell: Any) -> str | float:
    if isinstance(cell, str | float):
        return cell
    if isinstance(cell, datetime.date):
        return cell.isoformat()
    # An error such as #DIV/0! has its text in `value`.
    return float(cell) if type(cell) is int else str(getattr(cell, "value", cell))
