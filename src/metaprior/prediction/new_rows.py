"""The rows to predict for: their moderators, and which of their groups are known."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from metaprior.common.arrays import Integers
from metaprior.common.errors import MetapriorError, listed, suggestion
from metaprior.formula.groups import Factor, Group, crossed, lies_within
from metaprior.formula.specification import Specification
from metaprior.formula.tips import tip_key
from metaprior.inference.locations import NEW, Locations, typical_row
from metaprior.tables.labels import column_named, folded, matching_columns

BLANK = -1


@dataclass(frozen=True, repr=False)
class new:
    """The label of a group that no study belongs to. Rows with one label share that group.

    Examples:
        >>> studies = pd.DataFrame({"y": [1.0, 1.2, 2.0, 2.3, 3.1], "lab": list("aabbc")})
        >>> fit = mp.Model("est(y, 0.1) ~ 1 + (1|lab)", studies).fit()
        >>> draws = fit.predict_priors(pd.DataFrame({"lab": [mp.new("d")] * 2})).rvs(1000, 1)
        >>> bool(np.corrcoef(draws.T)[0, 1] > 0.8)
        True
    """

    label: object

    def __repr__(self) -> str:
        return f"new({self.label!r})"


def one_row(spec: Specification, at: Mapping[str, object]) -> Locations:
    if not isinstance(at, Mapping):
        raise MetapriorError("`at` is a dict, such as {'latitude': 30}.")
    names = columns_read(spec)
    if not at and spec.design.evaluated is None and not any(g.slope for g in spec.groups):
        return typical_row(spec)
    for name, value in at.items():
        if not matching_columns(names, name):
            hint = suggestion(name, names) if names else "It has no moderators or groups."
            raise MetapriorError(f"The formula does not use {name!r}. {hint}")
        if not isinstance(value, new) and not pd.api.types.is_scalar(value):
            raise MetapriorError(f"Give one value for {name!r}; predict_priors takes many rows.")
    return read_new_rows(spec, pd.DataFrame({name: [value] for name, value in at.items()}, [0]))


def columns_read(spec: Specification) -> list[str]:
    """The columns of the formula's right side."""
    names = [*spec.design.variables]
    for group in (*spec.groups, *spec.row_terms):
        names += [*group.factors, *(group.slope.design.variables if group.slope else ())]
    return list(dict.fromkeys(names))


def read_new_rows(spec: Specification, table: pd.DataFrame) -> Locations:
    terms = (*spec.groups, *spec.row_terms)
    factors = {name: factor for group in terms for name, factor in group.factors.items()}
    labels = {name: _label_codes(table, name, factor) for name, factor in factors.items()}
    known: dict[str, Integers] = {}
    for group in sorted(terms, key=lambda group: (-len(group.factors), -group.count)):
        known[group.name] = _find(group, labels, terms)
    for inner in reversed(terms):
        for outer in terms[: terms.index(inner)]:
            _place_within(inner, outer, known, labels)
    identity = tuple(_identity(group, labels, terms) for group in spec.groups)
    loading = tuple(
        group.slope.at(table) if group.slope else np.ones(len(table)) for group in spec.groups
    )
    repeats = np.any(
        [np.zeros(len(table)), *(known[g.name] != NEW for g in spec.row_terms)], axis=0
    )
    codes = tuple(_with_new_tips(group, known[group.name], labels) for group in spec.groups)
    return Locations(*spec.design.at(table), codes, identity, loading, repeats)


def _with_new_tips(group: Group, known: Integers, labels: Mapping[str, Integers]) -> Integers:
    """A tip that no study has is still known, through its relatives."""
    if not group.related:
        return known
    ((name, factor),) = group.factors.items()
    is_tip = (labels[name] != BLANK) & (labels[name] < len(factor.levels))
    return np.where((known == NEW) & is_tip, group.count + labels[name], known)


