"""Quasi-random importance sampling over many SDs, from a t distribution around their peak."""

from dataclasses import replace

import numpy as np
from scipy import special

from metaprior.common.arrays import Floats
from metaprior.common.errors import ConvergenceError
from metaprior.inference.integration.accuracy import block_error
from metaprior.inference.integration.coordinates import Peak, Space
from metaprior.inference.posterior import Posterior
from metaprior.inference.quasi_random import BLOCKS, student_points
from metaprior.inference.reweighting.trust import effective_points, pareto_shape, trusted

TOLERANCE = 1e-3
WORST_ERROR = 1e-2
TWIN_EXCESS = 0.1
# Past this many points times rows, the error is stated and no longer reduced.
BUDGET = 2**22


def integrate(peak: Peak) -> Posterior:
    space = peak.space
    centre, cov = np.zeros(space.size), np.linalg.inv(peak.precision)
    if twins := _twins(space):
        space = replace(space, squeeze=0.0)
        i, j = twins
        share = special.expit(2 * (space.centre[i] - space.centre[j]))
        change = np.eye(space.size)
        change[np.ix_(twins, twins)] = [[share, 1 - share], [1, -1]]
        cov = change @ cov @ change.T
        # The curvature at the peak hides how far the ratio can go.
        cov[j, j] = max(cov[j, j], 1.0)
    for count in (512, 2048, 8192, 32768):
        z, log_proposal = student_points(count, space.size, nu=8)
        t = centre + z @ np.linalg.cholesky(cov).T
        posterior = space.posterior(_untwinned(t, space, twins), -log_proposal)
        weights = posterior.node_weights
        error = block_error(posterior, BLOCKS)
        effective, pareto_k = float(effective_points(weights)), pareto_shape(weights)
        # The proposal's tails are longer than the posterior's, so the weights see all of it.
        sound = trusted(weights, unseen=0) and error < WORST_ERROR
        last = count == 32768 or 4 * count * space.spec.rows > BUDGET
        if sound and (error < TOLERANCE or last):
            found = {"pareto_k": pareto_k, "effective_points": effective}
            return replace(posterior, error=error + posterior.coefficients.error, diagnostics=found)
        # Few effective points say little, so the old proposal keeps some of its say.
        trust = effective / (effective + 5 * space.size)
        centre = centre + trust * (weights @ t - centre)
        cov = cov + trust * ((weights * (t - centre).T) @ (t - centre) - cov)
    raise ConvergenceError(
        f"importance sampling over the SDs is unreliable (Pareto k {pareto_k:.2f}, "
        f"{effective:.0f} effective points)"
    )


def _twins(space: Space) -> list[int]:
    """The axes of two adjacent levels with nearly the same groups, if there are such.

    The data fix only the sum of their variances, which is an L-shaped ridge in their logs.
    """
    spec = space.spec
    counts = [*(group.count for group in spec.groups), spec.rows]
    axis = {column: place for place, column in enumerate(space.free)}
    pairs = [c for c in range(len(spec.groups)) if c in axis and c + 1 in axis]
    # What tells the two apart is the lower level's units beyond one to a group.
    pairs = [c for c in pairs if counts[c + 1] - counts[c] < TWIN_EXCESS * counts[c]]
    closest = min(pairs, key=lambda c: counts[c + 1] / counts[c], default=None)
    return [] if closest is None else [axis[closest], axis[closest + 1]]


def _untwinned(points: Floats, space: Space, twins: list[int]) -> Floats:
    """Twins are drawn as the logs of their joint SD and of their ratio. The Jacobian is 1."""
    if not twins:
        return points
    (first, second), (joint, ratio) = space.centre[twins], points[:, twins].T
    t = points.copy()
    grown = np.logaddexp(2 * (first + ratio), 2 * second) - np.logaddexp(2 * first, 2 * second)
    t[:, twins[1]] = joint - grown / 2
    t[:, twins[0]] = t[:, twins[1]] + ratio
    return t
