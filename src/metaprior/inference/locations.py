"""The rows that a result is wanted for. Row i lies at

location[i] = x[i] @ beta + offset[i] + sum over terms k of loading[k][i] * effect[k][known[k][i]].
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from metaprior.common.arrays import Floats, Integers
from metaprior.formula.groups import crossed
from metaprior.formula.specification import Specification

NEW = -1
"""The code of a group that no study belongs to."""


@dataclass(frozen=True, eq=False)
class Locations:
    """The tuples have an array for each of the specification's groups.

    For the studies themselves, one more may follow, for the errors that they share.
    """

    x: Floats
    offset: Floats
    known: tuple[Integers, ...]
    """The group's code, or NEW. A tip with no study has a code past the last group's."""
    identity: tuple[Integers, ...]
    """Equal for rows that are in one group, known or new."""
    loading: tuple[Floats, ...]
    repeats_a_row: np.ndarray
    """Whether a label names a group that is one row, and so has no effect apart from `tau`."""

    @cached_property
    def paths(self) -> list[tuple[Integers, Integers]]:
        """At each level, a row for each distinct run of known groups so far, and each row's run."""
        paths, runs = [], np.zeros(len(self), dtype=int)
        for codes in self.known:
            runs, first = crossed([runs, codes])
            paths.append((first, runs))
        return paths

    @property
    def fresh(self) -> Floats:
        """(terms, rows) What each term's variance adds to a row whose group is new."""
        squares = np.where(np.equal(self.known, NEW), np.square(self.loading), 0)
        return squares.reshape(-1, len(self))

    def term(self, index: int) -> tuple[Integers, Floats]:
        """The known groups and the loadings, also of a term that these rows leave out."""
        if index < len(self.known):
            return self.known[index], self.loading[index]
        return np.full(len(self), NEW), np.zeros(len(self))

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, rows: slice | np.ndarray) -> "Locations":
        known, identity = (tuple(a[rows] for a in each) for each in (self.known, self.identity))
        loading = tuple(values[rows] for values in self.loading)
        return Locations(
            self.x[rows], self.offset[rows], known, identity, loading, self.repeats_a_row[rows]
        )


def own_rows(spec: Specification, *, errors: bool = False) -> Locations:
    """With `errors`, a location includes the part of its row's error that others share."""
    terms = spec.terms if errors else spec.groups
    codes, loading = tuple(term.codes for term in terms), tuple(term.loading for term in terms)
    return Locations(
        spec.design.matrix,
        spec.design.offset,
        codes,
        codes,
        loading,
        np.zeros(spec.rows, dtype=bool),
    )


def typical_row(spec: Specification) -> Locations:
    """One row at the moderators' means, in new groups."""
    x, offset = spec.design.centre
    codes = (np.full(1, NEW),) * len(spec.groups)
    loading = tuple(group.loading.mean()[None] for group in spec.groups)
    return Locations(x, offset, codes, codes, loading, np.zeros(1, dtype=bool))
