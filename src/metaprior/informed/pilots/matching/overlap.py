"""One study's design in the other study's rows, and its regression on the other's design there."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from metaprior.common.arrays import Floats
from metaprior.common.errors import MetapriorError, listed
from metaprior.formula.design_matrix import DesignMatrix
from metaprior.informed.pilots.study_design import Study
from metaprior.informed.pilots.translation import Translation
from metaprior.tables.labels import column_named, folded, levels_of, matching_columns

RANK_TOLERANCE = 1e-10  # The designs are orthonormal, so a weaker direction is rounding error.
_PROBES = 12  # Values of an unknown column: enough to show a curve through its range.
_CONFOUNDED_BELOW = 0.01  # The chance of so close a tie between two columns that have none.


@dataclass(frozen=True, eq=False)
class Overlap:
    """Its matrices are for the orthonormal coefficients of `study.basis`."""

    name: str
    study: Study
    foreign: pd.DataFrame
    """The other study's rows, in this study's words."""
    rows: np.ndarray
    """Those of them that have only levels which this study has."""
    unknown: list[str]
    """This study's columns whose values in the other are not known."""
    notes: list[str]

    @cached_property
    def own(self) -> Floats:
        return self.study.design.matrix @ self.study.basis[0]

    @cached_property
    def probes(self) -> list[dict[str, object]]:
        """Values of the unknown columns that between them show every level and the whole range."""
        rows, table = {0}, self.study.table
        for name in self.unknown:
            firsts = np.unique(np.asarray(table[name]), return_index=True)[1]
            places = np.linspace(0, len(firsts) - 1, _PROBES).astype(int)
            rows.update(firsts if name in self.study.factors else firsts[places])
        return [{name: table[name][row] for name in self.unknown} for row in sorted(rows)]

    @cached_property
    def probed(self) -> list[Floats]:
        """The design in `rows` at each probe; just the one, if nothing is unknown."""
        return [self._design_at(self.foreign[self.rows], probe) for probe in self.probes]

    def regressed_on(self, other: "Overlap", alike: set[str]) -> tuple[Floats, list[Floats]]:
        """This design regressed on the other's, over the other's rows.

        Also the directions among the other's coefficients that nothing carried may depend on.
        """
        design = other.own[self.rows]
        inverse, blind = pseudo_inverse(design), [_uninformed(design)]
        if not self.unknown:
            return inverse @ self.probed[0], blind
        fixed = {name: x for name, x in self.probes[0].items() if folded(name) not in alike}
        for probe, matrix in zip(self.probes, self.probed, strict=True):
            held = self.probed[0]
            if fixed != self.probes[0]:
                held = self._design_at(self.foreign[self.rows], probe | fixed)
            blind.append(inverse @ (matrix - held) * np.sqrt(len(self.own) / len(matrix)))
        # How the unknown columns go with the known ones is taken from the study that has both.
        stand_ins, copies = np.vstack(other.probed), len(other.probed)
        inverse, table = pseudo_inverse(stand_ins), self.study.table[other.rows]
        for name in fixed:
            values = pd.get_dummies(table[name]) if name in self.study.factors else table[[name]]
            blind.append(_confounded(stand_ins, inverse, values.to_numpy(float), copies))
        own = np.tile(self._design_at(table, fixed), (copies, 1))
        return inverse @ own, [*blind, _uninformed(stand_ins)]

    def _design_at(self, table: pd.DataFrame, values: Mapping[str, object]) -> Floats:
        return self.study.design.at(_assigned(table, values))[0] @ self.study.basis[0]


