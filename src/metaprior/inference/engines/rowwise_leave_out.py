"""Independent rows, left out: p(y[u] | point, the others) is the product of their own f(eta[i])."""

from collections.abc import Iterator

import numpy as np

from metaprior.common.arrays import Integers
from metaprior.inference.engines.row_likelihood import fit_rows
from metaprior.inference.held_out import NEGLIGIBLE_POINT, HeldOutPoints, summed, unit_blocks
from metaprior.inference.locations import typical_row
from metaprior.inference.posterior import Posterior


def independent_rows(posterior: Posterior, codes: Integers) -> Iterator[HeldOutPoints]:
    """For a model without groups whose coefficients lie on points."""
    spec, weights, typical = posterior.spec, posterior.point_weights, typical_row(posterior.spec)
    nodes, points = np.nonzero(weights > NEGLIGIBLE_POINT * weights.max())
    gamma, sds = posterior.coefficients.mean[nodes, points], posterior.sds[nodes]
    known, x = posterior.basis.split(np.vstack([spec.design.matrix, typical.x]))
    known = known + np.append(spec.design.offset, typical.offset)
    new_mean, none, kept = known[-1] + gamma @ x[-1:].T, np.zeros((1, 1)), weights[nodes, points]
    for units, rows, owner in unit_blocks(codes, len(nodes)):
        eta = known[rows] + gamma @ x[rows].T
        logs = fit_rows(spec.with_results_of(rows), eta[:, None], sds).log_marginal[:, 0]
        logs = summed(logs, owner)
        yield HeldOutPoints(units, rows, owner, sds, kept, logs, eta, none, new_mean, none)
