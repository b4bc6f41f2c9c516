"""Quasi-random importance sampling over many SDs, from a t distribution q around their peak:

integral of f(t) = the mean over the points of f(t[j]) / q(t[j]).
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy import special

from metaprior.common.arrays import Floats
from metaprior.common.errors import ConvergenceError
from metaprior.inference.integration.accuracy import block_error
from metaprior.inference.integration.coordinates import Coordinates
from metaprior.inference.integration.peak import Peak
from metaprior.inference.locations import own_rows
from metaprior.inference.posterior import Nodes, Posterior
from metaprior.inference.quasi_random import BLOCKS, LATTICE_AXES, lattice_points, student_points
from metaprior.inference.reweighting.trust import effective_points, pareto_shape, trusted

TOLERANCE, WORST_ERROR = 2e-3, 1e-2
"""Shares of the 95% interval: the aim, and where NUTS takes over."""
COUNTS = (512, 2048, 8192, 32768)
"""Each round's points, drawn from what the round before has shown."""
PROPOSAL_NU = 8
"""Tails longer than the posterior's, so that the weights see all of it."""
POINTS_PER_AXIS = 5
"""The effective points at which a round has as much say as the old proposal."""
TWIN_EXCESS = 0.1
"""Two levels are twins if the lower has less than this share more groups than the upper."""
BUDGET = 2**20
"""Past this many points times rows, the error is stated and no longer reduced."""


def by_importance(peak: Peak) -> Posterior:
    coordinates = peak.coordinates
    centre, cov = np.zeros(coordinates.size), np.linalg.inv(peak.precision)
    if twins := _twins(coordinates):
        coordinates = replace(coordinates, squeeze=0.0)
        i, j = twins
        share = special.expit(2 * (coordinates.centre[i] - coordinates.centre[j]))
        change = np.eye(coordinates.size)
        change[np.ix_(twins, twins)] = [[share, 1 - share], [1, -1]]
        cov = change @ cov @ change.T
        # The curvature at the peak hides how far the ratio can go.
        cov[j, j] = max(cov[j, j], 1.0)
    for count in COUNTS:
        if coordinates.size <= LATTICE_AXES:
            z, log_proposal = lattice_points(count, coordinates.size)
        else:
            z, log_proposal = student_points(count, coordinates.size, PROPOSAL_NU)
        root = np.linalg.cholesky(cov)
        t, log_volume = centre + z @ root.T, np.log(np.diag(root)).sum() - np.log(count)
        sds, log_prior = coordinates.sds(_untwinned(t, coordinates, twins))
        nodes = Nodes(sds, log_prior - log_proposal, log_volume=log_volume)
        posterior = coordinates.posterior(nodes)
        weights = posterior.node_weights
        error = block_error(posterior, BLOCKS)
        effective, pareto_k = float(effective_points(weights)), pareto_shape(weights)
        sound = trusted(weights, unseen=0) and error < WORST_ERROR
        known = _known_error(posterior)
        precise = error < max(TOLERANCE, 2 * coordinates.engine.own_error) and known < WORST_ERROR
        last = count == COUNTS[-1] or count * coordinates.spec.rows > BUDGET
        if sound and (precise or last):
            found = {"pareto_k": pareto_k, "effective_points": effective}
            nodes = replace(nodes, diagnostics=found)
            return replace(
                posterior, nodes=nodes, error=max(error, known) + posterior.coefficients.error
            )
        if coordinates.engine.own_error and count * coordinates.spec.rows > 2 * BUDGET:
            break  # Its nodes are dear, so NUTS is the quicker way from here.
        trust = effective / (effective + POINTS_PER_AXIS * coordinates.size)
        centre = centre + trust * (weights @ t - centre)
        cov = cov + trust * ((weights * (t - centre).T) @ (t - centre) - cov)
    raise ConvergenceError(
        f"importance sampling over the SDs is unreliable (Pareto k {pareto_k:.2f}, "
        f"{effective:.0f} effective points)"
    )


def _known_error(posterior: Posterior) -> float:
    """Effects that are drawn add noise, above all in the groups of the most extreme rows."""
    if not (posterior.effects and posterior.coefficients.sampled):
        return 0.0
    rows, y = own_rows(posterior.spec), posterior.spec.response.y
    return max(
        block_error(posterior, BLOCKS, rows[np.array([i])]) for i in (y.argmin(), y.argmax())
    )


def _twins(coordinates: Coordinates) -> list[int]:
    """The axes of two adjacent levels with nearly the same groups, if there are such.

    The data fix only the sum of their variances, which is an L-shaped ridge in their logs.
    """
    spec = coordinates.spec
    counts = {group.key: group.count for group in spec.groups} | {"tau": spec.rows}
    # What tells the two apart is the lower level's units beyond one to a group.
    pairs = [
        (upper, lower)
        for upper, lower in pairwise(counts)
        if {upper, lower} <= set(coordinates.free)
        and counts[lower] - counts[upper] < TWIN_EXCESS * counts[upper]
    ]
    closest = min(pairs, key=lambda pair: counts[pair[1]] / counts[pair[0]], default=())
    return [coordinates.free.index(name) for name in closest]


def _untwinned(points: Floats, coordinates: Coordinates, twins: list[int]) -> Floats:
    """Twins are drawn as the logs of their joint SD and of their ratio. The Jacobian is 1."""
    if not twins:
        return points
    (first, second), (joint, ratio) = coordinates.centre[twins], points[:, twins].T
    t = points.copy()
    grown = np.logaddexp(2 * (first + ratio), 2 * second) - np.logaddexp(2 * first, 2 * second)
    t[:, twins[1]] = joint - grown / 2
    t[:, twins[0]] = t[:, twins[1]] + ratio
    return t
