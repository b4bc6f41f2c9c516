"""The ratio of two posteriors' normalising constants, from draws of each.

Each posterior is moved and stretched to a mean of 0 and a variance of 1, so that they overlap
wherever they lay. With d the difference of their log densities there, the log ratio r solves

    sum over the first's draws of expit(r - d) = sum over the second's draws of expit(d - r).

This is Bennett's (1976) estimate, with Meng and Schilling's (2002) warp.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from arviz_stats.base import array_stats
from scipy import linalg, optimize, special

from metaprior.common.arrays import Floats

LEAST_OVERLAP = 0.01
"""With less, a few draws make the estimate, and its error cannot be told from them."""
_IMPOSSIBLE = 1e12
"""Stands for an infinite difference of log densities, so that the root has a bracket."""
_FAR = np.linspace(-15, 15, 601)
"""Through sinh, these reach a million SDs out in steps of 5%."""


@dataclass(frozen=True, eq=False)
class Run:
    draws: Floats
    """(chains, draws, parameters), unconstrained. Group effects and their like come last."""
    log_density: Callable[[Floats], Floats]
    """Of (points, parameters), up to a constant that all runs share."""
    leading: int
    """Only correlations with so many of the first parameters are matched. More would add noise."""

    @cached_property
    def _warp(self) -> tuple[Floats, Floats, Floats]:
        """The mean, the Cholesky factor's leading columns, and the other parameters' own SDs.

        From each chain's first half: a warp would flatter the very draws that it was fitted to.
        """
        draws = self.draws[:, : self.draws.shape[1] // 2].reshape(-1, self.draws.shape[-1])
        mean = draws.mean(axis=0)
        scores = np.linalg.qr((draws - mean)[:, : self.leading])
        lead = scores.Q * np.sign(np.diag(scores.R)) * np.sqrt(len(draws))
        columns = (draws - mean).T @ lead / len(draws)
        return mean, columns, (draws - mean - lead @ columns.T)[:, self.leading :].std(axis=0)

    @cached_property
    def scores(self) -> Floats:
        """The second half of each chain, standardised."""
        mean, columns, sds = self._warp
        apart = (self.draws[:, self.draws.shape[1] // 2 :] - mean).reshape(-1, len(mean))
        lead = linalg.solve_triangular(
            columns[: self.leading], apart[:, : self.leading].T, lower=True
        ).T
        return np.hstack([lead, (apart - lead @ columns.T)[:, self.leading :] / sds])

    @cached_property
    def heights(self) -> Floats:
        """The standardised posterior's log density at its own scores."""
        return self.at(self.scores)

    def at(self, scores: Floats) -> Floats:
        mean, columns, sds = self._warp
        points = mean + scores[:, : self.leading] @ columns.T
        points[:, self.leading :] += scores[:, self.leading :] * sds
        return self.log_density(points) + np.log(np.diag(columns)).sum() + np.log(sds).sum()

    def log_missed(self, axis: int) -> float:
        """The log of the mass beyond the draws over that among them, on lines along one axis."""
        seen = self.draws[..., axis]
        values = np.median(seen) + seen.std() * np.sinh(_FAR)
        beyond, ratios = (values < seen.min()) | (values > seen.max()), []
        for last in self.draws[:, -1]:
            points = np.tile(last, (len(values), 1))
            points[:, axis] = values
            logs = self.log_density(points) + np.log(np.cosh(_FAR))
            ratios.append(special.logsumexp(logs[beyond]) - special.logsumexp(logs[~beyond]))
        return float(np.median(ratios))


@dataclass(frozen=True)
class LogRatio:
    value: float
    error: float
    """Its standard error; infinite where the draws do not overlap."""
    most: float
    """A bound from above that holds even then."""


def log_ratio(run: Run, reference: Run) -> LogRatio:
    """Of the evidence for `run` to that for `reference`."""
    own = np.clip(run.heights - reference.at(run.scores), -_IMPOSSIBLE, _IMPOSSIBLE)
    other = np.clip(run.at(reference.scores) - reference.heights, -_IMPOSSIBLE, _IMPOSSIBLE)

    def balance(r: float) -> float:
        sides = special.log_expit(r - own), special.log_expit(other - r)
        return float(special.logsumexp(sides[0]) - special.logsumexp(sides[1]))

    value = optimize.brentq(balance, -2 * _IMPOSSIBLE, 2 * _IMPOSSIBLE, xtol=1e-6, maxiter=500)
    # By Markov's inequality, at most half of the run's own differences lie log(2) below r.
    most = float(np.median(own) + np.log(2))
    variance = 0.0
    for terms in (special.expit(value - own), special.expit(other - value)):
        if terms.mean() < LEAST_OVERLAP:
            return LogRatio(min(value, most), np.inf, most)
        effective = array_stats.ess(terms.reshape(len(run.draws), -1), method="mean")
        variance += terms.var() / terms.mean() ** 2 / effective
    return LogRatio(value, float(np.sqrt(variance)), most)
