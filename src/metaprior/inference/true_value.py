"""The true value of a new study, written once for both engines.

At each point of the posterior it is normal. Its mean is the study's location, and its variance
adds that of the location, that of each new group, and tau^2.
"""

import numpy as np

from metaprior.common.arrays import Floats
from metaprior.formula.data_scale import STUDENT_NU
from metaprior.formula.scale_mixture import heterogeneity
from metaprior.inference.mixtures import Mixtures
from metaprior.inference.posterior import Posterior
from metaprior.prediction.new_rows import NEW, Targets

REPORTED = np.array([0.025, 0.5, 0.975])
NEGLIGIBLE_SHARE = 1e-10
LEAST_KERNEL = 0.15
"""A bare draw is given at least this share of the draws' spread, so that there is a density."""


def predict(posterior: Posterior, targets: Targets, *, own_deviation: bool = True) -> Mixtures:
    """Without `own_deviation`, the rows' locations alone: no `tau` and no new group."""
    spec, sds = posterior.spec, posterior.sds
    shares, multiples = heterogeneity(spec) if own_deviation else (np.ones(1), np.zeros(1))
    inner = posterior.coefficients.weights[..., None] * shares
    weights = posterior.node_weights[:, None, None] * inner
    kept = (inner > NEGLIGIBLE_SHARE) & (weights > 0)
    nodes, points, scales = np.nonzero(kept)
    own = (spec.tau(sds)[nodes] * multiples[scales]) ** 2
    fresh = np.zeros((sds.shape[1], len(targets)))
    for column, (codes, loading) in enumerate(zip(targets.known, targets.loading, strict=True)):
        fresh[column] = own_deviation * (codes == NEW) * loading**2

    means, variances = np.empty((2, len(targets), len(nodes)))
    for part, mean, variance in posterior.locations(targets):
        mine = slice(*np.searchsorted(nodes, [part.start, part.stop]))
        index = nodes[mine] - part.start, points[mine]
        variance = variance + (sds[part] ** 2 @ fresh)[:, None] + np.zeros_like(mean)
        means[:, mine], variances[:, mine] = mean[index].T, variance[index].T + own[mine]
    weights = weights[kept]
    weights /= weights.sum()
    if posterior.coefficients.sampled:
        spread = np.abs(means - (means @ weights)[:, None]) @ weights
        kernel = LEAST_KERNEL * spread * (1 if own_deviation else 0.1)
        np.maximum(variances, kernel[:, None] ** 2, out=variances)
    return Mixtures(weights, means, np.sqrt(variances, out=variances), nodes)


def draw(posterior: Posterior, targets: Targets, count: int, rng: np.random.Generator) -> Floats:
    """(draws, rows) on the link scale. Rows share the hyperparameters and their common groups."""
    spec = posterior.spec
    nodes, gamma = posterior.draw_points(count, rng)
    draws, sds = posterior.draw_locations(nodes, gamma, targets, rng), posterior.sds[nodes]
    for column, identity in enumerate(targets.identity):
        distinct, shared = np.unique(identity, return_inverse=True)
        effects = sds[:, column, None] * rng.standard_normal((count, len(distinct)))
        draws += effects[:, shared] * targets.loading[column] * (targets.known[column] == NEW)
    normal = spec.heterogeneity == "normal"
    own = rng.standard_normal(draws.shape) if normal else rng.standard_t(STUDENT_NU, draws.shape)
    return draws + spec.tau(sds)[:, None] * own
