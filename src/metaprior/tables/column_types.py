"""Columns of cells as numbers, codes or levels, with blanks for what stands for a missing value."""

import re
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from metaprior.tables.labels import folded, rows_named, text_of
from metaprior.tables.numbers import (
    BLANKS,
    Mark,
    Reading,
    are_whole,
    is_number,
    possible_values,
    read_numbers,
)
from metaprior.tables.options import Stated, option
from metaprior.tables.raw_table import RawTable, columns_called
from metaprior.tables.roles import role_of
from metaprior.tables.sheets import SAMPLE, is_word

CELL = (str, float, Decimal)
"""What may turn out to be a number. Other types, such as dates, are left as they are."""
OPENING_WORDS = 3
"""A column that opens with so many words holds no numbers."""
MOST_MIXED = 5000
"""In a longer column with words near its top, no numbers are sought: that would be slow."""
MISSING_CODES = (-99999, -9999, -999, -888, -99, -88, -9, 99, 888, 999, 9999, 99999)
FAR = 3
"""How many times the largest of the other values a code must be, to look like no value."""
CODE_NAMES = re.compile(r"group|code|site|plot|block|batch|outcome|comparison|cluster|study|id\b")


def without_missing(raw: RawTable, stated: Stated) -> RawTable:
    """With a blank wherever a cell has one of the user's codes."""
    columns = dict(raw.columns)
    for column, code in stated.missing or ():
        names = list(columns)
        if column is not None:
            names = columns_called(names, column, f"{option('missing')} names")
        for name in names:
            codes, uniques = pd.factorize(columns[name])
            same = np.array([*(_is_code(cell, code) for cell in uniques.tolist()), False])
            if same.any():
                columns[name] = columns[name].mask(same[codes])
    return replace(raw, columns=columns)


def _is_code(cell: object, code: str) -> bool:
    """-999 is also -999.0 and -999,00, but 1.355 is not 1355."""
    if folded(cell) == folded(code):
        return True
    value, wanted = possible_values(cell), possible_values(code)
    return len(value) == 1 and value == wanted and is_number(code)


def reading_of(name: str, column: pd.Series, mark: Mark, stated: Stated) -> Reading | None:
    """The numbers in a column, or None for one that plainly holds something else."""
    if column.dtype.kind in "fiu":
        nothing = np.zeros(len(column), dtype=bool)
        return Reading(column.to_numpy(dtype=float, na_value=np.nan), nothing, nothing)
    if not holds_cells(column) or isinstance(column.dtype, pd.CategoricalDtype):
        return None
    head = column.array[:SAMPLE].tolist()
    if all(map(is_word, head[:OPENING_WORDS])):
        return None
    if len(column) > MOST_MIXED and any(map(is_word, head)):
        return None
    if stated.decimal:
        return read_numbers(column, stated.decimal, firm=True)
    reading = read_numbers(column, mark)
    if role_of(name) not in ("n", "events"):
        return reading
    # Whatever the file's decimal mark, a count of 1,355 among whole ones is hardly 1.355.
    fractions = np.isfinite(reading.values) & (reading.values != np.round(reading.values))
    cells = column.iloc[np.flatnonzero(fractions)[:SAMPLE]] if fractions.any() else []
    if all(len(possible_values(cell)) > 1 for cell in cells) and not fractions.all():
        return reading._replace(ambiguous=reading.ambiguous | fractions)
    return reading


def holds_cells(column: pd.Series) -> bool:
    if isinstance(column.dtype, pd.StringDtype):
        return True
    return column.dtype.kind == "O" and isinstance(next(iter(column.dropna()[:1]), ""), CELL)


def as_text(column: pd.Series) -> pd.Series:
    """Trimmed, with '' for a blank."""
    if not isinstance(column.dtype, pd.StringDtype):
        column = column.astype(object).map(text_of, na_action="ignore").astype("str")
    # Exports and web pages leave characters that nobody can see.
    cells = pc.utf8_trim(pc.utf8_trim_whitespace(pa.array(column)), "\0\u200b\ufeff ")
    return pd.Series(cells.fill_null(""), dtype="str")


