"""Q = L D L' for a sparse positive definite Q, at many nodes at once.

Eliminating an effect v changes only the entries among its neighbours:

    l[i] = Q[i, v] / Q[v, v],    Q[i, j] -= l[i] Q[j, v].

Effects that share no entry go in one round. Those that are left once every round would be dear
form a dense core, which LAPACK factorises. The inverse, where L is not 0, follows in reverse
(Takahashi, Fagan and Chen 1973): with S = Q^-1,

    S[i, v] = -sum over j of S[i, j] l[j],    S[v, v] = 1 / D[v] - sum over i of S[i, v] l[i].

Arrays have the nodes on their last axis, so that every step runs over adjacent numbers.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from metaprior.common.arrays import Floats, Integers
from metaprior.common.errors import MetapriorError

MOST_CORE = 2_000
"""Effects that remain tangled. A fit of so many takes a minute, and of twice as many ten."""
HUGE = 1e280
"""On the diagonal of a border, it keeps the bordered core positive definite."""


class Sums(NamedTuple):
    """Adds up the rows of an array that have one place."""

    places: Integers
    matrix: sparse.csr_array

    @classmethod
    def by(cls, places: Integers) -> "Sums":
        order = np.argsort(places, kind="stable")
        starts = np.flatnonzero(np.diff(places[order], prepend=-1))
        parts = np.ones(len(order)), order, np.append(starts, len(order))
        return cls(places[order[starts]], sparse.csr_array(parts, (len(starts), len(order))))

    def subtract(self, values: Floats, whole: Floats) -> None:
        flat = values.reshape(len(values), whole[:1].size)
        whole[self.places] -= (self.matrix @ flat).reshape(-1, *whole.shape[1:])


@dataclass(frozen=True, eq=False)
class Round:
    """An edge joins an effect that goes, its pivot, to a neighbour. A pair is two of its edges."""

    pivots: Integers
    neighbours: Integers
    entries: Integers
    first: Integers
    """Of each pair."""
    second: Integers
    between: Integers
    """The entry that joins a pair's neighbours."""

    @cached_property
    def by_entry(self) -> Sums:
        return Sums.by(self.between)

    @cached_property
    def by_neighbour(self) -> Sums:
        return Sums.by(self.neighbours)

    @cached_property
    def by_pivot(self) -> Sums:
        return Sums.by(self.pivots)

    @cached_property
    def both_ways(self) -> tuple[Integers, Integers, Sums]:
        """For each ordered pair: its entry, the other edge, and the sum into its own edge."""
        two = self.first != self.second
        own, other = (
            np.append(self.first, self.second[two]),
            np.append(self.second, self.first[two]),
        )
        return np.append(self.between, self.between[two]), other, Sums.by(self.entries[own])


@dataclass(frozen=True, eq=False)
class Pattern:
    """Where L is not 0. Entry v is the diagonal of effect v; the others follow, by their keys."""

    size: int
    keys: Integers
    rounds: tuple[Round, ...]
    core: Integers

    @classmethod
    def of(cls, size: int, first: Integers, second: Integers) -> "Pattern":
        """From the pairs of effects that Q joins."""
        keys, left, found = _keys(size, first, second), np.ones(size, dtype=bool), []
        while (going := _next_round(size, keys, left)).any():
            left &= ~going
            low, high = np.divmod(keys, size)
            pivots = np.append(low[going[low]], high[going[high]])
            order = np.argsort(pivots, kind="stable")
            pivots, neighbours = pivots[order], np.append(high[going[low]], low[going[high]])[order]
            one, other = pairs_within(pivots)
            found.append((pivots, neighbours, one, other))
            kept = left[low] & left[high]
            keys = _keys(
                size,
                np.append(low[kept], neighbours[one]),
                np.append(high[kept], neighbours[other]),
            )
        core = np.flatnonzero(left)
        if len(core) > MOST_CORE:
            raise MetapriorError(
                f"This model ties {len(core):,} group effects to each other, and the limit is "
                f"{MOST_CORE:,}. Drop a crossed term, merge its groups, or use method='nuts'."
            )
        ends: list[Any] = [
            *(each[:2] for each in found),
            core[np.array(np.tril_indices(len(core), -1))],
        ]
        bare = cls(size, _keys(size, *np.hstack(ends)), (), core)
        rounds = (
            Round(v, n, bare.entries(v, n), one, other, bare.entries(n[one], n[other]))
            for v, n, one, other in found
            if len(v)
        )
        return cls(size, bare.keys, tuple(rounds), core)

    @property
    def count(self) -> int:
        return self.size + len(self.keys)

    @cached_property
    def core_entries(self) -> Integers:
        return self.entries(self.core[:, None], self.core)

    def entries(self, first: Integers, second: Integers) -> Integers:
        keys = np.minimum(first, second) * self.size + np.maximum(first, second)
        return np.where(first == second, first, self.size + np.searchsorted(self.keys, keys))

    def factorised(self, entries: Floats) -> "Factors":
        """From Q's entries, (count, J), which it overwrites."""
        for step in self.rounds:
            column = entries[step.entries]
            entries[step.entries] = ratios = column / entries[step.pivots]
            step.by_entry.subtract(ratios[step.first] * column[step.second], entries)
        pivots = entries[: self.size].copy()
        pivots[self.core] = 1
        return Factors(self, entries, pivots, entries.T[:, self.core_entries])


