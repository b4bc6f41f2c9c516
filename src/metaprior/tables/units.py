"""Units that a table states, in a column of their own or in a row under the names."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from metaprior.errors import MetapriorError
from metaprior.tables.labels import folded, levels_of, rows_named
from metaprior.tables.origin import column_hash

# A column named `unit` may as well hold management units or wards, so its values decide.
COMMON = frozenset(
    {"μm", "mm", "cm", "m", "km", "in", "inches", "mg", "g", "kg", "t", "lb", "%"}
    | {"h", "hours", "day", "days", "weeks", "months", "years", "yr"}
)
ROW_OF_UNITS = "metaprior units"


def with_units(table: pd.DataFrame, row: Mapping[str, str]) -> pd.DataFrame:
    """The table, marked with the usual units in `row`. Each holds until its column is edited."""
    for name, cell in row.items():
        if (unit := cell.strip("()[] ")) and folded(unit) in COMMON and name in table:
            table.attrs.setdefault(ROW_OF_UNITS, {})[name] = [unit, column_hash(table[name])]
    return table


def stated_units(
    table: pd.DataFrame, value_column: str | None, given: str | None = None
) -> str | None:
    """The one unit in a column such as `units` or `lm_unit`. Mixed units are an error.

    Units that are `given` overrule the column, and the result is then None.
    """
    if given is not None:
        return None
    value = folded(value_column)
    names = {n.replace("_", " ") for n in ("unit", "units", f"{value} unit", f"{value} units")}
    for name in table.columns.tolist():
        if folded(name).replace("_", " ") not in names:
            continue
        codes, levels = levels_of(table[name])
        if not levels or not all(isinstance(level, str) for level in levels):
            continue
        if folded(name) == "unit" and COMMON.isdisjoint(map(folded, levels)):
            continue
        usual = np.bincount(codes[codes >= 0]).argmax()
        if (odd := (codes >= 0) & (codes != usual)).any():
            raise MetapriorError(
                f"Column {name!r} has {levels[codes[odd][0]]!r} in {rows_named(table, odd)}, but "
                f"{levels[usual]!r} elsewhere. Values in different units cannot be pooled: convert "
                "them, with their errors, to one unit."
            )
        return levels[usual]
    for name, (unit, content) in table.attrs.get(ROW_OF_UNITS, {}).items():
        if folded(name) == value and name in table and column_hash(table[name]) == content:
            return unit
    return None
