"""Predictions of rows that were left out: their density, their tails and their quantiles."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from metaprior.common.arrays import Floats, log_sum_exp, normalised, slices
from metaprior.formula.response import Counts
from metaprior.formula.scale_mixture import heterogeneity
from metaprior.formula.specification import Specification
from metaprior.inference.engines.count_integral import fit_counts, log_constant
from metaprior.priors.distributions.families import NORMAL
from metaprior.priors.distributions.kernels import KERNEL_WIDTH, kernel_weights
from metaprior.priors.distributions.links import log_shares
from metaprior.priors.distributions.quantiles import solve_normals

BINS = 14
THRESHOLD_KERNELS = 48


@dataclass(frozen=True, eq=False)
class Forecasts:
    """For each row, a mixture over points. The arrays broadcast to (rows, points).

    At a point the value is Normal(mean, sqrt(variance)) plus the row's own deviation of scale tau.
    """

    weights: Floats
    mean: Floats
    variance: Floats
    tau_squared: Floats

    def coarse(self) -> "Forecasts":
        """With many points, the like ones merged so that each bin keeps its mean and variance."""
        weights = self.weights
        if weights.shape[1] <= BINS**2:
            return self
        rows = np.arange(len(weights))[:, None]
        cells = _bins(np.log(self.variance + self.tau_squared + 1e-300), weights)
        cells = ((rows * BINS + cells) * BINS + _bins(self.mean, weights)).ravel()

        def total(values: Floats | float) -> Floats:
            sums = np.bincount(cells, (weights * values).ravel(), len(rows) * BINS**2)
            return sums.reshape(len(rows), -1)

        centre = (weights * self.mean).sum(axis=1, keepdims=True)
        mass, apart = total(1.0), self.mean - centre
        used = mass.max(axis=0) > 1e-12
        mean, square, between = (
            total(values)[:, used] / np.maximum(mass[:, used], 1e-300)
            for values in (apart, apart**2 + self.variance, self.tau_squared)
        )
        variance = np.maximum(square - mean**2, 0)
        filler = (mass[:, used] < 1e-200) * (variance + between).max(axis=1, keepdims=True)
        return Forecasts(mass[:, used], centre + mean, variance + filler, between)

    def normals(self, spec: Specification) -> tuple[Floats, Floats, Floats]:
        """Weights, means and SDs, each (rows, components)."""
        shares, multiples = heterogeneity(spec)
        sds = np.sqrt(self.variance[..., None] + self.tau_squared[..., None] * multiples**2)
        parts = np.broadcast_arrays(self.weights[..., None] * shares, self.mean[..., None], sds)
        weights, means, sds = (part.reshape(len(self.weights), -1) for part in parts)
        return weights, means, sds

    def quantiles(self, spec: Specification, q: Floats) -> Floats:
        """(rows, quantiles)"""
        return solve_normals(q, *self.normals(spec), tolerance=3e-3)


def scored(spec: Specification, forecasts: Forecasts) -> tuple[Floats, Floats, Floats, Floats]:
    """For each row: log density on the link scale, P(less), P(no more), and the median.

    For estimates the forecasts' variance includes the sampling error; for counts it does not.
    """
    response, short = spec.response, forecasts.coarse()
    median = short.quantiles(spec, np.array([0.5]))[:, 0]
    weights, means, sds = forecasts.normals(spec)
    if not isinstance(response, Counts):
        y = response.y[:, None]
        below = np.vecdot(weights, special.ndtr((y - means) / sds))
        return log_sum_exp(np.log(weights) + NORMAL.logpdf(y, means, sds)), below, below, median
    logs = fit_counts(response, means.T, sds.T, moments=False).log_marginal.T
    log_density = log_sum_exp(np.log(weights) + logs) + log_constant(response)
    equal = np.exp(log_density)
    at_most = np.clip(_at_most(response, *short.normals(spec)), equal, 1)
    at_most = np.where(response.events == 0, equal, np.where(response.one_sided, 1, at_most))
    return log_density, at_most - equal, at_most, median


def _at_most(counts: Counts, weights: Floats, means: Floats, sds: Floats) -> Floats:
    """P(Y <= y) = P(theta < W) for a Beta or Gamma threshold W, here a sum of normal kernels."""
    hits, size, ends = counts.events[:, None] + 1, counts.size[:, None], np.array([1e-7, 1 - 1e-7])
    misses = np.maximum(size - hits + 1, 1)
    if counts.kind == "poisson":
        limits = special.gammaincinv(hits, ends) / size
    else:
        limits = special.betaincinv(hits, misses, ends)
    low, high = counts.link.forward(limits).T
    z = np.linspace(low, high, THRESHOLD_KERNELS).T
    hit, miss = log_shares(counts.link, z)
    rest = -size * np.exp(hit) if counts.kind == "poisson" else (misses - 1) * miss
    kernels = kernel_weights(normalised((hits - 1) * hit + rest + counts.link.log_slope(z)))
    spread = np.hypot(sds, KERNEL_WIDTH * (z[:, 1:2] - z[:, :1]))
    result = np.empty(len(z))
    for part in slices(len(z), means.shape[1] * THRESHOLD_KERNELS):
        below = special.ndtr((z[part, :, None] - means[part, None]) / spread[part, None])
        result[part] = np.vecdot(np.vecdot(below, weights[part, None]), kernels[part])
    return result


def _bins(values: Floats, weights: Floats) -> np.ndarray:
    """Bins that are narrow near each row's centre and widen towards its tails."""
    apart = values - (weights * values).sum(axis=1, keepdims=True)
    z = apart / ((weights * np.abs(apart)).sum(axis=1, keepdims=True) + 1e-300)
    return np.minimum((BINS / 2 * (1 + z / (2.5 + np.abs(z)))).astype(int), BINS - 1)
