"""Group terms, with groups as integer codes: a dense matrix of groups would not fit in memory."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from formulae.terms import Intercept, Variable

from metaprior.common.arrays import Floats, Integers
from metaprior.common.errors import MetapriorError, listed
from metaprior.formula.design_matrix import DesignMatrix, filled_labels, read_design
from metaprior.formula.relatedness import Precision, Relatedness, unrelated
from metaprior.formula.standardised import zero_is_far
from metaprior.formula.syntax_tree import Formula, is_intercept
from metaprior.formula.tips import Tips, tip_key
from metaprior.tables.labels import matching_columns

PHYLO = "phylo(...)"
"""Stands for the path of a phylogenetic term."""


@dataclass(frozen=True, eq=False)
class Factor:
    """A column of labels."""

    codes: Integers
    levels: list
    tips: Tips | None = None
    """Set if the labels are a tree's tips. The levels are then all of those, even with no rows."""


@dataclass(frozen=True, eq=False)
class Slope:
    """The moderator whose coefficient varies between groups: one column of a design."""

    design: DesignMatrix
    column: int
    origin: float = 0.0
    """The moderator's value at which a group's line has only its intercept's effect."""

    def at(self, table: pd.DataFrame) -> Floats:
        return self.design.at(table)[0][:, self.column] - self.origin


@dataclass(frozen=True, eq=False)
class Group:
    """Row i gains `loading[i] * effect[codes[i]]`, and each effect is Normal(0, its SD)."""

    name: str
    """`series` for `(1|series)`, `genus` for the lower level of `(1|family/genus)`."""
    factors: Mapping[str, Factor]
    """The columns whose labels together name a group, outermost first."""
    codes: Integers
    first: Integers
    """A row of each group."""
    slope: Slope | None = None
    related: Relatedness | None = None
    """Set if the effects are correlated. Its members are the codes of the one factor."""
    known_loading: Floats | None = None

    @property
    def key(self) -> str:
        """The name of this term's SD."""
        return f"tau_{self.name}"

    @property
    def level(self) -> str:
        """What its groups are: `species` for both `(x|species)` and `(1|phylo(species))`."""
        return next(iter(self.factors)) if self.related else self.name.rpartition("|")[2]

    @property
    def count(self) -> int:
        return len(self.first)

    @property
    def loading(self) -> Floats:
        if self.known_loading is not None:
            return self.known_loading
        if self.slope is None:
            return np.ones(len(self.codes))
        return self.slope.design.matrix[:, self.slope.column] - self.slope.origin

    def labels(self) -> list[str]:
        """Each group's own label, or its whole path where labels recur under other parents."""
        paths = [np.array(f.levels, dtype=str)[f.codes[self.first]] for f in self.factors.values()]
        if len(set(paths[-1])) == self.count:
            return paths[-1].tolist()
        return [":".join(path) for path in zip(*paths, strict=True)]

    def members(self, codes: Integers) -> Integers:
        """Of `related`. A code past this term's groups is a member with no rows, plus `count`."""
        (factor,) = self.factors.values()
        with_rows = factor.codes[self.first][np.minimum(codes, self.count - 1)]
        return np.where(codes < self.count, with_rows, codes - self.count)

    def precision(self, codes: Integers) -> Precision:
        return self.related.precision(self.members(codes)) if self.related else unrelated(codes)

    def correlation(self, codes: Integers) -> Floats:
        """Among these groups of a related term, as a dense matrix."""
        assert self.related is not None
        return self.related.times(self.members(codes), np.eye(len(codes)))

    @property
    def fingerprint(self) -> Floats:
        """For the data's hash: the codes, or else what the term's covariance makes of a probe."""
        if self.related is None and self.known_loading is None:
            return self.codes.astype(float)
        probe = self.loading * (1 + np.arange(len(self.codes)) * np.sqrt(2) % 1)
        if self.related:
            return self.loading * self.related.times(self.members(self.codes), probe[:, None])[:, 0]
        return self.loading * np.bincount(self.codes, probe)[self.codes]

    def take(self, rows: np.ndarray | slice) -> "Group":
        factors = {name: replace(f, codes=f.codes[rows]) for name, f in self.factors.items()}
        slope = self.slope and replace(self.slope, design=self.slope.design.take(rows))
        loading = None if self.known_loading is None else self.known_loading[rows]
        return Group(self.name, factors, *crossed([self.codes[rows]]), slope, self.related, loading)


def read_groups(
    terms: Sequence[Any], formula: Formula, table: pd.DataFrame, tips: Tips | None
) -> tuple[Group, ...]:
    """The group terms, those with the fewest groups first."""
    paths = [(PHYLO,) if _phylo_column(term) else _path(term) for term in terms]
    species = _species(terms, tips)
    columns = dict.fromkeys(name for path in paths if path != (PHYLO,) for name in path)
    factors = {name: Factor(*filled_labels(table, name)) for name in columns}
    if species and tips:
        on_tips = _on_tips(Factor(*filled_labels(table, species)), species, tips)
        column = matching_columns(table.columns, species)
        for name in (species, *columns):
            if matching_columns(table.columns, name) == column:
                factors[name] = on_tips
    groups = []
    for term, path in zip(terms, paths, strict=True):
        if path == (PHYLO,) and species and tips:
            own = factors[species]
            group = Group("phylo", {species: own}, *crossed([own.codes]), related=tips.related)
        else:
            nested = path[:-1] in paths and sum(other[-1] == path[-1] for other in set(paths)) == 1
            name, own_factors = (
                path[-1] if nested else ":".join(path),
                {c: factors[c] for c in path},
            )
            group = Group(name, own_factors, *crossed(factors[c].codes for c in path))
        if is_intercept(term.expr):
            groups.append(group)
            continue
        # Beside a varying intercept, a factor's first level has no slope of its own.
        has_intercept = any(
            is_intercept(t.expr) and p == path for t, p in zip(terms, paths, strict=True)
        )
        intercept = [Intercept()] if has_intercept else []
        design = read_design([*intercept, term.expr], formula, table)
        for j in range(len(intercept), len(design.columns)):
            label = f"{design.columns[j]}|{group.name}"
            groups.append(replace(group, name=label, slope=Slope(design, j)))
    return tuple(sorted({g.name: g for g in groups}.values(), key=lambda group: group.count))


