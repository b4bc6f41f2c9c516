"""Nested groups, integrated out in one pass up the tree and recovered in one pass down.

Going up, a unit with precision w and mean m (of the columns [x, y]) joins its siblings:

    W = sum(w),  M = sum(w m) / W,  scatter += sum(w (m - M)(m - M)'),  w_parent = 1 / (1/W + s^2)

where s is the parent level's SD. Going down, with B = s^2 W / (1 + s^2 W), the sum of the effects
from the root to a group is

    b = (1 - B) b_parent + B M @ [-gamma, 1] + Normal(0, s sqrt(1 - B)).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from metaprior.common.arrays import Floats, Integers, slices
from metaprior.formula.specification import Specification
from metaprior.inference.basis import Basis
from metaprior.prediction.new_rows import NEW, Targets

type Messages = list[tuple[Floats, Floats]]
"""W (J, groups) and M (J, r + 1, groups) for each level, the top one first."""

MOST_KEPT = 2**24
"""Messages of up to this many numbers are kept between predictions."""


@dataclass(frozen=True, eq=False)
class Level:
    starts: Integers
    """Where each group's children begin."""
    sizes: Integers
    place: Integers
    """The position of each group code."""


@dataclass(frozen=True, eq=False)
class Tree:
    spec: Specification
    order: Integers
    columns: Floats
    """(r + 1, rows): the design in the basis, then the residual, with siblings side by side."""
    levels: tuple[Level, ...]
    least_variance: float

    @classmethod
    def of(cls, spec: Specification, basis: Basis) -> "Tree":
        known, x = basis.split(spec.design.matrix)
        residual = spec.response.y - spec.design.offset - known
        codes = [group.codes for group in reversed(spec.groups)]
        order = rows = np.lexsort(codes) if codes else np.arange(spec.rows)
        levels = []
        for level in codes:
            starts = np.flatnonzero(np.diff(level[rows], prepend=-1))
            sizes, rows = np.diff(starts, append=len(rows)), rows[starts]
            levels.append(Level(starts, sizes, np.argsort(level[rows])))
        # Exact values with tau near 0 would have weights that swamp the arithmetic.
        least = 0.0
        if not spec.response.variance.all():
            fitted_exactly = spec.rows <= basis.size
            scale = min(spec.sds["tau"].median, 1e100) if fitted_exactly else 0.0
            least = 1e-14 * max(float(np.mean(residual**2)), scale**2)
        return cls(
            spec, order, np.concatenate([x.T, residual[None]])[:, order], tuple(levels[::-1]), least
        )

    def upward(self, sds: Floats) -> tuple[Floats, Floats, Messages]:
        """[x, y]' V^-1 [x, y] and log det V for the rows' covariance V, and the messages."""
        sampling = self.spec.sampling_variance(sds)[..., self.order]
        weight = 1 / (sampling + (self.spec.tau(sds) ** 2 + self.least_variance)[:, None])
        log_det = -np.log(weight).sum(axis=1)
        means, scatter, messages = self.columns, np.zeros(()), []
        for index, level in reversed(list(enumerate(self.levels))):
            total = np.add.reduceat(weight, level.starts, axis=-1)
            pooled = np.add.reduceat(weight[:, None] * means, level.starts, axis=-1)
            pooled /= total[:, None]
            apart = means - np.repeat(pooled, level.sizes, axis=-1)
            scatter = scatter + (weight[:, None] * apart) @ apart.mT
            inflation = 1 + total * sds[:, index, None] ** 2
            log_det += np.log(inflation).sum(axis=1)
            weight, means = total / inflation, pooled
            messages.append((total, pooled))
        return scatter + (weight[:, None] * means) @ means.mT, log_det, messages[::-1]


@dataclass(frozen=True, eq=False)
class TreeEffects:
    tree: Tree
    sds: Floats

    def moments(self, nodes: slice, targets: Targets) -> tuple[Floats, Floats]:
        count = len(self.sds[nodes])
        shift, variance = np.zeros((count, len(self.tree.columns), 1)), np.zeros((count, 1))
        for parent, rows, pull, pooled, own in self._downward(nodes, targets):  # noqa: B007
            shift = (1 - pull[:, None]) * shift[..., parent] + pull[:, None] * pooled
            variance = (1 - pull) ** 2 * variance[:, parent] + own
        return shift[..., rows], variance[:, rows]

    def draw(
        self, nodes: Integers, gamma: Floats, targets: Targets, rng: np.random.Generator
    ) -> Floats:
        signed, draws = np.column_stack([-gamma, np.ones(len(gamma))]), []
        for part in slices(len(nodes), self.tree.columns.size + len(targets)):
            total = np.zeros((len(nodes[part]), 1))
            for parent, rows, pull, pooled, own in self._downward(nodes[part], targets):  # noqa: B007
                data = (signed[part, None] @ pooled)[:, 0]
                total = (1 - pull) * total[:, parent] + pull * data + rng.normal(0, np.sqrt(own))
            draws.append(total[:, rows])
        return np.vstack(draws)

    def _downward(
        self, nodes: slice | Integers, targets: Targets
    ) -> Iterator[tuple[Integers, Integers, Floats, Floats, Floats]]:
        """For each level's distinct paths: parent path, each row's path, B, M and own variance."""
        sds, rows = self.sds[nodes], np.zeros(len(targets), dtype=int)
        kept = self._messages
        messages = self.tree.upward(sds)[2] if kept is None else kept
        nodes = slice(None) if kept is None else nodes
        for index, (first, paths) in enumerate(targets.paths):
            codes, (total, pooled) = targets.known[index][first], messages[index]
            place = self.tree.levels[index].place[codes]
            variance = sds[:, index, None] ** 2 * (codes != NEW)
            ratio = variance * total[nodes][:, place]
            pull = ratio / (1 + ratio)
            yield rows[first], paths, pull, pooled[nodes][..., place], variance / (1 + ratio)
            rows = paths

    @cached_property
    def _messages(self) -> Messages | None:
        groups = sum(len(level.starts) for level in self.tree.levels)
        if len(self.sds) * groups * (len(self.tree.columns) + 1) > MOST_KEPT:
            return None
        parts = slices(len(self.sds), self.tree.columns.size)
        levels = zip(*(self.tree.upward(self.sds[part])[2] for part in parts), strict=True)
        return [
            (np.vstack([w for w, _ in each]), np.vstack([m for _, m in each])) for each in levels
        ]
