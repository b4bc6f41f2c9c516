"""One study's table in the other's words: its names, its levels and its standardisation."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from metaprior.common.arguments import finite, positive
from metaprior.common.errors import MetapriorError, suggestion
from metaprior.informed.pilots.study import Study
from metaprior.tables.labels import column_named, folded, matching_columns
from metaprior.tables.numbers import numbers_in


@dataclass(frozen=True)
class Translation:
    """What the user says of how the two studies correspond. Keys are the pilot's names."""

    rename: Mapping[str, str] = field(default_factory=dict)
    levels: Mapping[str, Mapping[Any, Any]] = field(default_factory=dict)
    standardised: Mapping[str, Mapping[str, tuple[float, float]]] = field(default_factory=dict)
    at: Mapping[str, Any] = field(default_factory=dict)
    alike: tuple[str, ...] = ()

    def require_valid(self, pilot: Study) -> None:
        known = [*pilot.table.columns, pilot.outcome.column]
        for option in ("rename", "levels", "standardised"):
            for name in getattr(self, option):
                if name not in known:
                    raise MetapriorError(
                        f"{option} names {name!r}, which is no column of the pilot. "
                        f"{suggestion(name, known)} The pilot's name comes first."
                    )
        for pairs in (self.rename, *self.levels.values()):
            if not isinstance(pairs, Mapping) or len(set(map(folded, pairs.values()))) < len(pairs):
                raise MetapriorError(
                    f"{pairs!r} must be a dict that takes each of the pilot's names to a name of "
                    "its own. To merge levels, fit the pilot with them merged."
                )
        for name in set(self.levels) - {pilot.outcome.column}:
            seen = pilot.table[name].dropna().unique()
            for level in self.levels[name]:
                if folded(level) not in set(map(folded, seen)):
                    raise MetapriorError(
                        f"The pilot has no {name} {level!r}. {suggestion(level, seen)}"
                    )
        for name in self.standardised:
            if self._line(name) != (0, 1) and name == pilot.outcome.column:
                raise MetapriorError("Give the outcome in the same units in both studies.")

    def main_name(self, name: str) -> str:
        return self.rename.get(name, name)

    def as_main(self, pilot: pd.DataFrame) -> pd.DataFrame:
        """The pilot's rows, as the main study would have recorded them."""
        taken = set(map(folded, self.rename.values()))
        columns = {
            self.main_name(name): self._converted(pilot, name, name, back=False)
            for name in pilot
            if name in self.rename or folded(name) not in taken
        }
        return pd.DataFrame(columns, pilot.index)

    def as_pilot(self, main: pd.DataFrame, names: pd.Index) -> pd.DataFrame:
        """The main study's rows in those of the pilot's columns `names` that it has."""
        taken = set(map(folded, self.rename.values()))
        columns = {
            name: self._converted(main, self.main_name(name), name, back=True)
            for name in names
            if matching_columns(main.columns, self.main_name(name))
            and (name in self.rename or folded(name) not in taken)
        }
        return pd.DataFrame(columns, main.index)

    def _converted(self, table: pd.DataFrame, column: str, name: str, *, back: bool) -> Any:
        if name in self.standardised:
            (shift, slope), values = self._line(name), numbers_in(table, column)
            return (values - shift) / slope if back else shift + slope * values
        cells = column_named(table, column)
        if name not in self.levels:
            return cells
        pairs = [pair[:: -1 if back else 1] for pair in self.levels[name].items()]
        # A level whose name was given to another is no longer that level.
        new = {folded(to): f"{to} (the other)" for _, to in pairs}
        new |= {folded(old): to for old, to in pairs}
        return cells.astype(object).map(lambda cell: new.get(folded(cell), cell), "ignore")

    def _line(self, name: str) -> tuple[float, float]:
        """The main study's column is `shift + slope *` the pilot's."""
        try:
            (old, old_sd), (new, new_sd) = (self.standardised[name][k] for k in ("pilot", "main"))
        except (KeyError, TypeError, ValueError, IndexError):
            raise MetapriorError(f"Write {example(name)}.") from None
        shift = (finite("A mean", old) - finite("A mean", new)) / positive("An SD", new_sd)
        return shift, positive("An SD", old_sd) / new_sd


def example(name: str) -> str:
    return f"standardised={{{name!r}: {{'pilot': (mean, sd), 'main': (mean, sd)}}}}"
