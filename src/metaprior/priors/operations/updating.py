"""Bayes' rule, part by part: in closed form where there is one, and by quadrature elsewhere."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from metaprior.common.arrays import Floats, log_sum_exp, normalised
from metaprior.common.errors import MetapriorError
from metaprior.priors.base import BasePrior
from metaprior.priors.distributions.distribution import Distribution
from metaprior.priors.distributions.families import NORMAL, UNIFORM
from metaprior.priors.distributions.kernels import NEGLIGIBLE, fine_normals
from metaprior.priors.distributions.links import LOG
from metaprior.priors.distributions.mixture import FEW, Mixture
from metaprior.priors.distributions.panels import Panels, density_of, edges_for, integrate
from metaprior.priors.distributions.text import joined
from metaprior.priors.operations.likelihoods import (
    Binomial,
    Estimate,
    Likelihood,
    likelihood_of,
    standard,
)
from metaprior.priors.operations.recording import after_step
from metaprior.priors.sources import PATIENTS

CELLS = 4000
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(9)

type Piece = tuple[float, Mixture]
"""A part's log evidence, weight included, and its posterior, with weights that sum to one."""


def update[P: BasePrior](prior: P, data: Mapping[str, float]) -> P:
    likelihood = likelihood_of(prior, data)
    after = posterior(prior.distribution, likelihood)
    sources = prior.sources
    if sources.held is not None:
        sources = replace(
            sources, held=sources.held + _size(likelihood, prior.observation_unit, after)
        )
    return after_step(prior, after, "update", data, sources=sources)


@np.errstate(all="ignore")
def _size(data: Likelihood, unit: str | None, after: Distribution) -> float:
    """The patients or exposure in new data. An estimate counts as those that give its error."""
    if not isinstance(data, Estimate):
        return data.n if isinstance(data, Binomial) else data.exposure
    x = after.ppf(0.5)
    se = data.se * np.exp(data.link.log_slope(data.link.forward(x)))
    return float(np.nan_to_num((x * (1 - x) if unit == PATIENTS else x) / se**2))


@np.errstate(all="ignore")
def posterior(distribution: Distribution, likelihood: Likelihood) -> Distribution:
    parts = _weighed([_updated(standard(part), likelihood) for part in distribution.parts])
    return Distribution(parts, likelihood.tails(distribution))


@np.errstate(all="ignore")
def log_evidence(part: Mixture, likelihood: Likelihood) -> float:
    """The log of a part's weight times the probability that it gives to the data."""
    part = standard(part)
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


def _updated(part: Mixture, likelihood: Likelihood) -> Piece:
    if exact := likelihood.conjugate(part):
        return _piece(replace(part, parameters=exact[1]), np.log(part.weights) + exact[0])
    if part.family is UNIFORM:
        return _as_histogram(part, likelihood)
    narrow = _narrow(part, likelihood)
    pieces = [
        method(part.chosen(which), likelihood)
        for method, which in ((_one_by_one, narrow), (_as_kernels, ~narrow))
        if which.any()
    ]
    return float(log_sum_exp(np.array([log for log, _ in pieces]))), joined(_weighed(pieces))[0]


def _weighed(pieces: list[Piece]) -> tuple[Mixture, ...]:
    logs = np.array([log for log, _ in pieces])
    if not np.isfinite(logs.max()):
        raise MetapriorError("The prior gives these data no probability at all. Check their units.")
    parts = [part.weighing(w) for w, (_, part) in zip(normalised(logs), pieces, strict=True)]
    return tuple(part.chosen(part.weights > 0) for part in parts if part.weights.any())


def _piece(part: Mixture, log_weights: Floats) -> Piece:
    return float(log_sum_exp(log_weights)), replace(part, weights=normalised(log_weights))


def _panels(part: Mixture, likelihood: Likelihood) -> Panels:
    on = part.working_scale
    density = density_of(part, on)
    edges = edges_for([part], on, likelihood.landmarks(on))
    return integrate(lambda z: density(z) + likelihood.log_kernel(z, on), edges)


def _narrow(part: Mixture, likelihood: Likelihood) -> NDArray[np.bool]:
    """The normal components so narrow that they stay normal, as posterior draws often are."""
    if (
        part.family is not NORMAL
        or part.scale is not part.working_scale
        or len(part.weights) <= FEW
    ):
        return np.zeros(len(part.weights), dtype=bool)
    mu, sigma = part.parameters
    steps = np.array([[-3.0], [-1.0], [1.0], [3.0]])
    logs = likelihood.log_kernel(mu + sigma * steps, part.scale)
    skew = np.abs(np.diff(logs, 3, axis=0)[0]) / 8
    spread = float(np.sqrt(np.cov(mu, aweights=part.weights, ddof=0)))
    return (skew < 3e-5) & (np.ptp(logs, axis=0) < 3) & (sigma < min(0.05, spread / 10))


def _one_by_one(part: Mixture, likelihood: Likelihood) -> Piece:
    mu, sigma = part.parameters
    logs = likelihood.log_kernel(mu[:, None] + sigma[:, None] * _NODES, part.scale)
    logs += np.log(_WEIGHTS / _WEIGHTS.sum())
    shift, square = normalised(logs) @ _NODES, normalised(logs) @ _NODES**2
    after = replace(part, parameters=(mu + sigma * shift, sigma * np.sqrt(square - shift**2)))
    return _piece(after, np.log(part.weights) + log_sum_exp(logs) + likelihood.log_constant)


def _as_kernels(part: Mixture, likelihood: Likelihood) -> Piece:
    on, panels = part.working_scale, _panels(part, likelihood)
    if not np.isfinite(panels.log_total):
        return -np.inf, part
    weights, means, sds = fine_normals(
        lambda z: part.log_density(z, on) + likelihood.log_kernel(z, on), panels, on
    )
    if on is LOG:
        # A wide kernel far down the lower tail must not reach up and take over the variance.
        sds = np.minimum(sds, np.sqrt(np.maximum(means.max() - means, 50) / 2))
    evidence = panels.log_total + float(likelihood.log_constant)
    return evidence, Mixture(NORMAL, weights, (means, sds), on)


def _as_histogram(part: Mixture, likelihood: Likelihood) -> Piece:
    """Normal kernels would spill over a Uniform's bounds, so its posterior is made of Uniforms."""
    on = part.working_scale
    cuts = np.unique(np.clip(on.inverse(cuts_across(_panels(part, likelihood))), *part.support))
    low, high = cuts[:-1], cuts[1:]
    z = on.forward(low[:, None] + (high - low)[:, None] * (0.5 + np.array([-1, 1]) / 12**0.5))
    logs = density_of(part, on)(z) - on.log_slope(z) + likelihood.log_kernel(z, on)
    masses = np.nan_to_num(log_sum_exp(logs), nan=-np.inf) + np.log((high - low) / 2)
    return _piece(replace(part, parameters=(low, high)), masses + likelihood.log_constant)