def overlaps(pilot: Study, main: Study, translation: Translation) -> tuple[Overlap, Overlap]:
    """The pilot's, and the main study's."""
    old_rows = translation.as_pilot(main.table, pilot.table.columns)
    old_rows = _assigned(old_rows, _values_at("pilot", pilot, main, translation.at))
    new_rows = translation.as_main(pilot.table)
    new_rows = _assigned(new_rows, _values_at("main study", main, pilot, translation.at))
    names = {name: translation.main_name(name) for name in pilot.design.variables}
    shared = {k: name for k, name in names.items() if matching_columns(main.design.variables, name)}
    return (
        _overlap("pilot", pilot, "main study", old_rows, shared),
        _overlap("main study", main, "pilot", new_rows, shared.values()),
    )


def unrecorded(design: DesignMatrix, table: pd.DataFrame) -> list[str]:
    """The columns of `design` that the table does not have for every row."""
    return [
        name
        for name in design.variables
        if not matching_columns(table.columns, name) or column_named(table, name).isna().any()
    ]


def pseudo_inverse(matrix: Floats) -> Floats:
    return np.linalg.pinv(matrix, rtol=RANK_TOLERANCE)


def unit_columns(matrix: Floats) -> Floats:
    return matrix / np.linalg.norm(matrix, axis=0)


def _assigned(table: pd.DataFrame, values: Mapping[str, object]) -> pd.DataFrame:
    clashes = [column for name in values for column in matching_columns(table.columns, name)]
    return table.drop(columns=clashes).assign(**values)


def _values_at(name: str, study: Study, other: Study, at: Mapping[str, object]) -> dict:
    """The values at which the other study was run, for the columns that only this one uses."""
    values = {}
    for column, value in at.items():
        mine, theirs = (
            matching_columns([*each.design.variables, *each.offset.variables], column)
            for each in (study, other)
        )
        if bool(mine) == bool(theirs):
            raise MetapriorError(
                f"at names {column!r}, but it is for a column that just one of the two formulas "
                "uses, and gives the value at which the other study was run."
            )
        for own in map(str, mine):
            if own in study.factors:
                study.require_level(own, value, name)
            values[own] = value
    return values


def _overlap(
    name: str, study: Study, other: str, foreign: pd.DataFrame, shared: Collection[str]
) -> Overlap:
    unknown, notes = unrecorded(study.design, foreign), []
    rows = np.ones(len(foreign), dtype=bool)
    for factor in sorted(study.factors - set(unknown)):
        column = column_named(foreign, factor)
        codes, levels = levels_of(column)
        known = set(map(folded, pd.unique(study.design.variables[factor])))
        seen = np.array([folded(level) in known for level in levels])[codes]
        if seen.all():
            continue
        if not matching_columns(shared, factor):
            # The other study averages over levels of which this one says nothing.
            unknown.append(factor)
            continue
        rows &= seen
        new = listed([repr(level) for level in levels_of(column[~seen])[1]])
        notes.append(f"Only the {other} has {factor} {new}. If renamed, give from_pilot levels=.")
    if not rows.any():
        raise MetapriorError(" ".join(["The two studies have no level in common.", *notes]))
    return Overlap(name, study, foreign, rows, unknown, notes)


def _confounded(design: Floats, inverse: Floats, values: Floats, copies: int) -> Floats:
    """The coefficients that would take up these columns' effects, if that is more than chance.

    A column that goes with the others in one study may or may not have done so in the other.
    """
    values = values[:, np.ptp(values, axis=0) > 0]
    slopes = inverse @ unit_columns(np.tile(values - values.mean(axis=0), (copies, 1)))
    explained = np.minimum(((design @ slopes) ** 2).sum(axis=0), 1)
    terms = max(np.linalg.matrix_rank(design, rtol=RANK_TOLERANCE) - 1, 1)
    chances = special.betaincc(terms / 2, max(len(values) - terms - 1, 1) / 2, explained)
    return unit_columns(slopes[:, chances < _CONFOUNDED_BELOW])


def _uninformed(matrix: Floats) -> Floats:
    """The projection onto the coefficients of which these rows say nothing."""
    return np.eye(matrix.shape[1]) - pseudo_inverse(matrix) @ matrix
