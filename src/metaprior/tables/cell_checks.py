"""Checks of a column's cells, or of values computed from them, which name the row at fault."""

import shlex
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from metaprior.common.arrays import Floats, Integers
from metaprior.common.errors import MetapriorError
from metaprior.tables.labels import column_named, levels_of, rows_named
from metaprior.tables.numbers import numbers_in

LARGEST = 1e100
"""Squares of larger numbers, and of their reciprocals, leave the range of floating point."""
NEARLY_WHOLE = 1e-9
"""A count that was computed, as from a share and a total, is whole only to within rounding."""


@dataclass(frozen=True, eq=False)
class Cells:
    """A number for each row of a table. A blank is NaN, and passes every check but `filled`."""

    table: pd.DataFrame
    name: str
    """What messages call the values."""
    values: Floats
    columns: tuple[str, ...] = ()
    """Those that the values are computed from."""

    @classmethod
    def of(cls, table: pd.DataFrame, column: str) -> Self:
        return cls(table, repr(column), numbers_in(table, column), (column,))

    def require(self, good: np.ndarray, rule: str) -> None:
        """The message is "{name} is -1 in row 2, but {rule}"."""
        bad = ~good & ~np.isnan(self.values)
        if bad.any():
            where = rows_named(self.table, bad)
            raise MetapriorError(f"{self.name} is {self.values[bad][0]:g} in {where}, but {rule}.")

    def filled(self) -> Self:
        if np.isnan(self.values).any():
            for name in self.columns:
                require_filled(self.table, name, np.isnan(numbers_in(self.table, name)))
        return self

    def finite(self) -> Self:
        self.require(np.abs(self.values) < LARGEST, "it must be a finite number. Correct the cell")
        return self

    def positive(self, what: str) -> Floats:
        return self.between(1 / LARGEST, np.inf, f"{what} must be above 0. Correct the cell")

    def between(self, low: float, high: float, rule: str) -> Floats:
        """Neither end is allowed."""
        self.require((self.values > low) & (self.values < high), rule)
        return self.values

    def whole(self, what: str) -> Floats:
        rounded = np.round(self.values)
        good = (self.values >= 0) & (np.abs(self.values - rounded) < NEARLY_WHOLE)
        self.require(good, f"{what} must be a whole number, 0 or more. Correct the cell")
        return rounded


def require_filled(table: pd.DataFrame, name: str, blank: np.ndarray) -> None:
    """Refuse blanks in a column that a model needs, and give the ways out."""
    if blank.any():
        raise MetapriorError(
            f"{name!r} is blank in {rows_named(table, blank)}. Fill it in, or leave those rows out "
            f"with --where {shlex.quote(name + '!=')}; in Python, with "
            f"where={{{name + '!'!r}: ''}} for a collection, or dropna() for a table."
        )


def refuse_rows(table: pd.DataFrame, bad: np.ndarray, fault: str, advice: str = "") -> None:
    """Refuse with "{fault} in row 2. {advice}", if any row is bad."""
    if bad.any():
        raise MetapriorError(f"{fault} in {rows_named(table, bad)}. {advice}".rstrip())


def filled_levels(table: pd.DataFrame, name: str) -> tuple[Integers, list]:
    """A column of labels with no blanks: each row's level as a code, and the levels."""
    codes, levels = levels_of(column_named(table, name))
    require_filled(table, name, codes < 0)
    return codes, levels
