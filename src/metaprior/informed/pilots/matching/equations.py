"""Which combinations of the main study's coefficients the pilot has estimated.

Let the truth be any sum of both designs' terms. Each study estimates its projection onto its own
design, over its own rows. With `P` the main design regressed on the pilot's over the pilot's rows,
and `M` the reverse over the main study's rows, `c @ main = a @ pilot` holds for every such truth
just if `c = a @ P` and `a = c @ M`. That one rule covers other contrasts, reference levels,
standardisations, and terms that either study leaves out. What cannot be known adds conditions.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import linalg, special

from metaprior.common.arrays import Floats
from metaprior.common.errors import MetapriorError, listed
from metaprior.formula.design_matrix import DesignMatrix
from metaprior.formula.standardised import unit_of, zero_is_far
from metaprior.informed.pilots.pilot_summary import PilotSummary
from metaprior.informed.pilots.study_design import Study
from metaprior.informed.pilots.translation import Translation
from metaprior.tables.labels import column_named, folded, levels_of, matching_columns

_HOLDS_WITHIN = 1e-7  # A condition on orthonormal coefficients that fails by less is met.
_LEAST_PIVOT = 1e-6  # An equation is not solved for a coefficient that it has only by rounding.
_DIGITS = 9  # In units of a moderator's SD, any further digits are rounding error.
_RANK_TOLERANCE = 1e-10  # The designs are orthonormal, so a weaker direction is rounding error.
_PROBES = 12  # Values of an unknown column: enough to show a curve through its range.
_CONFOUNDED_BELOW = 0.01  # The chance of so close a tie between two columns that have none.


@dataclass(frozen=True, eq=False)
class Correspondence:
    """`left @ main = right @ pilot + shift`. Row i is solved for the coefficient `solved[i]`."""

    solved: list[int]
    left: Floats
    right: Floats
    shift: Floats
    same_terms: bool
    """Whether the two designs explain the same, so that what they leave over is comparable."""
    notes: tuple[str, ...]
    """What was not carried, and how it could be."""

    def split(self, design: Floats) -> tuple[Floats, Floats]:
        """The main study's design, for the left sides and for the coefficients that stay free."""
        carried = design[:, self.solved]
        return carried, np.delete(design - carried @ self.left, self.solved, axis=1)


@dataclass(frozen=True, eq=False)
class Overlap:
    """A study's design in the other's rows, for the orthonormal coefficients of `study.basis`."""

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
        inverse, blind = _pseudo_inverse(design), [_uninformed(design)]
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
        inverse, table = _pseudo_inverse(stand_ins), self.study.table[other.rows]
        for name in fixed:
            values = pd.get_dummies(table[name]) if name in self.study.factors else table[[name]]
            blind.append(_confounded(stand_ins, inverse, values.to_numpy(float), copies))
        own = np.tile(self._design_at(table, fixed), (copies, 1))
        return inverse @ own, [*blind, _uninformed(stand_ins)]

    def _design_at(self, table: pd.DataFrame, values: Mapping[str, object]) -> Floats:
        return self.study.design.at(_assigned(table, values))[0] @ self.study.basis[0]


def correspond(pilot: PilotSummary, main: Study, given: Collection[str]) -> Correspondence:
    """`given` names the main study's terms that have priors of their own."""
    translation = pilot.translation
    old, new = _overlaps(pilot.study, main, translation)
    alike = {folded(n) for name in translation.alike for n in (name, translation.main_name(name))}
    # Each study's blind directions are those on which nothing carried may depend.
    p, blind_old = new.regressed_on(old, alike)
    m, blind_new = old.regressed_on(new, alike)
    notes = [*old.notes, *new.notes]
    for side, other in ((old, new.name), (new, old.name)):
        notes += [
            f"What depends on {name!r} is not carried, since its effect in the {other} is not "
            f"known. If the {other} was run at one value, pass at={{{name!r}: ...}}; if its values "
            f"were like the other study's, alike=[{name!r}]; if it has another name there, rename=."
            for name in side.unknown
            if folded(name) not in alike
        ]
    # A group term that only one study has leaves it blind to what its effects multiply.
    groups = {name: translation.main_group(name) for name in pilot.study.groups}
    lone = [(old, blind_old, new.name, name) for name in groups if groups[name] not in main.groups]
    lone += [(new, blind_new, old.name, n) for n in main.groups if n not in groups.values()]
    for side, blind, other, name in lone:
        slope, _, factor = name.partition("|")
        if folded(factor) not in alike and not (pilot.has_tau and slope == "1"):
            blind.append(side.own.T @ _unit_columns(side.study.groups[name].matrix))
            notes.append(
                f"What varies by {factor} is not carried: the {other} has no term ({name}), so it "
                f"takes its own {factor} effects for the mean. Pass tau= to allow for them, rename="
                f" if the column has another name, or alike=[{factor!r}] if they average out."
            )
    # The rows a with a @ P @ M = a, such that neither a nor c has a part in a blind direction.
    conditions = np.hstack([p @ m - np.eye(len(p)), *blind_old, p @ np.hstack(blind_new)])
    axes, values, _ = np.linalg.svd(conditions, full_matrices=False)
    a = axes[:, values < _HOLDS_WITHIN].T
    if not len(a):
        raise MetapriorError(" ".join(["Nothing in the pilot corresponds to this model.", *notes]))
    c = a @ p
    shared = (old.own[new.rows], new.own[old.rows])
    spanned = all(np.linalg.matrix_rank(x, rtol=_RANK_TOLERANCE) == len(a) for x in shared)
    same_terms = spanned and not (lone or old.unknown or new.unknown)
    left, right, shift = c @ main.basis[1], a @ pilot.study.basis[1], _offset_shift(old, new, a, c)
    solution = _solution(main.design, pilot.study.design, left, right, shift, given)
    return Correspondence(*solution, same_terms, tuple(notes))