def slopes_of(intercept: Group, groups: Sequence[Group]) -> list[Group]:
    """The varying slopes of the groups that a varying intercept is for."""
    if intercept.slope:
        return []
    alike = (g for g in groups if g.slope and g.related is intercept.related)
    return [g for g in alike if np.array_equal(g.codes, intercept.codes)]


def with_centred_slopes(
    groups: tuple[Group, ...], row_terms: tuple[Group, ...], given: Collection[str]
) -> tuple[tuple[Group, ...], set[str]]:
    """The groups with their lines turning about the moderators' means, and the SDs meant there.

    A group's intercept and slope are independent, so the model depends on where the intercept is.
    It stays at 0 only if the user's prior for its SD is about that place.
    """
    intercepts = {group: group.key for group in groups} | dict.fromkeys(row_terms, "tau")
    turning, centred = [], set()
    for intercept, key in intercepts.items():
        if key in given and f"centred {key}" in given:
            raise MetapriorError(f"There are two priors for {key!r}. Take one out.")
        if key not in given and (slopes := slopes_of(intercept, groups)):
            turning += slopes
            centred.add(key)
    for group in groups:
        if group.slope and group not in turning and zero_is_far(group.loading):
            raise _far_from_zero(group, [k for g, k in intercepts.items() if slopes_of(g, [group])])
    return tuple(_centred(group) if group in turning else group for group in groups), centred


def _centred(group: Group) -> Group:
    assert group.slope is not None
    return replace(group, slope=replace(group.slope, origin=float(group.loading.mean())))


def _far_from_zero(group: Group, intercept_keys: list[str]) -> MetapriorError:
    moderator, _, factor = group.name.rpartition("|")
    if intercept_keys:
        cause = f"The prior for {intercept_keys[0]} is about the groups' lines at {moderator} = 0"
        other = f"give that prior as 'centred {intercept_keys[0]}'"
    else:
        cause = f"With (0 + {group.name}), the lines of all groups meet at {moderator} = 0"
        other = f"add (1|{factor})"
    return MetapriorError(
        f"{cause}, far outside the studies' {group.loading.min():g} to {group.loading.max():g}. "
        f"Centre the moderator, as in center({moderator}), or {other}."
    )


def crossed(columns: Iterable[Integers]) -> tuple[Integers, Integers]:
    """A code for each combination of codes that occurs, and the first row that has each."""
    first, *others = columns
    codes = pd.factorize(first)[0]
    for other in others:
        codes = pd.factorize(codes * (other.max() - other.min() + 1) + other - other.min())[0]
    return codes, np.unique(codes, return_index=True)[1]


def lies_within(inner: Group, outer: Group) -> bool:
    return bool((outer.codes[inner.first][inner.codes] == outer.codes).all())


def are_nested(groups: Sequence[Group]) -> bool:
    """Whether each term's groups lie within those of the one before, however they were written."""
    return all(lies_within(inner, outer) for outer, inner in pairwise(groups))


def _path(term: Any) -> tuple[str, ...]:
    components = getattr(term.factor, "components", [None])
    if not all(isinstance(part, Variable) and isinstance(part.name, str) for part in components):
        raise MetapriorError(
            "A group term needs plain columns after '|', as in (1|source); or else one column "
            "in phylo(...), by itself, as in (1|phylo(species))."
        )
    return tuple(part.name for part in components)


def _phylo_column(term: Any) -> str | None:
    (first, *others) = getattr(term.factor, "components", [None])
    call = getattr(first, "call", None)
    if others or call is None or call.callee != "phylo" or len(call.args) != 1 or call.kwargs:
        return None
    return getattr(call.args[0], "name", None)


def _species(terms: Sequence[Any], tips: Tips | None) -> str | None:
    """The column inside phylo(...)."""
    columns = {column for term in terms if (column := _phylo_column(term))}
    if len(columns) > 1:
        raise MetapriorError("A model has one tree, so phylo(...) can take only one column.")
    if columns and not tips:
        raise MetapriorError("phylo(...) needs the tree: tree= in Python, or --tree FILE.")
    if tips and not columns:
        raise MetapriorError("The formula does not use the tree. Add + (1|phylo(species)) to it.")
    return next(iter(columns), None)


def _on_tips(factor: Factor, name: str, tips: Tips) -> Factor:
    places = [tips.index.get(tip_key(level)) for level in factor.levels]
    if missing := [
        level for level, place in zip(factor.levels, places, strict=True) if place is None
    ]:
        others = f" Nor are {listed(missing[1:], 5)}." if missing[1:] else ""
        raise MetapriorError(
            f"The {name} {missing[0]!r} is not in the tree. {tips.hint(missing[0])}{others} Use "
            "the tree's name, add the tip, or leave those rows out."
        )
    spelt = dict(zip(reversed(places), map(str, reversed(factor.levels)), strict=True))
    levels = [spelt.get(place, tip) for place, tip in enumerate(tips.names)]
    return Factor(np.array(places)[factor.codes], levels, tips)
