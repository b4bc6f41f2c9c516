"""Names of columns and levels, in which letter case and stray spaces do not matter."""

import re
import unicodedata
from collections.abc import Hashable, Iterable, Sequence

import numpy as np
import pandas as pd

from metaprior.common.arrays import Integers
from metaprior.common.errors import MetapriorError, listed, suggestion
from metaprior.common.number_formats import exact_figure

# Only these are made plain: NFKC everywhere would also turn m² into m2.
_FULL_WIDTH = re.compile("[\uff01-\uff5e]+")
# What follows a column's name if its file has another of the same name.
_PLACE = re.compile(r" \(column [a-z]{1,3}\)$")


def folded(label: object) -> str:
    """The form in which two labels are compared: 'Male ' is 'male', and 11.0 is '11'."""
    if type(label) is not str:
        whole = isinstance(label, float | np.floating) and float(label).is_integer()
        label = str(int(label) if whole else label)  # type: ignore[call-overload]
    if not label.isascii():
        label = _FULL_WIDTH.sub(lambda found: unicodedata.normalize("NFKC", found[0]), label)
        label = unicodedata.normalize("NFC", label)
    return " ".join(label.casefold().split())


def matching_columns(columns: Iterable[Hashable], name: str) -> list[Hashable]:
    """The columns spelt exactly so or, failing that, those that differ only in case and spaces.

    Failing that too, it is those that had this name in a file, where it was repeated.
    """
    # Iterating over an index is slow.
    columns = columns.tolist() if isinstance(columns, pd.Index) else list(columns)
    exact: list[Hashable] = [column for column in columns if column == name]
    if exact:
        return exact
    key = folded(name)
    keys = list(map(folded, columns))
    if key not in keys:
        keys = [_PLACE.sub("", other) for other in keys]
    return [column for column, other in zip(columns, keys, strict=True) if other == key]


def column_named(table: pd.DataFrame, name: str) -> pd.Series:
    if table.columns.is_unique and name in table.columns:
        return table[name]
    matches = matching_columns(table.columns, name)
    if not matches:
        raise MetapriorError(f"The table has no column {name!r}. {suggestion(name, table.columns)}")
    if len(matches) > 1:
        count = "two" if len(matches) == 2 else len(matches)
        spelt = listed([f"`{match}`" for match in matches])
        choose = f", or write one of {spelt}" if len(set(matches)) > 1 else ""
        raise MetapriorError(
            f"The table has {count} columns named {name!r}. Rename all but one{choose}."
        )
    return table[matches[0]]


def require_distinct_names(columns: Iterable[Hashable]) -> None:
    """Two columns of one name are ambiguous, whatever their letter case."""
    seen: dict[str, Hashable] = {}
    for name in columns:
        if folded(name) in seen:
            raise MetapriorError(
                f"There are two columns named {seen[folded(name)]!r}, so it is unclear which one "
                "counts. Rename or remove one; letter case does not tell them apart."
            )
        seen[folded(name)] = name


def text_of(cell: object) -> str:
    """A whole number is written alike whether or not blanks made its column one of floats."""
    return exact_figure(cell) if type(cell) is float else str(cell)


def values_of(given: object) -> list:
    """One value or several, as a list."""
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def levels_of(column: pd.Series) -> tuple[Integers, list]:
    """Each row's level as a code, -1 where blank, and each level as it was first spelt."""
    codes, uniques = pd.factorize(column)
    levels = uniques.tolist()
    if pd.api.types.is_numeric_dtype(column):
        return codes, levels
    first: dict[str, tuple[int, object]] = {}
    merged = [
        first.setdefault(key, (len(first), level))[0] if (key := folded(level)) else -1
        for level in levels
    ]
    spelt = [level.strip() if isinstance(level, str) else level for _, level in first.values()]
    return np.array([*merged, -1])[codes], spelt


def row_ids(table: pd.DataFrame) -> tuple[str, ...]:
    """What to call each row: its `id` or `study` if those are distinct, or else its number."""
    columns = table.columns.tolist()
    for name in ("id", "study"):
        if matches := matching_columns(columns, name):
            ids = tuple(map(str, np.asarray(table[matches[0]]).tolist()))
            if len(set(ids)) == len(ids):
                return ids
    index = table.index
    if index.dtype.kind == "O" and pd.api.types.is_string_dtype(index) and index.is_unique:
        return tuple(index)
    return tuple(map(str, range(1, len(table) + 1)))


def rows_named(table: pd.DataFrame, which: np.ndarray) -> str:
    """'row 2 (Dünen)', for the rows where `which` is true. The first study is row 1."""
    ids = row_ids(table)
    names = [
        str(row + 1) if ids[row] == str(row + 1) else f"{row + 1} ({ids[row]})"
        for row in np.flatnonzero(which)
    ]
    return rows_listed(names, most=5)


def rows_listed(names: Sequence[object], most: int = 8) -> str:
    return ("row " if len(names) == 1 else "rows ") + listed(names, most)
