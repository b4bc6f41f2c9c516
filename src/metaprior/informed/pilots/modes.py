"""A pilot's mixture in pieces, each of which leaves the posterior one mode.

Where the pilot is much more precise than the main study, its mode is a narrow well. Chains that
all miss it, or all stay in it, agree with each other. So the sampler takes each piece by itself.
"""

import numpy as np

from metaprior.bridge.pieces import DEEPEST_VALLEY
from metaprior.common.arrays import Floats, Integers, log_sum_exp
from metaprior.informed.pilots.normals import Likelihood, Normals

_STEPS = np.append(0, np.geomspace(1e-3, 1, 60))
"""From the pilot to the main study. The well is narrow, so they are closest beside it."""


def pieces_of(prior: Normals, likelihood: Likelihood) -> Integers:
    """Each component's piece: 0, or 1 if it lies beyond a valley, as under a `tau` with a gap."""
    points = prior.mean + _STEPS[:, None] * (_furthest_mode(prior, likelihood) - prior.mean)
    parts = prior.log_parts(points)
    misfits = ((likelihood.response - points @ likelihood.design.T) ** 2).sum(axis=1)
    logs = log_sum_exp(parts) - misfits / 2
    rims = np.minimum(np.maximum.accumulate(logs), np.maximum.accumulate(logs[::-1])[::-1])
    if (rims - logs).max() <= DEEPEST_VALLEY:
        return np.zeros(len(prior.weights), dtype=int)
    shares = parts - log_sum_exp(parts)[:, None]
    return (shares[-1] > shares[0]).astype(int)


def _furthest_mode(prior: Normals, likelihood: Likelihood) -> Floats:
    """The posterior's mode under the widest component."""
    widest = np.linalg.slogdet(prior.covariances)[1].argmax()
    factor = np.linalg.cholesky(prior.covariances[widest])
    return prior.means[widest] + factor @ likelihood.standardised(prior.means[widest], factor).mode
