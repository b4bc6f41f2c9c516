"""Henderson's equations for the effects u of any group terms, with the rows' own precisions W:

    Q = Z' W Z + blocks of P[k] / s[k]^2,    E(u | C) = Q^-1 Z' W C,    cov(u | C) = Q^-1,
    C' V^-1 C = C' W C - (Z' W C)' Q^-1 Z' W C,
    log det V = log det Q - log det W - sum over k of log det(P[k] / s[k]^2).

P[k] is the identity, unless the term's groups are related. Nothing here is rows by rows.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from metaprior.common.arrays import Floats, Integers, slices
from metaprior.formula.groups import Group
from metaprior.formula.relatedness import Precision
from metaprior.inference.covariance.elimination import Factors, Pattern, pairs_within

LEAST_SHARE = 1e-10
"""A row's own variance is held to this share of its effects', or rounding would swamp Q."""
LEAST_VARIANCE = 1e-200
"""Stands for an SD of 0, which has no precision."""
BLOCK, LEAST_NODES, MOST_BLOCK = 2**17, 32, 2**22
"""Nodes go in runs that fit the cache; but of so many, to spread each step's overhead, if the
memory that this takes is small."""


@dataclass(frozen=True, eq=False)
class Equations:
    """The rows may be followed by new ones, which have no data."""

    pattern: Pattern
    places: Integers
    """(rows, terms) Each row's effects."""
    loads: Floats
    priors: sparse.csr_array
    """(entries, terms) Each P[k]."""
    sizes: Floats
    log_det_priors: float

    @classmethod
    def of(
        cls, terms: Sequence[tuple[Precision, Floats]], units: Integers | None = None
    ) -> "Equations":
        """Each term is a precision and a loading. Q^-1 is to be had among the rows of each unit,
        where `units` is not negative."""
        sizes = np.array([precision.matrix.shape[0] for precision, _ in terms])
        starts = np.cumsum(sizes) - sizes
        places = np.column_stack([precision.places for precision, _ in terms]) + starts
        loads = np.column_stack([precision.scales * loading for precision, loading in terms])
        matrices = [precision.matrix for precision, _ in terms]
        joined = np.hstack([np.array(m.coords) + s for m, s in zip(matrices, starts, strict=True)])
        one, other = np.tril_indices(len(terms), -1)
        pairs: list[Any] = [joined, (places[:, one].ravel(), places[:, other].ravel())]
        if units is not None:
            size = sizes.sum()
            owner, effects = np.divmod(
                np.unique((units[:, None] * size + places)[units >= 0]), size
            )
            pairs.append(effects[np.array(pairs_within(owner))])
        pattern = Pattern.of(int(sizes.sum()), *np.hstack(pairs))
        term = np.repeat(np.arange(len(terms)), [m.nnz for m in matrices])
        values = np.hstack([m.data for m in matrices]), (pattern.entries(*joined), term)
        priors = sparse.csr_array(values, (pattern.count, len(terms)))
        return cls(pattern, places, loads, priors, sizes, sum(p.log_det for p, _ in terms))

    @cached_property
    def z(self) -> sparse.csr_array:
        return _by_row(self.loads, self.places, self.pattern.size)

    @cached_property
    def squares(self) -> sparse.csr_array:
        """(rows, entries) Each row's z z', in the lower triangle."""
        one, other = np.tril_indices(self.places.shape[1])
        entries = self.pattern.entries(self.places[:, one], self.places[:, other])
        return _by_row(self.loads[:, one] * self.loads[:, other], entries, self.pattern.count)

    def products(self, first: Integers, second: Integers) -> sparse.csr_array:
        """The matrix that takes the entries of Q^-1 to z' Q^-1 z for these pairs of rows."""
        entries = self.pattern.entries(self.places[first, :, None], self.places[second, None])
        values = self.loads[first, :, None] * self.loads[second, None]
        return _by_row(values, entries, self.pattern.count)

    @cached_property
    def own_products(self) -> sparse.csr_array:
        return self.products(*[np.arange(len(self.places))] * 2)

    @cached_property
    def transposed(self) -> tuple[sparse.csr_array, sparse.csr_array]:
        return self.z.T.tocsr(), self.squares.T.tocsr()

    def by_group(self, u: Floats, groups: Sequence[Group]) -> Iterator[Floats]:
        """Each term's (groups, J), from all the effects, which a tree's inner nodes are among."""
        for index, group in enumerate(groups):
            scales = group.precision(np.arange(group.count)).scales
            yield u[self.places[group.first, index]] * scales[:, None]

    def runs(self, nodes: int, columns: int) -> list[slice]:
        cost = len(self.places) * columns + self.pattern.count + len(self.pattern.core) ** 2
        return slices(nodes, cost, int(np.clip(LEAST_NODES * cost, BLOCK, MOST_BLOCK)))

    def at(self, variances: Floats, own: Floats, columns: Floats) -> "Solution":
        """For the terms' variances (terms, J), and the rows' own (rows, J) and their columns
        (rows, columns, J or 1)."""
        variances = np.maximum(variances, LEAST_VARIANCE)
        weights = np.zeros((len(self.places), own.shape[1]))
        weights[: len(own)] = 1 / np.maximum(
            own, self._least @ np.where(variances < np.inf, variances, 0)
        )
        weighted = np.zeros((len(weights), columns.shape[1], own.shape[1]))
        np.multiply(weights[: len(own), None], columns, out=weighted[: len(own)])
        z, squares = self.transposed
        factors = self.pattern.factorised(squares @ weights + self.priors @ (1 / variances))
        sums = (z @ weighted.reshape(len(weighted), -1)).reshape(-1, *weighted.shape[1:])
        parts = weights[: len(own)], columns, weighted[: len(own)], factors, factors.forward(sums)
        return Solution(self, variances, *parts)

    @cached_property
    def _least(self) -> Floats:
        return LEAST_SHARE * (self.loads**2).mean(axis=0)


@dataclass(frozen=True, eq=False)
class Solution:
    equations: Equations
    variances: Floats
    weights: Floats
    columns: Floats
    weighted: Floats
    factors: Factors
    forwarded: Floats

    def scatter(self) -> tuple[Floats, Floats]:
        """C' V^-1 C (J, columns, columns), and log det V."""
        explained, log_det = self.factors.form(self.forwarded)
        log_det += self.equations.sizes @ np.log(self.variances) - self.equations.log_det_priors
        if self.columns.shape[-1] == 1:
            whole: Floats = np.tensordot(self.weighted, self.columns[..., 0], (0, 0)).transpose(
                1, 0, 2
            )
        else:
            whole = np.ascontiguousarray(self.weighted.T) @ self.columns.transpose(2, 0, 1)
        return whole - explained, log_det - np.log(self.weights).sum(axis=0)

    def effects(self) -> Floats:
        """(effects, columns, J) E(u | C)."""
        return self.factors.solved(self.forwarded)

    def fitted(self) -> Floats:
        """(rows, columns, J) Z E(u | C)."""
        effects = self.effects()
        return (self.equations.z @ effects.reshape(len(effects), -1)).reshape(
            -1, *effects.shape[1:]
        )

    def variance(self) -> Floats:
        """(rows, J) Of each row's z' u, given C."""
        return np.maximum(self.equations.own_products @ self.factors.inverse, 0)


def _by_row(values: Floats, places: Integers, size: int) -> sparse.csr_array:
    """With the same number of entries in every row."""
    starts = np.arange(len(values) + 1) * int(np.prod(values.shape[1:]))
    return sparse.csr_array((values.ravel(), places.ravel(), starts), (len(values), size))
