"""Choosing rows by the values in their columns."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from metaprior.common.errors import MetapriorError, suggestion
from metaprior.priors.sources import Selection, described
from metaprior.tables.labels import column_named, folded, levels_of, values_of
from metaprior.tables.numbers import readings

type Where = Mapping[str, object]

NOT = "!"
"""After a column's name, leaves the values out: {"id!": "h01"} is `--where id!=h01`."""


def select(table: pd.DataFrame, where: Where | None) -> pd.DataFrame:
    """The rows that have, in every column named, the value given or one of a list of values.

    Letter case and stray spaces do not matter, and text is read as a number for a column of
    numbers. A name that ends in "!" leaves its values out instead.
    """
    return selected(table, where)[0]


def selected(table: pd.DataFrame, where: Where | None) -> tuple[pd.DataFrame, Selection]:
    """The rows, and the selection as the table spells it."""
    if not where:
        return table, ()
    if not isinstance(where, Mapping):
        raise MetapriorError(f"Write `where` like {{'sea': 'Baltic'}}, not {where!r}.")
    keep = np.ones(len(table), dtype=bool)
    selection = []
    for key, wanted in where.items():
        column, negated = _column(table, key)
        codes, levels = levels_of(column)
        found = _codes(column, levels, values_of(wanted))
        keep &= np.isin(codes, found, invert=negated)
        chosen = [levels[code] if code >= 0 else None for code in found]
        spelt = tuple(v if isinstance(v, str | int | float | None) else str(v) for v in chosen)
        selection.append((f"{column.name}{NOT}" if negated else str(column.name), spelt))
    if not keep.any():
        raise MetapriorError(
            f"No row has {described(tuple(selection))}. Drop a condition, or allow more values."
        )
    rows = table[keep]
    if isinstance(table.index, pd.RangeIndex):
        rows.index = pd.RangeIndex(len(rows))
    return rows, tuple(selection)


def still_selected(table: pd.DataFrame, selection: Selection) -> np.ndarray:
    """Which rows a recorded selection keeps, in a table that may have lost some of its values."""
    keep = np.ones(len(table), dtype=bool)
    for key, values in selection:
        column, negated = _column(table, key)
        codes, levels = levels_of(column)
        wanted = {"" if value is None else folded(value) for value in values}
        keep &= np.array([folded(level) in wanted for level in [*levels, ""]])[codes] != negated
    return keep


def _column(table: pd.DataFrame, key: str) -> tuple[pd.Series, bool]:
    negated = str(key).endswith(NOT) and key not in table.columns
    return column_named(table, key.removesuffix(NOT) if negated else key), negated


def _codes(column: pd.Series, levels: list, values: list) -> list[int]:
    """Each value's level. One that no row has is an error even in a list: it may be a typo."""
    known = {folded(level): code for code, level in enumerate(levels)}
    if column.hasnans:
        known[""] = -1
    codes = []
    for value in values:
        spellings = ["" if value is None else value]
        if column.dtype.kind in "fiu":
            spellings += [number for number in readings(value) if number is not None]
        matches = [known[key] for key in map(folded, spellings) if key in known]
        if not matches:
            raise MetapriorError(f"No row has {column.name}={value}. {suggestion(value, levels)}")
        codes.append(matches[0])
    return list(dict.fromkeys(codes))
