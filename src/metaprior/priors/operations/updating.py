"""A prior meets new data: its posterior, and whether the two are at odds.

Bayes' rule goes part by part: in closed form where there is one, and by quadrature elsewhere.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from metaprior.common.arrays import Floats, log_sum_exp, normalised
from metaprior.common.errors import MetapriorError
from metaprior.priors.base import BasePrior, after_step
from metaprior.priors.distributions.distribution import Distribution
from metaprior.priors.distributions.families import NORMAL, UNIFORM
from metaprior.priors.distributions.kernels import NEGLIGIBLE, fine_normals
from metaprior.priors.distributions.links import LOG
from metaprior.priors.distributions.mixture import FEW, Mixture, joined
from metaprior.priors.distributions.panels import Panels, edges_for, integrate
from metaprior.priors.operations.likelihoods import Likelihood, likelihood_of

CELLS = 4000  # In a histogram that stands for a density with an edge.
# A component stays normal if its log likelihood, from -3 to 3 SDs, is this near to a parabola and
# this level, and if its SD is this small, both outright and as a share of the whole part's.
_MOST_SKEW, _MOST_RANGE, _MOST_SD, _MOST_SD_SHARE = 3e-5, 3, 0.05, 0.1
_LEAST_DEPTH = 50  # On the log scale. Kernels nearer to the top than this share one limit on SD.
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(9)
SMALL_TAIL = 0.025  # Outside the prior-predictive 95% interval.
LARGE_FALL = 10  # A vague part widens that interval, so a conflict then shows in the weights.

type Updated = tuple[float, Mixture]
"""A part's log evidence, weight included, and its posterior, with weights that sum to one."""


@np.errstate(all="ignore")
def update[P: BasePrior](prior: P, data: Mapping[str, float]) -> P:
    likelihood = likelihood_of(prior, data)
    parts = [_updated(part.conjugate_form(), likelihood) for part in prior.distribution.parts]
    after = Distribution(_by_evidence(parts), likelihood.posterior_tails(prior.distribution))
    sources = prior.sources
    if sources.held is not None:
        added = likelihood.counts_as(prior.observation_unit, after)
        sources = replace(sources, held=sources.held + added)
    return after_step(prior, after, "update", data, sources=sources)


@dataclass(frozen=True, repr=False)
class Conflict:
    """True where the tail is below 0.025 or the informative weight falls tenfold.

    Examples:
        >>> round(mp.Prior("Beta(2, 8)").conflict(events=15, n=20).tail_probability, 4)
        0.0021
    """

    conflict: bool
    tail_probability: float
    """The prior-predictive probability of these data or more extreme ones, on their side."""
    weights: tuple[float, ...]
    """The components' weights after the data. A predicted prior counts as one component."""
    prior_weights: tuple[float, ...]
    message: str

    def __bool__(self) -> bool:
        return self.conflict

    def __repr__(self) -> str:
        return self.message


def conflict(prior: BasePrior, data: Mapping[str, float]) -> Conflict:
    likelihood = likelihood_of(prior, data)
    below, above = likelihood.tail_probabilities(prior.distribution)
    tail, side = (below, "low") if below <= above else (above, "high")
    groups = [group for part in prior.distribution.parts for group in _groups(part)]
    before = after = np.array([group.weight for group in groups])
    found = tail < SMALL_TAIL
    detail = f"a result this {side} or {side}er has probability {tail:.2g} under the prior"
    if len(groups) > 1:
        after = normalised(np.array([_log_evidence(group, likelihood) for group in groups]))
        widths = [np.ptp(Distribution.of_part(g).ppf([0.1, 0.9], prior.scale)) for g in groups]
        old, new = (np.delete(weights, np.argmax(widths)).sum() for weights in (before, after))
        found = found or new * LARGE_FALL <= old
        verb = "falls" if new < old else "rises"
        detail += f", and the weight of its informative part {verb} from {old:.3g} to {new:.3g}"
    message = (
        f"The data conflict with the prior: {detail}. Check that the new study is like the old "
        "ones before you borrow from them."
        if found
        else f"The data do not conflict with the prior: {detail}."
    )
    return Conflict(bool(found), tail, tuple(after.tolist()), tuple(before.tolist()), message)


def _groups(part: Mixture) -> list[Mixture]:
    size = len(part.weights)
    return [part] if size > FEW else [part.chosen([place]) for place in range(size)]


@np.errstate(all="ignore")
def _log_evidence(part: Mixture, likelihood: Likelihood) -> float:
    """The log of a part's weight times the probability that it gives to the data."""
    part = part.conjugate_form()
    if exact := likelihood.conjugate(part):
        return float(log_sum_exp(np.log(part.weights) + exact[0]))
    return _panels(part, likelihood).log_total + float(likelihood.log_constant)


