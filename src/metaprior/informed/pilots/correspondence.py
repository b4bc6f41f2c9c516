"""Which combinations of the main study's coefficients the pilot has estimated.

Let the truth be any sum of both designs' terms. Each study estimates its projection onto its own
design, over its own rows. With `P` the main design regressed on the pilot's over the pilot's rows,
and `M` the reverse over the main study's rows, `c @ main = a @ pilot` holds for every such truth
just if `c = a @ P` and `a = c @ M`. That one rule covers other contrasts, reference levels,
standardisations, and terms that either study leaves out. What cannot be known adds conditions.
"""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import linalg, special

from metaprior.common.arrays import Floats
from metaprior.common.errors import MetapriorError, listed, suggestion
from metaprior.formula.defaults import unit_of
from metaprior.formula.design_matrix import DesignMatrix
from metaprior.formula.standardised import zero_is_far
from metaprior.informed.pilots.study import Study
from metaprior.informed.pilots.translation import Translation
from metaprior.tables.labels import column_named, folded, levels_of, matching_columns

TINY = 1e-7
_PROBES = 12
_CHANCE = 0.01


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
class Side:
    """One study, with the other study's rows in its words."""

    name: str
    study: Study
    foreign: pd.DataFrame

    @cached_property
    def basis(self) -> tuple[Floats, Floats]:
        """`matrix @ to` is orthonormal, and has the coefficients `back @ beta`."""
        matrix = self.study.design.matrix
        sizes = np.linalg.norm(matrix, axis=0) + 1e-300
        _, values, axes = np.linalg.svd(matrix / sizes, full_matrices=False)
        values, axes = values[values > 1e-11], axes[values > 1e-11]
        return (axes / sizes).T / values, values[:, None] * axes * sizes

    @cached_property
    def own(self) -> Floats:
        return self.study.design.matrix @ self.basis[0]

    def at(self, table: pd.DataFrame) -> Floats:
        return self.study.design.at(table)[0] @ self.basis[0]

    def lacking(self, design: DesignMatrix) -> list[str]:
        """The columns of `design` that the other study did not record for every row."""
        return [
            name
            for name in design.variables
            if not matching_columns(self.foreign.columns, name)
            or column_named(self.foreign, name).isna().any()
        ]

    def seen(self, name: str) -> np.ndarray:
        """Which of the other study's rows have a level of this factor that this study has."""
        codes, levels = levels_of(column_named(self.foreign, name))
        known = set(map(folded, pd.unique(self.study.design.variables[name])))
        return np.array([folded(level) in known for level in levels])[codes]

    def probes(self, names: Collection[str]) -> list[dict[str, object]]:
        """Values of these columns that between them show every level and the whole range."""
        rows = {0}
        for name in names:
            firsts = np.unique(np.asarray(self.study.table[name]), return_index=True)[1]
            places = np.linspace(0, len(firsts) - 1, _PROBES).astype(int)
            rows.update(firsts if name in self.study.factors else firsts[places])
        return [{name: self.study.table[name][row] for name in names} for row in sorted(rows)]


@dataclass(frozen=True, eq=False)
class View:
    """How much of a study's design can be computed for the other study's rows."""

    side: Side
    rows: np.ndarray
    """The other study's rows that have only levels which this one has."""
    unknown: list[str]
    """This study's columns whose values in the other are not known."""
    notes: list[str]

    @cached_property
    def probes(self) -> list[dict[str, object]]:
        return self.side.probes(self.unknown)

    @cached_property
    def probed(self) -> list[Floats]:
        """The design in those rows at each probe; just the one, if nothing is unknown."""
        return [self.filled(probe) for probe in self.probes]

    def filled(self, values: dict[str, object]) -> Floats:
        table = self.side.foreign[self.rows]
        clashes = [c for name in values for c in matching_columns(table.columns, name)]
        return self.side.at(table.drop(columns=clashes).assign(**values))