@dataclass(frozen=True, eq=False)
class Factors:
    """Columns are (effects, columns, J)."""

    pattern: Pattern
    entries: Floats
    pivots: Floats
    """(effects, J) D, with 1 for the core."""
    core: Floats
    """(J, m, m)"""

    def forward(self, columns: Floats) -> Floats:
        """L^-1 columns, in their place."""
        for step in self.pattern.rounds:
            moved = self.entries[step.entries, None] * columns[step.pivots]
            step.by_neighbour.subtract(moved, columns)
        return columns

    def backward(self, columns: Floats) -> Floats:
        """L'^-1 columns, in their place."""
        for step in reversed(self.pattern.rounds):
            moved = self.entries[step.entries, None] * columns[step.neighbours]
            step.by_pivot.subtract(moved, columns)
        return columns

    def form(self, forwarded: Floats) -> tuple[Floats, Floats]:
        """B' Q^-1 B (J, columns, columns) from L^-1 B, and log det Q."""
        core, (nodes, size, _), count = self.pattern.core, self.core.shape, forwarded.shape[1]
        whitened, log_det = (forwarded / np.sqrt(self.pivots)[:, None]).T, np.log(self.pivots)
        log_det = log_det.sum(axis=0)
        if size:
            # NumPy has no triangular solve for stacks, but the factor of a bordered matrix has one.
            bordered = np.zeros((nodes, size + count, size + count))
            bordered[:, :size, :size], bordered[:, size:, :size] = self.core, whitened[..., core]
            bordered[:, size:, size:] = HUGE * np.eye(count)
            root = np.linalg.cholesky(bordered)
            whitened[..., core] = root[:, size:, :size]
            log_det += 2 * np.log(np.diagonal(root, axis1=1, axis2=2)[:, :size]).sum(axis=1)
        whitened = np.ascontiguousarray(whitened)
        return whitened @ whitened.mT, log_det

    def solved(self, forwarded: Floats) -> Floats:
        """Q^-1 B, from L^-1 B."""
        core, scaled = self.pattern.core, forwarded / self.pivots[:, None]
        scaled[core] = (scaled[core].T @ self._core_inverse).T
        return self.backward(scaled)

    def noise(self, standard: Floats) -> Floats:
        """(effects, J) Draws of Normal(0, Q^-1), from standard normal ones."""
        core, z = self.pattern.core, standard / np.sqrt(self.pivots)
        root = np.linalg.cholesky(self.core)
        z[core] = np.linalg.solve(root.mT, z[core].T[..., None])[..., 0].T
        return self.backward(z[:, None])[:, 0]

    @cached_property
    def inverse(self) -> Floats:
        """(entries, J) Those of Q^-1."""
        found = np.zeros_like(self.entries)
        found[: self.pattern.size] = 1 / self.pivots
        found[self.pattern.core_entries] = self._core_inverse.T
        for step in reversed(self.pattern.rounds):
            (between, other, by_edge), ratios = step.both_ways, self.entries[step.entries]
            by_edge.subtract(found[between] * ratios[other], found)
            step.by_pivot.subtract(found[step.entries] * ratios, found)
        return found

    @cached_property
    def _core_inverse(self) -> Floats:
        return np.linalg.inv(self.core)


def pairs_within(labels: Integers) -> tuple[Integers, Integers]:
    """The positions i >= j of each pair with one label. Equal labels lie side by side."""
    places = np.arange(len(labels))
    starts = np.maximum.accumulate(np.where(np.diff(labels, prepend=-1) != 0, places, 0))
    counts = places - starts + 1
    first = np.repeat(places, counts)
    return first, first - (np.arange(len(first)) - np.repeat(np.cumsum(counts) - counts, counts))


def _keys(size: int, first: Integers, second: Integers) -> Integers:
    """One rising number for each distinct pair of two effects."""
    keys = np.sort((np.minimum(first, second) * size + np.maximum(first, second))[first != second])
    return keys[np.diff(keys, prepend=-1) != 0]


def _next_round(size: int, keys: Integers, left: np.ndarray) -> np.ndarray:
    """Effects with few neighbours, no two of them adjacent; or none, if the core is cheaper."""
    (low, high), remaining = np.divmod(keys, size), int(left.sum())
    degree = np.bincount(low, minlength=size) + np.bincount(high, minlength=size)
    # An effect costs about degree^2 indexed steps here, and m^2 / 50 + 2 m of them in a core of m.
    most = min(np.sqrt(remaining**2 / 50 + 2 * remaining), 2 * degree[left].min(initial=size) + 2)
    # Ties are broken irregularly, or a chain would lose only its ends in each round.
    rank = degree + np.arange(size) * np.sqrt(2) % 1
    going = left & (degree <= most)
    going[np.where(rank[low] > rank[high], low, high)] = False
    return going
