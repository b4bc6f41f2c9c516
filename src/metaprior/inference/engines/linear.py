"""Normal data: given the SDs, everything else integrates out exactly.

With V the rows' covariance, and a normal prior counted as one more row for each coefficient,

    [A b; b' c] = [x, y]' V^-1 [x, y],    gamma ~ Normal(A^-1 b, A^-1),
    log likelihood = -(log det V + log det A + c - b' A^-1 b) / 2.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from metaprior.common.arrays import LOG_2PI, Floats, Integers, log_sum_exp
from metaprior.formula.hyperpriors import Hyperprior
from metaprior.formula.scale_mixture import t_as_normals
from metaprior.formula.specification import Specification
from metaprior.inference.basis import Basis
from metaprior.inference.covariance.interface import Covariance
from metaprior.inference.engines.linear_leave_out import left_out_points
from metaprior.inference.held_out import HeldOutPoints
from metaprior.inference.matrices import inverse
from metaprior.inference.posterior import Coefficients, Effects, Posterior
from metaprior.priors.distributions.families import CAUCHY, NORMAL, STUDENT_T

MOST_COMBINATIONS = 4096
"""Combinations of the priors' normals. Past this, the rowwise engine is the quicker."""
MOST_ROWS_ON_3D_GRID = 200
"""Past this, importance sampling is the quicker way over three SDs."""
WIDEST_NORMAL = 1e8
"""In scales of a Student's t or Cauchy prior, so that data in any units can overrule it."""


@dataclass(frozen=True, eq=False)
class LinearEngine:
    spec: Specification
    basis: Basis
    covariance: Covariance
    prior_scatter: Floats
    """(K, r + 1, r + 1), for each combination of the priors' normal components."""
    prior_log_weights: Floats

    own_error = 0.0

    @classmethod
    def of(cls, spec: Specification, basis: Basis, covariance: Covariance) -> "LinearEngine | None":
        """None if the coefficients' priors are not flat, normal or mixtures of normals."""
        scatter, log_weights = np.zeros((1, basis.size + 1, basis.size + 1)), np.zeros(1)
        for prior, known, x in zip(spec.coefficients, *basis.split(spec.prior_rows), strict=True):
            if prior.flat or prior.fixed is not None:
                continue
            normals = _as_normals(prior)
            if normals is None or len(log_weights) * normals.shape[1] > MOST_COMBINATIONS:
                return None
            weights, means, sds = normals
            rows = np.column_stack([np.tile(x, (len(sds), 1)), means - known]) / sds[:, None]
            scatter = np.vstack(scatter[:, None] + rows[:, :, None] * rows[:, None])
            log_weights = np.add.outer(log_weights, np.log(weights / sds)).ravel()
        return cls(spec, basis, covariance, scatter, log_weights)

    @property
    def log_constant(self) -> float:
        normals = self.spec.rows - int(self.spec.flat.sum())
        return self.basis.log_volume(self.spec) - normals * LOG_2PI / 2

    @property
    def grid_axes(self) -> int:
        cost = self.covariance.cost * len(self.prior_log_weights)
        return 3 if cost <= MOST_ROWS_ON_3D_GRID else 2

    def near(self, sds: Floats) -> "LinearEngine":
        return self

    def rough(self, sds: Floats) -> Floats:
        return self.condition(sds).log_marginal

    def condition(self, sds: Floats, log_weights: Floats | None = None) -> Coefficients:
        return self.given(*self.covariance.scatter(sds), self.covariance.effects(sds))

    def given(
        self, scatter: Floats, log_det: Floats, effects: Effects | None = None
    ) -> Coefficients:
        scatter = scatter[:, None] + self.prior_scatter
        a, b, c = scatter[..., :-1, :-1], scatter[..., :-1, -1:], scatter[..., -1, -1]
        cov, log_det_a = inverse(a)
        mean = cov @ b
        misfit = np.maximum(c - (b.mT @ mean)[..., 0, 0], 0)
        logs = self.prior_log_weights - (log_det[:, None] + log_det_a + misfit) / 2
        total = logs[:, 0] if logs.shape[1] == 1 else log_sum_exp(logs)
        return Coefficients(
            total, np.exp(logs - total[:, None]), mean[..., 0], cov, effects=effects
        )

    def left_out(self, posterior: Posterior, codes: Integers) -> Iterator[HeldOutPoints]:
        if left_out := self.covariance.left_out(posterior.sds, codes):
            yield left_out_points(posterior, left_out, codes, self.spec.response.y[None])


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
            weights, sds = t_as_normals(nu[0] if nu else 1.0, widest=WIDEST_NORMAL)
            blocks.append(np.array([weight * weights, np.full_like(sds, mean), sd * sds]))
    return np.hstack(blocks)