def cuts_across(panels: Panels) -> Floats:
    """The bounds of many small cells, finest where the panels are and where the mass is."""
    masses = panels.shares.sum(axis=1)
    live = masses > NEGLIGIBLE
    counts = 2 + (CELLS * masses[live] ** 0.25 / (masses[live] ** 0.25).sum()).astype(int)
    return np.unique(
        np.concatenate([*map(np.linspace, panels.low[live], panels.high[live], counts)])
    )


def _updated(part: Mixture, likelihood: Likelihood) -> Updated:
    if exact := likelihood.conjugate(part):
        return _posterior(part, np.log(part.weights) + exact[0], exact[1])
    if part.family is UNIFORM:
        return _as_histogram(part, likelihood)
    narrow = _stays_normal(part, likelihood)
    pieces = [
        method(part.chosen(which), likelihood)
        for method, which in ((_one_by_one, narrow), (_as_kernels, ~narrow))
        if which.any()
    ]
    return float(log_sum_exp(np.array([log for log, _ in pieces]))), joined(_by_evidence(pieces))[0]


def _by_evidence(pieces: list[Updated]) -> tuple[Mixture, ...]:
    logs = np.array([log for log, _ in pieces])
    if not np.isfinite(logs.max()):
        raise MetapriorError("The prior gives these data no probability at all. Check their units.")
    parts = [part.weighing(w) for w, (_, part) in zip(normalised(logs), pieces, strict=True)]
    return tuple(
        p if p.weights.all() else p.chosen(p.weights > 0) for p in parts if p.weights.any()
    )


def _posterior(part: Mixture, log_weights: Floats, parameters: tuple[Floats, ...]) -> Updated:
    after = replace(part, weights=normalised(log_weights), parameters=parameters)
    return float(log_sum_exp(log_weights)), after


def _panels(part: Mixture, likelihood: Likelihood) -> Panels:
    on = part.working_scale
    edges = edges_for([part], on, likelihood.landmarks(on))
    return integrate(lambda z: part.log_density(z, on) + likelihood.log_kernel(z, on), edges)


def _stays_normal(part: Mixture, likelihood: Likelihood) -> NDArray[np.bool]:
    """The normal components so narrow that they stay normal, as posterior draws often are."""
    normal = part.family is NORMAL and part.scale is part.working_scale
    if not normal or len(part.weights) <= FEW:
        return np.zeros(len(part.weights), dtype=bool)
    mu, sigma = part.parameters
    steps = np.array([[-3.0], [-1.0], [1.0], [3.0]])
    logs = likelihood.log_kernel(mu + sigma * steps, part.scale)
    skew = np.abs(np.diff(logs, 3, axis=0)[0]) / 8
    spread = float(np.sqrt(np.cov(mu, aweights=part.weights, ddof=0)))
    small = sigma < min(_MOST_SD, _MOST_SD_SHARE * spread)
    return small & (skew < _MOST_SKEW) & (np.ptp(logs, axis=0) < _MOST_RANGE)


def _one_by_one(part: Mixture, likelihood: Likelihood) -> Updated:
    mu, sigma = part.parameters
    logs = likelihood.log_kernel(mu[:, None] + sigma[:, None] * _NODES, part.scale)
    logs += np.log(_WEIGHTS / _WEIGHTS.sum())
    shift, square = normalised(logs) @ _NODES, normalised(logs) @ _NODES**2
    log_weights = np.log(part.weights) + log_sum_exp(logs) + likelihood.log_constant
    return _posterior(part, log_weights, (mu + sigma * shift, sigma * np.sqrt(square - shift**2)))


def _as_kernels(part: Mixture, likelihood: Likelihood) -> Updated:
    on, panels = part.working_scale, _panels(part, likelihood)
    if not np.isfinite(panels.log_total):
        return -np.inf, part
    weights, means, sds = fine_normals(
        lambda z: part.log_density(z, on) + likelihood.log_kernel(z, on), panels, on
    )
    if on is LOG:
        # A wide kernel far down the lower tail must not reach up and take over the variance.
        sds = np.minimum(sds, np.sqrt(np.maximum(means.max() - means, _LEAST_DEPTH) / 2))
    evidence = panels.log_total + float(likelihood.log_constant)
    return evidence, Mixture(NORMAL, weights, (means, sds), on)


def _as_histogram(part: Mixture, likelihood: Likelihood) -> Updated:
    """Normal kernels would spill over a Uniform's bounds, so its posterior is made of Uniforms."""
    on = part.working_scale
    cuts = np.unique(np.clip(on.inverse(cuts_across(_panels(part, likelihood))), *part.support))
    low, high = cuts[:-1], cuts[1:]
    z = on.forward(low[:, None] + (high - low)[:, None] * (0.5 + np.array([-1, 1]) / 12**0.5))
    logs = part.log_density(z, on) - on.log_slope(z) + likelihood.log_kernel(z, on)
    masses = np.nan_to_num(log_sum_exp(logs), nan=-np.inf) + np.log((high - low) / 2)
    return _posterior(part, masses + likelihood.log_constant, (low, high))
