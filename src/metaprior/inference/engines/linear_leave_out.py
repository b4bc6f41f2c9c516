"""Normal data without each unit in turn: exact at every node.

Given the other rows and g = [-gamma, 1], a unit's log likelihood is -(log det + g' D g) / 2. So
without the unit, gamma has the precision A - D. For one row D has rank one, and nothing has to be
inverted.
"""

import numpy as np

from metaprior.common.arrays import Floats, Integers, slices
from metaprior.inference.covariance.interface import LeftOut, RowsApart, UnitsApart
from metaprior.inference.held_out import NEGLIGIBLE_POINT, HeldOutPoints, summed
from metaprior.inference.locations import typical_row
from metaprior.inference.matrices import inverse
from metaprior.inference.posterior import Posterior

HAIR = 1e-12
"""Keeps a group that alone sets a coefficient from leaving exactly nothing of its precision."""
LEAST_KEPT = 1e-14
"""The same for one row."""


def left_out_points(
    posterior: Posterior,
    left_out: LeftOut,
    codes: Integers,
    values: Floats,
    corrections: Floats | None = None,
) -> HeldOutPoints:
    """The rows' `values` are (J or 1, rows). `corrections` add to their log likelihoods."""
    weights, rows = posterior.weights, left_out.rows
    alive = np.flatnonzero(weights.max(axis=1) > NEGLIGIBLE_POINT * weights.max())
    starts = np.diff(codes[rows], prepend=-1) != 0
    owner, size, count = np.cumsum(starts) - 1, posterior.basis.size + 1, weights.shape[1]
    pieces = []
    for part in slices(
        len(alive), posterior.spec.rows * count * (size if starts.all() else size**2)
    ):
        nodes = alive[part]
        logs, miss, *moments = _at_nodes(posterior, left_out.at(nodes), owner, nodes)
        if corrections is not None:
            logs += summed(corrections[nodes][:, None, rows], owner)
        pieces.append(
            (logs, (values[nodes] if len(values) > 1 else values)[:, None, rows] - miss, *moments)
        )
    found = (
        np.concatenate(each).reshape(len(alive) * count, -1) for each in zip(*pieces, strict=True)
    )
    sds = np.repeat(posterior.sds[alive], count, axis=0)
    return HeldOutPoints(codes[rows][starts], rows, owner, sds, weights[alive].ravel(), *found)


def _at_nodes(
    posterior: Posterior, apart: RowsApart | UnitsApart, owner: Integers, nodes: Integers
) -> tuple[Floats, ...]:
    """Each (J, K, units or rows): as in `HeldOutPoints`, but with each row's miss for its mean."""
    gamma, cov = posterior.coefficients.mean[nodes], posterior.coefficients.cov[nodes]
    signed = np.concatenate([-gamma, np.ones((*gamma.shape[:2], 1))], axis=-1)
    typical = typical_row(posterior.spec)
    known, (x,) = posterior.basis.split(typical.x)
    new_mean = (known + typical.offset + gamma @ x)[..., None]

    if isinstance(apart, RowsApart):
        loads, total = apart.miss[:, None, :-1], apart.total[:, None]
        pulled = cov @ loads
        own = (pulled * loads).sum(axis=2)
        kept = np.maximum(1 - own / total, LEAST_KEPT)
        miss, variance, gain = signed @ apart.miss / kept, total / kept, x @ pulled
        return (
            -(np.log(variance) + miss**2 / variance) / 2,
            miss,
            apart.spread[:, None] + own / kept,
            new_mean - gain * miss / total,
            (cov @ x @ x)[..., None] + gain**2 / (total * kept),
        )

    slope = (apart.form[:, None] @ signed[:, :, None, :, None])[..., 0]
    precision, log_det_cov = inverse(cov)
    without, log_det_without = _inverted(
        (1 + HAIR) * precision[:, :, None] - apart.form[:, None, :, :-1, :-1]
    )
    shift = -(without @ slope[..., :-1, None])[..., 0]
    misfit = (slope * signed[:, :, None]).sum(axis=-1) - (shift * slope[..., :-1]).sum(axis=-1)
    loads = apart.miss.mT[:, None, :, :-1]
    own = (loads[..., None, :] @ without[:, :, owner] @ loads[..., None])[..., 0, 0]
    return (
        (log_det_without + log_det_cov[..., None] - apart.log_det[:, None] - misfit) / 2,
        signed @ apart.miss - (loads * shift[:, :, owner]).sum(axis=-1),
        apart.spread[:, None] + own,
        new_mean + shift @ x,
        without @ x @ x,
    )


def _inverted(matrices: Floats) -> tuple[Floats, Floats]:
    """As `inverse`, but several times quicker, since there is a matrix for each node and group."""
    if matrices.shape[-1] == 1:
        return inverse(np.abs(matrices))
    return np.linalg.inv(matrices), np.linalg.slogdet(matrices)[1]