def correspond(
    pilot: Study, main: Study, translation: Translation, given: Collection[str], *, has_tau: bool
) -> Correspondence:
    """`given` names the main study's terms that have priors of their own."""
    shared = {
        name: translation.main_name(name)
        for name in pilot.design.variables
        if matching_columns(main.design.variables, translation.main_name(name))
    }
    old = _side(
        "pilot", pilot, translation.as_pilot(main.table, pilot.table.columns), main, translation
    )
    new = _side("main study", main, translation.as_main(pilot.table), pilot, translation)
    old_view, new_view = _view(old, new, shared), _view(new, old, shared.values())
    alike = {
        folded(each) for name in translation.alike for each in (name, translation.main_name(name))
    }
    p, of_old = _regression(new_view, old_view, alike)
    m, of_new = _regression(old_view, new_view, alike)
    notes = [*old_view.notes, *new_view.notes]
    for view, other in ((old_view, new), (new_view, old)):
        notes += [_unknown(n, other.name) for n in view.unknown if folded(n) not in alike]
    groups = {name: main_group(name, translation) for name in pilot.groups}
    lone_old = [name for name in pilot.groups if groups[name] not in main.groups]
    lone_new = [name for name in main.groups if name not in groups.values()]
    for side, other, names, blind in ((old, new, lone_old, of_old), (new, old, lone_new, of_new)):
        for name in names:
            slope, _, factor = name.partition("|")
            if folded(factor) not in alike and not (has_tau and slope == "1"):
                blind.append(side.own.T @ _unit(side.study.groups[name].matrix))
                notes.append(_ungrouped(name, other.name))
    a, c = _solutions(p, m, np.hstack(of_old), np.hstack(of_new))
    if not len(a):
        raise MetapriorError(" ".join(["Nothing in the pilot corresponds to this model.", *notes]))
    shift = _offset_shift(old_view, new_view, a, c)
    spans = {_rank(old.own[new_view.rows]), _rank(new.own[old_view.rows]), len(a)}
    same = len(spans) == 1 and not (lone_old or lone_new or old_view.unknown or new_view.unknown)
    solved, left, right, shift = _solved(
        main.design, pilot.design, c @ new.basis[1], a @ old.basis[1], shift, given
    )
    return Correspondence(solved, left, right, shift, same, tuple(notes))


def main_group(name: str, translation: Translation) -> str:
    """A group term of the pilot, as the main study would spell it."""
    sides = (map(translation.main_name, side.split(":")) for side in name.split("|"))
    return "|".join(":".join(side) for side in sides)


def _side(
    name: str, study: Study, foreign: pd.DataFrame, other: Study, translation: Translation
) -> Side:
    """With the values from `at` written into the other study's rows."""
    for column, value in translation.at.items():
        mine = matching_columns([*study.design.variables, *study.offset.variables], column)
        theirs = [*other.design.variables, *other.offset.variables]
        if bool(mine) == bool(matching_columns(theirs, column)):
            raise MetapriorError(
                f"at names {column!r}, but it is for a column that just one of the two formulas "
                "uses, and gives the value at which the other study was run."
            )
        for own in map(str, mine):
            seen = study.table[own].unique()
            if own in study.factors and folded(value) not in set(map(folded, seen)):
                raise MetapriorError(
                    f"The {name} has no {own} {value!r}. {suggestion(value, seen)}"
                )
            foreign = foreign.drop(columns=matching_columns(foreign.columns, own))
            foreign = foreign.assign(**{own: value})
    return Side(name, study, foreign)


def _view(side: Side, other: Side, shared: Collection[str]) -> View:
    unknown, notes = side.lacking(side.study.design), []
    rows = np.ones(len(side.foreign), dtype=bool)
    for name in sorted(side.study.factors - set(unknown)):
        if (seen := side.seen(name)).all():
            continue
        if not matching_columns(shared, name):
            # The other study averages over levels of which this one says nothing.
            unknown.append(name)
            continue
        rows &= seen
        levels = listed([repr(x) for x in levels_of(column_named(side.foreign, name)[~seen])[1]])
        notes.append(
            f"Only the {other.name} has {name} {levels}. If renamed, give from_pilot levels=."
        )
    if not rows.any():
        raise MetapriorError(" ".join(["The two studies have no level in common.", *notes]))
    return View(side, rows, unknown, notes)


def _regression(view: View, other: View, alike: set[str]) -> tuple[Floats, list[Floats]]:
    """`view`'s design regressed on `other`'s over the other's rows.

    Also the directions among the other's coefficients that nothing carried may depend on.
    """
    design = other.side.own[view.rows]
    inverse = _inverse(design)
    if not view.unknown:
        return inverse @ view.probed[0], [_blind(design)]
    blind, first = [_blind(design)], view.probes[0]
    fixed = {name: value for name, value in first.items() if folded(name) not in alike}
    for probe, matrix in zip(view.probes, view.probed, strict=True):
        change = matrix - (view.probed[0] if fixed == first else view.filled(probe | fixed))
        blind.append(inverse @ change * np.sqrt(len(view.side.own) / len(change)))
    # How the unknown columns go with the known ones is taken from the study that has both.
    stand_ins = np.vstack(other.probed)
    copies = len(stand_ins) // other.rows.sum()
    inverse, table = _inverse(stand_ins), view.side.study.table[other.rows]
    for name in fixed:
        values = pd.get_dummies(table[name]) if name in view.side.study.factors else table[[name]]
        blind.append(_confounded(stand_ins, inverse, values.to_numpy(float), copies))
    own = view.side.at(table.assign(**fixed))
    return inverse @ np.tile(own, (copies, 1)), [*blind, _blind(stand_ins)]