def _offset_shift(old: Overlap, new: Overlap, a: Floats, c: Floats) -> Floats:
    """Where the offsets differ, one study's coefficients have taken up the difference."""
    for side, other, rows in ((new, old, -a), (old, new, c)):
        mine, theirs = side.study.offset, other.study.offset
        none = not mine.variables and not mine.offset.any()
        if _unrecorded(mine, side.foreign) or (none and (theirs.variables or theirs.offset.any())):
            continue
        gap = mine.at(side.foreign[side.rows])[1] - theirs.offset[side.rows]
        return rows @ _pseudo_inverse(other.own[side.rows]) @ gap
    side, other = (new, old) if _unrecorded(new.study.offset, new.foreign) else (old, new)
    name = _unrecorded(side.study.offset, side.foreign)[0]
    raise MetapriorError(
        f"The {side.name}'s offset needs {name!r}, which the {other.name} does not have, so their "
        f"rates cannot be compared. If the {other.name} had one interval, pass "
        f"at={{{name!r}: ...}}. If it has that column under another name, pass rename=, and for "
        "other units also standardised=."
    )


def _solution(
    main: DesignMatrix,
    pilot: DesignMatrix,
    left: Floats,
    right: Floats,
    shift: Floats,
    given: Collection[str],
) -> tuple[list[int], Floats, Floats, Floats]:
    """Each solved for a coefficient with no given prior: the intercept, or what counts most."""
    units, pilot_units = (np.array([unit_of(x) for x in d.matrix.T]) for d in (main, pilot))
    rest = linalg.orth((left / units).T).T
    free = np.array([term not in given for term in main.terms])
    intercept = np.array(main.terms) == "Intercept"
    solved: list[int] = []
    for _ in left:
        sizes = np.linalg.norm(rest, axis=0)
        ranks = list(zip(free, intercept, sizes.round(_DIGITS), strict=True))
        usable = np.flatnonzero(sizes > _LEAST_PIVOT).tolist()
        solved.append(max(usable, key=ranks.__getitem__, default=0))
        axis = rest[:, solved[-1]] / sizes[solved[-1]]
        rest = rest - np.outer(axis, axis @ rest)
    solved.sort()
    inverse = np.linalg.inv(left[:, solved])
    # Where a given prior is for a slope on years, the rest is carried at the pilot's own years.
    far = ~free[solved] & np.array([zero_is_far(main.matrix[:, j]) for j in solved])
    turn = np.eye(len(solved))
    turn[:, far] -= inverse @ np.linalg.pinv(inverse[far])
    inverse = (turn @ inverse)[free[solved]]
    left, right, shift = inverse @ left, inverse @ right, inverse @ shift
    left[:, solved] = turn[free[solved]]
    solved = [column for column in solved if free[column]]
    for matrix, scales in ((left, units), (right, pilot_units)):
        matrix[np.abs(matrix * units[solved, None] / scales) < 10.0**-_DIGITS] = 0
    return solved, left, right, np.where(np.abs(shift * units[solved]) < 10.0**-_DIGITS, 0, shift)


def _overlaps(pilot: Study, main: Study, translation: Translation) -> tuple[Overlap, Overlap]:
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


def _unrecorded(design: DesignMatrix, table: pd.DataFrame) -> list[str]:
    """The columns of `design` that the table does not have for every row."""
    return [
        name
        for name in design.variables
        if not matching_columns(table.columns, name) or column_named(table, name).isna().any()
    ]


def _pseudo_inverse(matrix: Floats) -> Floats:
    return np.linalg.pinv(matrix, rtol=_RANK_TOLERANCE)


def _unit_columns(matrix: Floats) -> Floats:
    return matrix / np.linalg.norm(matrix, axis=0)


def _assigned(table: pd.DataFrame, values: Mapping[str, object]) -> pd.DataFrame:
    clashes = [column for name in values for column in matching_columns(table.columns, name)]
    return table.drop(columns=clashes).assign(**values)


def _values_at(name: str, study: Study, other: Study, at: Mapping[str, object]) -> dict:
    """The values at which the other study was run, for the columns that only this one uses."""
    values, used = {}, [[*each.design.variables, *each.offset.variables] for each in (study, other)]
    for column, value in at.items():
        mine, theirs = (matching_columns(names, column) for names in used)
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
    unknown, notes = _unrecorded(study.design, foreign), []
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
    slopes = inverse @ _unit_columns(np.tile(values - values.mean(axis=0), (copies, 1)))
    explained = np.minimum(((design @ slopes) ** 2).sum(axis=0), 1)
    terms = max(np.linalg.matrix_rank(design, rtol=_RANK_TOLERANCE) - 1, 1)
    chances = special.betaincc(terms / 2, max(len(values) - terms - 1, 1) / 2, explained)
    return _unit_columns(slopes[:, chances < _CONFOUNDED_BELOW])


def _uninformed(matrix: Floats) -> Floats:
    """The projection onto the coefficients of which these rows say nothing."""
    return np.eye(matrix.shape[1]) - _pseudo_inverse(matrix) @ matrix
