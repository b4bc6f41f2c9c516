"""The true value of a new study, written once for both methods. At each point of the posterior,

theta ~ Normal(location, sqrt(var(location) + sum over new groups of (loading * SD)^2 + tau^2)).
"""

import numpy as np

from metaprior.common.arrays import Floats
from metaprior.inference.locations import Locations
from metaprior.inference.mixtures import Mixtures
from metaprior.inference.posterior import Posterior

REPORTED: Floats = np.array([0.025, 0.5, 0.975])
NEGLIGIBLE_SHARE = 1e-10
"""Of a node. Lighter components are dropped."""
LEAST_KERNEL, LEAST_LOCATION_KERNEL = 0.15, 0.015
"""A bare draw is given at least this share of the draws' spread, so that there is a density."""


def predict(posterior: Posterior, locations: Locations, *, own_deviation: bool = True) -> Mixtures:
    """Without `own_deviation`, the rows' locations alone: no `tau` and no new group."""
    spec, sds = posterior.spec, posterior.sds
    shares, multiples = spec.deviations if own_deviation else (np.ones(1), np.zeros(1))
    inner = posterior.coefficients.weights[..., None] * shares
    weights = posterior.node_weights[:, None, None] * inner
    kept = (inner > NEGLIGIBLE_SHARE) & (weights > 0)
    nodes, points, scales = np.nonzero(kept)
    own = (spec.tau(sds)[nodes] * multiples[scales]) ** 2
    fresh: Floats = np.zeros((len(spec.groups), len(locations)))
    if own_deviation and locations.known:
        fresh = locations.fresh

    means, variances = np.empty((2, len(locations), len(nodes)))
    for part, mean, variance in posterior.location_moments(locations):
        mine = slice(*np.searchsorted(nodes, [part.start, part.stop]))
        index = nodes[mine] - part.start, points[mine]
        variance = (
            variance + (spec.group_sds(sds[part]) ** 2 @ fresh)[:, None] + np.zeros_like(mean)
        )
        means[:, mine], variances[:, mine] = mean[index].T, variance[index].T + own[mine]
    weights = weights[kept]
    weights /= weights.sum()
    if posterior.coefficients.sampled:
        spread = np.abs(means - (means @ weights)[:, None]) @ weights
        kernel = spread * (LEAST_KERNEL if own_deviation else LEAST_LOCATION_KERNEL)
        np.maximum(variances, kernel[:, None] ** 2, out=variances)
    return Mixtures(weights, means, np.sqrt(variances, out=variances), nodes)
