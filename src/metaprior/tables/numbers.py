"""Numbers as people type them: decimal commas, thousands marks, typographic signs, placeholders."""

import math
import re
import string
import sys
from collections.abc import Iterable
from decimal import Decimal
from fractions import Fraction
from numbers import Real
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from metaprior.common.arrays import Floats
from metaprior.common.errors import MetapriorError
from metaprior.tables.labels import column_named, rows_named
from metaprior.tables.options import option

type Mark = Literal[".", ",", "?"] | None
"""The decimal mark: '?' if both are in use, None if nothing shows it."""

BLANKS = frozenset(
    {"", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "nr", "n.r.", "n/r", ".", "?"}
    | {"-", "--", "---", "–", "—", "−", "#null!"}
)
"""What stands for a missing value in any column."""
NO_NUMBER = (
    BLANKS
    | {"nd", "n.d.", "none", "missing", "unknown", "not reported", "not available"}
    | {"not estimable", "(excluded)"}  # RevMan's and Stata's
    | {f".{letter}" for letter in string.ascii_lowercase}  # Stata's kinds of missing value
)

# How many times the column's other values a number must be, for its thousands mark to look like
# a slip for the decimal one. Among whole numbers it takes more, since counts vary widely.
OUT_OF_LINE = 30
OUT_OF_LINE_IF_WHOLE = 100
SHOWN_CHARACTERS = 80
"""A message quotes no more than a line of a cell."""

# Not NFKC, which would turn 10² into 102.
_PLAIN = str.maketrans("−–—‐‑－＋．，’\u00a0\u202f\u2009", "------+.,'   ", "\u200b\ufeff")
_SYNTAX = {
    mark: re.compile(
        rf"[+-]?(?=[{mark}]?\d)([1-9]\d{{0,2}}([{other} '])\d{{3}}(\2\d{{3}})*|\d*)"
        rf"([{mark}]\d*)?([eE][+-]?\d+)?"
    )
    for mark, other in (".,", ",.")
}
_FIXES = (
    (r"±|\+/?-", "Put the estimate and its error in two columns, and write est(value, se)."),
    (
        r"^[\d.,]+\s*(-|to)\s*[\d.,]+$",
        "That is a range. Enter one value; an interval's ends go in two columns of their own.",
    ),
    (r"^\d{4}-\d\d-\d\d", "A spreadsheet may have turned the value into a date. Type it again."),
    (r"%$", "Write a percentage as a plain number, such as 0.12 for 12%."),
    (r"^[<>≤≥~≈]", "That is a bound or a guess. Enter the value, or leave the cell blank."),
    (r"^[-\d.,]+\s*[^\W\d]+$", "Leave units and footnote marks out of the cell."),
    (r"^\([\d.,]+\)$|^[\d.,]+-$", "Write a negative number with a minus sign in front."),
    (r"^#", "Mend the spreadsheet's formula, or leave the cell blank."),
    (r"", f"Enter a number, leave the cell blank, or name it with {option('missing')}."),
)


class Reading(NamedTuple):
    values: Floats
    """NaN wherever there is no one number."""
    text: np.ndarray
    """True for the cells that are neither numbers nor blank."""
    ambiguous: np.ndarray
    """True for the cells, such as 1,355, that could be either of two numbers."""


def numbers_in(table: pd.DataFrame, column_name: str, mark: Mark = None) -> Floats:
    """A column as floats, with NaN for blanks. Text and infinities are errors."""
    column = column_named(table, column_name)
    if column.dtype.kind in "fiub":
        values = column.to_numpy(dtype=float, na_value=np.nan)
    else:
        values, text, ambiguous = read_numbers(column, mark)
        if text.any():
            cell = str(column.iloc[text.argmax()]).translate(_PLAIN).strip()
            fix = next(fix for pattern, fix in _FIXES if re.search(pattern, cell))
            raise _refusal(table, column, text, f"which is not a number. {fix}")
        if ambiguous.any():
            raise ambiguity(table, column, ambiguous)
    if np.isinf(values).any():
        cause = "which is infinite. Enter a finite number, or leave the cell blank."
        raise _refusal(table, column, np.isinf(values), cause)
    return values


def mostly_numbers(column: pd.Series) -> bool:
    """Whether a column is meant as numbers, so that any text in it is a slip and not a level."""
    values, text, ambiguous = read_numbers(column)
    return bool((~np.isnan(values) | ambiguous).sum() > text.sum())


def ambiguity(table: pd.DataFrame, column: pd.Series, ambiguous: np.ndarray) -> MetapriorError:
    if len(possible_values(column.iloc[ambiguous.argmax()])) > 1:
        why = (
            "which is ambiguous: its mark could set off decimals or thousands. Leave out a "
            f"thousands mark, add a zero at the end of decimals, or give {option('decimal')}."
        )
    else:
        why = (
            "where a mark that sets off decimals in other cells was taken for thousands. A "
            "spreadsheet in another language does that to decimals: type the value again."
        )
    return _refusal(table, column, ambiguous, why)


