"""Nested groups, integrated out in one pass up the tree.

A unit with precision w and mean m (of the columns [x, y]) joins its siblings:

    W = sum(w),  M = sum(w m) / W,  scatter += sum(w (m - M)(m - M)'),  w_parent = 1 / (1/W + s^2)

where s is the parent level's SD.
"""

from dataclasses import dataclass

import numpy as np

from metaprior.common.arrays import Floats, Integers
from metaprior.formula.specification import Specification
from metaprior.inference.basis import Basis
from metaprior.tables.cell_checks import LARGEST

type Messages = list[tuple[Floats, Floats]]
"""W (J, groups) and M (J, r + 1, groups) for each level, the top one first."""

LEAST_OWN_SHARE = 1e-14
"""As a share of the residuals'. Exact values with tau near 0 would swamp the arithmetic."""


@dataclass(frozen=True, eq=False)
class TreeLevel:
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
    levels: tuple[TreeLevel, ...]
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
            levels.append(TreeLevel(starts, sizes, np.argsort(level[rows])))
        least = 0.0
        if not spec.response.variance.all():
            fitted_exactly = spec.rows <= basis.size
            scale = min(spec.sds["tau"].median, LARGEST) if fitted_exactly else 0.0
            least = LEAST_OWN_SHARE * max(float(np.mean(residual**2)), scale**2)
        return cls(
            spec, order, np.concatenate([x.T, residual[None]])[:, order], tuple(levels[::-1]), least
        )

    def variances(self, sds: Floats) -> Floats:
        """(levels, J, 1)"""
        return self.spec.group_sds(sds).T[..., None] ** 2

    def row_weights(self, sds: Floats) -> Floats:
        between = self.spec.tau(sds) ** 2 + self.least_variance
        return 1 / (self.spec.sampling_variance(sds)[..., self.order] + between[:, None])

    def upward(self, sds: Floats) -> tuple[Floats, Floats, Messages]:
        """[x, y]' V^-1 [x, y] and log det V for the rows' covariance V, and the messages."""
        weight = self.row_weights(sds)
        log_det = -np.log(weight).sum(axis=1)
        means, scatter, messages = self.columns, np.zeros(()), []
        for index, level in reversed(list(enumerate(self.levels))):
            total = np.add.reduceat(weight, level.starts, axis=-1)
            pooled = np.add.reduceat(weight[:, None] * means, level.starts, axis=-1)
            pooled /= total[:, None]
            apart = means - np.repeat(pooled, level.sizes, axis=-1)
            scatter = scatter + (weight[:, None] * apart) @ apart.mT
            inflation = 1 + total * self.variances(sds)[index]
            log_det += np.log(inflation).sum(axis=1)
            weight, means = total / inflation, pooled
            messages.append((total, pooled))
        return scatter + (weight[:, None] * means) @ means.mT, log_det, messages[::-1]
