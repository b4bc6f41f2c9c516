"""Predictions of rows that were left out: their density, their tails and their quantiles."""

from dataclasses import dataclass

import numpy as np

from metaprior.common.arrays import Floats
from metaprior.formula.specification import Specification
from metaprior.priors.distributions.quantiles import solve_normals

TOLERANCE = 3e-3
"""Of a quantile's last step, in SDs: less than the bins lose."""
BINS = 14
"""Of the mean and of the variance, which keep a quantile to about a hundredth of an SD."""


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
        shares, multiples = spec.deviations
        sds = np.sqrt(self.variance[..., None] + self.tau_squared[..., None] * multiples**2)
        parts = np.broadcast_arrays(self.weights[..., None] * shares, self.mean[..., None], sds)
        weights, means, sds = (part.reshape(len(self.weights), -1) for part in parts)
        return weights, means, sds

    def quantiles(self, spec: Specification, q: Floats) -> Floats:
        """(rows, quantiles)"""
        return solve_normals(q, *self.normals(spec), tolerance=TOLERANCE)


def scored(spec: Specification, forecasts: Forecasts) -> tuple[Floats, Floats, Floats, Floats]:
    """For each row: log density on the link scale, P(less), P(no more), and the median.

    The forecasts' variance includes the response's `added_variance`.
    """
    short = forecasts.coarse().normals(spec)
    median = solve_normals(np.array([0.5]), *short, tolerance=TOLERANCE)[:, 0]
    return *spec.response.scores(forecasts.normals(spec), short), median


def _bins(values: Floats, weights: Floats) -> np.ndarray:
    """Bins that are narrow near each row's centre and widen towards its tails."""
    apart = values - (weights * values).sum(axis=1, keepdims=True)
    z = apart / ((weights * np.abs(apart)).sum(axis=1, keepdims=True) + 1e-300)
    return np.minimum((BINS / 2 * (1 + z / (2.5 + np.abs(z)))).astype(int), BINS - 1)
