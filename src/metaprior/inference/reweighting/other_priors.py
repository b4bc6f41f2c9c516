"""Draws carried from one set of priors to another, under the rule of `trust`:

weight[j] = new prior(draw j) / old prior(draw j).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from metaprior.common.arrays import Floats, normalised
from metaprior.formula.specification import Specification
from metaprior.inference.posterior import Posterior
from metaprior.inference.reweighting.trust import FOR_QUANTILES, likelihood_falls, trusted, unseen
from metaprior.priors.distributions.distribution import Distribution
from metaprior.priors.distributions.families import CAUCHY, STUDENT_T
from metaprior.priors.distributions.links import IDENTITY, Link

PROBED = special.ndtr(np.linspace(-7, 7, 57))
"""The quantiles of each component of a new prior at which the draws' reach is tried."""
DRAWS = 4000
"""Taken from a posterior by quadrature, to see where its likelihood falls."""


@dataclass(frozen=True, eq=False)
class PriorChange:
    """One parameter's draws, with the prior that they were drawn under and the one wanted."""

    draws: Floats
    old: Distribution
    new: Distribution
    old_on: Link = IDENTITY
    """The parameter is `old_on.forward(x)`, where x follows `old`. Likewise for `new`."""
    new_on: Link = IDENTITY

    def old_logpdf(self, values: Floats) -> Floats:
        return self.old.logpdf(values, self.old_on)

    def new_logpdf(self, values: Floats) -> Floats:
        return self.new.logpdf(values, self.new_on)

    def probes(self) -> Floats:
        """Points in every component of the new prior, across the draws, and ever further out."""
        low, high = self.draws.min(), self.draws.max()
        steps = (high - low) * 2.0 ** np.arange(-10, 10, 0.25)
        around = np.concatenate([low - steps, np.linspace(low, high, 200), high + steps])
        if not self.new.proper:
            return around
        own = np.hstack(
            [p.component_quantiles(PROBED[:, None], self.new_on) for p in self.new.parts]
        )
        return np.append(own, around)


@np.errstate(all="ignore")
def weights_under(
    changes: Sequence[PriorChange], *, one_peak: bool, efficiency: float = 1.0
) -> Floats | None:
    """The draws' weights under the new priors, or None where only a new fit can be trusted.

    `one_peak` says that the likelihood of each changed parameter has a single peak. It is not
    relied on under a mixture. `efficiency` is the chains' effective draws for each draw.
    """
    one_peak = one_peak and all(c.old.size == c.new.size == 1 for c in changes)
    logs = np.sum([c.new_logpdf(c.draws) - c.old_logpdf(c.draws) for c in changes], axis=0)
    missed = sum(
        unseen(c.draws, c.old_logpdf, c.new_logpdf, c.probes(), one_peak=one_peak) for c in changes
    )
    weights = normalised(logs)
    sound = trusted(weights, unseen=missed, needed=FOR_QUANTILES, efficiency=efficiency)
    return weights if sound else None


def reweighted(posterior: Posterior, spec: Specification) -> Posterior | None:
    """A sampled posterior under the priors of `spec`, or None where it takes a new fit."""
    fitted = posterior.spec
    if not _same_model(spec, fitted) or np.ptp(posterior.weights) > 0:
        return None
    values, changes = _hyperparameters(replace(posterior, spec=spec)), []
    for key, new in spec.hyperparameters.items():
        old = fitted.hyperparameters[key]
        if new.text(exact=True) == old.text(exact=True):
            continue
        if new.distribution is None or old.distribution is None:
            return None
        changes.append(PriorChange(values[key], old.distribution, new.distribution, old.on, new.on))
    if not changes:
        return replace(posterior, spec=spec)
    # Under Student's t, each cluster of studies can give the likelihood a peak of its own.
    one_peak = spec.heterogeneity == "normal" and not mixtures(spec)
    efficiency = min(_efficiency(change.draws) for change in changes)
    weights = weights_under(changes, one_peak=one_peak, efficiency=efficiency)
    if weights is None:
        return None
    with np.errstate(divide="ignore"):
        return replace(
            posterior, spec=spec, nodes=replace(posterior.nodes, log_weights=np.log(weights))
        )


def _same_model(new: Specification, old: Specification) -> bool:
    """Whether each prior is about the same quantity. A flat one is the same in any coordinates."""
    if list(new.hyperparameters) != list(old.hyperparameters):
        return False
    moved = np.flatnonzero((new.prior_rows != old.prior_rows).any(axis=1))
    return all(old.coefficients[j].flat for j in moved) and all(
        np.array_equal(a.loading, b.loading) for a, b in zip(new.groups, old.groups, strict=True)
    )


def _efficiency(draws: Floats) -> float:
    """Effective draws for each draw, of chains that lie end to end."""
    from arviz_stats.base import array_stats

    return min(float(array_stats.ess(draws[None], method="bulk")) / len(draws), 1)


def mixtures(spec: Specification) -> list[str]:
    """The hyperparameters whose priors are mixtures."""
    return [
        key for key, p in spec.hyperparameters.items() if p.distribution and p.distribution.size > 1
    ]


def may_hide_peak(posterior: Posterior) -> bool:
    """Whether slightly other data could give the posterior a peak where it has no points.

    That takes a prior whose tails can give way to the data: a mixture, or a Student's t for a
    coefficient. Points that reach past the likelihood's own peak, on both sides, rule it out.
    """
    spec = posterior.spec
    keys = mixtures(spec) + [
        key
        for key, prior in spec.hyperparameters.items()
        if key not in spec.sds
        and prior.distribution
        and prior.distribution.parts[0].family in (STUDENT_T, CAUCHY)
    ]
    values = _hyperparameters(posterior) if keys else {}
    return not all(
        all(likelihood_falls(values[key], spec.hyperparameters[key].logpdf)) for key in keys
    )


def _hyperparameters(posterior: Posterior) -> dict[str, Floats]:
    """Draws of equal weight, of what each prior is about."""
    spec = posterior.spec
    if posterior.coefficients.sampled and np.ptp(posterior.weights) == 0:
        sds, gamma = posterior.sds, posterior.coefficients.mean[:, 0]
    else:
        nodes, gamma = posterior.draw_points(DRAWS, np.random.default_rng(0))
        sds = posterior.sds[nodes]
    known, x = posterior.basis.split(spec.prior_rows)
    return dict(zip(spec.hyperparameters, np.hstack([known + gamma @ x.T, sds]).T, strict=True))
