"""Groups whose effects are correlated: the species of a tree, or the rows of a matrix."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from scipy import sparse

from metaprior.common.arrays import Floats, Integers

SHORTEST = 1e-9
"""A branch below this share of its depth joins its two ends: they differ only by rounding."""


class Precision(NamedTuple):
    """Row i's effect is `scales[i] * u[places[i]]`, where u is normal with the precision P."""

    places: Integers
    scales: Floats
    matrix: sparse.coo_array
    """P's lower triangle."""
    log_det: float


class Relatedness(Protocol):
    """The covariance C of some members' effects. Members are numbered, and may repeat."""

    def precision(self, members: Integers) -> Precision: ...

    def times(self, members: Integers, columns: Floats) -> Floats:
        """C @ columns."""


def unrelated(codes: Integers) -> Precision:
    return Precision(codes, np.ones(len(codes)), sparse.eye_array(codes.max() + 1, format="coo"), 0)


@dataclass(frozen=True, eq=False)
class Phylogeny:
    """Brownian motion from the root, with each tip scaled to a variance of 1."""

    parents: Integers
    """Each node's, which comes before it. The root is node 0."""
    depths: Floats
    tips: Integers
    """Each member's node."""

    def precision(self, members: Integers) -> Precision:
        """Sparse, as a node depends only on its parent. The root is no unknown."""
        places, parents, lengths = self._pruned(members)
        nodes, inner = np.arange(len(parents)), parents >= 0
        rows = np.concatenate([nodes, parents[inner], nodes[inner]])
        columns = np.concatenate([nodes, parents[inner], parents[inner]])
        values = np.concatenate([1 / lengths, 1 / lengths[inner], -1 / lengths[inner]])
        matrix = sparse.coo_array((values, (rows, columns)))
        return Precision(places, self._scales(members), matrix, -np.log(lengths).sum())

    def times(self, members: Integers, columns: Floats) -> Floats:
        (places, parents, lengths), scales = self._pruned(members), self._scales(members)[:, None]
        sums = np.zeros((len(parents) + 1, columns.shape[1]))  # The last is the root's.
        np.add.at(sums, places, scales * columns)
        for node in reversed(range(len(parents))):
            sums[parents[node]] += sums[node]
        sums[-1] = 0
        for node, parent in enumerate(parents):
            sums[node] = sums[parent] + lengths[node] * sums[node]
        return scales * sums[places]

    def _scales(self, members: Integers) -> Floats:
        return self.depths[self.tips[members]] ** -0.5

    def _pruned(self, members: Integers) -> tuple[Integers, Integers, Floats]:
        """The tree of these members and of the nodes at which they part: each member's node, and
        each node's parent (-1 for the root) and branch length."""
        parents, depths = self.parents.tolist(), self.depths.tolist()
        # A member counts as a parting, so that it is kept.
        branches = (2 * np.bincount(self.tips[members], minlength=len(parents))).tolist()
        for node in range(len(parents) - 1, 0, -1):
            if branches[node]:
                branches[parents[node]] += 1
        places = [-1] * len(parents)
        kept: list[tuple[int, float, float]] = []
        for node in range(1, len(parents)):
            places[node] = above = places[parents[node]]
            if branches[node] > 1:
                length = depths[node] - (kept[above][2] if above >= 0 else 0)
                if length > SHORTEST * depths[node]:
                    places[node] = len(kept)
                    kept.append((above, length, depths[node]))
        above, lengths, _ = np.array(kept).T
        return np.array(places)[self.tips[members]], above.astype(int), lengths


@dataclass(frozen=True, eq=False)
class Blocks:
    """A positive definite matrix, inverted one block of related members at a time."""

    matrix: sparse.csr_array

    @cached_property
    def labels(self) -> Integers:
        """Each member's block."""
        from scipy.sparse.csgraph import connected_components

        return connected_components(self.matrix, directed=False)[1]

    def dense(self, members: Integers) -> Iterator[tuple[Integers, Floats]]:
        """For each size m: positions (blocks, m) in `members`, and the blocks (blocks, m, m)."""
        labels = self.labels[members]
        sizes, order = np.bincount(labels)[labels], np.argsort(labels, kind="stable")
        for size in np.unique(sizes):
            places = order[sizes[order] == size].reshape(-1, size)
            rows, columns = np.broadcast_arrays(
                members[places][..., None], members[places][:, None]
            )
            yield places, self.matrix[rows.ravel(), columns.ravel()].reshape(rows.shape)

    def precision(self, members: Integers) -> Precision:
        distinct, places = np.unique(members, return_inverse=True)
        pieces, log_det = [], 0.0
        for where, blocks in self.dense(distinct):
            one, other = np.tril_indices(where.shape[1])
            inverses = np.linalg.inv(blocks)[:, one, other]
            pieces.append((inverses.ravel(), where[:, one].ravel(), where[:, other].ravel()))
            log_det -= np.linalg.slogdet(blocks)[1].sum()
        values, rows, columns = map(np.concatenate, zip(*pieces, strict=True))
        return Precision(
            places, np.ones(len(places)), sparse.coo_array((values, (rows, columns))), log_det
        )

    def times(self, members: Integers, columns: Floats) -> Floats:
        sums = np.zeros((self.matrix.shape[0], columns.shape[1]))
        np.add.at(sums, members, columns)
        return (self.matrix @ sums)[members]
