"""Few events in levels, where normal sites would not do: they only propose, and weights correct.

At each node, the coefficients and the effects are drawn once from the sites' posterior, with
longer tails. Given all the others, the effects u of the term with the most groups are independent,
so each is integrated out exactly. With f a row's true likelihood and t its site,

    p(y | SDs) = p(sites | SDs) E[ product over groups of  E(product of f) / E(product of t) ],

where the inner expectations are over the prior of u. The outer one is left to the nodes, which
are many. The result is exact but for their error, which they measure.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse, special

from metaprior.common.arrays import LOG_2PI, Floats, Integers, log_sum_exp
from metaprior.inference.basis import Basis
from metaprior.inference.covariance.general import GeneralCovariance, Sites
from metaprior.inference.covariance.henderson import LEAST_VARIANCE
from metaprior.inference.drawn_effects import DrawnEffects
from metaprior.inference.engines.drawn_leave_out import without_own_effects
from metaprior.inference.engines.likelihood_table import LikelihoodTable
from metaprior.inference.engines.linear import LinearEngine
from metaprior.inference.held_out import HeldOutPoints
from metaprior.inference.posterior import Coefficients, Posterior
from metaprior.inference.quasi_random import log_student, richtmyer_points, uniform_points
from metaprior.priors.distributions.families import NORMAL

STEP, STEPS, BEND = 0.8, 13, 2.5
"""The trapezoid rule for an effect, in its sites' SDs. The sinh takes it out to nine of them."""
LEAST_NU, WIDER = 5, 1.3
"""The proposal's degrees of freedom, before those that many dimensions need, and its volume. Zero
counts leave a tail that is the prior's, and far longer than the sites'."""
ANCHORS = 64
"""The nodes at which the sites are worked out."""
DRAWS, MOST_PER_NODE, MOST_DRAWN = 2**16, 16, 2**23
"""Of each integrated effect, spread over its quantiles at each node, within so many numbers."""


