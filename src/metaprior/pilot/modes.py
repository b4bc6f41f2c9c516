"""Whether a posterior under a pilot's mixture has two modes, and whether the draws lack one.

Where the pilot is much more precise than the main study, its mode is a narrow well. Chains that
all miss it, or all stay in it, agree with each other, so R-hat shows nothing.
"""

import numpy as np
from arviz_stats.base import array_stats
from scipy import special

from metaprior.pilot.normals import Likelihood, Normals
from metaprior.priors.arrays import Floats, log_sum_exp, normalised

_DEEP = 1.5
"""A dip in the log density that NUTS may be slow to cross."""
_RARE = 0.01
"""A part that has less of the draws than this may never have been reached."""
_MATTERS = 0.02
"""A missing part with less weight than this leaves the 95% interval about where it is."""
_ROUGH = 10
"""The factor by which a weight from a normal approximation may be out."""
_TAILS = 1.25
"""A real likelihood may have longer tails than a normal, so that one's variance grows by this."""
_LEAST_MOVES = 100
"""Effective draws of the pilot's weight, which then has an error of at most 0.05."""


def has_valley(prior: Normals, likelihood: Likelihood) -> bool:
    """Whether the posterior dips on the way from the pilot to what the widest component gives."""
    widest = np.linalg.slogdet(prior.covariances)[1].argmax()
    factor = np.linalg.cholesky(prior.covariances[widest])
    own = likelihood.standardised(prior.means[widest], factor)
    precision = np.eye(len(factor)) + own.design.T @ own.design
    end = prior.means[widest] + factor @ np.linalg.solve(precision, own.design.T @ own.response)
    # The well is narrow, so the steps are closest beside it.
    steps = np.append(0, np.geomspace(1e-3, 1, 60))[:, None]
    points = prior.mean + steps * (end - prior.mean)
    misfits = ((likelihood.response - points @ likelihood.design.T) ** 2).sum(axis=1)
    logs = log_sum_exp(prior.log_parts(points)) - misfits / 2
    rims = np.minimum(np.maximum.accumulate(logs), np.maximum.accumulate(logs[::-1])[::-1])
    return bool((rims - logs).max() > _DEEP)


def missed(
    prior: Normals, draws: Floats, chains: int, likelihood: Likelihood | None, *, robust: bool
) -> list[str]:
    """Reasons to think that the draws lack a mode. A robust prior's vague component is last."""
    shares = np.vstack([normalised(prior.log_parts(x)) for x in np.array_split(draws, chains)])
    sampled = shares.mean(axis=0)
    if robust and _RARE < sampled[-1] < 1 - _RARE:
        moves = array_stats.ess(shares[:, -1].reshape(chains, -1), method="mean")
        if moves < _LEAST_MOVES:
            return [f"only {moves:.0f} draws of the pilot's weight are effective"]
    if robust and sampled[-1] > 1 / 2:
        expected = _weights_from_vague(prior, draws, shares[:, -1])
    elif likelihood:
        expected = special.softmax(likelihood.log_parts(prior))
    else:
        return []
    if robust:
        sampled, expected = (np.array([x[:-1].sum(), x[-1]]) for x in (sampled, expected))
    lacking = expected > _ROUGH * sampled
    if expected[lacking].sum() < _MATTERS:
        return []
    return [
        f"one part has a weight of {sampled[lacking].sum():.2g} in the draws, but near "
        f"{expected[lacking].sum():.2g} in all"
    ]


def _weights_from_vague(prior: Normals, draws: Floats, shares: Floats) -> Floats:
    """Each component's posterior weight, from the draws' `shares` in the last alone.

    The likelihood is the draws' normal over the vague one, and the latter is all but flat.
    """
    own = Normals.one(
        shares @ draws / shares.sum(), np.atleast_2d(np.cov(draws.T, aweights=shares))
    )
    blurred = prior.widened(np.ones(1), _TAILS * own.covariances).log_parts(own.means)[0, :-1]
    flat = prior.log_parts(prior.means[:-1])[:, -1]
    return special.softmax(np.append(blurred - flat, 0))
