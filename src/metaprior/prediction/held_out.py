"""A posterior without some of its rows, from the points that it already has.

Leaving out a unit u, a row or a group of rows, only reweights each point:

    p(point | the others)  ∝  p(point | all) / p(y[u] | point, the others).

Three routes give that denominator, and the location of each row of u given the others. With
independent rows it is the rows' own likelihood; `held_out_tree` has it for normal data in nested
groups, and `held_out_draws` for NUTS.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from metaprior.common.arrays import Floats, Integers, slices
from metaprior.inference.engines.row_likelihood import fit_rows
from metaprior.inference.posterior import Posterior
from metaprior.prediction.new_rows import typical_row

NEGLIGIBLE = 1e-9
"""Points with less than this share of the heaviest one's weight are dropped."""


@dataclass(frozen=True, eq=False)
class Points:
    """Some units, each seen from P points. Arrays may have length 1 along either axis."""

    units: Integers
    rows: Integers
    """The units' rows."""
    owner: Integers
    """For each of `rows`, its unit's position in `units`."""
    sds: Floats
    """(P, SDs)"""
    weights: Floats
    """(P,) Given all the rows."""
    log_likelihood: Floats
    """(P, units) Of each unit given the point and the others, up to a constant for each unit."""
    mean: Floats
    """(P, rows) Of each row's location, with the effects that only its unit informs drawn anew."""
    variance: Floats
    new_mean: Floats
    """(P, units) Of the location of a new study at the moderators' means, in no group."""
    new_variance: Floats


def unit_blocks(codes: Integers, cost: int) -> Iterator[tuple[Integers, Integers, Integers]]:
    """Units, rows and owners, in runs of whole units that stay small at `cost` numbers a row."""
    order = np.argsort(codes, kind="stable")
    firsts = np.unique([codes[order[part.start]] for part in slices(len(codes), cost, 2**20)])
    for rows in np.split(order, np.searchsorted(codes[order], firsts[1:])):
        units, owner = np.unique(codes[rows], return_inverse=True)
        yield units, rows, owner


def summed(values: Floats, owner: Integers) -> Floats:
    """Over each unit's rows, which lie side by side along the last axis."""
    return np.add.reduceat(values, np.flatnonzero(np.diff(owner, prepend=-1)), axis=-1)


def independent_rows(posterior: Posterior, codes: Integers) -> Iterator[Points]:
    """For a model without groups whose coefficients lie on points."""
    spec, coefficients = posterior.spec, posterior.coefficients
    bare = coefficients.point_weights
    weights = posterior.weights if bare is None else posterior.node_weights[:, None] * bare
    nodes, points = np.nonzero(weights > NEGLIGIBLE * weights.max())
    gamma, sds, target = coefficients.mean[nodes, points], posterior.sds[nodes], typical_row(spec)
    known, x = posterior.basis.split(np.vstack([spec.design.matrix, target.x]))
    known = known + np.append(spec.design.offset, target.offset)
    new_mean, none = known[-1] + gamma @ x[-1:].T, np.zeros((1, 1))
    for units, rows, owner in unit_blocks(codes, len(nodes)):
        part, eta = (
            replace(spec, response=spec.response.take(rows)),
            known[rows] + gamma @ x[rows].T,
        )
        logs = fit_rows(part, eta[:, None], sds).log_marginal[:, 0]
        yield Points(
            units,
            rows,
            owner,
            sds,
            weights[nodes, points],
            summed(logs, owner),
            eta,
            none,
            new_mean,
            none,
        )
