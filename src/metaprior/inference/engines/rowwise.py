"""Independent rows with any likelihood f: given the SDs, the coefficients are integrated on points.

    p(y | SDs) = integral of p(gamma) * product over i of f[i](known[i] + x[i] @ gamma).

At each value of the SDs, Newton's method finds the integrand's mode and a root of its covariance,
around which `coefficient_points` lays the points.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from metaprior.common.arrays import IN_CACHE, Floats, Integers, slices
from metaprior.formula.data_scale import STUDENT_NU
from metaprior.formula.hyperpriors import Hyperprior
from metaprior.formula.specification import Specification
from metaprior.inference.basis import Basis
from metaprior.inference.engines.coefficient_points import (
    MOST_COMPONENTS,
    Frame,
    coefficients_on_points,
)
from metaprior.inference.engines.row_likelihood import fit_rows, interpolated
from metaprior.inference.engines.rowwise_leave_out import independent_rows
from metaprior.inference.held_out import HeldOutPoints
from metaprior.inference.matrices import inverse
from metaprior.inference.posterior import Coefficients, Posterior
from metaprior.priors.distributions.families import NORMAL

MOST_STEPS, NEAR_MODE, ROUNDING = 40, 0.02, 1e-6
"""Newton's method stops once it could gain only this much log density, beside a fall's rounding."""


@dataclass(frozen=True, eq=False)
class RowwiseEngine:
    spec: Specification
    basis: Basis
    known: Floats
    x: Floats
    guide: Floats
    """Rows [a, m] / s: the normal priors a @ gamma ~ Normal(m, s) that steer Newton's method."""
    finest: float
    """The narrowest feature of a prior that is not normal, in units of `gamma`."""

    own_error, grid_axes = 0.0, 2

    @classmethod
    def of(cls, spec: Specification, basis: Basis) -> "RowwiseEngine":
        guide, finest = [np.zeros(basis.size + 1)], np.inf
        for prior, known, a in zip(spec.coefficients, *basis.split(spec.prior_rows), strict=True):
            if prior.distribution and prior.distribution.proper:
                mean, sd, narrowest = _normal_guide(prior)
                guide.append(np.append(a, mean - known) / sd)
                finest = min(finest, narrowest / np.abs(a).max())
        known, x = basis.split(spec.design.matrix)
        return cls(spec, basis, known + spec.design.offset, x, np.array(guide), finest)

    @property
    def log_constant(self) -> float:
        return self.basis.log_volume(self.spec) + float(self.spec.response.log_constant.sum())

    def near(self, sds: Floats) -> "RowwiseEngine":
        return self

    def rough(self, sds: Floats) -> Floats:
        """Laplace's approximation."""
        return self._modes(sds)[2]

    def condition(self, sds: Floats, log_weights: Floats | None = None) -> Coefficients:
        mode, cov, _ = self._modes(sds)
        frame = Frame(
            partial(self._log_density, sds),
            mode,
            np.linalg.cholesky(cov),
            np.zeros(len(sds)) if log_weights is None else log_weights,
            MOST_COMPONENTS / (len(sds) * len(self.spec.deviations[0])),
        )
        return coefficients_on_points(frame, self.finest, self.spec.rows)

    def left_out(self, posterior: Posterior, codes: Integers) -> Iterator[HeldOutPoints]:
        return independent_rows(posterior, codes)

    def _log_density(self, sds: Floats, gamma: Floats) -> Floats:
        logs, points = np.zeros(gamma.shape[:2]), gamma.shape[1]
        for rows in slices(self.spec.rows, points, 2 * IN_CACHE):
            spec, x = self.spec.with_results_of(rows), self.x[rows]
            for part in slices(len(sds), points * len(x), IN_CACHE):
                eta = self.known[rows] + gamma[part] @ x.T
                logs[part] += _log_marginals(spec, eta, sds[part]).sum(axis=-1)
        known, a = self.basis.split(self.spec.prior_rows)
        for column, prior in enumerate(self.spec.coefficients):
            if prior.distribution:
                logs += prior.logpdf(known[column] + gamma @ a[column])
        return logs

    def _modes(self, sds: Floats) -> tuple[Floats, Floats, Floats]:
        spec, x, a, m = self.spec, self.x, self.guide[:, :-1], self.guide[:, -1]
        weight = 1 / spec.own_variance(sds)
        cov = inverse((weight[:, None] * x.T) @ x + a.T @ a)[0]
        gamma = (cov @ ((weight * (spec.response.y - self.known)) @ x + m @ a)[..., None])[..., 0]
        best, step = np.full(len(sds), -np.inf), np.zeros_like(gamma)
        for _ in range(MOST_STEPS):
            fit = fit_rows(spec, (self.known + gamma @ x.T)[:, None], sds, moments=True)
            slope, curvature = fit.slope[:, 0], np.maximum(fit.curvature[:, 0], 0)
            if spec.heterogeneity == "student_t":
                # An outlier's curvature is negative; its weight in the EM algorithm is not.
                curvature = np.maximum(curvature, slope**2 / (STUDENT_NU + 1))
            miss = m - gamma @ a.T
            value = fit.log_marginal[:, 0].sum(axis=1) - (miss**2).sum(axis=1) / 2
            cov, log_det = inverse((curvature[:, None] * x.T) @ x + a.T @ a)
            gradient = slope @ x + miss @ a
            newton = (cov @ gradient[..., None])[..., 0]
            gain, worse = (gradient * newton).sum(axis=1) / 2, value < best - ROUNDING
            if (gain < NEAR_MODE).all():
                break
            # Where the last step overshot, go half of it back.
            step = np.where(worse[:, None], step / 2, newton)
            gamma, best = gamma + np.where(worse[:, None], -step, step), np.maximum(best, value)
        return gamma, cov, value + np.minimum(gain, NEAR_MODE) - log_det / 2


def _normal_guide(prior: Hyperprior) -> tuple[float, float, float]:
    """A normal's mean and SD that cover the prior, and the width of the prior's sharpest peak."""
    assert prior.distribution is not None
    if normal := prior.distribution.single(NORMAL, prior.on):
        return normal[0], normal[1], np.inf
    quantiles = prior.distribution.ppf(np.linspace(0.001, 0.999, 41), prior.on)
    peak = np.exp(prior.logpdf(quantiles).max())
    # A normal's peak is 0.4 / SD high.
    return float(np.median(quantiles)), float(np.ptp(quantiles)) / 2, 0.4 / peak


def _log_marginals(spec: Specification, eta: Floats, sds: Floats) -> Floats:
    def exact(eta: Floats) -> Floats:
        return fit_rows(spec, eta, sds).log_marginal

    return (
        exact(eta) if spec.gaussian else interpolated(exact, eta, spec.own_variance(sds)[:, None])
    )
