"""The tree form of the covariance, where each term's groups lie within those of the one before.

V^-1 and log det V then take one pass over the rows: time and memory are linear in them.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from metaprior.common.arrays import IN_CACHE, Floats, Integers, slices
from metaprior.formula.groups import crossed
from metaprior.inference.covariance.interface import LeftOut
from metaprior.inference.covariance.tree import Tree
from metaprior.inference.covariance.tree_effects import TreeEffects
from metaprior.inference.covariance.tree_leave_out import apart
from metaprior.inference.posterior import Effects


@dataclass(frozen=True, eq=False)
class NestedCovariance:
    tree: Tree

    @property
    def cost(self) -> float:
        return self.tree.spec.rows

    def scatter(self, sds: Floats) -> tuple[Floats, Floats]:
        parts = slices(len(sds), self.tree.columns.size, IN_CACHE)
        scatter, log_det = zip(*(self.tree.upward(sds[part])[:2] for part in parts), strict=True)
        return np.concatenate(scatter), np.concatenate(log_det)

    def effects(self, sds: Floats) -> Effects | None:
        return TreeEffects(self.tree, sds) if self.tree.levels else None

    def left_out(self, sds: Floats, codes: Integers) -> LeftOut | None:
        """The units must be the rows, or one level's groups."""
        spec, count = self.tree.spec, codes.max() + 1
        if count == spec.rows:
            return LeftOut(self.tree.order, partial(apart, self.tree, len(spec.groups), sds))
        for level, group in enumerate(spec.groups):
            if group.count == count == len(crossed([group.codes, codes])[1]):
                return LeftOut(self.tree.order, partial(apart, self.tree, level, sds))
        return None
