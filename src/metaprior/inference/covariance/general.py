"""The covariance of any groups, for generalised least squares. By Henderson's equations,

C' V^-1 C = C' W C - (Z' W C)' (Z' W Z + I)^-1 Z' W C,  with each column of Z times its SD.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from metaprior.common.arrays import Floats, Integers
from metaprior.formula.specification import Specification


@dataclass(frozen=True, eq=False)
class GeneralCovariance:
    spec: Specification
    sds: Floats
    weights: Floats
    """(nodes, rows) The precision of each row about its location."""

    def scatter(self, columns: Floats, labels: Integers | None = None) -> Floats:
        """columns' V^-1 columns at each node, once each of `labels` has a mean of its own."""
        groups, rows = self.spec.groups, self.spec.rows
        weighted = self.weights[:, :, None] * columns
        scatter = columns.T @ weighted
        if not groups and labels is None:
            return scatter
        if not groups and labels is not None:
            order = np.argsort(labels, kind="stable")
            starts = np.flatnonzero(np.diff(labels[order], prepend=-1))
            sums = np.add.reduceat(weighted[:, order], starts, axis=1)
            totals = np.add.reduceat(self.weights[:, order], starts, axis=1)
            return scatter - sums.mT @ (sums / totals[..., None])
        from scipy.sparse.linalg import splu

        # Henderson's equations for all the nodes at once. Only the groups' effects are shrunken.
        terms = [(g.codes, self.sds[:, i, None] * g.loading, 1.0) for i, g in enumerate(groups)]
        terms += [] if labels is None else [(labels, np.ones_like(self.weights), 0.0)]
        counts, nodes = [codes.max() + 1 for codes, *_ in terms], len(self.sds)
        places = np.column_stack([codes for codes, *_ in terms]) + np.cumsum([0, *counts[:-1]])
        places = places + sum(counts) * np.arange(nodes)[:, None, None]
        loads = np.stack([loading for _, loading, _ in terms], axis=-1)
        starts = np.arange(nodes * rows + 1) * len(terms)
        z = sparse.csr_array((loads.ravel(), places.ravel(), starts))
        penalty = np.tile(np.repeat([shrunken for *_, shrunken in terms], counts), nodes)
        system = z.T @ (z * self.weights.reshape(-1, 1)) + sparse.diags_array(penalty)
        sums = z.T @ weighted.reshape(nodes * rows, -1)
        factors = splu(system.tocsc(), "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})
        shape = (nodes, sum(counts), -1)
        return scatter - sums.reshape(shape).mT @ factors.solve(sums).reshape(shape)
