"""Units that a table states, in a column of their own or in a row under the names."""

from collections.abc import Mapping
from types import MappingProxyType

import numpy as np
import pandas as pd

from metaprior.common.errors import MetapriorError
from metaprior.tables.labels import column_named, folded, levels_of, matching_columns, rows_named
from metaprior.tables.numbers import read_numbers
from metaprior.tables.origin import column_hash
from metaprior.tables.roles import holds_ratios, role_of

_SPELLINGS = (
    *("μm", "mm millimetres millimeters", "cm centimetres centimeters", "m metres meters"),
    *("km", "in inches", "mg", "g grams", "kg kilograms", "t tonnes", "lb pounds"),
    *("h hours", "day days", "weeks", "months", "yr years"),
)
SYMBOLS = MappingProxyType({name: unit.split()[0] for unit in _SPELLINGS for name in unit.split()})
"""The usual units of length, mass and time, under each of their names."""
# A column named `unit` may as well hold management units or wards, so its values decide.
COMMON = frozenset({*SYMBOLS, "%"})
ROW_OF_UNITS = "metaprior units"
NO_UNITS = "dimensionless"


def with_units(table: pd.DataFrame, row: Mapping[str, str]) -> pd.DataFrame:
    """The table, marked with the usual units in `row`. Each holds until its column is edited."""
    for name, cell in row.items():
        if (unit := cell.strip("()[] ")) and folded(unit) in COMMON and name in table:
            table.attrs.setdefault(ROW_OF_UNITS, {})[name] = [unit, column_hash(table[name])]
    return table


def stated_units(
    table: pd.DataFrame, value_column: str | None, given: str | None = None
) -> str | None:
    """The one unit in a column such as `lm_unit` or `units`. Mixed units are an error.

    Units that are `given` overrule the table's, and the result is then None. But mm for a table
    in cm asks for a conversion, so there the table's are returned, for the caller to refuse.
    """
    if (name := units_column(table, value_column)) is None:
        for column, (unit, content) in table.attrs.get(ROW_OF_UNITS, {}).items():
            same = folded(column) == folded(value_column) and column in table
            if same and column_hash(table[column]) == content:
                return unit if given is None or _needs_converting(unit, given) else None
        return None
    codes, levels = levels_of(table[name])
    if given is not None and not any(_needs_converting(unit, given) for unit in levels):
        return None
    usual = np.bincount(codes[codes >= 0]).argmax()
    if (odd := (codes >= 0) & (codes != usual)).any():
        raise MetapriorError(
            f"Column {name!r} has {levels[codes[odd][0]]!r} in {rows_named(table, odd)}, but "
            f"{levels[usual]!r} elsewhere. Values in different units cannot be pooled: convert "
            "them, with their errors, to one unit. If they are ratios or standardised "
            "differences, which have none, overrule the column with units= or --units, as in "
            "units='log ratio'."
        )
    return None if folded(levels[usual]) == NO_UNITS else levels[usual]


def _needs_converting(unit: str, given: str) -> bool:
    old, new = SYMBOLS.get(folded(unit)), SYMBOLS.get(folded(given))
    return old is not None and new is not None and old != new


def units_column(table: pd.DataFrame, value_column: str | None) -> str | None:
    """The column that gives the units of this one: its own, or else the whole table's."""
    value = folded(value_column).replace("_", " ")
    keys = {folded(name).replace("_", " "): name for name in reversed(table.columns.tolist())}
    for key in (f"{value} unit", f"{value} units", "unit", "units"):
        if key not in keys or (key in ("unit", "units") and _has_no_units(table, value_column)):
            continue
        levels = levels_of(column_named(table, keys[key]))[1]
        if not levels or not all(isinstance(level, str) for level in levels):
            continue
        if key != "unit" or not COMMON.isdisjoint(map(folded, levels)):
            return keys[key]
    return None


def _has_no_units(table: pd.DataFrame, name: str | None) -> bool:
    """A ratio or a standardised difference has none, whatever its study measured in."""
    if name is None or len(matches := matching_columns(table.columns, name)) != 1:
        return False
    return role_of(name) == "unitless" or holds_ratios(name, read_numbers(table[matches[0]]).values)