@dataclass(frozen=True, eq=False)
class CorrectedEngine:
    linear: LinearEngine
    covariance: GeneralCovariance
    sites_at: Callable[[Floats], tuple[Sites, np.ndarray]]
    table: LikelihoodTable

    own_error, grid_axes = 3.5e-3, -1  # Each node is one draw, so no grid will do.

    @property
    def basis(self) -> Basis:
        return self.linear.basis

    @property
    def log_constant(self) -> float:
        return self.linear.log_constant + float(self.linear.spec.response.log_constant.sum())

    def near(self, sds: Floats) -> "CorrectedEngine":
        return self

    def rough(self, sds: Floats) -> Floats:
        return self.condition(sds).log_marginal

    def left_out(self, posterior: Posterior, codes: Integers) -> Iterator[HeldOutPoints]:
        return without_own_effects(posterior, codes)

    def condition(self, sds: Floats, log_weights: Floats | None = None) -> Coefficients:
        spec, size, rng = self.linear.spec, self.basis.size, np.random.default_rng(0)
        # The points of the SDs take the first axes, and may take one more.
        uniform = uniform_points(len(sds), len(spec.sds) + size + 2)[:, -size - 1 :]
        effects = sum(group.count for group in spec.groups)
        count = int(np.clip(min(DRAWS, MOST_DRAWN // effects) // len(sds), 1, MOST_PER_NODE))
        runs, sites = self.covariance.runs(len(sds)), self._borrowed_sites(sds)
        pieces = [self._drawn(sds[run], sites(run), uniform[run], count, rng) for run in runs]
        logs, gamma, *drawn = map(np.concatenate, zip(*pieces, strict=True))
        return Coefficients(
            logs,
            np.full((len(sds), count), 1 / count),
            np.repeat(gamma[:, None], count, axis=1),
            np.broadcast_to(0.0, (len(sds), 1, size, size)),
            sampled=True,
            effects=DrawnEffects(spec, size, sds, tuple(drawn)),
        )

    def _borrowed_sites(self, sds: Floats) -> Callable[[slice], Sites]:
        """A proposal need not be exact, so each node takes the sites of the nearest of a few."""
        spec, few = (
            self.linear.spec,
            sds[(richtmyer_points(ANCHORS, 1)[:, 0] * len(sds)).astype(int)],
        )
        residuals, variances, corrections = self.sites_at(few)[0]
        own = np.maximum(variances - spec.tau(few) ** 2, LEAST_VARIANCE)
        nearest = ((np.log1p(sds**2)[:, None] - np.log1p(few**2)) ** 2).sum(axis=2).argmin(axis=1)

        def at(run: slice) -> Sites:
            taken, between = nearest[run], spec.tau(sds[run]) ** 2
            return Sites(residuals[:, taken], own[:, taken] + between, corrections[:, taken])

        return at

    @cached_property
    def _exact(self) -> int | None:
        """The term to integrate out. Groups that are related are not independent."""
        groups = self.linear.spec.groups
        plain = [index for index, group in enumerate(groups) if not group.related]
        return max(plain, key=lambda k: (groups[k].count, groups[k].slope is None), default=None)

    def _drawn(
        self, sds: Floats, sites: Sites, uniform: Floats, count: int, rng: np.random.Generator
    ) -> tuple[Floats, ...]:
        """Each node's log likelihood, its gamma, and each term's effects (J, count, groups)."""
        spec, equations, exact = self.linear.spec, self.covariance.equations, self._exact
        found = replace(self.covariance, sites=sites).solution(sds, slice(None))
        normal = self.linear.given(*found.scatter())
        # One factor stretches all the normal draws, which makes them a multivariate t.
        size = self.basis.size + equations.pattern.size
        if exact is not None:
            size -= spec.groups[exact].count
        nu, wider = LEAST_NU + size, WIDER ** (1 / max(size, 1))
        stretch = wider * np.sqrt(nu / special.chdtri(nu, uniform[:, -1]))
        z = special.ndtri(uniform[:, :-1]) * stretch[:, None]
        others = rng.standard_normal(found.factors.pivots.shape) * stretch
        distance = (z**2).sum(axis=1) + (others**2).sum(axis=0)

        gamma = normal.mean[:, 0] + (np.linalg.cholesky(normal.cov[:, 0]) @ z[..., None])[..., 0]
        signed = np.vstack([-gamma.T, np.ones(len(sds))])
        u = (found.effects() * signed).sum(axis=1) + found.factors.noise(others)
        eta = gamma @ self.covariance.columns[:, :-1].T + (equations.z @ u).T
        terms = equations.by_group(u, spec.groups)
        effects: list[Floats] = [np.repeat(each.T[:, None], count, axis=1) for each in terms]
        if exact is None:
            true = self.table.at(self.covariance.known + eta[:, None], spec.tau(sds))[:, 0]
            site = NORMAL.logpdf(sites.residuals.T, eta, np.sqrt(sites.variances.T))
            logs: Floats = (true - site).sum(axis=1)
        else:
            group, own = spec.groups[exact], effects[exact][:, 0]
            rest = eta - own[:, group.codes] * group.loading
            logs, centre, precision, effects[exact] = self._integrated(sds, sites, rest, count, rng)
            distance = np.maximum(distance - (precision * (own - centre) ** 2).sum(axis=1), 0)
        proposal = log_student(distance / wider**2, size, nu) - size * np.log(wider)
        logs += normal.log_marginal - (distance + size * LOG_2PI) / 2 - proposal
        return logs, gamma, *effects

    def _integrated(
        self, sds: Floats, sites: Sites, rest: Floats, count: int, rng: np.random.Generator
    ) -> tuple[Floats, Floats, Floats, Floats]:
        """The log of the product over groups; the sites' mean and precision of each effect; and
        draws of it. `rest` is each row's location without that effect."""
        spec = self.linear.spec
        group = spec.groups[self._exact or 0]
        loading, rows = group.loading, np.arange(spec.rows)
        totals = sparse.csr_array((np.ones(spec.rows), (group.codes, rows)))
        sd = np.maximum(spec.sd(sds, group.key), np.sqrt(LEAST_VARIANCE))[:, None]
        miss, own = sites.residuals.T - rest, sites.variances.T
        precision = sd**-2 + (totals @ (loading**2 / own).T).T
        centre = (totals @ (loading * miss / own).T).T / precision
        # Shifted at random, the rule has no bias, and its nodes can serve as draws.
        steps = np.arange(STEPS)[:, None] - STEPS / 2 + rng.random((len(sds), 1, group.count))
        z, widths = BEND * np.sinh(STEP * steps / BEND), STEP * np.cosh(STEP * steps / BEND)
        u = centre[:, None] + z / np.sqrt(precision)[:, None]
        eta = (self.covariance.known + rest)[:, None] + u[..., group.codes] * loading
        each = self.table.at(eta, spec.tau(sds)).reshape(-1, spec.rows)
        logs = (totals @ each.T).T.reshape(u.shape) - (u / sd[:, None]) ** 2 / 2 + np.log(widths)
        true = log_sum_exp(logs, axis=1)
        at_centre = NORMAL.logpdf(miss, centre[:, group.codes] * loading, np.sqrt(own)).sum(axis=1)
        ratio = (true + (centre / sd) ** 2 / 2 - LOG_2PI / 2).sum(axis=1) - at_centre

        strata = np.tile(np.arange(count)[:, None], (len(sds), 1, group.count))
        shares = (rng.permuted(strata, axis=1) + rng.random((len(sds), 1, group.count))) / count
        below = np.cumsum(np.exp(logs - true[:, None]), axis=1)[:, None, :-1]
        draws = np.take_along_axis(u, (below < shares[:, :, None]).sum(axis=2), axis=1)
        return ratio, centre, precision, draws
