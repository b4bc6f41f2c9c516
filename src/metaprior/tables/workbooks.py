"""The sheet of a workbook that holds the studies, as rows of cells."""

import datetime
import io
import re
import zlib
from typing import Any
from xml.etree.ElementTree import ParseError, fromstring
from zipfile import BadZipFile, ZipFile

from metaprior.common.errors import MetapriorError, listed, suggestion
from metaprior.tables import limits
from metaprior.tables.labels import folded
from metaprior.tables.numbers import is_number
from metaprior.tables.options import option
from metaprior.tables.sheets import SAMPLE, Grid, Sheet, position

SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
ODS_TYPE_BYTES, DIMENSION_BYTES = 100, 4096
"""An OpenDocument file gives its type, and Excel a sheet's extent, within these first bytes."""


def workbook_sheet(content: bytes, sheet: str | None) -> Sheet:
    """The sheet of this name, or else the one visible sheet that holds a table."""
    import python_calamine as calamine

    try:
        archive = ZipFile(io.BytesIO(content)) if content.startswith(b"PK") else None
        if archive:
            _check_unpacked(archive)
        book = calamine.load_workbook(io.BytesIO(content))
        if sheet is None:
            visible = calamine.SheetVisibleEnum.Visible
            names = [about.name for about in book.sheets_metadata if about.visible == visible]
        else:
            names = [name for name in book.sheet_names if folded(name) == folded(sheet)]
        if not names:
            advice = suggestion(sheet, book.sheet_names)
            raise MetapriorError(f"It has no sheet {sheet!r}. {advice}")
        excel = b"opendocument.spreadsheet" not in content[:ODS_TYPE_BYTES]
        grids = {name: _grid(book, name, merges=excel) for name in names}
        name = _only_table(grids)
        hidden = _hidden_rows(archive, name, len(grids[name])) if archive else []
    except (calamine.CalamineError, BadZipFile, zlib.error, RuntimeError, ParseError) as error:
        raise MetapriorError(
            f"It cannot be opened as a workbook ({error}). Save it again, with no password."
        ) from None
    return Sheet(grids[name], hidden=frozenset(hidden))


def _only_table(sheets: dict[str, Grid]) -> str:
    def studies(grid: Grid) -> int:
        return sum(any(map(is_number, row)) for row in grid[:SAMPLE])

    counts = {name: min(studies(grid), 2) for name, grid in sheets.items()}
    most = max(counts.values())
    tables = [name for name, count in counts.items() if count == most]
    if len(tables) > 1 and most:
        raise MetapriorError(
            f"Several sheets hold numbers: {listed([repr(name) for name in tables])}. "
            f"Choose one, with {option('sheet')}."
        )
    return tables[0]


def _grid(book: Any, name: str, merges: bool) -> Grid:
    sheet = book.get_sheet_by_name(name, load_merged_cells=merges)
    limits.check_shape(sheet.total_height - SAMPLE, sheet.total_width, "It")
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    grid = [list(map(_cell, row)) for row in rows]
    # A label merged down over several rows is each one's. A number is not: it would count twice.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if merges else ():
        for row in grid[top + 1 : bottom + 1]:
            if left < len(row) and not is_number(grid[top][left]):
                row[left] = grid[top][left]
    return grid


def _cell(cell: object) -> str | float:
    if isinstance(cell, str | float):
        return cell
    if isinstance(cell, datetime.date):
        return cell.isoformat()
    # An error such as #DIV/0! has its text in `value`.
    return float(cell) if type(cell) is int else str(getattr(cell, "value", cell))


def _check_unpacked(archive: ZipFile) -> None:
    if any(name.lower().endswith((".csv", ".tsv")) for name in archive.namelist()):
        raise MetapriorError("It is a ZIP archive. Unpack it, and name the file or package inside.")
    size = sum(member.file_size for member in archive.infolist())
    limits.check_size(size, limits.UNPACKED_BYTES, "Unpacked, it")
    # A sheet is loaded as a full rectangle, so one stray cell far away would exhaust the memory.
    for name in archive.namelist():
        with archive.open(name) as member:
            corner = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', member.read(DIMENSION_BYTES))
        if corner and (position(corner[1].decode()) + 1) * int(corner[2]) > limits.CELLS:
            raise MetapriorError(
                f"A sheet reaches to cell {(corner[1] + corner[2]).decode()}, past the limit "
                f"of {limits.CELLS:,} cells. Copy the table into a new workbook."
            )


def _hidden_rows(archive: ZipFile, sheet: str, height: int) -> list[int]:
    """Rows hidden by hand or by a filter, which calamine does not report."""
    members = archive.namelist()
    if "content.xml" in members:
        return _hidden_in_ods(archive.read("content.xml"), sheet, height)
    if not {"xl/workbook.xml", "xl/_rels/workbook.xml.rels"} <= set(members):
        return []
    sheets = fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    keys = [v for s in sheets if s.get("name") == sheet for k, v in s.items() if k.endswith("}id")]
    links = fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = tuple(link.get("Target", "").lstrip("/") for link in links if link.get("Id") in keys)
    xml = b"".join(archive.read(member) for member in members if member.endswith(targets))
    rows = re.findall(rb'<row (?=[^<>]*\bhidden="(?:1|true)")[^<>]*?\br="(\d{1,7})"', xml)
    return list(map(int, rows))


def _hidden_in_ods(xml: bytes, sheet: str, height: int) -> list[int]:
    if b"table:visibility" not in xml:
        return []
    table = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
    hidden: list[int] = []
    for found in fromstring(xml).iter(f"{table}table"):
        if found.get(f"{table}name") != sheet:
            continue
        first = 1
        for row in found.iter(f"{table}table-row"):
            end = first + int(row.get(f"{table}number-rows-repeated", 1))
            if row.get(f"{table}visibility", "visible") != "visible":
                hidden += range(first, min(end, height + 1))
            first = end
    return hidden