def _label_codes(table: pd.DataFrame, name: str, factor: Factor) -> Integers:
    """A known label's code; a higher code for each new label; BLANK where there is none."""
    if not matching_columns(table.columns, name):
        return np.full(len(table), BLANK)
    codes, labels = pd.factorize(column_named(table, name))
    # `take` leaves levels that no row has, and those are no longer known.
    seen = {folded(factor.levels[code]): code for code in pd.unique(factor.codes).tolist()}
    fresh: dict[str, int] = {}
    numeric = not isinstance(factor.levels[0], str)

    def code_of(label: object) -> int:
        if isinstance(label, new):
            return fresh.setdefault(folded(label.label), len(factor.levels) + len(fresh))
        key = folded(label)
        if key and factor.tips:
            if tip_key(label) not in factor.tips.index:
                raise MetapriorError(
                    f"The {name} {label!r} is not in the tree. {factor.tips.hint(label)} For one "
                    f"that is related to none, leave {name} out or write mp.new({label!r})."
                )
            return factor.tips.index[tip_key(label)]
        if key and key not in seen and numeric:
            key = folded(pd.to_numeric(key, errors="coerce"))
        if key and key not in seen:
            raise MetapriorError(
                f"No study has {name} {label!r}. {suggestion(label, factor.levels)} For a new "
                f"group, leave {name} out or write mp.new({label!r})."
            )
        return seen.get(key, BLANK)

    return np.array([*map(code_of, labels.tolist()), BLANK])[codes]


def _find(group: Group, labels: dict[str, Integers], terms: tuple[Group, ...]) -> Integers:
    """Each row's group. A known group's outer labels are filled in where they were left out."""
    names = list(group.factors)
    own = np.array([factor.codes[group.first] for factor in group.factors.values()])
    asked = np.array([labels[name] for name in names])
    is_new = (asked != BLANK) & ~np.array(list(map(np.isin, asked, own)))
    found = np.full(asked.shape[1], NEW)
    # In (1|a/b) a label of b names a group. In (1|b) + (1|a:b) it need not.
    plain = [list(term.factors) for term in terms if not term.related]
    names_group = len(names) == 1 or names[-1:] not in plain
    recurs = len(set(own[-1].tolist())) < group.count
    wanted = (asked[-1] != BLANK) & ~is_new[-1] & ~(is_new.any(axis=0) & recurs)
    patterns = (asked != BLANK).T @ 2.0 ** np.arange(len(names))
    for pattern in np.unique(patterns[wanted]):
        rows = np.flatnonzero(wanted & (patterns == pattern))
        given = asked[:, rows[0]] != BLANK
        keys, first = crossed(np.hstack([own, asked[:, rows]])[given])
        matches = np.bincount(keys[: group.count], minlength=len(first))[keys[group.count :]]
        good = (matches == 1) & (names_group or given.all())
        if names_group and not good.all():
            raise _misplaced(group, asked[-1, rows[~good][0]], matches[~good][0])
        found[rows[good]] = first[keys[group.count :][good]]
    for name, codes in zip(names, own, strict=True):
        labels[name] = np.where(found == NEW, labels[name], codes[found])
    return found


def _misplaced(group: Group, code: int, matches: int) -> MetapriorError:
    *outer, name = group.factors
    label = group.factors[name].levels[code]
    if matches:
        return MetapriorError(
            f"There are {matches} groups with {name} {label!r}. Give {listed(outer)}."
        )
    return MetapriorError(
        f"No study has {name} {label!r} in that {listed(outer)}. Correct it, or write "
        f"mp.new({label!r}) for a new group."
    )


def _place_within(
    inner: Group, outer: Group, known: dict[str, Integers], labels: dict[str, Integers]
) -> None:
    """Put rows of a known group in its parent, where the nesting is only in the data."""
    if list(inner.factors.values())[-1].tips:
        return  # A species that only one paper has studied may still turn up in another.
    rows = known[inner.name] != NEW
    parents = outer.codes[inner.first][known[inner.name]]
    if not (rows & (parents != known[outer.name])).any() or not lies_within(inner, outer):
        return
    for name, factor in outer.factors.items():
        implied = factor.codes[outer.first][parents]
        if (rows & (labels[name] != BLANK) & (labels[name] != implied)).any():
            raise MetapriorError(
                f"Each {inner.name} lies in one {name}, and this is not the one. Leave {name} out, "
                f"or write {inner.name} as mp.new(...)."
            )
        labels[name] = np.where(rows, implied, labels[name])
    known[outer.name] = np.where(rows, parents, known[outer.name])


def _identity(group: Group, labels: Mapping[str, Integers], terms: tuple[Group, ...]) -> Integers:
    """A row with no label here is in a group of its own, unless it shares a label further down."""
    names = list(group.factors)
    paths = [names, *(list(t.factors) for t in terms if list(t.factors)[: len(names)] == names)]
    identity = np.arange(len(labels[names[0]]))
    for path in sorted(paths, key=len, reverse=True):
        codes = crossed(labels[name] for name in path)[0] + identity.max() + 1
        identity = np.where(labels[path[-1]] == BLANK, identity, codes)
    return identity