def read_numbers(column: pd.Series, mark: Mark = None, *, firm: bool = False) -> Reading:
    """Read each cell. The column's own decimal mark counts for more than `mark`, unless `firm`."""
    if mark in (".", None) and isinstance(column.dtype, pd.StringDtype):
        try:
            plain = pa.array(column).cast(pa.float64()).to_numpy(zero_copy_only=False)
            return Reading(plain, np.zeros(len(plain), bool), np.zeros(len(plain), bool))
        except pa.ArrowInvalid:
            pass
    codes, uniques = pd.factorize(column)
    cells = uniques.tolist()
    pairs = [readings(cell) for cell in cells]
    mark = mark if firm else _mark_of(pairs) or mark
    # The last pair serves the code -1, which is a missing cell.
    by_point, by_comma = np.array([*pairs, (np.nan, np.nan)], dtype=float).T
    text = np.array([*(pair == (None, None) for pair in pairs), False])
    twofold = ~np.isnan(by_point) & ~np.isnan(by_comma) & (by_point != by_comma)
    pointed = np.isnan(by_comma) if mark == "," else ~np.isnan(by_point)
    values = np.asarray(np.where(pointed, by_point, by_comma), dtype=float)
    # With nothing to go by, 1.355 is read as any program would, but 1,355 is not guessed.
    ambiguous = np.zeros_like(twofold) if mark in (".", ",") else twofold.copy()
    if mark is None:
        ambiguous &= np.abs(by_point) > np.abs(by_comma)
    values[ambiguous] = np.nan
    if (np.abs(values) >= 1000).any():
        open_to_doubt = np.zeros_like(twofold) if firm else twofold
        ambiguous |= _false_thousands([*cells, ""], values, pointed, open_to_doubt)
    return Reading(np.where(ambiguous, np.nan, values)[codes], text[codes], ambiguous[codes])


def _false_thousands(
    cells: list, values: Floats, pointed: np.ndarray, open_to_doubt: np.ndarray
) -> np.ndarray:
    """The cells read as a thousand or more whose mark is more likely a decimal one."""
    size, typed = np.abs(values), np.array([isinstance(cell, str) for cell in cells])
    plain = [cell if isinstance(cell, str) else "" for cell in cells]
    point, comma = (np.array([mark in cell for cell in plain]) & (size >= 0) for mark in ".,")
    grouped = np.where(pointed, comma, point)
    both_ways = np.zeros(len(cells), dtype=bool)
    for has, as_decimal in ((point, pointed), (comma, ~pointed)):
        if (has & as_decimal).any():
            both_ways |= has & ~as_decimal

    # A cell such as 1,234.5 shows that the column does use thousands marks.
    suspects = grouped if open_to_doubt[grouped].all() else np.zeros_like(grouped)
    # A spreadsheet that expects commas leaves 0.512 as text, and stores 1.203 as 1203.
    if (point & pointed).any() and not (~typed & (size % 1 > 0)).any():
        suspects |= ~typed & (size >= 1000)
    others = size[~suspects & (size > 0) & np.isfinite(size)]
    if not len(others):
        return both_ways
    as_thousands, as_decimals = size / others.max(), others.min() / np.maximum(size / 1000, 1)
    factor = OUT_OF_LINE if (others % 1 > 0).any() else OUT_OF_LINE_IF_WHOLE
    return both_ways | (suspects & (as_thousands > factor) & (as_thousands > as_decimals))


def readings(cell: object) -> tuple[float | None, float | None]:
    """A cell's value if the decimal mark is a point, and if it is a comma. A blank is NaN."""
    if isinstance(cell, int | Fraction) and abs(int(cell)) > sys.float_info.max:
        return math.inf, math.inf  # Python's whole numbers have no limit.
    if not isinstance(cell, str):
        return (float(cell), float(cell)) if isinstance(cell, Real | Decimal) else (None, None)
    text = cell.translate(_PLAIN).strip()
    if text.casefold() in NO_NUMBER:
        return math.nan, math.nan
    return _value(text, "."), _value(text, ",")


def possible_values(cell: object) -> set[float]:
    """Two for a cell such as 1,355, and none for text."""
    return {value for value in readings(cell) if value is not None}


def are_whole(values: Floats) -> bool:
    """Whether all are whole numbers that a float holds exactly."""
    return bool(((np.abs(values) < 2**53) & (values == np.round(values))).all())


def is_number(cell: object) -> bool:
    return any(value is not None and not math.isnan(value) for value in readings(cell))


def decimal_mark(cells: Iterable[object]) -> Mark:
    """The mark shown by the cells that can be read in only one way."""
    return _mark_of([readings(cell) for cell in cells])


def _mark_of(pairs: list[tuple[float | None, float | None]]) -> Mark:
    point = any(by_comma is None and by_point is not None for by_point, by_comma in pairs)
    comma = any(by_point is None and by_comma is not None for by_point, by_comma in pairs)
    if point:
        return "?" if comma else "."
    return "," if comma else None


def _value(text: str, mark: str) -> float | None:
    match = _SYNTAX[mark].fullmatch(text)
    if not match:
        return None
    return float((text.replace(match[2], "") if match[2] else text).replace(",", "."))


def _refusal(table: pd.DataFrame, column: pd.Series, bad: np.ndarray, why: str) -> MetapriorError:
    first = np.arange(len(bad)) == bad.argmax()
    others = f" See also {rows_named(table, bad & ~first)}." if bad.sum() > 1 else ""
    cell = str(column.iloc[bad.argmax()])[:SHOWN_CHARACTERS]
    return MetapriorError(
        f"Column {column.name!r} has {cell!r} in {rows_named(table, first)}, {why}{others}"
    )
