"""Counts in levels, by expectation propagation (Minka 2001).

Each row's likelihood L(theta) is replaced by a site: a normal estimate m of variance 1 / w. The
other rows then give theta a normal cavity, and under it the true likelihood has the integral

    Z(mean) = integral of L(theta) Normal(theta; mean, sqrt(v)).

With g and c the slope and the curvature of log Z, the site that gives theta the same mean and
variance has 1 / w = 1 / c - v, and m = mean + g / c. Once the sites have settled,

    p(y | SDs) = p(sites | SDs) * product over rows of Z / Normal(m; mean, sqrt(v + 1 / w)).

With few events the effects are skewed, which normal sites cannot show: see `corrected`.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from metaprior.common.arrays import Floats, Integers, evenly_chosen, normalised
from metaprior.common.errors import ConvergenceError
from metaprior.formula.specification import Specification
from metaprior.inference.basis import Basis
from metaprior.inference.covariance.general import (
    GeneralCovariance,
    GeneralEffects,
    Sites,
    without_site,
)
from metaprior.inference.engines.corrected import CorrectedEngine
from metaprior.inference.engines.likelihood_table import LikelihoodTable
from metaprior.inference.engines.linear import LinearEngine
from metaprior.inference.engines.linear_leave_out import left_out_points
from metaprior.inference.held_out import HeldOutPoints
from metaprior.inference.posterior import Coefficients, Engine, Posterior
from metaprior.priors.distributions.families import NORMAL

SETTLED, SEARCHING = 0.1, 0.4
"""The most that a last pass may move a cavity, in SDs: for a result, and in the search."""
MOST_PASSES, UNDAMPED_PASSES, DAMPING = 60, 8, 0.6
"""All sites move at once, so many zeros can overshoot together. Later passes go part of the way."""
WEAKEST_SITE = 1e7
"""A site's variance is held to this many times its cavity's: log L can be all but straight."""
TINY = 1e-100
"""Stands for the variance of a location that is fixed."""
LEAST_ERROR = 1e-3
"""As a share of the 95% interval: what the sites leave even where nothing is skewed."""
SKEW_SHIFT = 0.12
"""A skewness of 1 moves a 97.5% quantile by (z^2 - 1) / 6 SDs: this share of the interval."""
MOST_SKEW_ERROR, PROBED_NODES, PROBED_ROWS = 6e-3, 8, 12
"""Past this error, at so many typical nodes and doubtful rows, the sites only propose."""


@dataclass(frozen=True, eq=False)
class PropagationEngine:
    linear: LinearEngine
    covariance: GeneralCovariance
    at_peak: tuple[Floats, Floats] | None = None
    """The sites' m and w there. Held fixed, they give log p(y | SDs) its true slope at the peak."""

    own_error, grid_axes = LEAST_ERROR, 2

    @property
    def spec(self) -> Specification:
        return self.linear.spec

    @property
    def basis(self) -> Basis:
        return self.linear.basis

    @property
    def log_constant(self) -> float:
        return self.linear.log_constant + float(self.spec.response.log_constant.sum())

    def near(self, sds: Floats) -> Engine:
        sites = self.sites(sds)[0]
        if self._skew_error(sds, sites).mean() <= MOST_SKEW_ERROR:
            own = sites.variances[:, 0] - self.spec.tau(sds)[0] ** 2
            return replace(self, at_peak=(sites.residuals[:, 0], 1 / own))
        return CorrectedEngine(
            self.linear, self.covariance, self.sites, LikelihoodTable.of(self.spec)
        )

    def rough(self, sds: Floats) -> Floats:
        if self.at_peak is None:
            return self._given(sds, self.sites(sds, SEARCHING)[0]).log_marginal
        m, w = (np.tile(each[:, None], len(sds)) for each in self.at_peak)
        return self._given(sds, Sites(m, 1 / w + self.spec.tau(sds) ** 2, 0 * m)).log_marginal

    def condition(self, sds: Floats, log_weights: Floats | None = None) -> Coefficients:
        sites, unsettled = self.sites(sds)
        found = self._given(sds, sites)
        weights = normalised(found.log_marginal + (0 if log_weights is None else log_weights))
        if weights @ unsettled > LEAST_ERROR:
            raise ConvergenceError("the normal approximations of the counts do not settle")
        nodes = evenly_chosen(weights, PROBED_NODES)
        skew = self._skew_error(sds[nodes], Sites(*(each[:, nodes] for each in sites)))
        return replace(found, error=LEAST_ERROR + float(skew.mean()))

    def left_out(self, posterior: Posterior, codes: Integers) -> Iterator[HeldOutPoints]:
        assert isinstance(posterior.effects, GeneralEffects)
        covariance = posterior.effects.covariance
        if (sites := covariance.sites) and (left_out := covariance.left_out(posterior.sds, codes)):
            values = covariance.known + sites.residuals.T
            yield left_out_points(posterior, left_out, codes, values, sites.corrections.T)

    def sites(self, sds: Floats, settled: float = SETTLED) -> tuple[Sites, np.ndarray]:
        """And the nodes at which they have not settled."""
        runs = [self._sites(sds[run], settled) for run in self.covariance.runs(len(sds))]
        *arrays, unsettled = (np.concatenate(each, axis=-1) for each in zip(*runs, strict=True))
        return Sites(*arrays), unsettled

    def _given(self, sds: Floats, sites: Sites) -> Coefficients:
        covariance = replace(self.covariance, sites=sites)
        found = replace(self.linear, covariance=covariance).condition(sds)
        return replace(found, log_marginal=found.log_marginal + sites.corrections.sum(axis=0))

    def _skew_error(self, sds: Floats, sites: Sites) -> Floats:
        """For each node, how far skew may move the prior for a new row in an old row's groups.

        A count's log likelihood has about the same third derivative as second, so its row has
        g = B^2 / its variance, where B is the count's share of that. Location j then has the third
        cumulant sum over i of g[i] cov(i, j)^3, which is worked out where it can be largest.
        """
        own, between = sites.variances.T, self.spec.tau(sds)[:, None] ** 2
        variance, shares = self._locations(sds, sites)[1], (1 - between / own) ** 2
        bounds = shares * variance**2 / (variance + between) ** 1.5
        rows = np.argsort(bounds.mean(axis=0))[-PROBED_ROWS:]
        # As data, a row's own variance times its indicator is fitted by its covariances.
        probes = np.equal.outer(np.arange(self.spec.rows), rows)[..., None] * own.T[:, None]
        found = replace(self.covariance, sites=sites).solution(sds, slice(None))
        within = found.equations.at(found.variances, own.T, probes).fitted().T
        loads = self.covariance.columns.T[:-1] - found.fitted().T[:, :-1]
        cov = within + loads[..., rows].mT @ self.linear.given(*found.scatter()).cov[:, 0] @ loads
        third = (cov**3 * (shares / own)[:, None]).sum(axis=2)
        return SKEW_SHIFT * (np.abs(third) / (variance[:, rows] + between) ** 1.5).max(axis=1)

    def _sites(self, sds: Floats, settled: float) -> tuple[Floats, Floats, Floats, np.ndarray]:
        """The fields of `Sites`, and the nodes at which they have not settled."""
        response, between = self.spec.response, self.spec.tau(sds)[:, None] ** 2
        start = self.at_peak or (self.covariance.columns[:, -1], 1 / response.variance)
        m, w = (np.tile(each, (len(sds), 1)) for each in start)
        corrections, cavities = np.empty_like(m), np.full((2, *m.shape), np.inf)
        now = np.arange(len(sds))
        for count in range(MOST_PASSES):
            own = 1 / w[now] + between[now]
            location, variance = self._locations(sds[now], Sites(m[now].T, own.T, own.T))
            mean, v = without_site(location, variance, m[now], own)
            # Each of many zeros moves little, so it is their sum in the cavities that must settle.
            shift = np.abs(mean - cavities[0, now]) / np.sqrt(v + TINY)
            stretch = np.abs(v - cavities[1, now]) / (2 * v + TINY)
            moving = np.maximum(shift, stretch).max(axis=1) > settled
            now, mean, v = now[moving], mean[moving], v[moving]
            if not len(now):
                break
            cavities[:, now] = mean, v
            step = 1.0 if count < UNDAMPED_PASSES else DAMPING
            m[now], w[now], corrections[now] = self._updated(
                m[now], w[now], mean, v + between[now], step
            )
        return m.T, (1 / w + between).T, corrections.T, np.isin(np.arange(len(sds)), now)

    def _updated(
        self, m: Floats, w: Floats, mean: Floats, v: Floats, step: float
    ) -> tuple[Floats, Floats, Floats]:
        """The sites and their corrections, after this share of a step under theta's cavity."""
        eta, sd = self.covariance.known + mean, np.sqrt(v)[None]
        fit = self.spec.response.integrated(eta, sd, np.ones(1), None, moments=True)
        # Through theta's variance, since 1 / c - v is a difference of near equals.
        target = np.maximum(fit.curvature * v / fit.variance, 1 / (WEAKEST_SITE * v))
        pull = (1 - step) * w * (m - mean) + step * fit.slope * (1 + v * target)
        w = (1 - step) * w + step * target
        m = mean + pull / w
        return m, w, fit.log_marginal - NORMAL.logpdf(m, mean, np.sqrt(v + 1 / w))

    def _locations(self, sds: Floats, sites: Sites) -> tuple[Floats, Floats]:
        """(J, rows) The mean and variance of each row's location, given all the sites."""
        found = replace(self.covariance, sites=sites).solution(sds, slice(None))
        gamma, fitted = self.linear.given(*found.scatter()), found.fitted().T
        loads = self.covariance.columns.T[:-1] - fitted[:, :-1]
        variance = found.variance().T + (gamma.cov[:, 0] @ loads * loads).sum(axis=1)
        return fitted[:, -1] + (gamma.mean @ loads)[:, 0], variance
