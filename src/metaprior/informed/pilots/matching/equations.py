"""Which combinations of the main study's coefficients the pilot has estimated.

Let the truth be any sum of both designs' terms. Each study estimates its projection onto its own
design, over its own rows. With `P` the main design regressed on the pilot's over the pilot's rows,
and `M` the reverse over the main study's rows, `c @ main = a @ pilot` holds for every such truth
just if `c = a @ P` and `a = c @ M`. That one rule covers other contrasts, reference levels,
standardisations, and terms that either study leaves out. What cannot be known adds conditions.
"""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from metaprior.common.arrays import Floats
from metaprior.common.errors import MetapriorError
from metaprior.formula.defaults import unit_of
from metaprior.formula.design_matrix import DesignMatrix
from metaprior.formula.standardised import zero_is_far
from metaprior.informed.pilots.matching.overlap import (
    RANK_TOLERANCE,
    Overlap,
    overlaps,
    pseudo_inverse,
    unit_columns,
    unrecorded,
)
from metaprior.informed.pilots.pilot_summary import PilotSummary
from metaprior.informed.pilots.study_design import Study
from metaprior.tables.labels import folded

_HOLDS_WITHIN = 1e-7  # A condition on orthonormal coefficients that fails by less is met.
_LEAST_PIVOT = 1e-6  # An equation is not solved for a coefficient that it has only by rounding.
_DIGITS = 9  # In units of a moderator's SD, any further digits are rounding error.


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


def correspond(pilot: PilotSummary, main: Study, given: Collection[str]) -> Correspondence:
    """`given` names the main study's terms that have priors of their own."""
    translation = pilot.translation
    old, new = overlaps(pilot.study, main, translation)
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
            blind.append(side.own.T @ unit_columns(side.study.groups[name].matrix))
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
    spanned = all(np.linalg.matrix_rank(x, rtol=RANK_TOLERANCE) == len(a) for x in shared)
    same_terms = spanned and not (lone or old.unknown or new.unknown)
    left, right, shift = c @ main.basis[1], a @ pilot.study.basis[1], _offset_shift(old, new, a, c)
    solution = _solution(main.design, pilot.study.design, left, right, shift, given)
    return Correspondence(*solution, same_terms, tuple(notes))


def _offset_shift(old: Overlap, new: Overlap, a: Floats, c: Floats) -> Floats:
    """Where the offsets differ, one study's coefficients have taken up the difference."""
    for side, other, rows in ((new, old, -a), (old, new, c)):
        mine, theirs = side.study.offset, other.study.offset
        none = not mine.variables and not mine.offset.any()
        if unrecorded(mine, side.foreign) or (none and (theirs.variables or theirs.offset.any())):
            continue
        gap = mine.at(side.foreign[side.rows])[1] - theirs.offset[side.rows]
        return rows @ pseudo_inverse(other.own[side.rows]) @ gap
    side, other = (new, old) if unrecorded(new.study.offset, new.foreign) else (old, new)
    name = unrecorded(side.study.offset, side.foreign)[0]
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
