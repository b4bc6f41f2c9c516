"""Text files as rows of cells, before anything is made of them."""

import csv
import io
import re
from itertools import islice

from metaprior.common.errors import MetapriorError
from metaprior.tables import limits
from metaprior.tables.numbers import is_number
from metaprior.tables.options import Stated, option
from metaprior.tables.sheets import SAMPLE, Grid, Sheet, filled

# What spreadsheets write. Left to choose among all code pages, the library takes ø for ų.
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
SEPARATORS = "\t;,|"
SAMPLE_CHARACTERS, SAMPLE_COLUMNS = 100_000, 50
"""Enough to tell the separator by, and quick however large the file."""
MARKUP_CHARACTERS = 2000
"""HTML, XML and JSON show themselves well within these."""


def text_sheet(content: bytes, stated: Stated) -> Sheet:
    text = decoded(content, stated.encoding)
    _require_no_markup(text)
    limits.check_shape(max(text.count("\n"), text.count("\r")) - SAMPLE, 1, "It")
    separator = stated.sep or _separator(text[:SAMPLE_CHARACTERS])
    quoted = text.startswith('"')
    # Within a cell, R's write.table writes \" for a quotation mark. A path may end in \ too.
    if quoted and re.search(rf'\\"(\w|"[{re.escape(separator)}\r\n])', text):
        text = text.replace('\\"', '""')
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    grid: Grid = []
    try:
        grid.extend(reader)
    except csv.Error as error:
        raise MetapriorError(
            f"Row {len(grid) + 1} cannot be read ({error}). See that each cell which opens with a "
            'quotation mark ends with one, and that one inside such a cell is doubled (""). If '
            f"{separator!r} is not what separates the cells, give {option('sep')}."
        ) from None
    if reader.line_num > len(grid):
        _require_no_swallowed_rows(grid, separator)
    return Sheet(grid, separator, quoted)


def decoded(content: bytes, encoding: str | None) -> str:
    import chardet

    name = encoding or chardet.detect(
        content, max_bytes=len(content) + 1, include_encodings=ENCODINGS
    ).get("encoding")
    try:
        return content.decode(name or "").removeprefix("\ufeff")
    except (LookupError, UnicodeError):
        raise MetapriorError(
            f"It is not text in {encoding or 'a usual encoding'}. Name its encoding with "
            f"{option('encoding')}, or save it as CSV UTF-8, Excel or Parquet."
        ) from None


def _require_no_markup(text: str) -> None:
    head = text[:MARKUP_CHARACTERS]
    if re.match(r"(?i)\s*<(!doctype html|html|table|meta)\b", head):
        raise MetapriorError("It is a web page (HTML). Open it in a spreadsheet, and save as CSV.")
    if re.match(r"\s*<(\?xml|!DOCTYPE|!--|COCHRANE_REVIEW|[\w:-]+[^<>]*>\s*<)", head):
        raise MetapriorError(
            "It is XML, such as RevMan's .rm5, and not a table. Export the studies as CSV or Excel "
            "from the program that wrote it."
        )
    if re.match(r'\s*(\[\s*)?\{\s*"[^"]*"\s*:', head):
        raise MetapriorError(
            "It is JSON, and not a table. Save the studies as CSV or Excel; or, if it is a data "
            "package, add it to the registry."
        )


def _separator(text: str) -> str:
    """The one that sets the most numbers apart, since studies are mostly numbers."""
    lines = [line for line in text.splitlines()[:SAMPLE] if line.strip()]
    if lines and not set(lines[0]) & set(SEPARATORS) and all(map(is_number, lines[1:])):
        return "\t"

    def split(separator: str) -> Grid:
        source = io.StringIO(text, newline="")
        reader = csv.reader(source, delimiter=separator, skipinitialspace=True)
        return [row for row in islice(reader, SAMPLE) if len(row) > 1]

    def numbers(rows: Grid) -> int:
        return sum(is_number(cell) for row in rows for cell in row[:SAMPLE_COLUMNS])

    splits = {separator: split(separator) for separator in SEPARATORS if separator in text}
    # Spaces also stand within names, so they count only where the first row has nothing else.
    bare = lines and not set(re.sub('"[^"]*"', "", lines[0])) & set(SEPARATORS)
    if bare and numbers(rows := split(" ")):
        widths = {sum(map(filled, row)) for row in rows if any(map(is_number, row))}
        if len(widths) == 1 or not any(map(numbers, splits.values())):
            splits[" "] = rows
    if len(splits) < 2:
        return next(iter(splits), "\t")
    return max(splits, key=lambda separator: (numbers(splits[separator]), len(splits[separator])))


def _require_no_swallowed_rows(grid: Grid, separator: str) -> None:
    """Two stray quotation marks, as in `"5 inch` and `net 6"`, make one cell of several rows."""
    for number, row in enumerate(grid, 1):
        if len(lines := separator.join(row).splitlines()) < 2:
            continue
        parts = [line.split(separator) for line in lines if line.strip()]
        whole = [p for p in parts if len(p) >= max(len(row), 2) and any(map(is_number, p))]
        if len(whole) > 1:
            raise MetapriorError(
                f"A quotation mark opens a cell in row {number} and closes it in row "
                f"{number + len(lines) - 1}, so rows {number} to {number + len(lines) - 1} would "
                "be read as one study. Remove the marks, or put each such cell in quotation marks "
                'and double the one inside it ("").'
            )
