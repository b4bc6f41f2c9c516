"""One study's table in the other's words: its names, its levels and its standardisation."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from metaprior.common.arguments import finite, positive
from metaprior.common.errors import MetapriorError, suggestion
from metaprior.informed.pilots.study_design import Outcome, Study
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
            for level in self.levels[name]:
                pilot.require_level(name, level)
        for name in self.standardised:
            if self._line(name) != (0, 1) and name == pilot.outcome.column:
                raise MetapriorError("Give the outcome in the same units in both studies.")

    def require_same_outcome(self, pilot: Outcome, main: Outcome) -> None:
        if pilot.meaning != main.meaning:
            raise MetapriorError(
                f"The pilot's coefficients are for {pilot.meaning}, and this model's for "
                f"{main.meaning}. Fit both with the same link and the same transformation."
            )
        if folded(self.main_name(pilot.column)) != folded(main.column):
            raise MetapriorError(
                f"The pilot's outcome is {pilot.column!r}, and this model's is {main.column!r}. If "
                "they are the same thing in the same units, give from_pilot "
                f"rename={{{pilot.column!r}: {main.column!r}}}."
            )
        levels = {folded(old): new for old, new in self.levels.get(pilot.column, {}).items()}
        old, new = (1 if event is None else event for event in (pilot.event, main.event))
        if folded(levels.get(folded(old), old)) != folded(new):
            raise MetapriorError(
                f"The pilot counts {old!r} as the event, and this model {new!r}. If those are "
                f"opposites, name the event on the left side, as in {main.column}['dead']. Only if "
                "they are alike, give from_pilot "
                f"levels={{{pilot.column!r}: {{{old!r}: {new!r}}}}}."
            )

    def main_name(self, name: str) -> str:
        return self.rename.get(name, name)

    def main_group(self, name: str) -> str:
        """A group term of the pilot, as the main study would spell it."""
        sides = (map(self.main_name, side.split(":")) for side in name.split("|"))
        return "|".join(":".join(side) for side in sides)

    def as_main(self, pilot: pd.DataFrame) -> pd.DataFrame:
        """The pilot's rows, as the main study would have recorded them."""
        pairs = self._main_names(pilot.columns).items()
        columns = {new: self._converted(pilot, old, old, back=False) for old, new in pairs}
        return pd.DataFrame(columns, pilot.index)

    def as_pilot(self, main: pd.DataFrame, names: pd.Index) -> pd.DataFrame:
        """The main study's rows in those of the pilot's columns `names` that it has."""
        columns = {
            old: self._converted(main, new, old, back=True)
            for old, new in self._main_names(names).items()
            if matching_columns(main.columns, new)
        }
        return pd.DataFrame(columns, main.index)

    def _main_names(self, names: pd.Index) -> dict[str, str]:
        """A column whose name was given to another has none in the main study."""
        taken = set(map(folded, self.rename.values()))
        return {n: self.main_name(n) for n in names if n in self.rename or folded(n) not in taken}

    def _converted(self, table: pd.DataFrame, column: str, name: str, *, back: bool) -> Any:
        if name in self.standardised:
            (shift, slope), values = self._line(name), numbers_in(table, column)
            return (values - shift) / slope if back else shift + slope * values
        cells = column_named(table, column)
        if name not in self.levels:
            return cells
        pairs = [(new, old) if back else (old, new) for old, new in self.levels[name].items()]
        # A level whose name was given to another is no longer that level.
        new = {folded(to): f"{to} (the other)" for _, to in pairs}
        new |= {folded(old): to for old, to in pairs}
        return cells.astype(object).map(lambda cell: new.get(folded(cell), cell), "ignore")

    def _line(self, name: str) -> tuple[float, float]:
        """The main study's column is `shift + slope *` the pilot's."""
        try:
            (old, old_sd), (new, new_sd) = (self.standardised[name][k] for k in ("pilot", "main"))
        except (KeyError, TypeError, ValueError, IndexError):
            raise MetapriorError(f"Write {units_option(name)}.") from None
        shift = (finite("A mean", old) - finite("A mean", new)) / positive("An SD", new_sd)
        return shift, positive("An SD", old_sd) / new_sd


def units_option(name: str, units: str = "(mean, sd)") -> str:
    return f"standardised={{{name!r}: {{'pilot': {units}, 'main': {units}}}}}"
