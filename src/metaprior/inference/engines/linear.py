"""Normal data in nested groups: given the SDs, everything else integrates out exactly.

With V the rows' covariance, and a normal prior counted as one more row for each coefficient,

    [A b; b' c] = [x, y]' V^-1 [x, y],    gamma ~ Normal(A^-1 b, A^-1),
    log likelihood = -(log det V + log det A + c - b' A^-1 b) / 2.
"""

from dataclasses import dataclass

import numpy as np

from metaprior.common.arrays import Floats, log_sum_exp, slices
from metaprior.formula.hyperpriors import Hyperprior
from metaprior.formula.scale_mixture import t_as_normals
from metaprior.formula.specification import Specification
from metaprior.inference.basis import Basis
from metaprior.inference.covariance.tree import Tree, TreeEffects
from metaprior.inference.posterior import Coefficients, Effects
from metaprior.priors.distributions.families import CAUCHY, NORMAL, STUDENT_T

MOST_COMPONENTS = 4096


@dataclass(frozen=True, eq=False)
class LinearEngine:
    basis: Basis
    tree: Tree
    prior_scatter: Floats
    """(K, r + 1, r + 1), for each combination of the priors' normal components."""
    prior_log_weights: Floats

    @classmethod
    def of(cls, spec: Specification, basis: Basis) -> "LinearEngine | None":
        """None if the coefficients' priors are not flat, normal or mixtures of normals."""
        scatter, log_weights = np.zeros((1, basis.size + 1, basis.size + 1)), np.zeros(1)
        for prior, known, x in zip(spec.coefficients, *basis.split(spec.prior_rows), strict=True):
            if prior.flat or prior.fixed is not None:
                continue
            normals = _as_normals(prior)
            if normals is None or len(log_weights) * normals.shape[1] > MOST_COMPONENTS:
                return None
            weights, means, sds = normals
            rows = np.column_stack([np.tile(x, (len(sds), 1)), means - known]) / sds[:, None]
            scatter = np.vstack(scatter[:, None] + rows[:, :, None] * rows[:, None])
            log_weights = np.add.outer(log_weights, np.log(weights / sds)).ravel()
        return cls(basis, Tree.of(spec, basis), scatter, log_weights)

    def rough(self, sds: Floats) -> Floats:
        return self.condition(sds).log_marginal

    def condition(self, sds: Floats, log_weights: Floats | None = None) -> Coefficients:
        parts = slices(len(sds), self.tree.columns.size, 2**16)
        pieces = [self.tree.upward(sds[part])[:2] for part in parts]
        scatter, log_det = map(np.concatenate, zip(*pieces, strict=True))
        scatter = scatter[:, None] + self.prior_scatter
        a, b, c = scatter[..., :-1, :-1], scatter[..., :-1, -1:], scatter[..., -1, -1]
        cov, log_det_a = inverse(a)
        mean = cov @ b
        misfit = np.maximum(c - (b.mT @ mean)[..., 0, 0], 0)
        logs = self.prior_log_weights - (log_det[:, None] + log_det_a + misfit) / 2
        total = logs[:, 0] if logs.shape[1] == 1 else log_sum_exp(logs)
        return Coefficients(total, np.exp(logs - total[:, None]), mean[..., 0], cov)

    def effects(self, sds: Floats) -> Effects | None:
        return TreeEffects(self.tree, sds) if self.tree.levels else None


def inverse(matrices: Floats) -> tuple[Floats, Floats]:
    """The inverses and log determinants of positive definite matrices, however lopsided."""
    if matrices.shape[-1] == 1:
        return 1 / matrices, np.log(matrices[..., 0, 0])
    sizes, axes = np.linalg.eigh(matrices)
    sizes = np.maximum(sizes, 1e-16 * sizes[..., -1:])
    return (axes / sizes[..., None, :]) @ axes.mT, np.log(sizes).sum(axis=-1)


def _as_normals(prior: Hyperprior) -> Floats | None:
    """Rows of weights, means and SDs."""
    if prior.distribution is None:
        return None
    blocks = []
    for part in prior.distribution.parts:
        if part.scale is not prior.on or part.family not in (NORMAL, STUDENT_T, CAUCHY):
            return None
        if part.family is NORMAL:
            blocks.append(np.array([part.weights, *part.parameters]))
            continue
        for weight, *nu, mean, sd in zip(part.weights, *part.parameters, strict=True):
            weights, sds = t_as_normals(nu[0] if nu else 1.0, widest=1e8)
            blocks.append(np.array([weight * weights, np.full_like(sds, mean), sd * sds]))
    return np.hstack(blocks)