def _confounded(design: Floats, inverse: Floats, values: Floats, copies: int) -> Floats:
    """The coefficients that would take up these columns' effects, if that is more than chance.

    A column that goes with the others in one study may or may not have done so in the other.
    """
    values = values[:, np.ptp(values, axis=0) > 0]
    units = _unit(np.tile(values - values.mean(axis=0), (copies, 1)))
    slopes = inverse @ units
    explained = np.minimum(((design @ slopes) ** 2).sum(axis=0), 1)
    terms = max(_rank(design) - 1, 1)
    chances = special.betaincc(terms / 2, max(len(values) - terms - 1, 1) / 2, explained)
    return _unit(slopes[:, chances < _CHANCE])


def _solutions(p: Floats, m: Floats, of_old: Floats, of_new: Floats) -> tuple[Floats, Floats]:
    """Rows `a` and `c = a @ p`, with `a = c @ m`, that have no part in the blind directions."""
    conditions = np.hstack([p @ m - np.eye(len(p)), of_old, p @ of_new])
    axes, values, _ = np.linalg.svd(conditions, full_matrices=False)
    a = axes[:, values < TINY].T
    return a, a @ p


def _offset_shift(old: View, new: View, a: Floats, c: Floats) -> Floats:
    """Where the offsets differ, one study's coefficients have taken up the difference."""
    for view, other, rows, sign in ((new, old, a, -1), (old, new, c, 1)):
        mine, theirs = view.side.study.offset, other.side.study.offset
        none = not mine.variables and not mine.offset.any()
        if view.side.lacking(mine) or (none and (theirs.variables or theirs.offset.any())):
            continue
        gap = mine.at(view.side.foreign[view.rows])[1] - theirs.offset[view.rows]
        return sign * rows @ _inverse(other.side.own[view.rows]) @ gap
    view, other = (new, old) if new.side.lacking(new.side.study.offset) else (old, new)
    name = view.side.lacking(view.side.study.offset)[0]
    raise MetapriorError(
        f"The {view.side.name}'s offset needs {name!r}, which the {other.side.name} does not have, "
        f"so their rates cannot be compared. If the {other.side.name} had one interval, pass "
        f"at={{{name!r}: ...}}. If it has that column under another name, pass rename=, and for "
        "other units also standardised=."
    )


def _solved(
    main: DesignMatrix,
    pilot: DesignMatrix,
    left: Floats,
    right: Floats,
    shift: Floats,
    given: Collection[str],
) -> tuple[list[int], Floats, Floats, Floats]:
    """Each equation solved for one coefficient: the intercept, or the one that counts most."""
    units, pilot_units = (np.array([unit_of(x) for x in d.matrix.T]) for d in (main, pilot))
    rest = linalg.orth((left / units).T).T
    free = np.array([term not in given for term in main.terms])
    solved: list[int] = []
    for _ in left:
        sizes = np.linalg.norm(rest, axis=0)
        ranks = np.round(sizes, 9) + 2 * (np.array(main.terms) == "Intercept") + 4 * free
        solved.append(int(np.argmax(ranks * (sizes > 10 * TINY))))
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
        matrix[np.abs(matrix * units[solved, None] / scales) < 1e-9] = 0
    return solved, left, right, np.where(np.abs(shift * units[solved]) < 1e-9, 0, shift)


def _unknown(name: str, study: str) -> str:
    return (
        f"What depends on {name!r} is not carried, since its effect in the {study} is not known. "
        f"If the {study} was run at one value, pass at={{{name!r}: ...}}; if its values were like "
        f"the other study's, alike=[{name!r}]; if it has another name there, rename=."
    )


def _ungrouped(name: str, study: str) -> str:
    factor = name.partition("|")[2]
    return (
        f"What varies by {factor} is not carried: the {study} has no term ({name}), so it takes "
        f"its own {factor} effects for the mean. Pass tau= to allow for them, rename= if the "
        f"column has another name, or alike=[{factor!r}] if they average out."
    )


def _unit(matrix: Floats) -> Floats:
    return matrix / np.linalg.norm(matrix, axis=0)


def _inverse(matrix: Floats) -> Floats:
    return np.linalg.pinv(matrix, rtol=1e-10)


def _blind(matrix: Floats) -> Floats:
    """The projection onto the coefficients of which these rows say nothing."""
    return np.eye(matrix.shape[1]) - _inverse(matrix) @ matrix


def _rank(matrix: Floats) -> int:
    return int(np.linalg.matrix_rank(matrix, rtol=1e-10))