def typed_column(
    name: str, cells: pd.Series, reading: Reading | None, text: pd.Series | None, stated: Stated
) -> pd.Series:
    """The column as the table will have it. `text` is its `as_text`, if that is at hand."""
    if folded(name) == "id":
        return as_text(cells).replace("", np.nan)
    if cells.dtype.kind in "fiu":
        return cells
    if reading and _are_numbers(name, cells, reading):
        values = reading.values
        return pd.Series(values.astype(np.int64) if are_whole(values) else values)
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return cells.cat.remove_unused_categories()
    if not holds_cells(cells):
        return cells
    return _as_levels(as_text(cells) if text is None else text, stated)


def _are_numbers(name: str, column: pd.Series, reading: Reading) -> bool:
    """Whether every cell is a number or blank, and none is a code."""
    values, text, ambiguous = reading
    if text.any() or np.isinf(values).any() or _are_codes(name, column, values):
        return False
    # Placeholders of several kinds, with no number among them, may be levels.
    return bool((~np.isnan(values) | ambiguous).any()) or column.iloc[:SAMPLE].nunique() <= 1


def _are_codes(name: str, column: pd.Series, values: np.ndarray) -> bool:
    """Digits that would not survive as numbers: 007, more than a float holds, or 1.1 and 1.10."""
    if isinstance(column.dtype, pd.StringDtype):
        cells = pa.array(column)
    else:
        cells = pa.array([c if isinstance(c, str) else None for c in column], pa.large_string())
    if pc.any(pc.match_substring_regex(cells, r"^ *(0\d+|\d{16,}) *$")).as_py():
        return True
    if role_of(name) not in (None, "label") or (values < 0).any() or not (values % 1 > 0).any():
        return False
    # 14.2 beside 14.20 is more likely one length, typed twice.
    like_codes = CODE_NAMES.search(name.casefold()) or np.nanmin(values) // 1 == 1
    spelt = as_text(column)[~np.isnan(values)]
    if not like_codes and 2 * spelt.nunique() > len(spelt) + 1:
        return False
    outline = spelt[spelt.str.fullmatch(r"\d+\.[1-9]\d*")].unique()
    if not CODE_NAMES.search(name.casefold()) and spelt.str.contains(r"^0|\.0|,").any():
        return False
    return len(set(map(float, outline))) < len(outline)


def _as_levels(column: pd.Series, stated: Stated) -> pd.Series:
    """Text with placeholders as NaN, and each level in its most usual spelling."""
    lower = column.str.lower()
    # With no code but the empty cell, the user says that NR and the like are levels.
    literal = stated.missing is not None and not any(code for _, code in stated.missing)
    blank = lower.isin([""] if literal else BLANKS)
    if blank.any():
        # Among codes such as NO and SE, NA is Namibia or the North Atlantic.
        code = column.str.fullmatch("[A-Z]{2}")
        if code[~blank].mean() > 0.5:
            blank &= ~code
        column, lower = column.mask(blank), lower[~blank]
    plain = lower.str.replace("[ \t\r\n]+", " ", regex=True).str.rstrip(".")
    if plain.str.isascii().all() and plain.nunique() == column.nunique():
        return column
    counts = column.value_counts()
    keys = {level: folded(level).removesuffix(".") for level in counts.index}
    # In a tie, the shorter spelling sorts last, and then the one in lower case.
    order = sorted(zip(counts, -counts.index.str.len(), counts.index, strict=True))
    usual = {keys[level]: level for *_, level in order}
    return column.map({level: usual[key] for level, key in keys.items()}).astype("str")


def missing_code_note(table: pd.DataFrame, name: str, values: np.ndarray) -> list[str]:
    """A note if the column's lowest or highest value is a usual code, and far from the rest."""
    if np.isnan(values).all() or role_of(name) == "label":
        return []
    for code in {np.nanmin(values), np.nanmax(values)} & set(MISSING_CODES):
        others = values[~np.isin(values, MISSING_CODES) & ~np.isnan(values)]
        if len(others) and (code < 0 <= others.min() or abs(code) > FAR * np.abs(others).max()):
            return [
                f"{name!r} is {code:g} in {rows_named(table, values == code)}, which is used as a "
                f"value. If it stands for a missing one, give missing={code:g} or "
                f"--missing={code:g}."
            ]
    return []
